"""Uses of a loader that would go wrong in silence raise an error that says what to write."""

from itertools import islice

import numpy as np
import pytest

from batches import DATASET, bits, digest, training
from cifarkit import Augment, Dataset, Loader, Normalize


def cycled(loader, epochs, steps):
    seen = []
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        endless = (batch for _ in range(steps) for batch in loader)
        seen += [digest([batch]) for batch in islice(endless, steps)]
    return seen


def test_cycling_a_short_loader_suggests_the_steps_argument_which_fixes_it():
    for steps in (9, 14, 21):
        with pytest.raises(ValueError, match=r"set_epoch\(1\) would repeat batches.*steps="):
            cycled(training(), 2, steps)
    assert len(set(cycled(training(steps=21), 4, 21))) == 84


def test_peeking_replaying_and_scoring_twice_are_not_mistakes():
    loader = training()
    next(iter(loader)), next(iter(loader))
    first = cycled(loader, 3, 7)
    assert cycled(loader, 3, 7) == first
    assert len(set(cycled(Loader(DATASET, 8), 3, 14))) == 7
    for epoch in range(3):
        for _ in ("to train", "to evaluate"):
            loader.set_epoch(epoch)
            assert [digest([batch]) for batch in loader] == first[7 * epoch : 7 * epoch + 7]
        next(iter(loader))


def test_dropping_every_image_suggests_the_steps_argument():
    with pytest.raises(ValueError, match=r"drop all 50 images.* a batch of 64.*steps="):
        list(Loader(DATASET, 64, drop_last=True))
    assert list(Loader(DATASET.select([]), 8, drop_last=True)) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *{"augment": Augment(), "transform": abs, "shuffle": False, "seed": 1}.items(),
        *{"batch_size": 4, "dataset": DATASET.select([0]), "batch_sampler": []}.items(),
        ("collate_fn", abs),
    ],
)
def test_an_assignment_points_to_replace(name, value):
    loader = training()
    loader.note = "Any other attribute is the user's own."
    with pytest.raises(AttributeError, match=rf"{name} would have no effect: .*loader.replace\("):
        setattr(loader, name, value)
    assert bits(loader) == bits(training())


def test_a_subclass_may_keep_its_arguments():
    class Own(Loader):
        def __init__(self, augment):
            super().__init__(DATASET, 8, augment=augment, shuffle=True)
            self.augment, self.shuffle = augment, True

    assert Own(Augment(flip=True)).augment == Augment(flip=True)


@pytest.mark.parametrize("peeks", [[1], [1, 1], [2]])
def test_a_peek_does_not_lose_a_loaded_step(peeks):
    loader = training()
    loader.load_state_dict(state := loader.state_dict() | {"epoch": 2, "step": 4})
    for count in peeks:
        list(islice(loader, count))
    loader.set_epoch(2)
    assert loader.state_dict() == state
    assert bits(loader) == bits(loader.batch(2, step) for step in (4, 5, 6))
    loader.set_epoch(2)  # The resumed pass has ended, so this is a replay.
    assert len(list(loader)) == 7


def test_a_peek_does_not_repeat_an_epoch_that_had_ended():
    loader = training()
    loader.load_state_dict(loader.state_dict() | {"step": 7})
    assert next(iter(loader), None) is None
    loader.set_epoch(0)
    assert list(loader) == []


@pytest.mark.parametrize("taken", [1, 4])
def test_a_loaded_step_does_not_outlive_its_epoch(taken):
    loader = training()
    loader.load_state_dict(loader.state_dict() | {"step": 3})
    list(islice(loader, taken))
    for epoch in [1, 0] if taken == 1 else [0]:
        loader.set_epoch(epoch)
    assert len(list(loader)) == 7


@pytest.mark.parametrize("change", [{"steps": 5}, {"batch_size": 4}, {"steps": None}], ids=str)
def test_shorter_epochs_do_not_go_back_to_batches_that_were_given(change):
    given, drawn = training(steps=10), training(steps=10, seed=None)
    given.replace(**change)  # Nothing has been given yet.
    list(given), list(drawn)
    with pytest.raises(ValueError, match="a new seed="):
        given.replace(**change)
    assert given.replace(**change, seed=1).seed == 1
    assert drawn.replace(**change).seed != drawn.seed == drawn.replace(steps=20).seed


DARK = Dataset(DATASET.images // 2, DATASET.labels, DATASET.classes)


@pytest.mark.parametrize(
    "transform",
    [lambda x: (x, x.clip(0)), lambda x: np.ma.array(x.clip(0)), lambda x: x.clip(0, 1)],
)
def test_a_transform_that_clips_normalised_images_is_refused(transform):
    with pytest.raises(ValueError, match="clipped the negative values"):
        list(training(DARK, normalize=Normalize(0.4, 0.2), transform=transform))


@pytest.mark.parametrize(
    "transform",
    [lambda x: [x, -x], lambda x: {"images": x}, lambda x: None, lambda x: x + 2, np.zeros_like],
)
def test_any_other_result_of_a_transform_is_accepted(transform):
    assert len(list(training(DARK, normalize=Normalize(0.4, 0.2), transform=transform))) == 7
