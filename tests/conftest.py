import atexit
import os
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

import cifarkit
import hosts
import samples
from cifarkit._core import cache_roots
from cifarkit._core.known_sets import catalog
from cifarkit._reading.verify import index


def only_loopback(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if host != "127.0.0.1":
        pytest.fail(f"a test tried to reach {host}")  # Not an Exception, so no handler hides it.


sys.addaudithook(only_loopback)
# A shell's background job ignores Ctrl-C, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Subprocesses have no such hook. On Windows, an empty variable would not reach them.
NO_SOURCES = tempfile.mkdtemp(prefix="cifarkit-no-sources-")
atexit.register(os.rmdir, NO_SOURCES)
os.environ["CIFARKIT_SOURCES"] = NO_SOURCES

# Without these, and with another home, a test finds none of the developer's copies or tokens.
OTHER_TOOLS = (
    "CHAINER_",
    "HF_",
    "HUGGING",
    "KERAS_",
    "SSL_CERT_",
    "TFDS_",
    "TRANSFORMERS_",
    "XDG_",
)


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """A home, a working folder and a cache of the test's own. Subprocesses inherit them."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(OTHER_TOOLS) or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("CIFARKIT_CACHE", str(home / "cache"))
    monkeypatch.setenv("CIFARKIT_SOURCES", NO_SOURCES)
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.chdir(home)
    monkeypatch.setattr(cache_roots, "_loaded_from", {})
    yield
    shutil.rmtree(home / "cache", ignore_errors=True)  # A real set's is 184 MB.


@pytest.fixture
def cache(isolated):
    return Path(os.environ["CIFARKIT_CACHE"])


@pytest.fixture
def refused(cache):
    """Asserts that a load raises that error, with those words and a next step, caching nothing."""

    def check(kind, *words, name="cifar10", **options):
        with pytest.raises(kind) as caught:
            cifarkit.load(name, **options)
        assert type(caught.value) is kind
        for word in words:
            assert str(word) in str(caught.value)
        assert caught.value.advice
        assert [path for path in cache.glob("*") if path.suffix != ".part"] == []
        return caught.value

    return check


@pytest.fixture
def read(tmp_path_factory):
    """Reads these files from a new folder, or the content of one file."""

    def call(files, split=None, at=""):
        if isinstance(files, bytes):
            files, at = {"file": files}, "file"
        return cifarkit.read(samples.folder(tmp_path_factory.mktemp("read"), files) / at, split)

    return call


@pytest.fixture
def tiny10(monkeypatch):
    """A few images that the catalog takes for CIFAR-10."""
    return samples.substitute(monkeypatch, "cifar10")


@pytest.fixture
def tiny100(monkeypatch):
    return samples.substitute(monkeypatch, "cifar100")


@pytest.fixture
def serve(tmp_path_factory):
    """Starts a `hosts.Server` with an empty folder."""
    with ExitStack() as stack:
        yield lambda tls=None: stack.enter_context(
            hosts.serving(tmp_path_factory.mktemp("served"), tls)
        )


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture(scope="session")
def synthetic():
    return cifarkit.load("synthetic", cache=False)


REAL = os.environ.get("CIFARKIT_TEST_DATA") and Path(os.environ["CIFARKIT_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def real():
    if not REAL:
        pytest.skip("CIFARKIT_TEST_DATA does not name a folder of the real CIFAR files")
    return REAL


@pytest.fixture(scope="session")
def cifar10(real):
    return cifarkit.load("cifar10", source=real / "cifar-10-batches-bin", cache=False)


@pytest.fixture
def cifar100_from_test_split(monkeypatch):
    """An entry under which CIFAR-100's real test split is also its training split."""
    entry = catalog.ENTRIES["cifar100"]
    splits = dict.fromkeys(entry.splits, entry.splits["test"])
    monkeypatch.setitem(catalog.ENTRIES, "cifar100", replace(entry, splits=splits))
    monkeypatch.setitem(index._loaded, "cifar100/train", index.for_split("cifar100/test"))
