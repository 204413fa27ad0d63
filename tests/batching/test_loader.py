import pickle
import random
import threading

import numpy as np
import pytest

import samples
from cifarkit import Augment, Loader, Normalize
from cifarkit._batching import kernels

DATASET = samples.dataset(50)


def training(dataset=DATASET, batch_size=8, **options):
    augment = Augment(shift=4, flip=True)
    return Loader(dataset, batch_size, shuffle=True, augment=augment, with_ids=True, **options)


def bits(batches):
    return [b"".join(column.tobytes() for column in part) for part in zip(*batches, strict=True)]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "flat"])
@pytest.mark.parametrize(("dtype", "normalize"), [("uint8", None), ("float16", "imagenet")])
def test_plain_batches_are_slices_of_arrays(layout, dtype, normalize):
    options = {"layout": layout, "dtype": dtype, "normalize": normalize}
    columns = zip(*Loader(DATASET, 16, **options), strict=True)
    for pieces, expected in zip(columns, DATASET.arrays(**options), strict=True):
        np.testing.assert_array_equal(np.concatenate(pieces), expected, strict=True)


def test_a_relabelled_selection_keeps_images_labels_and_ids_together():
    chosen = DATASET.select([40, 3, 17, 9, 22]).with_labels([0, 1, 2, 3, 4], list("vwxyz"))
    seen = []
    for x, y, ids in Loader(chosen, 2, shuffle=True, dtype="uint8", with_ids=True):
        assert np.array_equal(x, DATASET.images[ids])
        seen += zip(y.tolist(), ids.tolist(), strict=True)
    assert sorted(seen) == list(enumerate([40, 3, 17, 9, 22]))


def test_a_repeated_row_gets_its_own_draws():
    ((x, _, _),) = training(DATASET.select([7] * 8))
    assert len({image.tobytes() for image in x}) > 5


def test_the_border_is_black_before_normalising():
    white = type(DATASET)(np.full((8, 3, 32, 32), 255, np.uint8), [0] * 8, ["white"])
    ((x, _, _),) = training(white, normalize=Normalize(0.5, 0.25))
    assert np.unique(x).tolist() == [-2, 2]


@pytest.mark.parametrize(
    ("rows", "drop_last", "sizes"),
    [
        (20, False, [8, 8, 4]),
        (20, True, [8, 8]),
        (16, False, [8, 8]),
        (3, True, []),
        (0, False, []),
    ],
)
def test_len_is_true(rows, drop_last, sizes):
    loader = training(DATASET.select(np.s_[:rows]), drop_last=drop_last)
    assert [len(x) for x, _, _ in loader] == sizes
    assert len(loader) == len(sizes)


def test_every_pass_is_a_new_epoch_and_batch_is_the_same_function():
    loader = training()

    def epoch(number):
        return bits(loader.batch(epoch=number, step=step) for step in range(len(loader)))

    assert epoch(0) != epoch(1)
    assert bits(loader) == epoch(0)
    for _ in loader:
        break
    assert bits(loader) == epoch(2)
    loader.set_epoch(7)
    assert [bits(loader), bits(loader)] == [epoch(7), epoch(8)]
    with pytest.raises(ValueError, match="step must be a whole number from 0 to 6"):
        loader.batch(0, 7)


def test_only_the_seed_changes_the_bits(monkeypatch):
    expected = bits(training())
    assert bits(training(seed=1)) != expected
    assert bits(training(batch_size=50)) == expected
    assert bits(pickle.loads(pickle.dumps(training()))) == expected
    for name in kernels.KERNELS:
        monkeypatch.setattr(kernels, "IN_USE", name)
        for threads in (1, 2, 5):
            assert bits(training(threads=threads)) == expected


def test_global_random_state_is_left_alone():
    before = pickle.dumps((random.getstate(), np.random.get_state()))
    list(training())
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before


def test_batches_are_the_callers_own():
    loader = training()
    for batch in loader:
        for column in batch:
            column[:] = 0
    loader.set_epoch(0)
    assert bits(list(loader)) == bits(training())


def test_an_abandoned_pass_leaves_no_thread():
    def workers():
        return [thread for thread in threading.enumerate() if thread.name.startswith("cifarkit")]

    batches = iter(training(threads=3))
    next(batches)
    assert workers()
    del batches
    assert not workers()


def test_an_error_in_a_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setitem(kernels.KERNELS, kernels.IN_USE, lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(training(threads=2))


@pytest.mark.parametrize(
    "options",
    [
        {"dataset": (DATASET, DATASET)},
        {"batch_size": 0},
        {"batch_size": 8.0},
        {"seed": -1},
        {"seed": None},
        {"augment": True},
        {"threads": 0},
        {"layout": "CHW"},
    ],
)
def test_wrong_arguments_are_refused_at_once(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        Loader(**{"dataset": DATASET, "batch_size": 8} | options)
