"""A refusal names what does the step's job, and that advice gives torchvision's result."""

import re

import numpy as np
import pytest
from PIL import Image

from batches import DATASET
from cifarkit import Augment, Loader
from cifarkit import transforms as T
from pipelines import digest

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
FLOATS = [v1.ToTensor(), v1.Normalize(MEAN, STD)]


def refusal(transforms):
    with pytest.raises(ValueError, match="`cifarkit run`") as caught:
        Loader(DATASET, 8, seed=0, augment=transforms)
    return str(caught.value)


def own(name):
    return type(name, (), {"__call__": lambda self, image: image})()


def gaps(ours, theirs):
    """The differences between our batch and torchvision's, in bytes."""
    ((images, _),) = Loader(DATASET, 50, seed=0, augment=ours)
    pil_images = map(Image.fromarray, DATASET.images.transpose(0, 2, 3, 1))
    expected = np.stack([*map(v1.Compose(theirs), pil_images)])
    has_normalize = any(isinstance(transform, v1.Normalize) for transform in theirs)
    return np.abs(images - expected) * 255 * np.reshape(STD if has_normalize else 1, (-1, 1, 1))


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (own("CutoutDefault"), "transforms.Cutout("),
        (own("RandomErasing"), "transforms.RandomErasing("),
        (own("CIFAR10Policy"), "transforms.Policy("),
        (own("RandAugmentMC"), "transforms.Policy("),
        (own("Mixup"), "transforms.MixUp("),
        (own("GaussianBlur"), "transforms.GaussianBlur("),
        (own("Lighting"), "transform="),
        (v1.Lambda(abs), "transform="),
        (abs, "transform="),
        (v2.RandomPerspective(), "transform="),
    ],
)
def test_after_to_tensor_advice_is_never_per_image(transform, words):
    on_uint8, on_floats = refusal([transform]), refusal([T.Compose(FLOATS), transform])
    assert words in on_floats
    assert "PerImage" not in on_floats
    assert [each for each in (words, "PerImage(", "Views(") if each not in on_uint8] == []


@pytest.mark.parametrize(
    "name", ["TwoCropTransform", "TransformTwice", "ContrastiveLearningViewGenerator", "FixMatch"]
)
def test_a_wrapper_for_several_views_gets_views(name):
    assert "Views(first, second)" in (message := refusal(own(name)))
    assert "PerImage" not in message


@pytest.mark.parametrize(
    ("before", "make", "fill"),
    [
        (FLOATS, lambda fill: v1.Pad(4, fill), 0),
        (FLOATS, lambda fill: v2.RandomCrop(40, 4, fill=fill), 1),
        (FLOATS, lambda fill: v2.RandomAffine(0, scale=(0.51, 0.51), fill=fill), 0),
        (FLOATS[:1], lambda fill: v1.Pad(4, fill), 1),
    ],
)
def test_a_moved_transform_keeps_its_border_with_the_fill_that_is_named(before, make, fill):
    late = [*before, make(fill)]
    colour = eval(re.search(r"give it fill=(\(.*?\))", refusal(late))[1])
    assert gaps([make(colour), *before], late).max() < 0.501
    assert gaps([make(fill), *before], late).max() > 50


@pytest.mark.parametrize("transform", [v1.CenterCrop(40), Augment(shift=4)])
def test_a_transform_with_no_fill_is_sent_to_one_that_has(transform):
    assert "Pad or RandomCrop in its place fill=(128, 102, 76)" in refusal([*FLOATS, transform])


def test_a_moved_solarising_gets_its_threshold():
    late = [v1.ToTensor(), v1.RandomSolarize(0.5, 1)]
    assert "same threshold, pass 127.5" in refusal(late)
    assert gaps([v1.RandomSolarize(127.5, 1)], late).max() < 0.001


@pytest.mark.parametrize(
    ("transforms", "words"),
    [
        ([*FLOATS, v1.ColorJitter(0.4)], "That changes the result"),
        ([*FLOATS, v1.RandAugment()], "That changes the result"),
        ([*FLOATS, v1.Resize(64)], "rounds to uint8"),
        ([v1.ToTensor(), v1.ColorJitter(0.4)], "rounds to uint8"),
        ([T.Cutout(8), v1.RandomRotation(9)], "give Cutout a fill="),
    ],
)
def test_the_advice_to_move_a_transform_says_what_that_changes(transforms, words):
    assert words in (message := refusal(transforms))
    assert "transform=" in message


@pytest.mark.parametrize("back", [v1.ToPILImage(), v2.ToPILImage(), v2.ToDtype(torch.uint8, True)])
@pytest.mark.parametrize(
    "nest",
    [
        *(list, v1.Compose, v2.Compose, T.Compose, v1.RandomApply, T.RandomApply, T.RandomChoice),
        lambda transforms: T.Compose([T.Compose(transforms)]),
        lambda transforms: v2.RandomChoice([v2.RandomApply(transforms)]),
        lambda transforms: T.Views([], transforms),
    ],
)
def test_going_back_to_uint8_is_refused_at_any_depth(back, nest):
    inner = nest([back, v1.RandomHorizontalFlip()])
    for floats in (v1.ToTensor(), T.Compose([v1.ToTensor()])):
        assert f"{type(back).__name__} would turn floats back" in refusal([floats, inner])
    assert len(Loader(DATASET, 8, seed=0, augment=[inner, v1.ToTensor()])) == 7


def test_each_view_tracks_its_own_dtype():
    view = [v1.ToPILImage(), v1.RandomInvert(), v1.ToTensor()]
    loaders = [Loader(DATASET, 8, seed=0, augment=T.Views(v, v)) for v in (view, view[1:2])]
    assert digest(loaders[0]) == digest(loaders[1])


def test_a_pipeline_under_fast_is_taken_as_it_is():
    from cifarkit.compat.torchvision import fast

    transforms = v1.Compose([v1.RandomInvert()])
    assert digest(Loader(DATASET, 8, seed=0, augment=fast(transforms))) == digest(
        Loader(DATASET, 8, seed=0, augment=transforms)
    )


@pytest.mark.parametrize("module", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", ["Resize", "RandomResizedCrop"])
def test_the_default_antialias_of_older_torchvisions_is_accepted(module, name):
    transform = getattr(module, name)(24)
    expected = digest(Loader(DATASET, 8, seed=0, augment=transform))
    transform.antialias = "warn"
    assert digest(Loader(DATASET, 8, seed=0, augment=transform)) == expected


def test_each_of_timms_transforms_is_named_with_its_replacement():
    data = pytest.importorskip("timm.data")
    pipeline = data.create_transform(32, is_training=True, auto_augment="rand-m9", re_prob=0.25)
    by_name = {type(each).__name__: each for each in pipeline.transforms}
    for name, replacement in [
        ("RandomResizedCropAndInterpolation", "RandomResizedCrop("),
        ("RandAugment", "Policy.timm("),
        ("MaybeToTensor", "ToTensor("),
        ("RandomErasing", "RandomErasing("),
    ]:
        assert f"timm's {name}: use cifarkit.transforms.{replacement}" in refusal([by_name[name]])
