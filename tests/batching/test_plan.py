import numpy as np
import pytest

from cifarkit import Augment
from cifarkit._batching.plan import epoch_plan

USUAL = Augment(shift=4, flip=True)


def test_the_scheme_is_pinned():
    expected = [[0, -2, -4, 1], [1, 0, 3, 0], [2, -4, -1, 0], [3, -3, 0, 1]]
    assert epoch_plan(4, True, USUAL, seed=1, epoch=2).tolist() == expected


def test_offsets_and_flips_are_even_and_independent():
    plan = epoch_plan(162_000, True, USUAL, seed=0, epoch=0)
    for part in np.split(plan, 2):  # Nor do they depend on the place in the shuffled order.
        _, counts = np.unique(part[:, 1:], axis=0, return_counts=True)
        assert len(counts) == 162
        assert ((counts - 500) ** 2 / 500).sum() < 230  # Chi-squared, 161 degrees, p = 0.0003.
    assert (plan[:, 1:3].min(), plan[:, 1:3].max()) == (-4, 4)


def test_seed_and_epoch_are_separate_fields():
    plans = {epoch_plan(50, True, USUAL, s, e).tobytes() for s in range(9) for e in range(9)}
    assert len(plans) == 81


def test_one_setting_leaves_the_others_draws_alone():
    plan = epoch_plan(50, True, USUAL, 0, 0)
    assert np.array_equal(plan[np.argsort(plan[:, 0])], epoch_plan(50, False, USUAL, 0, 0))
    assert np.array_equal(plan * [1, 0, 0, 1], epoch_plan(50, True, Augment(flip=True), 0, 0))


@pytest.mark.parametrize(
    "options", [{"shift": -1}, {"shift": 33}, {"shift": 0.1}, {"shift": True}, {"flip": 0.5}]
)
def test_wrong_augmentations_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        Augment(**options)
