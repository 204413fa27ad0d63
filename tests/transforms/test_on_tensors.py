"""A deterministic transform gives torchvision's pixels to within rounding, or is refused."""

import random

import numpy as np
import pytest
from PIL import Image

import cifarkit
from cifarkit import Loader
from cifarkit import transforms as T
from cifarkit._batches.transforms.on_tensors import ROUNDING
from pipelines import digest

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")

NOISE = cifarkit.Dataset(
    np.random.default_rng(1).integers(20, 230, (20, 3, 32, 32), np.uint8), [0] * 20, ["any"]
)
NEAREST = v1.InterpolationMode.NEAREST
both_versions = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])

ALWAYS_TAKEN = [
    *("RandomHorizontalFlip(1)", "Pad(3, 9)", "Pad(3, 127.5)", "CenterCrop(41)", "CenterCrop(21)"),
    *(f"Pad((5, 2), padding_mode='{mode}')" for mode in ("edge", "reflect", "symmetric")),
    *("RandomCrop(40, 4, fill=9)", "RandomInvert(1)", "RandomPosterize(3, 1)", "RandomEqualize(1)"),
    *("RandomSolarize(99, 1)", "RandomAutocontrast(1)", "RandomAdjustSharpness(2, 1)"),
    *("Grayscale(3)", "ColorJitter((1.3, 1.3))", "ColorJitter(0, (1.3, 1.3))", "RandomAffine(0)"),
    *(f"Resize({size}, antialias=True)" for size in (16, 20, 48, 224, (20, 50))),
    *("Resize(32, NEAREST)", "Resize(64, NEAREST)", "Resize(16, NEAREST_EXACT)"),
    *("RandomRotation((90, 90), BILINEAR)", "GaussianBlur(3, 1.0)"),
]
ALWAYS_REFUSED = [
    *("Resize(48, NEAREST)", "Resize(16, NEAREST)", "Resize(16, antialias=None)"),
    *("ColorJitter(hue=(0.1, 0.1))", "RandomRotation((15, 15), BILINEAR)"),
    *("RandomAffine((9, 9), interpolation=BILINEAR)", "RandomApply([Resize(20, NEAREST)], 1)"),
    "RandomResizedCrop(48, (1, 1), (1, 1), NEAREST)",
]
# For these it depends on the version, or on how a tie is rounded.
OTHERS = [
    *(f"Resize({size}, BICUBIC, antialias=True)" for size in (16, 20, 48, 224, (20, 50))),
    *("Resize(48, NEAREST_EXACT)", "Resize(48, antialias=None)", "ColorJitter(0, 0, (3, 3))"),
    *("RandomRotation((15, 15))", "RandomRotation((45, 45))", "RandomAffine(0, scale=(0.5, 0.5))"),
    "RandomAffine(0, shear=(45, 45))",
]


def made(text, version):
    return eval(text, vars(v1) | vars(version) | v1.InterpolationMode._member_map_)


def is_refused(transforms):
    try:
        Loader(NOISE, 1, augment=transforms, dtype="uint8")
    except ValueError as error:
        assert "gives other pixels" in str(error)  # noqa: PT017
        return True
    return False


def largest_difference(transforms, dataset):
    pil_images = map(Image.fromarray, dataset.images.transpose(0, 2, 3, 1))
    theirs = np.stack([*map(v1.Compose(transforms), pil_images)])
    ours, _ = Loader(dataset, len(dataset), augment=transforms, dtype="uint8").batch(0, 0)
    return np.abs(ours - theirs.astype(int)).max()


@both_versions
@pytest.mark.parametrize("text", [*ALWAYS_TAKEN, *ALWAYS_REFUSED, *OTHERS])
def test_after_a_conversion_to_a_tensor_it_is_exact_or_has_to_move(text, version):
    transform, to_tensor = made(text, version), v2.ToImage() if version is v2 else v1.PILToTensor()
    transforms = [to_tensor, transform]
    if is_refused(transforms):
        assert text not in ALWAYS_TAKEN
        with pytest.raises(ValueError, match=f"move it before {type(to_tensor).__name__}"):
            Loader(NOISE, 1, augment=transforms)
        assert largest_difference([transform, to_tensor], NOISE) == 0
    else:
        assert text not in ALWAYS_REFUSED
        assert largest_difference(transforms, NOISE) <= ROUNDING


@both_versions
@pytest.mark.parametrize("text", [*ALWAYS_TAKEN, *OTHERS])
def test_accepted_pipelines_are_exact_on_real_images(text, version, cifar10):
    transforms = [v2.ToImage(), made(text, version)]
    assert (
        is_refused(transforms)
        or largest_difference(transforms, cifar10.test.select(slice(50))) <= ROUNDING
    )


def test_v2s_affine_on_a_pil_image_is_exact_or_refused():
    refused = []
    for angle in (0, 9, 30, 45, 90):
        for shear in ((0, 0, 45, 45), (45, 45, 45, 45), (30, 30, 30, 30)):
            for mode in (NEAREST, v1.InterpolationMode.BILINEAR):
                transform = v2.RandomAffine((angle, angle), shear=shear, interpolation=mode)
                refused.append(is_refused(transforms := [transform, v2.ToImage()]))
                assert refused[-1] or largest_difference(transforms, NOISE) <= ROUNDING
    assert 0 < sum(refused) < len(refused)


def test_the_type_and_the_size_are_followed_through_containers():
    resize, to_tensor = v1.Resize(48, NEAREST), v2.ToImage()
    for transforms, expected in [
        ([T.Compose([to_tensor]), T.Compose([resize])], True),
        ([to_tensor, T.Views([], [T.RandomChoice([resize])])], True),
        ([T.Views([to_tensor], []), resize], True),
        ([to_tensor, T.RandomApply([v2.ToPILImage()]), resize], True),
        (T.Views([to_tensor], [resize]), False),
        ([to_tensor, v2.ToPILImage(), resize], False),
        ([to_tensor, T.Resize(48, "nearest")], False),
        ([to_tensor, T.RandomChoice([T.CenterCrop(24)]), resize], False),  # It doubles each pixel.
    ]:
        assert is_refused(transforms) == expected, transforms


@both_versions
def test_a_random_transform_has_pillows_arithmetic_and_no_warning(version, caplog):
    text = "RandAugment(), RandomRotation(15, BILINEAR), ColorJitter(hue=0.1), AugMix()"
    transforms = [*made(text, version), version.RandomResizedCrop(48, interpolation=NEAREST)]
    first, last = (
        digest(Loader(NOISE, 10, seed=0, augment=each, dtype="uint8"))
        for each in ([v2.ToImage(), *transforms], [*transforms, v2.ToImage()])
    )
    assert (first, caplog.messages) == (last, [])


def test_the_check_changes_no_rng():
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()

    before, transforms = states(), [v2.RandomRotation((90, 90)), v2.RandomGrayscale(1)]
    Loader(NOISE, 1, seed=0, augment=[v2.ToImage(), *transforms], dtype="uint8")
    assert states() == before
