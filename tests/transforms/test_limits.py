"""A pipeline past a limit is refused, by an error that names the limit."""

import numpy as np
import pytest

from batches import DATASET
from cifarkit import Loader
from cifarkit import transforms as T

FLIP, INVERT = T.RandomHorizontalFlip(), T.Operation("Invert")


def grown(wrap, times, transform=FLIP):
    for _ in range(times):
        transform = wrap(transform)
    return transform


def holding_itself(wrap):
    transforms = [FLIP]
    transforms.append(wrap(transforms))
    return transforms


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda t: [t.RandomHorizontalFlip()] * 100_000, "over 10,000 transforms"),
        (lambda t: [t.RandomHorizontalFlip()] * 257, "over 256 operations"),
        (lambda t: grown(lambda transform: t.RandomApply([transform]), 101), "over 100 deep"),
        (lambda t: grown(lambda transform: t.RandomChoice([transform]), 2000), "over 100 deep"),
        (
            lambda t: grown(lambda transform: t.Compose([transform, transform]), 60),
            "over 10,000 transforms",
        ),
        (
            lambda t: grown(lambda transform: t.RandomApply([transform, transform]), 60, []),
            "over 10,000 transforms",
        ),
        (
            lambda t: grown(lambda transform: [transform, transform], 60, []),
            "over 10,000 transforms",
        ),
        (lambda t: holding_itself(lambda transforms: transforms), "holds itself"),
        (
            lambda t: t.RandomChoice([t.RandomAffine(9, shear=(1, 2, 3, 4))] * 2000),
            "too many random draws",
        ),
        (lambda t: T.Policy([INVERT] * 3000 + [[INVERT] * 3000]), "over 256 operations"),
    ],
)
@pytest.mark.parametrize("module", ["cifarkit.transforms", "torchvision.transforms"])
def test_what_is_too_large_is_refused(make, words, module):
    with pytest.raises(ValueError, match=words):
        Loader(DATASET, 8, seed=0, augment=make(pytest.importorskip(module)))


@pytest.mark.parametrize("name", ["Compose", "RandomApply"])
def test_one_of_torchvisions_that_holds_itself(name):
    kind = getattr(pytest.importorskip("torchvision.transforms"), name)
    with pytest.raises(ValueError, match="holds itself"):
        Loader(DATASET, 8, seed=0, augment=holding_itself(kind))


def test_what_is_just_within_the_limits_runs():
    def images(augment):
        return Loader(DATASET, 50, seed=0, augment=augment, dtype="uint8").batch(0, 0)[0]

    mirror = T.RandomHorizontalFlip(1)
    assert np.array_equal(images([mirror] * 256), DATASET.images)
    deep = grown(lambda transform: T.RandomApply([transform], 1), 100, mirror)
    for augment in (deep, grown(lambda transform: [transform], 2000, mirror)):
        assert np.array_equal(images(augment), DATASET.images[..., ::-1])
    # An image gets only one of these.
    squares = T.RandomChoice([T.Cutout(32, fill=k % 256, place="inside") for k in range(300)])
    colours = [np.unique(image).item() for image in images(squares)]
    assert len(set(colours)) > 35
