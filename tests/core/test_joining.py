"""`concat` and `select_ids`, with which a replay memory or a labelled pool is kept."""

import numpy as np
import pytest

import cifarkit
import samples
from batches import DATASET


def test_selections_of_one_split_keep_ids_labels_and_origin(synthetic):
    task = synthetic.train.select([5, 9])
    memory = cifarkit.load("synthetic").train.select([9, 2]).with_labels([3, 4])
    joined = cifarkit.concat([task, memory])
    labels = [*task.labels, 3, 4]
    samples.assert_holds(joined, synthetic.train.images[[5, 9, 9, 2]], labels, task.classes)
    assert (joined.ids.tolist(), joined.origin) == ([5, 9, 9, 2], "synthetic/train")
    assert joined._storage is task._storage


def test_images_of_several_splits_are_copied_and_claim_no_origin(synthetic):
    parts = [split.select([7, 1]) for split in synthetic]
    joined = cifarkit.concat(iter(parts))
    images, labels = (np.concatenate([getattr(p, n) for p in parts]) for n in ("images", "labels"))
    samples.assert_holds(joined, images, labels, parts[0].classes)
    assert (joined.ids.tolist(), joined.origin) == ([0, 1, 2, 3], None)


def test_datasets_with_no_origin_are_not_taken_for_one():
    other = cifarkit.Dataset(255 - DATASET.images, DATASET.labels, DATASET.classes)
    assert np.array_equal(cifarkit.concat([DATASET, other]).images[50:], other.images)


def test_select_ids_takes_what_batches_give():
    pool = DATASET.select([40, 3, 17, 3, 22]).with_labels([0, 1, 2, 1, 0])
    images, labels, ids = next(
        iter(cifarkit.Loader(pool, 5, shuffle=True, dtype="uint8", with_ids=True))
    )
    samples.assert_holds(pool.select_ids(ids), images, labels, pool.classes)
    assert len(pool.select_ids([])) == len(pool.select([]).select_ids([])) == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cifarkit.concat([]), "one or more datasets"),
        (lambda: cifarkit.concat(DATASET), "list of one or more"),
        (lambda: cifarkit.concat([DATASET, DATASET.images]), "must be a cifarkit.Dataset"),
        (
            lambda: cifarkit.concat([DATASET, DATASET.with_labels([0] * 50, ["a"])]),
            "different classes",
        ),
        (lambda: DATASET.select([4, 9]).select_ids([9, 1]), "no image with id 1"),
        (lambda: DATASET.select_ids([3, -1]), "padding"),
        (lambda: DATASET.select_ids(DATASET.labels > 0), "whole numbers"),
        (lambda: DATASET.select([4, 4]).with_labels([0, 1]).select_ids([4]), "different labels"),
    ],
)
def test_ambiguous_arguments_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()
