import itertools

import numpy as np
import pytest

import samples
from cifarkit import Normalize
from cifarkit._batching import kernels, reference
from cifarkit._core.pixels import Conversion

IMAGES = samples.pixels(5)
COMPILED = ["c-portable", "c-avx2"]


def kernel(name):
    if name not in kernels.KERNELS:
        pytest.skip(f"this installation has no {name} kernel")
    return kernels.KERNELS[name]


def every_draw(offsets):
    draws = itertools.product(offsets, offsets, (0, 1))
    return np.array([(k % 5, *draw) for k, draw in enumerate(draws)], np.int64)


@pytest.mark.parametrize("name", ["numpy", *COMPILED])
def test_every_draw_is_pad_then_crop_then_flip(name):
    plan = every_draw(range(-32, 33))
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (32, 32), (32, 32)])
    out = kernel(name)(IMAGES, plan, Conversion("NCHW", "uint8", None, None))
    for image, (row, dy, dx, flip) in zip(out, plan, strict=True):
        crop = padded[row, :, 32 + dy : 64 + dy, 32 + dx : 64 + dx]
        assert np.array_equal(image, crop[:, :, ::-1] if flip else crop)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "flat"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_the_same_bits_as_the_reference(name, layout, dtype):
    assert all(len(np.unique(IMAGES[:, channel])) == 256 for channel in range(3))
    rng = np.random.default_rng(0)
    drawn = [Normalize(rng.random(3), rng.random(3) + 0.01) for _ in range(10)]
    plan = every_draw([-4, -1, 0, 3])
    for normalize in [None] if dtype == "uint8" else [None, "imagenet", *drawn]:
        conversion = Conversion(layout, dtype, normalize, None)
        out = kernel(name)(IMAGES, plan, conversion)
        expected = reference.render(IMAGES, plan, conversion)
        assert (out.shape, out.dtype) == (expected.shape, expected.dtype)
        assert out.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize(
    "draw", [(5, 0, 0, 0), (-1, 0, 0, 0), (0, 33, 0, 0), (0, 0, -33, 0), (0, 0, 0, 2)]
)
def test_a_plan_out_of_range_is_refused(name, draw):
    for plan in ([draw], [(0, 0, 0, 0), draw]):
        with pytest.raises(ValueError, match="out of range"):
            kernel(name)(IMAGES, np.array(plan), Conversion("NCHW", "float32", None, None))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"out": np.empty((1, 3072), "f4")}, "out must"),
        ({"out": np.empty((4, 3072), "f2")}, "out must"),
        ({"images": IMAGES.ravel()[1:]}, "images must"),
        ({"images": IMAGES[::2]}, "contiguous"),
        ({"plan": np.zeros((4, 4), "i4")}, "plan must"),
        ({"table": np.zeros((3, 255), "f4")}, "table must"),
    ],
)
def test_wrong_buffers_are_refused(change, words):
    compiled = pytest.importorskip("cifarkit._batching._kernel")
    buffers = {
        "out": np.empty((2, 3072), "f4"),
        "images": IMAGES,
        "plan": np.zeros((2, 4), "i8"),
        "table": np.zeros((3, 256), "f4"),
    }
    with pytest.raises(ValueError, match=words):
        compiled.render(*(buffers | change).values(), (0, 0, 0), (1, 1, 1), False, False)
