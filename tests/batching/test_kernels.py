import itertools
import os
import re
from pathlib import Path

import numpy as np
import pytest

import samples
from batches import DATASET
from cifarkit import Loader, Normalize
from cifarkit._batching import kernels
from cifarkit._core.pixels import DTYPES, Conversion
from cifarkit._transforms import instructions
from cifarkit._transforms.instructions import Draws, Op, Slot, encode
from pipelines import digest, hard_images, random_pipeline

IMAGES = samples.pixels(5)
COMPILED = ["c-portable", "c-avx2"]
BYTES = Conversion("NCHW", "uint8", None, None)
FLOATS = Conversion("NCHW", "float32", None, None)
ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", 150))


def render(name, draws, conversion=BYTES, offset=0, images=IMAGES):
    """In three pieces of one array, which starts so many values after an aligned address."""
    if name not in kernels.KERNELS:
        pytest.skip(f"this installation has no {name} kernel")
    size = (len(draws.rows) >> draws.paired) * np.prod(conversion.shape)
    memory = np.full(size + 128, 7, conversion.dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize + offset
    out = memory[start:][:size].reshape(-1, *conversion.shape)
    kernels.KERNELS[name](np.array_split(out, 3), images, draws, conversion)
    assert (np.delete(memory, np.s_[start : start + out.size]) == 7).all()
    return out


def shifted(plan, reflect=False, on_bytes=True):
    """The draws for lines of row, dy, dx, flip, top, bottom, left and right."""
    row, dy, dx, flip, top, bottom, left, right = np.array(plan).T
    place = encode(len(plan), Op.PLACE, 32, 32, dy, dx, 2 * reflect, 0)
    slots = [place, encode(len(plan), flip * Op.MIRROR)]
    op = (Op.PAINT if on_bytes else Op.ERASE) * (bottom > 0)
    box = [encode(len(plan), op, top, left, bottom, right, 0, 0, 0)]
    return Draws(row.copy(), slots + box * on_bytes, box * (not on_bytes), False, 1024)


def every_draw(offsets, boxes=((0, 0, 0, 0),)):
    draws = itertools.product(offsets, offsets, (0, 1), boxes)
    return [(k % 5, dy, dx, flip, *box) for k, (dy, dx, flip, box) in enumerate(draws)]


def alone(*lines, paired=False):
    """The draws that give one image these instructions."""
    slots = [Slot(np.array([line] * (1 + paired), float)) for line in lines]
    on_bytes = [slot for slot in slots if not slot.lines[0, 0] >= Op.ERASE]
    return Draws(np.arange(1 + paired), on_bytes, slots[len(on_bytes) :], paired, 1024)


def test_the_c_header_numbers_the_instructions_as_python_does():
    header = (
        Path(__file__).parents[2] / "src/cifarkit/_batching/native/instructions.h"
    ).read_text()
    limits, filters, modes, ops = re.findall(r"enum \{(.*?)\}", header, re.DOTALL)
    assert re.findall(r"\w+", ops) == [*(op.name for op in Op), "OPS"]
    assert re.findall(r"\w+", filters.lower()) == list(instructions.FILTERS)
    assert re.findall(r"\w+", modes.lower()) == list(instructions.PADDING_MODES)
    for name in ("MAX_SIDE", "MAX_SLOTS"):
        assert f"{name} = {getattr(instructions, name)}," in limits


@pytest.mark.parametrize("name", ["numpy", *COMPILED])
@pytest.mark.parametrize(("mode", "reach"), [("constant", 32), ("reflect", 31)])
def test_every_draw_is_pad_then_crop_then_flip(name, mode, reach):
    plan = every_draw(range(-reach, reach + 1))
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (reach, reach), (reach, reach)], mode)
    out = render(name, shifted(plan, reflect=mode == "reflect"))
    for image, (row, dy, dx, flip, *_) in zip(out, plan, strict=True):
        crop = padded[row, :, reach + dy :, reach + dx :][:, :32, :32]
        assert np.array_equal(image, crop[:, :, ::-1] if flip else crop)


@pytest.mark.parametrize("name", ["numpy", *COMPILED])
def test_a_cutout_comes_after_the_flip(name):
    expected = IMAGES[1:2, :, :, ::-1].copy()
    expected[0, :, 3:9, 20:32] = 0
    assert np.array_equal(render(name, shifted([(1, 0, 0, 1, 3, 9, 20, 32)])), expected)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "flat"])
@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
def test_the_same_bits_as_the_reference(name, layout, dtype):
    assert all(len(np.unique(IMAGES[:, channel])) == 256 for channel in range(3))
    rng = np.random.default_rng(0)
    drawn = [Normalize(rng.random(3), rng.random(3) + 0.01) for _ in range(10)]
    plan = every_draw([-4, 0, 3], [(0, 0, 0, 0), (0, 5, 27, 32), (30, 32, 0, 1)])
    for k, normalize in enumerate([None] * 2 if dtype == "uint8" else [None, "imagenet", *drawn]):
        conversion = Conversion(layout, dtype, normalize, None, [dtype])
        draws = shifted(plan, reflect=k % 2 == 1, on_bytes=dtype == "uint8")
        expected = render("numpy", draws, conversion, k % 3)
        assert render(name, draws, conversion, k % 3).tobytes() == expected.tobytes()


class EveryType(Loader):
    _DTYPES = (*DTYPES, "bfloat16")


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_every_kernel_gives_the_same_bits_for_a_random_pipeline(seed, monkeypatch):
    dtype, layout = EveryType._DTYPES[seed % 5], ("NCHW", "NHWC", "flat")[seed % 3]
    images = np.concatenate([hard_images(32, 32), DATASET.images[:8]])
    dataset = type(DATASET)(images, DATASET.labels[:20], DATASET.classes)
    options = {"augment": random_pipeline(seed, dtype != "uint8"), "dtype": dtype, "layout": layout}
    found = {}
    for name in kernels.KERNELS:
        monkeypatch.setattr(kernels, "IN_USE", name)
        found[name] = digest(EveryType(dataset, 7, seed=seed, shuffle=True, **options))
    assert len(set(found.values())) == 1, (found, options)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_16_bit_values_are_rounded_to_the_nearest_at_every_size(name, dtype):
    conversion = Conversion("NCHW", dtype, None, None, [dtype])
    for power in range(-20, 28):
        draws = alone((Op.NORMALIZE, 0.5, 0, 1 / 255, *(2.0**power * k for k in (1, 1.1, 1 / 255))))
        assert (
            render(name, draws, conversion).tobytes()
            == render("numpy", draws, conversion).tobytes()
        )


SOUND = [
    (Op.PLACE, 32, 32, -4, 4, 0, 0),
    (Op.RESIZE, 32, 32, 2, 2, 30, 30, 1),
    (Op.WARP, 2, 0, 1, 0.5, 0, 0, 1, 0),
    (Op.TONE, 0, 0, 8, 256),
    *[(op, 1) for op in (Op.BRIGHTNESS, Op.SATURATION, Op.CONTRAST, Op.SHARPNESS, Op.HUE)],
    (Op.BLUR, 1, 1, 0.5),
    (Op.PAINT, 2, 2, 30, 30, 0),
    (Op.SUM_START, 1),
    (Op.NOISE, 2, 2, 30, 30, 5),
    (Op.MIXUP, 0.5),
    (Op.CUTMIX, 0.5, 2, 2, 30, 30),
]


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("line", SOUND, ids=lambda line: line[0].name)
def test_a_number_out_of_range_is_refused(name, line):
    render(name, alone(line, paired=True), FLOATS)
    for column, value in itertools.product(range(len(line)), (np.nan, np.inf, -1e17, 1e17)):
        wrong = (*line[:column], value, *line[column + 1 :])
        with pytest.raises(ValueError, match="out of range"):
            render(name, alone(wrong, paired=True), FLOATS)
    with pytest.raises(ValueError, match="out of range"):
        render(name, alone(line[:-1], paired=True), FLOATS)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize(
    "draws",
    [
        alone((len(Op),)),
        alone((Op.PLACE, 32, 31, 0, 0, 0, 0)),
        alone((Op.PLACE, 513, 32, 0, 0, 0, 0), (Op.PLACE, 32, 32, 0, 0, 0, 0)),
        *[
            alone((Op.RESIZE, 32, 32, *box, 1))
            for box in [(0, 0, 33, 9), (5, 5, 5, 9), (0, 9, 9, 8)]
        ],
        alone((Op.PLACE, 8, 8, 0, 0, 0, 0), (Op.RESIZE, 32, 32, 0, 0, 9, 8, 1)),
        alone((Op.BLUR, 32, 0, 0.5)),
        *[alone((op, 0, 0, 32, 33, 0, 0, 0)) for op in (Op.PAINT, Op.ERASE, Op.NOISE)],
        alone((Op.SUM_END,)),
        alone((Op.PLACE, 8, 8, 0, 0, 0, 0), (Op.SUM_START, 1), SOUND[0], (Op.SUM_ADD, 1)),
        alone((Op.MIXUP, 0.5)),
        alone((Op.MIXUP, 0.5), (Op.MIXUP, 0.5), paired=True),
        alone((Op.CUTMIX, 0.5, 0, 0, 33, 9), paired=True),
        alone()._replace(byte_slots=[encode(1, Op.ERASE, *[0] * 7), encode(1, Op.MIRROR)]),
        *[alone()._replace(rows=np.array([row])) for row in (-1, 5, 2**62)],
    ],
)
def test_instructions_that_do_not_fit_together_are_refused(name, draws):
    with pytest.raises(ValueError, match="out of range"):
        render(name, draws, FLOATS)


@pytest.mark.parametrize("name", COMPILED)
def test_any_instructions_are_refused_or_stay_inside_their_buffers(name):
    """Under the sanitisers, this finds any access that the kernel's own checks let through."""
    rng, accepted = np.random.default_rng(0), 0
    odd = [0, 0.5, 1, 2, 3, 7, 31, 32, 33, 255.5, 511, 512, -1, -0.5, -2048, 2048, 2**20, -(2**20)]
    back = (Op.PLACE, 32, 32, 0, 0, 0, 0)
    for _ in range(20 * ROUNDS):
        lines = [list(SOUND[k]) for k in sorted(rng.integers(len(SOUND), size=3))]
        for line in lines:
            for column in rng.integers(1, len(line), rng.integers(3)):
                line[column] = rng.choice(odd)
        lines.insert(sum(line[0] < Op.ERASE for line in lines), back)
        try:
            accepted += len(render(name, alone(*lines, paired=True), FLOATS))
        except ValueError:
            continue
    assert accepted > ROUNDS


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"outs": ()}, "one image for each line"),
        ({"outs": (np.empty((2, 3072), "f4"),) * 2}, "one image for each line"),
        ({"paired": True}, "one image for each line"),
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
        ({"images": np.zeros((1, 3, 1, 513), "u1")}, "images must"),
        ({"outs": (np.empty((2, 32, 32, 3), "f4"),)}, "in the layout"),
        ({"rows": np.zeros(2, "f8")}, "rows must"),
        ({"rows": np.zeros(2, "i4")}, "rows must"),
        ({"table": np.zeros((256, 3), "f4")}, "table must"),
        ({"images": IMAGES[:0]}, "out of range"),
        ({"images": IMAGES[::2]}, "contiguous"),
        ({"slots": (np.zeros((2, 4), "i8"),)}, "slots must"),
        ({"slots": (np.zeros((1, 7)),)}, "slots must"),
        ({"slots": (np.zeros((2, 0)),)}, "slots must"),
        ({"slots": (np.zeros((2, 1)),) * 257}, "too many slots"),
        ({"slots": (encode(2, Op.NOISE, 0, 0, 1, 1, 0).lines,)}, "out of range"),
        ({"table": np.zeros((3, 255), "f4")}, "table must"),
        ({"table": np.zeros((3, 256), "i4")}, "table must"),
        ({"quantiles": np.zeros(9, "f4")}, "quantiles must"),
        ({"size": (0, 32)}, "size must"),
    ],
)
def test_wrong_buffers_are_refused(change, words):
    compiled = pytest.importorskip("cifarkit._batching._kernel")
    arguments = {
        "outs": (np.empty((2, 3072), "f4"),),
        "images": IMAGES,
        "rows": np.zeros(2, "i8"),
        "slots": (),
        "paired": False,
        "table": np.zeros((3, 256), "f4"),
        "quantiles": np.zeros(0, "f4"),
        "mean": (0, 0, 0),
        "std": (1, 1, 1),
        "size": (32, 32),
    }
    with pytest.raises(ValueError, match=words):
        compiled.render(*(arguments | change).values(), False, False)
