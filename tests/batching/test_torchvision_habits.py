"""What people bring from torchvision means the same to a loader, or is refused."""

import pickle
import random
from contextlib import nullcontext

import numpy as np
import pytest

import cifarkit
from batches import DATASET
from cifarkit import Loader
from cifarkit import transforms as T

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")

NOISE = cifarkit.Dataset(
    np.random.default_rng(1).integers(20, 230, (20, 3, 32, 32), np.uint8), [0] * 20, ["any"]
)
both_versions = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])


def made(text, version):
    return eval(text, vars(v1) | vars(version) | vars(v1.InterpolationMode)["_member_map_"])


def outcomes(images):
    return {np.ascontiguousarray(image).tobytes() for image in images}


@pytest.mark.parametrize(
    "steps",
    [
        [v1.RandomHorizontalFlip(), v1.PILToTensor()],
        [v1.ToPILImage(), T.Compose([v2.ToImage()]), v2.RandomHorizontalFlip(), v2.ToPureTensor()],
        [v2.ToDtype(torch.uint8, scale=True)],
        [T.Views([v2.ToImage()], [v2.ToImage()])],
    ],
)
def test_an_omitted_dtype_follows_the_pipeline(steps):
    def dtype(loader):
        images = loader.batch(0, 0)[0]
        return str((images[0] if isinstance(images, tuple) else images).dtype)

    loader = Loader(NOISE, 10, augment=steps)
    assert dtype(loader) == dtype(pickle.loads(pickle.dumps(loader))) == "uint8"
    assert dtype(loader.replace(batch_size=4)) == "uint8"
    assert dtype(loader.replace(dtype="float16")) == "float16"
    assert dtype(loader.replace(normalize="imagenet")) == "float32"
    for end in (v1.ToTensor(), v2.ToDtype(torch.float32, True), v2.ToPILImage(), T.MixUp()):
        assert dtype(loader.replace(augment=[*steps, end])) == "float32"
    assert dtype(cifarkit.torch.Loader(NOISE, 10, augment=steps)) == "torch.uint8"
    assert cifarkit.torch.AugmentedDataset(NOISE, augment=steps)[0][0][0].dtype == torch.uint8


@pytest.mark.parametrize("kind", [T.Normalize, v1.Normalize, v2.Normalize, cifarkit.Normalize])
@pytest.mark.parametrize("mean", [[0.5], (0.4, 0.5, 0.6)])
def test_every_normalize_class_works_everywhere(kind, mean):
    theirs, ours = kind(mean, [0.25]), cifarkit.Normalize(mean, 0.25)
    expected, _ = NOISE.arrays(normalize=ours)
    assert np.array_equal(NOISE.arrays(normalize=theirs)[0], expected)
    for options in ({"normalize": theirs}, {"augment": [theirs]}):
        assert np.array_equal(Loader(NOISE, 20, **options).batch(0, 0)[0], expected)
    assert cifarkit.grid(expected, normalize=theirs) == cifarkit.grid(NOISE.images)
    assert T.Normalize.of(NOISE).std == cifarkit.Normalize.of(NOISE).std


@both_versions
@pytest.mark.parametrize(
    "text",
    [
        *("RandomHorizontalFlip()", "Compose([Resize(40), RandomCrop(32)])", "ColorJitter(0.4)"),
        *("RandomErasing(1)", "GaussianBlur(3)", "RandomApply([RandomRotation(30)], 1)"),
        *("RandomChoice([Pad(1), Resize(34)], [1, 2])", "RandomApply([Grayscale(3)])"),
        *("Resize(40)", "Compose([Normalize([0.5], [0.2]), RandomVerticalFlip(1)])"),
        *("GaussianBlur(3, 1.5)", "RandomRotation((9, 9))", "RandomApply([RandomErasing()], 0)"),
    ],
)
def test_a_transform_is_refused_if_and_only_if_it_draws_once_for_the_batch(text, version):
    torch.manual_seed(0), random.seed(0)
    copies, transform = NOISE.select([0] * 60), made(text, version)
    wrapped = cifarkit.torch.Loader(copies, 2, transform=lambda images: transform(images))
    batches = [outcomes(images) for images, _ in wrapped]
    assert {len(each) for each in batches} == {1}
    draws = len(set().union(*batches)) > 1
    with pytest.raises(ValueError, match="as augment=") if draws else nullcontext():
        cifarkit.torch.Loader(copies, 2, transform=transform)


def test_a_transform_that_draws_for_each_image_is_accepted_and_a_wrapped_flip_is_not():
    from cifarkit.compat.torchvision import fast

    flip = v1.RandomHorizontalFlip()
    for transform in (v2.GaussianNoise(), lambda x: torch.stack([*map(flip, x)])):
        list(cifarkit.torch.Loader(DATASET, 25, transform=transform))
    one_by_one = cifarkit.torch.Loader(DATASET, 1, transform=flip)
    with pytest.raises(ValueError, match="share one draw of RandomHorizontalFlip"):
        one_by_one.replace(batch_size=2)
    for transform in (torch.nn.Sequential(flip), fast(v1.Compose([flip]))):
        with pytest.raises(ValueError, match="share one draw of RandomHorizontalFlip"):
            cifarkit.torch.Loader(DATASET, 25, transform=transform)
