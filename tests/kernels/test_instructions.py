import itertools
import os

import numpy as np
import pytest

import samples
from batches import DATASET
from cifarkit import Loader, Normalize
from cifarkit import transforms as T
from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.instructions import WIDTH, Draws, Op, Operand
from cifarkit._core.pixels import DTYPES, Conversion
from pipelines import digest, hard_images, program_of, random_pipeline

IMAGES = samples.pixels(5)
COMPILED = ["c-portable", "c-avx2"]
NATIVE = "cifarkit._batches.kernels._native"
BYTES = Conversion("NCHW", "uint8", None, None)
FLOATS = Conversion("NCHW", "float32", None, None)
NOISY = program_of(T.RandomErasing(value="random"), ImageSpec(32, 32, Stage.FLOAT))
ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", 150))


@pytest.fixture(params=[False, True], ids=["cached", "streamed"])
def either_way(request, monkeypatch):
    """Writes through the cache or around it, whichever of them this processor would do."""
    write_around_the_cache(request.param, monkeypatch)


def write_around_the_cache(streams, monkeypatch):
    monkeypatch.setattr(pytest.importorskip(NATIVE), "GAINS_BY_STREAMING", streams)


def render(name, draws, conversion=BYTES, offset=0, images=IMAGES):
    """In three pieces of one array, which starts so many values after an aligned address."""
    if name not in cpu.KERNELS:
        pytest.skip(f"this installation has no {name} kernel")
    size = (len(draws.rows) >> draws.paired) * np.prod(conversion.shape)
    memory = np.full(size + 128, 7, conversion.dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize + offset
    out = memory[start:][:size].reshape(-1, *conversion.shape)
    cpu.KERNELS[name](NOISY, conversion).render(np.array_split(out, 3), images, draws)
    assert (np.delete(memory, np.s_[start : start + out.size]) == 7).all()
    return out


def shifted(plan, reflect=False, on_bytes=True):
    """The draws for lines of row, dy, dx, flip, top, bottom, left and right."""
    op, lines = Op.PAINT if on_bytes else Op.ERASE, []
    for _, dy, dx, flip, top, bottom, left, right in plan:
        box = op * (bottom > 0), top, left, bottom, right
        lines.append(filled((Op.CROP_PAD, 32, 32, dy, dx, 2 * reflect), (flip * Op.HFLIP,), box))
    return Draws(np.array(plan)[:, 0].copy(), np.array(lines))


def filled(*lines):
    return np.array([[*line, *[0] * (WIDTH - len(line))] for line in lines], float).reshape(
        -1, WIDTH
    )


def every_draw(offsets, boxes=((0, 0, 0, 0),)):
    draws = itertools.product(offsets, offsets, (0, 1), boxes)
    return [(k % 5, dy, dx, flip, *box) for k, (dy, dx, flip, box) in enumerate(draws)]


def alone(*lines, paired=False):
    """The draws that give one image these instructions."""
    return Draws(np.arange(1 + paired), np.array([filled(*lines)] * (1 + paired)), paired)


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
def test_the_same_bits_as_the_reference(name, layout, dtype, either_way):
    assert all(len(np.unique(IMAGES[:, channel])) == 256 for channel in range(3))
    rng = np.random.default_rng(0)
    drawn = [Normalize(rng.random(3), rng.random(3) + 0.01) for _ in range(10)]
    plan = every_draw([-4, 0, 3], [(0, 0, 0, 0), (0, 5, 27, 32), (30, 32, 0, 1)])
    for k, normalize in enumerate([None] * 2 if dtype == "uint8" else [None, "imagenet", *drawn]):
        conversion = Conversion(layout, dtype, normalize, None, [dtype])
        draws = shifted(plan, reflect=k % 2 == 1, on_bytes=dtype == "uint8")
        expected = render("numpy", draws, conversion, k % 3)
        assert render(name, draws, conversion, k % 3).tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_resizing_with_any_number_of_taps(name, layout, dtype, either_way):
    images = hard_images(32, 32)
    for size, kind in itertools.product([(40, 72), (96, 64), (7, 33), (21, 8)], (1, 2)):
        lines = filled((Op.RESIZE, *size, 0, 1, 31, 32, kind))
        draws = Draws(np.arange(len(images)), np.array([lines] * len(images)))
        to = Conversion(layout, dtype, None, None).with_size(size)
        found, expected = (render(each, draws, to, images=images) for each in (name, "numpy"))
        assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", COMPILED)
def test_a_blend_by_a_factor_beside_a_fraction(name):
    """Those are the factors that 16 bits could get wrong. Each image has every difference."""
    rng, count = np.random.default_rng(0), 20 * ROUNDS
    images = np.repeat(np.uint8([0, 1, 77, 128, 200, 255]), 3 * 33 * 33).reshape(-1, 3, 33, 33)
    images[:, 2, -16:, -16:] = np.arange(256).reshape(16, 16)
    below = rng.integers(1, 256, count)
    above = rng.integers(0, below * rng.choice([1, 2, 2, 3, 100], count) + 1)
    factors = abs(above / below + rng.normal(0, 2.0 ** rng.integers(-26, -12, count)))
    ops = rng.choice([Op.BRIGHTNESS, Op.CONTRAST, Op.CONTRAST, Op.SATURATION], count)
    lines = np.array([filled(line) for line in zip(ops, factors, strict=True)])
    draws, to = Draws(np.arange(count) % len(images), lines), BYTES.with_size((33, 33))
    assert np.array_equal(*(render(each, draws, to, images=images) for each in (name, "numpy")))


@pytest.mark.parametrize("name", COMPILED)
def test_the_grey_of_every_colour(name):
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(64, 512, 512, 4)[..., :3]
    draws = Draws(np.arange(64), np.array([filled((Op.SATURATION, 0))] * 64))
    found = render(name, draws, BYTES.with_size((512, 512)), images=colours.transpose(0, 3, 1, 2))
    assert np.array_equal(found[:, 0], (colours @ np.int32([19595, 38470, 7471]) + 32768) >> 16)


class EveryType(Loader):
    _DTYPES = (*DTYPES, "bfloat16")


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_every_kernel_gives_the_same_bits_for_a_random_pipeline(seed, monkeypatch):
    dtype, layout = EveryType._DTYPES[seed % 5], ("NCHW", "NHWC", "flat")[seed % 3]
    images = np.concatenate([hard_images(32, 32), DATASET.images[:8]])
    dataset = type(DATASET)(images, DATASET.labels[:20], DATASET.classes)
    options = {"augment": random_pipeline(seed, dtype != "uint8"), "dtype": dtype, "layout": layout}
    found = {}
    write_around_the_cache(seed % 2, monkeypatch)
    for name in cpu.KERNELS:
        monkeypatch.setattr(cpu, "IN_USE", name)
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
    (Op.CROP_PAD, 32, 32, -4, 4, 0, 0),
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
    if len(line) < WIDTH:
        with pytest.raises(ValueError, match="out of range"):
            render(name, alone((*line, 1), paired=True), FLOATS)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize(
    "draws",
    [
        alone((len(Op),)),
        alone((Op.CROP_PAD, 32, 31, 0, 0, 0, 0)),
        alone((Op.CROP_PAD, 513, 32, 0, 0, 0, 0), (Op.CROP_PAD, 32, 32, 0, 0, 0, 0)),
        *[
            alone((Op.RESIZE, 32, 32, *box, 1))
            for box in [(0, 0, 33, 9), (5, 5, 5, 9), (0, 9, 9, 8)]
        ],
        alone((Op.CROP_PAD, 8, 8, 0, 0, 0, 0), (Op.RESIZE, 32, 32, 0, 0, 9, 8, 1)),
        alone((Op.BLUR, 32, 0, 0.5)),
        *[alone((op, 0, 0, 32, 33, 0, 0, 0)) for op in (Op.PAINT, Op.ERASE, Op.NOISE)],
        alone((Op.SUM_END,)),
        alone((Op.CROP_PAD, 8, 8, 0, 0, 0, 0), (Op.SUM_START, 1), SOUND[0], (Op.SUM_ADD, 1)),
        alone((Op.MIXUP, 0.5)),
        alone((Op.MIXUP, 0.5), (Op.MIXUP, 0.5), paired=True),
        alone((Op.CUTMIX, 0.5, 0, 0, 33, 9), paired=True),
        alone((Op.ERASE,), (Op.HFLIP,)),
        alone(SOUND[0], (Op.ERASE,), (Op.HFLIP,)),
        alone((Op.CALL, 0, 0)),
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
    back = (Op.CROP_PAD, 32, 32, 0, 0, 0, 0)
    for _ in range(20 * ROUNDS):
        lines = [list(SOUND[k]) for k in sorted(rng.integers(len(SOUND), size=3))]
        for line in lines:
            for column in rng.integers(1, len(line), rng.integers(3)):
                line[column] = rng.choice(odd)
        lines.insert(sum(line[0].operand == Operand.UINT8 for line in lines), back)
        try:
            accepted += len(render(name, alone(*lines, paired=True), FLOATS))
        except ValueError:
            continue
    assert accepted > ROUNDS
