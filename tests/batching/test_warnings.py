"""Uses of a loader that would go wrong in silence get one warning, and keep their batches."""

from itertools import islice

import pytest

from batches import DATASET, bits, digest, training
from cifarkit import Augment, Loader


def cycled(loader, epochs, steps):
    seen = []
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        endless = (batch for _ in range(steps) for batch in loader)
        seen += [digest([batch]) for batch in islice(endless, steps)]
    return seen


def test_cycling_a_short_loader_names_steps_which_cures_it(caplog):
    assert len(set(cycled(training(), 4, 21))) == 42
    (record,) = caplog.records
    assert "set_epoch(1) goes back" in record.message
    assert "steps=" in record.message
    assert len(set(cycled(training(steps=21), 4, 21))) == 84
    assert len(caplog.records) == 1


def test_peeking_replaying_and_scoring_twice_are_no_mistakes(caplog):
    loader = training()
    next(iter(loader)), next(iter(loader))
    first = cycled(loader, 3, 7)
    assert cycled(loader, 3, 7) == first
    assert len(set(cycled(Loader(DATASET, 8), 3, 14))) == 7
    assert not caplog.records


def test_a_loader_with_no_batches_names_steps(caplog):
    loader = Loader(DATASET, 64, drop_last=True)
    assert [list(loader), list(loader)] == [[], []]
    (record,) = caplog.records
    assert "drops all 50 rows, which do not fill a batch of 64. Pass steps=" in record.message
    assert list(Loader(DATASET.select([]), 8)) == []
    assert "has no rows" in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("augment", Augment()),
        ("transform", abs),
        ("shuffle", False),
        ("seed", 1),
        ("batch_sampler", []),
    ],
)
def test_an_assignment_points_to_replace(name, value, caplog):
    loader = training()
    loader.note = "Any other attribute is the user's own."
    for _ in range(2):
        setattr(loader, name, value)
    (record,) = caplog.records
    assert f"{name} changes no batch. Use loader = loader.replace(" in record.message
    assert (getattr(loader, name), bits(loader)) == (value, bits(training()))


def test_so_do_assignments_to_the_batch_size_and_to_the_dataset(caplog):
    loader = training(DATASET.select(slice(None)))
    with pytest.raises(AttributeError, match=r"replace\(batch_size="):
        loader.batch_size = 4
    loader.dataset.transform = abs
    assert "replace(augment=" in caplog.text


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
