import itertools

import numpy as np
import pytest

from batches import DATASET, EVERYTHING, training


def ranks(count, batch_size, world_size, **options):
    dataset = DATASET.select(np.s_[:count])
    return [
        training(dataset, batch_size, augment=EVERYTHING, rank=r, world_size=world_size, **options)
        for r in range(world_size)
    ]


@pytest.mark.parametrize("last", [{}, {"drop_last": True}, {"pad_last": True}], ids=str)
def test_all_ranks_together_give_the_batches_of_one_process(last):
    for count, batch_size, world_size in itertools.product([0, 2, 12, 13, 23], [1, 3], [2, 3, 4]):
        if not last and 0 < count % (batch_size * world_size) < world_size:
            with pytest.raises(ValueError, match=r"drop_last=True.*pad_last=True"):
                ranks(count, batch_size, world_size)
            continue
        if "drop_last" in last and 0 < count < batch_size * world_size:
            continue
        (single,) = ranks(count, batch_size * world_size, 1, **last)
        expected = list(single)
        for rank, loader in enumerate(ranks(count, batch_size, world_size, **last)):
            assert len(loader) == len(single) == len(expected)
            for mine, whole in zip(loader, expected, strict=True):
                assert len(mine[0]) > 0
                for part, column in zip(mine, whole, strict=True):
                    np.testing.assert_array_equal(part, column[rank::world_size], strict=True)


@pytest.mark.parametrize(("count", "world_size"), [(50, 3), (2, 4), (48, 3), (50, 1)])
def test_with_pad_last_every_image_is_seen_once_in_full_batches(count, world_size):
    batches = [batch for loader in ranks(count, 4, world_size, pad_last=True) for batch in loader]
    assert {x.shape for x, _, _ in batches} == {(4, 3, 32, 32)}
    _, labels, ids = map(np.concatenate, zip(*batches, strict=True))
    assert sorted(ids[ids != -1]) == list(range(count))
    assert np.array_equal(labels, np.where(ids == -1, -100, DATASET.labels[ids]))


def test_drop_last_and_pad_last_exclude_each_other():
    with pytest.raises(ValueError, match="not both"):
        training(drop_last=True, pad_last=True)
