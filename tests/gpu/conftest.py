import ctypes
import importlib.util
import shutil

import pytest


@pytest.fixture(scope="session")
def nvrtc():
    if not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")):
        pytest.skip("cuda-bindings is not installed")


@pytest.fixture(scope="session")
def build_stand_in(nvrtc, tmp_path_factory):
    """Compiles the kernel for the CPU with these flags, and returns the library's path."""
    from gpu import stand_in

    if not shutil.which(stand_in.COMPILER):
        pytest.skip("there is no C++ compiler")
    return lambda *flags: stand_in.build(tmp_path_factory.mktemp("gpu") / "stand_in.so", *flags)


@pytest.fixture(scope="session")
def library(build_stand_in):
    return ctypes.CDLL(str(build_stand_in()))


@pytest.fixture
def stand_in(library, monkeypatch):
    """Makes "cuda" mean the stand-in GPUs."""
    from gpu.stand_in import StandIn

    return StandIn(monkeypatch, library)


@pytest.fixture
def real_gpu(nvrtc):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture(params=["stand_in", "real_gpu"])
def gpu(request):
    """Runs a test on the stand-in, and again on a real GPU."""
    request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def data(synthetic):
    return synthetic.test.select(slice(50))
