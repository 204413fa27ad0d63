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
UINT8 = Conversion("NCHW", "uint8", None, None)
FLOATS = Conversion("NCHW", "float32", None, None)
NOISY = program_of(T.RandomErasing(value="random"), ImageSpec(32, 32, Stage.FLOAT))
ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", 150))


@pytest.fixture(params=[False, True], ids=["cached", "streamed"])
def with_and_without_streaming(request, monkeypatch):
    """Writes through the cache or around it, whichever of them this processor would do."""
    set_streaming(request.param, monkeypatch)


def set_streaming(streams, monkeypatch):
    monkeypatch.setattr(pytest.importorskip(NATIVE), "GAINS_BY_STREAMING", streams)


def render(name, draws, conversion=UINT8, offset=0, images=IMAGES):
    """In three pieces of one array, which starts `offset` values after an aligned address."""
    if name not in cpu.KERNELS:
        pytest.skip(f"this installation has no {name} kernel")
    size = (len(draws.indices) >> draws.paired) * np.prod(conversion.shape)
    memory = np.full(size + 128, 7, conversion.dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize + offset
    out = memory[start:][:size].reshape(-1, *conversion.shape)
    cpu.KERNELS[name](NOISY, conversion).render(np.array_split(out, 3), images, draws)
    assert (np.delete(memory, np.s_[start : start + out.size]) == 7).all()
    return out


def crop_draws(plan, reflect=False, on_uint8=True):
    """The draws for tuples of image index, dy, dx, flip, top, bottom, left and right."""
    op, instructions = Op.PAINT if on_uint8 else Op.ERASE, []
    for _, dy, dx, flip, top, bottom, left, right in plan:
        box = op * (bottom > 0), top, left, bottom, right
        instructions.append(
            pad_instructions((Op.CROP_PAD, 32, 32, dy, dx, 2 * reflect), (flip * Op.HFLIP,), box)
        )
    return Draws(np.array(plan)[:, 0].copy(), np.array(instructions))


def pad_instructions(*instructions):
    return np.array(
        [[*instruction, *[0] * (WIDTH - len(instruction))] for instruction in instructions], float
    ).reshape(-1, WIDTH)


def every_draw(offsets, boxes=((0, 0, 0, 0),)):
    draws = itertools.product(offsets, offsets, (0, 1), boxes)
    return [(k % 5, dy, dx, flip, *box) for k, (dy, dx, flip, box) in enumerate(draws)]


def single_draws(*instructions, paired=False):
    """The draws that give one image these instructions."""
    return Draws(
        np.arange(1 + paired), np.array([pad_instructions(*instructions)] * (1 + paired)), paired
    )


@pytest.mark.parametrize("name", ["numpy", *COMPILED])
@pytest.mark.parametrize(("mode", "reach"), [("constant", 32), ("reflect", 31)])
def test_every_draw_is_pad_then_crop_then_flip(name, mode, reach):
    plan = every_draw(range(-reach, reach + 1))
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (reach, reach), (reach, reach)], mode)
    out = render(name, crop_draws(plan, reflect=mode == "reflect"))
    for image, (index, dy, dx, flip, *_) in zip(out, plan, strict=True):
        crop = padded[index, :, reach + dy :, reach + dx :][:, :32, :32]
        assert np.array_equal(image, crop[:, :, ::-1] if flip else crop)


@pytest.mark.parametrize("name", ["numpy", *COMPILED])
def test_a_cutout_comes_after_the_flip(name):
    expected = IMAGES[1:2, :, :, ::-1].copy()
    expected[0, :, 3:9, 20:32] = 0
    assert np.array_equal(render(name, crop_draws([(1, 0, 0, 1, 3, 9, 20, 32)])), expected)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "flat"])
@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
def test_the_same_bits_as_the_reference(name, layout, dtype, with_and_without_streaming):
    assert all(len(np.unique(IMAGES[:, channel])) == 256 for channel in range(3))
    rng = np.random.default_rng(0)
    drawn = [Normalize(rng.random(3), rng.random(3) + 0.01) for _ in range(10)]
    plan = every_draw([-4, 0, 3], [(0, 0, 0, 0), (0, 5, 27, 32), (30, 32, 0, 1)])
    for k, normalize in enumerate([None] * 2 if dtype == "uint8" else [None, "imagenet", *drawn]):
        conversion = Conversion(layout, dtype, normalize, None, [dtype])
        draws = crop_draws(plan, reflect=k % 2 == 1, on_uint8=dtype == "uint8")
        expected = render("numpy", draws, conversion, k % 3)
        assert render(name, draws, conversion, k % 3).tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_resizing_with_any_number_of_taps(name, layout, dtype, with_and_without_streaming):
    images = hard_images(32, 32)
    for size, kind in itertools.product([(40, 72), (96, 64), (7, 33), (21, 8)], (1, 2)):
        instructions = pad_instructions((Op.RESIZE, *size, 0, 1, 31, 32, kind))
        draws = Draws(np.arange(len(images)), np.array([instructions] * len(images)))
        to = Conversion(layout, dtype, None, None).with_size(size)
        found, expected = (render(each, draws, to, images=images) for each in (name, "numpy"))
        assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("size", [(32, 32), (1, 1), (3, 70), (45, 2)])
def test_a_box_blur_of_any_width(name, size):
    images = hard_images(*size)
    sigmas = [0, 1e-30, 2**0.5, 6**0.5, 16, *np.random.default_rng(0).uniform(0, 4, 30)]
    instructions = np.array([pad_instructions((Op.BOX_BLUR, sigma)) for sigma in sigmas])
    draws, to = Draws(np.arange(len(sigmas)) % len(images), instructions), UINT8.with_size(size)
    found, expected = (render(each, draws, to, images=images) for each in (name, "numpy"))
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("name", COMPILED)
def test_a_blend_by_a_factor_close_to_a_simple_fraction(name):
    """Those are the factors that 16 bits could get wrong. Each image has every difference."""
    rng, count = np.random.default_rng(0), 20 * ROUNDS
    images = np.repeat(np.uint8([0, 1, 77, 128, 200, 255]), 3 * 33 * 33).reshape(-1, 3, 33, 33)
    images[:, 2, -16:, -16:] = np.arange(256).reshape(16, 16)
    below = rng.integers(1, 256, count)
    above = rng.integers(0, below * rng.choice([1, 2, 2, 3, 100], count) + 1)
    factors = abs(above / below + rng.normal(0, 2.0 ** rng.integers(-26, -12, count)))
    ops = rng.choice([Op.BRIGHTNESS, Op.CONTRAST, Op.CONTRAST, Op.SATURATION], count)
    instructions = np.array(
        [pad_instructions(instruction) for instruction in zip(ops, factors, strict=True)]
    )
    draws, to = Draws(np.arange(count) % len(images), instructions), UINT8.with_size((33, 33))
    assert np.array_equal(*(render(each, draws, to, images=images) for each in (name, "numpy")))


@pytest.mark.parametrize("name", COMPILED)
def test_the_grey_of_every_colour(name):
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(64, 512, 512, 4)[..., :3]
    draws = Draws(np.arange(64), np.array([pad_instructions((Op.SATURATION, 0))] * 64))
    found = render(name, draws, UINT8.with_size((512, 512)), images=colours.transpose(0, 3, 1, 2))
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
    set_streaming(seed % 2, monkeypatch)
    for name in cpu.KERNELS:
        monkeypatch.setattr(cpu, "IN_USE", name)
        found[name] = digest(EveryType(dataset, 7, seed=seed, shuffle=True, **options))
    assert len(set(found.values())) == 1, (found, options)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_16_bit_floats_are_rounded_to_the_nearest_at_every_size(name, dtype):
    conversion = Conversion("NCHW", dtype, None, None, [dtype])
    for power in range(-20, 28):
        draws = single_draws(
            (Op.NORMALIZE, 0.5, 0, 1 / 255, *(2.0**power * k for k in (1, 1.1, 1 / 255)))
        )
        assert (
            render(name, draws, conversion).tobytes()
            == render("numpy", draws, conversion).tobytes()
        )


VALID = [
    (Op.CROP_PAD, 32, 32, -4, 4, 0, 0),
    (Op.RESIZE, 32, 32, 2, 2, 30, 30, 1),
    (Op.WARP, 2, 0, 1, 0.5, 0, 0, 1, 0),
    (Op.TONE, 0, 0, 8, 256),
    *[(op, 1) for op in (Op.BRIGHTNESS, Op.SATURATION, Op.CONTRAST, Op.SHARPNESS, Op.HUE)],
    (Op.BLUR, 1, 1, 0.5),
    (Op.BOX_BLUR, 1.5),
    (Op.PAINT, 2, 2, 30, 30, 0),
    (Op.SUM_START, 1),
    (Op.NOISE, 2, 2, 30, 30, 5),
    (Op.MIXUP, 0.5),
    (Op.CUTMIX, 0.5, 2, 2, 30, 30),
]


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("instruction", VALID, ids=lambda instruction: instruction[0].name)
def test_a_number_out_of_range_is_refused(name, instruction):
    render(name, single_draws(instruction, paired=True), FLOATS)
    for column, value in itertools.product(range(len(instruction)), (np.nan, np.inf, -1e17, 1e17)):
        wrong = (*instruction[:column], value, *instruction[column + 1 :])
        with pytest.raises(ValueError, match="out of range"):
            render(name, single_draws(wrong, paired=True), FLOATS)
    if len(instruction) < WIDTH:
        with pytest.raises(ValueError, match="out of range"):
            render(name, single_draws((*instruction, 1), paired=True), FLOATS)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize(
    "draws",
    [
        single_draws((len(Op),)),
        single_draws((Op.CROP_PAD, 32, 31, 0, 0, 0, 0)),
        single_draws((Op.CROP_PAD, 513, 32, 0, 0, 0, 0), (Op.CROP_PAD, 32, 32, 0, 0, 0, 0)),
        *[
            single_draws((Op.RESIZE, 32, 32, *box, 1))
            for box in [(0, 0, 33, 9), (5, 5, 5, 9), (0, 9, 9, 8)]
        ],
        single_draws((Op.CROP_PAD, 8, 8, 0, 0, 0, 0), (Op.RESIZE, 32, 32, 0, 0, 9, 8, 1)),
        single_draws((Op.BLUR, 32, 0, 0.5)),
        *[single_draws((op, 0, 0, 32, 33, 0, 0, 0)) for op in (Op.PAINT, Op.ERASE, Op.NOISE)],
        single_draws((Op.SUM_END,)),
        single_draws((Op.CROP_PAD, 8, 8, 0, 0, 0, 0), (Op.SUM_START, 1), VALID[0], (Op.SUM_ADD, 1)),
        single_draws((Op.MIXUP, 0.5)),
        single_draws((Op.MIXUP, 0.5), (Op.MIXUP, 0.5), paired=True),
        single_draws((Op.CUTMIX, 0.5, 0, 0, 33, 9), paired=True),
        single_draws((Op.ERASE,), (Op.HFLIP,)),
        single_draws(VALID[0], (Op.ERASE,), (Op.HFLIP,)),
        single_draws((Op.CALL, 0, 0)),
        *[single_draws()._replace(indices=np.array([index])) for index in (-1, 5, 2**62)],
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
        instructions = [list(VALID[k]) for k in sorted(rng.integers(len(VALID), size=3))]
        for instruction in instructions:
            for column in rng.integers(1, len(instruction), rng.integers(3)):
                instruction[column] = rng.choice(odd)
        instructions.insert(
            sum(instruction[0].operand == Operand.UINT8 for instruction in instructions), back
        )
        try:
            accepted += len(render(name, single_draws(*instructions, paired=True), FLOATS))
        except ValueError:
            continue
    assert accepted > ROUNDS
