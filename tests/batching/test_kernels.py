import itertools

import numpy as np
import pytest

import samples
from cifarkit import Normalize
from cifarkit._batching import kernels
from cifarkit._core.pixels import DTYPES, Conversion

IMAGES = samples.pixels(5)
COMPILED = ["c-portable", "c-avx2"]
BYTES = Conversion("NCHW", "uint8", None, None)


def render(name, plan, conversion=BYTES, reflect=False, offset=0):
    """In three pieces of one array, which starts so many values after an aligned address."""
    if name not in kernels.KERNELS:
        pytest.skip(f"this installation has no {name} kernel")
    memory = np.full(len(plan) * 3072 + 128, 7, conversion.dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize + offset
    out = memory[start:][: len(plan) * 3072].reshape(-1, *conversion.shape)
    plan = np.array(plan, np.int32)
    kernels.KERNELS[name](np.array_split(out, 3), IMAGES, plan, reflect, conversion)
    assert (np.delete(memory, np.s_[start : start + out.size]) == 7).all()
    return out


def every_draw(offsets, boxes=((0, 0, 0, 0),)):
    draws = itertools.product(offsets, offsets, (0, 1), boxes)
    return [(k % 5, dy, dx, flip, *box) for k, (dy, dx, flip, box) in enumerate(draws)]


@pytest.mark.parametrize("name", ["numpy", *COMPILED])
@pytest.mark.parametrize(("mode", "reach"), [("constant", 32), ("reflect", 31)])
def test_every_draw_is_pad_then_crop_then_flip(name, mode, reach):
    plan = every_draw(range(-reach, reach + 1))
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (reach, reach), (reach, reach)], mode)
    out = render(name, plan, reflect=mode == "reflect")
    for image, (row, dy, dx, flip, *_) in zip(out, plan, strict=True):
        crop = padded[row, :, reach + dy :, reach + dx :][:, :32, :32]
        assert np.array_equal(image, crop[:, :, ::-1] if flip else crop)


@pytest.mark.parametrize("name", ["numpy", *COMPILED])
def test_a_cutout_comes_after_the_flip_and_padding_is_black(name):
    expected = np.stack([IMAGES[1, :, :, ::-1], 0 * IMAGES[0]])
    expected[0, :, 3:9, 20:32] = 0
    assert np.array_equal(render(name, [(1, 0, 0, 1, 3, 9, 20, 32), (-1, *[0] * 7)]), expected)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "flat"])
@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
def test_the_same_bits_as_the_reference(name, layout, dtype):
    assert all(len(np.unique(IMAGES[:, channel])) == 256 for channel in range(3))
    rng = np.random.default_rng(0)
    drawn = [Normalize(rng.random(3), rng.random(3) + 0.01) for _ in range(10)]
    plan = every_draw([-4, 0, 3], [(0, 0, 0, 0), (0, 5, 27, 32), (30, 32, 0, 1)])
    plan.append((-1, *[0] * 7))
    for k, normalize in enumerate([None] * 2 if dtype == "uint8" else [None, "imagenet", *drawn]):
        conversion = Conversion(layout, dtype, normalize, None, [dtype])
        options = {"reflect": k % 2 == 1, "offset": k % 3}
        expected = render("numpy", plan, conversion, **options)
        assert render(name, plan, conversion, **options).tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("reflect", [False, True])
def test_a_plan_out_of_range_is_refused(name, reflect):
    reach = 32 - reflect
    right = (4, 0, 0, 0, 2, 30, 2, 30)
    limits = [(-1, 4), (-reach, reach), (-reach, reach), (0, 1), *[(0, 30), (2, 32)] * 2]
    for column, (low, high) in enumerate(limits):
        for value in (low - 1, high + 1, -(2**31), 2**31 - 1):
            wrong = (*right[:column], value, *right[column + 1 :])
            for plan in ([wrong], [right, wrong]):
                with pytest.raises(ValueError, match="out of range"):
                    render(name, plan, reflect=reflect)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"outs": ()}, "one image for each line"),
        ({"outs": (np.empty((2, 3072), "f4"),) * 2}, "one image for each line"),
        ({"outs": (np.empty(3000, "f4"), np.empty(3144, "f4"))}, "whole images"),
        ({"outs": (np.empty((2, 3072), "i4"),)}, "table's type"),
        ({"outs": (np.empty((2, 3072), ">f4"),)}, "table's type"),
        (
            {"outs": (np.empty(2 * 3072 * 4 + 1, "u1")[1:].view("f4").reshape(2, -1),)},
            "table's type",
        ),
        ({"outs": (np.empty((4, 3072), "f4")[::2],)}, "contiguous"),
        ({"outs": (np.frombuffer(bytes(2 * 3072 * 4), "f4").reshape(2, -1),)}, "read-only"),
        ({"images": IMAGES.ravel()[1:]}, "images must"),
        ({"images": IMAGES.astype("f4")}, "images must"),
        ({"images": IMAGES.reshape(5, 32, 32, 3)}, "images must"),
        ({"outs": (np.empty((2, 32, 32, 3), "f4"),)}, "in the layout"),
        ({"plan": np.zeros((2, 8), "f4")}, "plan must"),
        ({"table": np.zeros((256, 3), "f4")}, "table must"),
        ({"images": IMAGES[:0]}, "out of range"),
        ({"images": IMAGES[::2]}, "contiguous"),
        ({"plan": np.zeros((2, 4), "i8")}, "plan must"),
        ({"plan": np.zeros((2, 7), "i4")}, "plan must"),
        ({"table": np.zeros((3, 255), "f4")}, "table must"),
        ({"table": np.zeros((3, 256), "i4")}, "table must"),
    ],
)
def test_wrong_buffers_are_refused(change, words):
    compiled = pytest.importorskip("cifarkit._batching._kernel")
    buffers = {
        "outs": (np.empty((2, 3072), "f4"),),
        "images": IMAGES,
        "plan": np.zeros((2, 8), "i4"),
        "table": np.zeros((3, 256), "f4"),
    }
    with pytest.raises(ValueError, match=words):
        compiled.render(*(buffers | change).values(), (0, 0, 0), (1, 1, 1), False, False, False)
