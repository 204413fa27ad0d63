"""Given the same draws, each transform gives the pixels of torchvision v1 on a PIL image."""

import itertools
import math
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from PIL import __version__ as pillow_version

from cifarkit import transforms as T
from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.instructions import Draws, Op
from pipelines import FILTERS, MODES, apply, drawn, hard_images, instructions, uniforms
from systems import PILLOW_FUSES, needs_unfused_pillow, not_on_windows

torch = pytest.importorskip("torch")
theirs = pytest.importorskip("torchvision.transforms")
F, Mode = theirs.functional, theirs.InterpolationMode

SIZES = [(32, 32), (21, 45), (67, 32), (1, 9), (3, 2), (224, 130)]


@pytest.fixture(params=["real", *SIZES], ids=str)
def images(request):
    if request.param == "real":
        return request.getfixturevalue("cifar10").train.images[:60]
    return hard_images(*request.param)


@pytest.fixture(autouse=True)
def sines_as_on_linux(monkeypatch):
    """Gives torchvision correctly rounded sines. Windows's is one bit too high at 45 degrees."""
    if sys.platform != "linux":
        precise = pytest.importorskip("mpmath").MPContext()  # It comes with torch.
        precise.prec = 200
        for name in ("sin", "cos", "tan"):
            function = getattr(precise, name)
            monkeypatch.setattr(math, name, lambda x, function=function: float(function(x)))


def pil_image(chw):
    return Image.fromarray(chw.transpose(1, 2, 0))


def to_chw(pil_images):
    return np.stack([np.asarray(each).transpose(2, 0, 1) for each in pil_images])


def is_fusable(transform):
    is_warp = isinstance(transform, T.RandomRotation | T.RandomAffine)
    is_filtered = is_warp and transform.interpolation != "nearest"
    return is_filtered or isinstance(transform, T.RandomAdjustSharpness)


def check(transform, images, function, *draws, seed=0):
    """`function` gets each PIL image, and then that image's value from each array of draws."""
    cases = zip(images, *(np.asarray(each).tolist() for each in draws), strict=True)
    expected = to_chw(function(pil_image(image), *values) for image, *values in cases)
    ours = apply(transform, images, seed=seed).astype(int)
    slack = PILLOW_FUSES and is_fusable(transform)
    np.testing.assert_allclose(ours, expected, 0, int(slack), err_msg=str(transform))


def both(name, *args, **options):
    their_options = {k: Mode(v) if k == "interpolation" else v for k, v in options.items()}
    return getattr(T, name)(*args, **options), getattr(theirs, name)(*args, **their_options)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *[(f"Random{n}", [1]) for n in ("HorizontalFlip", "VerticalFlip", "Grayscale", "Invert")],
        *[(f"Random{n}", [1]) for n in ("Autocontrast", "Equalize")],
        *[("RandomSolarize", [threshold, 1]) for threshold in (0, 0.5, 127.5, 128, 255, 256)],
        *[("RandomPosterize", [bits, 1]) for bits in (1, 4, 7, 8)],
        *[("RandomAdjustSharpness", [factor, 1]) for factor in (0, 0.3, 1, 1.9, 40)],
        *[("CenterCrop", [size]) for size in (1, 20, (7, 34), (33, 30), (70, 71), 512)],
        *[("Pad", [p, (9, 8, 7), m]) for p in (3, (0, 5), (1, 2, 40, 70)) for m in MODES],
    ],
    ids=str,
)
def test_transforms_with_nothing_to_draw(images, name, args):
    transform, their_step = both(name, *args)
    check(transform, images, their_step)


def same_order_of_passes(size, high, wide):
    """Pillow 13 goes down first for some shapes, and we follow it."""
    is_down_first = high > size[0] and high - size[0] > 2 * (wide - size[1])
    return int(pillow_version.split(".")[0]) >= 13 or not is_down_first


@pytest.mark.parametrize("interpolation", FILTERS)
def test_resize(images, interpolation):
    sizes = [(1, 1), (32, 32), (224, 224), (5, 100), (100, 5), (31, 33), (13, 30), (512, 509), 9]
    for size, max_size in [*zip(sizes, itertools.repeat(None)), (40, 50)]:
        transform, their_step = both("Resize", size, interpolation=interpolation, max_size=max_size)
        if same_order_of_passes(their_step(pil_image(images[0])).size[::-1], *images.shape[2:]):
            check(transform, images[:12], their_step)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("size", [(32, 32), (224, 224), (17, 40)])
def test_random_resized_crop_and_the_flip_that_it_absorbs(images, interpolation, size):
    crop = T.RandomResizedCrop(size, interpolation=interpolation)
    transform = T.Compose([crop, T.RandomHorizontalFlip()])
    lines, flips = instructions(transform, len(images), images.shape[2:])
    if not all(same_order_of_passes(size, *(line[5:7] - line[3:5])) for line in lines):
        pytest.skip("Pillow before 13 takes these passes in another order")

    def resized(image, box, flip):
        top, left, bottom, right = box
        box = top, left, bottom - top, right - left
        image = F.resized_crop(image, *box, list(size), Mode(interpolation))
        return F.hflip(image) if flip else image

    check(transform, images, resized, lines[:, 3:7].astype(int), flips[:, 0])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("size", "padding"), [(32, 4), ((40, 9), (1, 2, 3, 5)), (90, None)])
def test_random_crop(images, mode, size, padding, monkeypatch):
    transform, their_step = both("RandomCrop", size, padding, True, (1, 2, 3), mode)
    padded = (their_step.padding and F.pad(pil_image(images[0]), padding)) or pil_image(images[0])
    spares = [
        abs(have - want) + 1 for have, want in zip(padded.size[::-1], transform.size, strict=True)
    ]

    def cropped(image, top, left):
        monkeypatch.setattr(their_step, "get_params", lambda *_: (top, left, *transform.size))
        return their_step(image)

    check(
        transform,
        images,
        cropped,
        *drawn(len(images), lambda rng: map(rng.below, spares)).astype(int),
    )


@pytest.mark.parametrize("interpolation", FILTERS)
def test_rotation(images, interpolation):
    options = {"interpolation": interpolation, "fill": (5, 6, 7)}
    for angle in (0, 30, -30, 45, -45, 60, 90, 135, 180, -270, 360, 719):
        check(
            T.RandomRotation((angle, angle), **options),
            images[:4],
            both("RandomRotation", (angle, angle), **options)[1],
        )
    for center in (None, (3, 10.5)):
        check(
            T.RandomRotation(200, center=center, **options),
            images,
            lambda image, angle, at=center: F.rotate(
                image, angle, Mode(interpolation), False, at, (5, 6, 7)
            ),
            *uniforms(len(images), (-200, 200)),
        )


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize(
    ("degrees", "translate", "scale", "shear", "center"),
    [
        ((-180, 180), (0.3, 0.2), (0.5, 2), (-30, 20, -10, 40), None),
        ((0, 0), (0.5, 0.5), (1, 1), (0, 0, 0, 0), None),
        ((0, 0), (0.1, 0), (0.3, 3), (0, 0, 0, 0), (1, 2)),
        ((0, 0), (0.1, 0), (1, 1), (-50, 50, 0, 0), None),
        *[((a, a), (0, 0), (1, 1), (0, 0, 0, 0), None) for a in (30, 45, 90, 180)],
        ((0, 0), (0, 0), (2, 2), (45, 45, 45, 45), None),
    ],
    ids=str,
)
def test_affine(images, interpolation, degrees, translate, scale, shear, center):
    if PILLOW_FUSES and shear[0] == 45 and interpolation != "nearest":
        pytest.skip("some points lie on the image's edge, and fusing moves them across it")
    height, width = images.shape[2:]
    moves = [
        (-share * side, share * side)
        for share, side in zip(translate, (width, height), strict=True)
    ]
    draws = uniforms(len(images), degrees, *moves, scale, shear[:2], shear[2:])

    def warped(image, angle, x, y, zoom, *shears):
        move = [round(x), round(y)]
        return F.affine(image, angle, move, zoom, shears, Mode(interpolation), 77, center)

    transform = T.RandomAffine(degrees, translate, scale, shear, interpolation, 77, center)
    check(transform, images, warped, *draws)


@needs_unfused_pillow
def test_colour_jitter_in_every_order(images):
    images = np.concatenate([images] * 6)
    ranges = (0, 2.5), (0, 2.5), (0, 2.5), (-0.5, 0.5)
    transform, factors = T.ColorJitter(*ranges), uniforms(len(images), *ranges).T
    ops = [Op.BRIGHTNESS, Op.CONTRAST, Op.SATURATION, Op.HUE]
    orders = np.transpose([lines[:, 0] for lines in instructions(transform, len(images))])
    functions = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue

    def jittered(image, amounts, order):
        for k in map(ops.index, order):
            image = functions[k](image, amounts[k])
        return image

    check(transform, images, jittered, factors, orders)


@pytest.mark.parametrize(
    ("kernel", "shift"), [("c-avx2", 0.3), ("c-portable", -0.1), ("numpy", 0.001)]
)
def test_the_hue_of_every_colour(kernel, shift):
    if kernel not in cpu.KERNELS:
        pytest.skip(f"this installation has no {kernel} kernel")
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(64, 512, 512, 4)[..., :3]
    images = colours.transpose(0, 3, 1, 2)
    expected = to_chw(F.adjust_hue(pil_image(image), shift) for image in images)
    assert np.array_equal(apply(T.ColorJitter(hue=(shift, shift)), images, kernel), expected)


def test_autocontrast_of_every_range():
    low, high = np.triu_indices(256, 1)
    ramps = np.arange(256).clip(low[:, None], high[:, None]).astype(np.uint8)
    check(T.RandomAutocontrast(1), ramps.reshape(-1, 3, 8, 32), F.autocontrast)


@pytest.mark.parametrize("kernel_size", [1, 3, (5, 1), (3, 9), 23])
def test_blur_is_within_1(images, kernel_size):
    transform = T.GaussianBlur(kernel_size, (0.1, 4))
    if any(
        k // 2 >= side
        for k, side in zip(transform.kernel_size[::-1], images.shape[2:], strict=True)
    ):
        with pytest.raises(ValueError, match="reaches past"):
            apply(transform, images)
        return
    sigmas = uniforms(len(images), (0.1, 4))[0].tolist()
    pairs = zip(map(pil_image, images), sigmas, strict=True)
    expected = to_chw(F.gaussian_blur(each, kernel_size, sigma) for each, sigma in pairs)
    differences = np.abs(apply(transform, images).astype(int) - expected)
    assert differences.max() <= 1
    assert differences.mean() < 0.01


def outcomes(their_policy, image, interpolation, bins):
    """Everything that one of torchvision's operations can make of the image."""
    size = () if isinstance(their_policy, theirs.TrivialAugmentWide) else (image.size[::-1],)
    count = getattr(their_policy, "num_magnitude_bins", 10)
    for name, (magnitudes, signed) in their_policy._augmentation_space(count, *size).items():
        for magnitude in magnitudes[bins].tolist() if magnitudes.ndim else [0.0]:
            for sign in (1, -1) if signed else (1,):
                if (name, magnitude) == ("Posterize", 0):
                    yield Image.new("RGB", image.size)  # Pillow 13 refuses it.
                    continue
                arguments = name, sign * magnitude, Mode(interpolation), [1, 2, 3]
                yield theirs.autoaugment._apply_op(image, *arguments)


def distinct(images):
    return {image.tobytes() for image in images}


avx2_torch = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="torch's linspace needs AVX2"
)
fused_linspace = not_on_windows("has a torch whose linspace rounds twice, even with AVX2")


@avx2_torch
@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("size", [(32, 32), (19, 45)])
@pytest.mark.parametrize(
    ("name", "args", "bins", "count"),
    [
        pytest.param("TrivialAugmentWide", [], np.s_[:], 9000, marks=fused_linspace),
        *[("RandAugment", [1, m], np.s_[m : m + 1], 400) for m in (0, 9, 14, 25, 30)],
        ("RandAugment", [1, 5, 7], np.s_[5:6], 400),
    ],
    ids=str,
)
@needs_unfused_pillow
def test_a_policy_makes_exactly_the_images_that_torchvisions_can(
    interpolation, size, name, args, bins, count
):
    transform, their_step = both(name, *args, interpolation=interpolation, fill=(1, 2, 3))
    image = hard_images(*size)[11]
    expected = to_chw(outcomes(their_step, pil_image(image), interpolation, bins))
    ours = apply(transform, np.broadcast_to(image, (count, *image.shape)), cpu.IN_USE)
    assert distinct(ours) == distinct(expected)


@avx2_torch
@pytest.mark.parametrize("policy", ["imagenet", "cifar10", "svhn"])
@pytest.mark.parametrize("size", [(32, 32), (19, 45)])
@needs_unfused_pillow
def test_autoaugment_makes_exactly_the_images_that_torchvisions_can(policy, size, monkeypatch):
    their_step, image = theirs.AutoAugment(theirs.AutoAugmentPolicy(policy)), hard_images(*size)[11]
    expected = []
    for pair, *coins in itertools.product(range(25), *[(0.001, 0.999)] * 2, *[(0, 1)] * 2):
        monkeypatch.setattr(their_step, "get_params", lambda _, d=(pair, coins[:2], coins[2:]): d)
        expected.append(their_step(pil_image(image)))
    ours = apply(T.AutoAugment(policy), np.broadcast_to(image, (9000, *image.shape)))
    assert distinct(ours) == distinct(to_chw(expected))


@avx2_torch
@pytest.mark.parametrize("all_ops", [True, False])
@needs_unfused_pillow
def test_augmix_is_torchvisions_sum_over_the_pil_operations(all_ops):
    image = hard_images(19, 45)[11]
    images = np.broadcast_to(image, (150, *image.shape))
    transform, their_step = both("AugMix", 4, 2, 1, all_ops=all_ops, fill=(1, 2, 3))
    possible = distinct(to_chw(outcomes(their_step, pil_image(image), "bilinear", np.s_[:4])))
    slots = instructions(transform, len(images), (19, 45))
    own, first, second = (torch.tensor(slots[k][:, 1], dtype=torch.float32) for k in (0, 2, 4))
    mix = own.view(-1, 1, 1, 1) * torch.tensor(images)
    for weight, lines in ((first, slots[1]), (second, slots[3])):
        chain, kernel = (
            np.empty(images.shape, np.uint8),
            cpu.kernel_for(cpu.NO_PROGRAM, cpu.UINT8.with_size((19, 45))),
        )
        kernel.render([chain], images, Draws(np.arange(len(images)), lines[:, None].copy()))
        assert distinct(chain) <= possible
        mix.add_(weight.view(-1, 1, 1, 1) * torch.tensor(chain))
    np.testing.assert_array_equal(apply(transform, images), mix.to(torch.uint8))


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("config", ["m9-inc1", "m3-inc1", "m7", "m10-inc1", "m0"])
@needs_unfused_pillow
def test_timms_policy_makes_exactly_the_images_that_timms_can(interpolation, config, monkeypatch):
    timm = pytest.importorskip("timm.data.auto_augment")
    image, config = hard_images(40, 27)[11], f"rand-n1-p1-{config}"
    style = {"img_mean": (9, 8, 7), "interpolation": Image.Resampling[interpolation.upper()]}
    expected = []
    for op, coin in itertools.product(timm.rand_augment_transform(config, style).ops, (0, 1)):
        monkeypatch.setattr(timm.random, "random", lambda coin=coin: coin)
        expected.append(op(pil_image(image)))
    transform = T.Policy.timm(config, interpolation=interpolation, fill=(9, 8, 7))
    ours = apply(transform, np.broadcast_to(image, (400, *image.shape)))
    assert distinct(ours) == distinct(to_chw(expected))


@pytest.mark.parametrize(("place", "first"), [("fixmatch", 0), ("randaugment", 1)])
def test_a_cutout_in_pillows_manner(images, place, first):
    height, width = images.shape[2:]
    draws = uniforms(len(images), (0, 16), (first, height), (first, width))

    def painted(image, side, y, x):
        left, top = int(max(0, x - side / 2)), int(max(0, y - side / 2))
        corners = left, top, min(width, left + side), min(height, top + side)
        ImageDraw.Draw(image).rectangle(corners, (125, 123, 114))
        return image

    check(T.Cutout((0, 16), fill=(125, 123, 114), place=place), images, painted, *draws)
