"""Commit 495462c stored these digests, states and pickles. Every kernel must give their bits."""

import json
import pickle
from pathlib import Path

import pytest

import released
from batches import NEW_IN_FORMAT_2
from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.base import TRANSFORMS, as_json
from pipelines import digest
from test_stored_pickles import stored

STORED = Path(__file__).with_name("stored")
DIGESTS = json.loads((STORED / "batches-2.json").read_text())
STATES = json.loads((STORED / "states-2.json").read_text())


@pytest.fixture(params=cpu.KERNELS)
def kernel(request, monkeypatch):
    monkeypatch.setattr(cpu, "IN_USE", request.param)


@pytest.mark.parametrize("name", DIGESTS["loaders"])
def test_a_loaders_batches(synthetic, kernel, name):
    assert digest(released.loader(synthetic, name)) == DIGESTS["loaders"][name]


@pytest.mark.parametrize("name", STATES)
def test_a_state_resumes(synthetic, name):
    unbroken, resumed = released.loader(synthetic, name), released.loader(synthetic, name)
    batches = iter(unbroken)
    next(batches)
    assert json.loads(json.dumps(unbroken.state_dict())) == NEW_IN_FORMAT_2 | STATES[name] | {
        "format": 2
    }
    resumed.load_state_dict(STATES[name])
    assert digest(resumed) == digest(batches)


@pytest.mark.parametrize("name", DIGESTS["datasets"])
def test_an_augmented_datasets_items_and_what_they_leave_of_the_generator(synthetic, kernel, name):
    pytest.importorskip("torch")
    items = released.fetched(released.augmented_dataset(synthetic, name))
    assert digest(items) == DIGESTS["datasets"][name]


def test_the_pickles_of_every_transform_and_sampler():
    settings = stored("every-setting", "pickles-2")
    assert settings == {name: released.SETTINGS[name] for name in settings}
    text = json.dumps(as_json(list(released.PIPELINES.values())), default=repr)
    unpinned = [n for n in TRANSFORMS if n[0] != "_" and f'"{n}"' not in text]
    assert unpinned == ["Shift"]  # Augment's.


def test_a_pickled_augmented_dataset(kernel):
    torch = pytest.importorskip("torch")
    dataset = stored("augmented-dataset-with-views", "pickles-2")
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        torch.manual_seed(5)
        assert (
            digest([released.alone(each, 1), *each.__getitems__([0, 1, 2])]) == "8b9065699da56dc7"
        )
        assert each.note == "mine"


@pytest.mark.parametrize(
    ("name", "position", "next_pass", "after_set_epoch"),
    [
        ("new", (0, 0), "1828e8ce80591a61", "ec6cb2ebfa9c7b0b"),
        ("in mid-epoch", (2, 2), "25a77d76a48e567a", "ec6cb2ebfa9c7b0b"),
        ("after an epoch", (1, 0), "17f5b9ebf2daaa9b", "ec6cb2ebfa9c7b0b"),
        ("with a loaded state", (2, 2), "3fec82e05a5b8138", "3fec82e05a5b8138"),
        ("after a peek", (2, 3), "25a77d76a48e567a", "3fec82e05a5b8138"),
    ],
)
def test_a_pickled_loader_keeps_its_position(name, position, next_pass, after_set_epoch):
    pytest.importorskip("torch")
    one, other = (stored("loaders-at-each-position", "pickles-2")[name] for _ in range(2))
    state = one.state_dict()
    other.set_epoch(2)
    assert (state["epoch"], state["step"]) == position
    assert (digest(one), digest(other)) == (next_pass, after_set_epoch)
