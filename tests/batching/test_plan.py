import numpy as np
import pytest

from batches import BOTTOM, DATASET, DX, DY, FLIP, INDEX, LEFT, RIGHT, TOP, augment_draws
from cifarkit import Augment, Loader

USUAL = Augment(shift=4, flip=True)


def plan_of(count, augment=USUAL, shuffle=True, seed=0, epoch=0):
    dataset = DATASET.select(np.zeros(count, int))
    return augment_draws(Loader(dataset, 8, shuffle=shuffle, seed=seed, augment=augment), epoch)


def by_index(plan):
    return plan[np.argsort(plan[:, INDEX])]


def test_the_scheme_is_pinned():
    expected = [[0, -2, -4, 1], [1, 0, 3, 0], [2, -4, -1, 0], [3, -3, 0, 1]]
    assert plan_of(4, seed=1, epoch=2)[:, [INDEX, DY, DX, FLIP]].tolist() == expected


def test_offsets_and_flips_are_even_and_independent():
    plan = plan_of(162_000)
    for part in np.split(plan, 2):  # Nor do they depend on the place in the shuffled order.
        _, counts = np.unique(part[:, [DY, DX, FLIP]], axis=0, return_counts=True)
        assert len(counts) == 162
        assert ((counts - 500) ** 2 / 500).sum() < 230  # Chi-squared, 161 degrees, p = 0.0003.
    assert (plan[:, [DY, DX]].min(), plan[:, [DY, DX]].max()) == (-4, 4)


@pytest.mark.parametrize("side", [1, 7, 16, 32])
def test_a_cutout_is_centred_on_any_pixel_evenly_and_clipped(side):
    plan = plan_of(102_400, Augment(cutout=side))
    boxes, counts = np.unique(plan[:, [TOP, BOTTOM, LEFT, RIGHT]], axis=0, return_counts=True)
    spans = [[max(c - side // 2, 0), min(c - side // 2 + side, 32)] for c in range(32)]
    assert boxes.tolist() == [down + across for down in spans for across in spans]
    assert ((counts - 100) ** 2 / 100).sum() < 1190  # 1,023 degrees, p = 0.0002.


def test_an_alternating_flip_starts_at_random_and_swaps_every_epoch():
    alternate = Augment(flip="alternate")
    flips = [by_index(plan_of(1000, alternate, epoch=epoch))[:, FLIP] for epoch in range(4)]
    assert 450 < flips[0].sum() < 550
    assert all(np.array_equal(flips[epoch + 1], 1 - flips[epoch]) for epoch in range(3))


def test_seed_and_epoch_are_separate_fields():
    assert len({plan_of(50, seed=s, epoch=e).tobytes() for s in range(9) for e in range(9)}) == 81


def test_one_setting_leaves_the_others_draws_alone():
    plan = plan_of(50)
    assert np.array_equal(by_index(plan), plan_of(50, shuffle=False))
    other = plan_of(50, Augment(flip=True, cutout=8))
    assert np.array_equal(plan[:, [INDEX, FLIP]], other[:, [INDEX, FLIP]])


@pytest.mark.parametrize(
    "options",
    [
        {"shift": -1},
        {"shift": 33},
        {"shift": 32, "pad": "reflect"},
        {"shift": 0.1},
        {"shift": True},
        {"flip": 0.5},
        {"flip": "random"},
        {"pad": "edge"},
        {"cutout": 33},
        {"cutout": 0.5},
    ],
)
def test_wrong_augmentations_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        Augment(**options)
