"""A torchvision pipeline that means something else to a loader gets one warning, and no other."""

import pickle
import random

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


@pytest.fixture
def said(caplog):
    """Returns the warnings of a new loader and of two passes."""

    def of(augment=None, **options):
        caplog.clear()
        loader = Loader(NOISE, 10, augment=augment, **options)
        list(loader), list(loader)
        return caplog.messages

    return of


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
def test_a_pipeline_that_ends_in_bytes_names_the_dtype(steps, said):
    (message,) = said(steps)
    assert 'dtype="uint8"' in message
    for options in ({"dtype": "uint8"}, {"dtype": "float16"}, {"normalize": "imagenet"}):
        assert said(steps, **options) == []
    for end in (v1.ToTensor(), v2.ToDtype(torch.float32, True), v2.ToPILImage(), T.MixUp()):
        assert said([*steps, end]) == []


def test_a_dataset_warns_too_and_a_copy_or_a_replacement_does_not_again(caplog):
    steps = [v2.ToImage(), v2.RandomApply([v2.TrivialAugmentWide()])]
    cifarkit.torch.AugmentedDataset(DATASET, augment=steps)
    assert len(caplog.messages) == 1
    loader = cifarkit.torch.Loader(DATASET, 8, augment=steps, transform=v2.RandomInvert())
    assert len(caplog.messages) == 3
    pickle.loads(pickle.dumps(loader)), loader.replace(batch_size=4)
    assert len(caplog.messages) == 3
    loader.replace(augment=v2.PILToTensor())
    assert len(caplog.messages) == 4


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
def test_a_transform_is_named_if_and_only_if_it_draws_once_for_the_batch(text, version, caplog):
    torch.manual_seed(0), random.seed(0)
    copies = NOISE.select([0] * 60)
    loader = cifarkit.torch.Loader(copies, 2, transform=made(text, version))
    batches = [outcomes(images) for images, _ in loader]
    assert {len(each) for each in batches} == {1}
    draws = len(set().union(*batches)) > 1
    assert ["as augment=" in message for message in caplog.messages] == [True] * draws


def test_other_transforms(caplog):
    from cifarkit.compat.torchvision import fast

    flip = v1.RandomHorizontalFlip()
    for transform in (v2.GaussianNoise(), lambda x: torch.stack([*map(flip, x)])):
        list(cifarkit.torch.Loader(DATASET, 25, transform=transform))
    cifarkit.torch.Loader(DATASET, 1, transform=flip)
    assert caplog.messages == []
    for transform in (torch.nn.Sequential(flip), fast(v1.Compose([flip]))):
        cifarkit.torch.Loader(DATASET, 25, transform=transform)
    assert caplog.text.count("share one draw of RandomHorizontalFlip") == 2
