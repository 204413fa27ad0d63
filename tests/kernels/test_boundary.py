"""The C module refuses what it cannot safely use, and its headers say what Python's tables say."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import samples
from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.instructions import Op
from cifarkit._batches.transforms.program import Samples
from cifarkit._core.pixels import Conversion

IMAGES = samples.pixels(5)
FLOATS = Conversion("NCHW", "float32", None, None)


@pytest.fixture
def native():
    return pytest.importorskip("cifarkit._batches.kernels._native")


def test_the_headers_are_up_to_date():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/write_headers.py"))
    for path, text in tool["headers"]().items():
        assert path.read_text() == text, "run tools/write_headers.py"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"outs": ()}, "one image for each sample"),
        ({"outs": (np.empty((2, 3072), "f4"),) * 2}, "one image for each sample"),
        ({"paired": True}, "one image for each sample"),
        ({"outs": (np.empty(3000, "f4"), np.empty(3144, "f4"))}, "whole images"),
        ({"outs": (np.empty((2, 3072), "i4"),)}, "layout and type"),
        ({"outs": (np.empty((2, 3072), ">f4"),)}, "layout and type"),
        ({"outs": (np.empty(24577, "u1")[1:].view("f4").reshape(2, -1),)}, "layout and type"),
        ({"outs": (np.empty((2, 32, 32, 3), "f4"),)}, "layout and type"),
        ({"outs": (np.empty((4, 3072), "f4")[::2],)}, "contiguous"),
        ({"outs": (np.frombuffer(bytes(2 * 3072 * 4), "f4").reshape(2, -1),)}, "read-only"),
        ({"images": IMAGES.ravel()[1:]}, "images must"),
        ({"images": IMAGES.astype("f4")}, "images must"),
        ({"images": IMAGES.reshape(5, 32, 32, 3)}, "images must"),
        ({"images": np.zeros((1, 3, 1, 513), "u1")}, "images must"),
        ({"images": np.zeros((), "u1")}, "images must"),
        ({"images": IMAGES[:0]}, "out of range"),
        ({"images": IMAGES[..., 1:]}, "out of range"),
        *[
            ({"indices": np.zeros(*each)}, "indices must")
            for each in [(2, "f8"), (2, "i4"), (1, "i8")]
        ],
        ({"work": np.zeros((2, 1, 9), "i8")}, "instructions must"),
        ({"work": np.zeros((2, 1, 8))}, "instructions must"),
        ({"work": np.zeros((2, 257, 9))}, "instructions must"),
        ({"work": np.tile([Op.NOISE, 0, 0, 1, 1, 0, 0, 0, 0.0], (2, 1, 1))}, "out of range"),
        ({"work": Samples(0, 0, np.zeros((2, 10), "u8"))}, "samples must"),
        ({"work": Samples(0, 0, np.zeros((2, 3), "u4"))}, "samples must"),
    ],
)
def test_wrong_buffers_are_refused(native, change, words):
    arguments = {
        "outs": (np.empty((2, 3072), "f4"),),
        "images": IMAGES,
        "indices": np.zeros(2, "i8"),
        "work": np.zeros((2, 0, 9)),
        "paired": False,
    }
    render = cpu.kernel_for(cpu.NO_PROGRAM, FLOATS).native.render
    assert render(*arguments.values(), True) == 0
    with pytest.raises(ValueError, match=words):
        render(*(arguments | change).values(), True)


@pytest.mark.parametrize(
    ("out", "index", "words"),
    [((2, 3072), 0, "one image"), ((3071,), 0, "whole images"), ((3072,), 5, "out of range")],
)
def test_one_image_is_checked_too(native, out, index, words):
    with pytest.raises(ValueError, match=words):
        cpu.kernel_for(cpu.NO_PROGRAM, FLOATS).render_one(np.empty(out, "f4"), IMAGES, index, 0)


def render_with_torch_rng(out, engine=None, conversion=FLOATS):
    kernel = cpu.kernel_for(cpu.NO_PROGRAM, conversion).native
    return kernel.render_with_torch_rng(out, IMAGES[0].transpose(1, 2, 0), engine)


@pytest.fixture(params=["tensor", "capsule"])
def given(request):
    """Returns a function that hands a tensor to the kernel in one of the two ways."""
    torch = pytest.importorskip("torch")
    if request.param == "capsule":
        return torch.utils.dlpack.to_dlpack
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this torch lacks DLPack's C API")
    return lambda tensor: tensor


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_only_a_tensor_of_the_kernels_size_layout_and_type_is_written(native, given, layout, dtype):
    import torch

    def zeros(shape=(3, 32, 32), dtype=dtype, layout=layout):
        chw = torch.zeros(shape, dtype=getattr(torch, dtype))
        return chw if layout == "NCHW" else chw.movedim(0, -1).contiguous().movedim(-1, 0)

    conversion = Conversion(layout, dtype, None, None)
    assert render_with_torch_rng(given(out := zeros()), None, conversion) == 0
    assert np.array_equal(out, IMAGES[0] / np.float32(1 if dtype == "uint8" else 255))

    others = {"uint8", "int8", "int32", "float16", "float32", "float64"} - {dtype}
    wrong = [zeros(dtype=each) for each in others]
    wrong += map(zeros, [(3, 32, 31), (3, 33, 32), (1, 32, 32), (3, 1024), (1, 3, 32, 32)])
    wrong += [zeros(layout="NCHW" if layout == "NHWC" else "NHWC"), zeros().transpose(1, 2)]
    wrong += [zeros((3, 1, 1)).expand(3, 32, 32), zeros((3, 32, 64))[..., ::2], zeros((3, 0, 32))]
    for out in wrong:
        with pytest.raises(ValueError, match="out must be"):
            render_with_torch_rng(given(out), None, conversion)
        assert not out.any()


def test_floats_are_kept_only_from_a_float32_tensor_of_the_kernels_size(native, given):
    import torch

    render = cpu.kernel_for(cpu.NO_PROGRAM, FLOATS).native.render_with_torch_rng
    out, image = np.zeros((3, 32, 32), "f4"), torch.rand(3, 32, 32)
    for wrong in (image.byte(), image.half(), image.double(), image[:2], image[..., 1:]):
        with pytest.raises(ValueError, match=r"float32|out of range"):
            render(out, given(wrong), None, True)
    render_uint8 = cpu.kernel_for(cpu.NO_PROGRAM).native.render_with_torch_rng
    with pytest.raises(ValueError, match="float32"):
        render_uint8(out.astype("u1"), given(image), None, True)
    assert not out.any()
    render(out, given(image.mT), None, True)
    assert np.array_equal(out, image.mT)


def test_a_raw_address_or_a_wrong_buffer_is_refused(native):
    out, engine = np.empty((3, 32, 32), "f4"), np.zeros(629, "u4")
    assert render_with_torch_rng(out, engine) == 0
    for wrong in (out.ctypes.data, None, out.astype("u1"), out[:2], np.empty((2, 3072), "f4")):
        with pytest.raises(ValueError, match="must"):
            render_with_torch_rng(wrong, engine)

    draw = cpu.kernel_for(cpu.NO_PROGRAM).native.draw
    arguments = np.empty((1, 0, 9)), Samples(0, 0, np.zeros((1, 3), "u8"))
    assert draw(*arguments, engine) == 0
    for wrong in (engine.ctypes.data, engine[1:], engine.view("u1"), engine.astype("f4")):
        for call in (partial(render_with_torch_rng, out), partial(draw, *arguments)):
            with pytest.raises((TypeError, ValueError), match=r"bytes-like|the engine must"):
                call(wrong)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"type": "i"}, "type must"),
        ({"table": bytes(3 * 255 * 4)}, "tables must"),
        ({"floats": b""}, "tables must"),
        ({"quantiles": bytes(36)}, "quantiles must"),
        ({"table": np.zeros(3072, "u1")}, "must be bytes"),
        ({"size": (0, 32)}, "size must"),
        ({"target": "abacus"}, "no such target"),
    ],
)
def test_a_wrong_format_is_refused(native, change, words):
    tables = {"table": bytes(3072), "floats": bytes(3072), "quantiles": b""}
    rest = {"mean": (0, 0, 0), "std": (1, 1, 1), "size": (32, 32), "channels_last": False}
    target, *parts = ({"target": "portable", "type": "f"} | tables | rest | change).values()
    with pytest.raises(ValueError, match=words):
        native.NativeKernel(target, (b"", 0, 0, bytes(800), b"", b""), (), tuple(parts))
