"""An erasing's value is never guessed to be uint8 or a float, and stored guesses stay as made."""

import pickle
from pathlib import Path

import pytest

from cifarkit import Loader
from cifarkit import transforms as T
from erasing_cases import CASES, DIFFERING_VIEWS, SAMPLES, batches_digest, loader_of

STORED = {
    release: pickle.loads(
        (Path(__file__).parents[1] / f"stored/erasing-{release}.pickle").read_bytes()
    )
    for release in ("495462c", "08f59e2")
}
each_stored_case = pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in STORED for name in STORED[release]]
)


@pytest.mark.parametrize("name", CASES)
def test_a_value_that_could_be_either_is_refused(name):
    with pytest.raises(ValueError, match=r"nothing says .* add ToTensor\(\) after it"):
        loader_of(CASES[name][0], name)


@pytest.mark.parametrize(
    ("before", "value", "after", "options", "expected"),
    [
        ([T.ToTensor()], 2.5, [], {"normalize": "symmetric"}, 2.5),
        ([], 255, [T.ToTensor()], {"normalize": "symmetric"}, 1),
        ([T.Normalize(0.5, 0.5)], 2.5, [], {}, 2.5),
        ([], 128, [], {"dtype": "uint8"}, 128),
        *(([], value, [], {"normalize": "symmetric"}, value) for value in (0, 0.5, -3, 1000)),
    ],
)
def test_a_value_whose_scale_is_clear_is_written(before, value, after, options, expected):
    transforms = [*before, T.RandomErasing(1, (0.94, 0.94), (1, 1), value), *after]
    ((images, _),) = Loader(SAMPLES, 2, augment=transforms, **options)
    assert (images[..., 1:-1, 1:-1] == expected).all()


@each_stored_case
def test_a_pickled_loader_gives_the_batches_of_its_release(release, name):
    stored = STORED[release][name]
    loader = pickle.loads(stored["pickle"])
    again = pickle.loads(pickle.dumps(loader))
    assert batches_digest(loader) == batches_digest(again) == stored["next epoch"]


@each_stored_case
def test_a_state_resumes_with_the_batches_of_its_release_or_is_refused(release, name):
    stored, resumed = STORED[release][name], []
    rest = {each[name]["rest of the epoch"] for each in STORED.values() if name in each}
    for transforms in filter(None, CASES[name][1:]):
        loader, state = loader_of(transforms, name), stored["state"]
        if len(rest) > 1:
            with pytest.raises(ValueError, match="does not tell"):
                loader.load_state_dict(state)
            state = state | {"augment": loader.state_dict()["augment"]}  # As the error says.
        elif batches_digest([loader.batch(0, 1)]) not in rest:
            with pytest.raises(ValueError, match="move ToTensor"):
                loader.load_state_dict(state)
            continue
        loader.load_state_dict(state)
        resumed.append(batches_digest(loader))
    assert stored["rest of the epoch"] in resumed
    assert set(resumed) == rest


@pytest.mark.parametrize("name", DIFFERING_VIEWS)
def test_a_pickle_whose_views_became_floats_at_different_places(name):
    path = Path(__file__).parents[1] / "stored/erasing-views-08f59e2.pickle"
    stored = pickle.loads(path.read_bytes())[name]
    loader = pickle.loads(stored["pickle"])
    again = pickle.loads(pickle.dumps(loader))
    assert batches_digest(loader) == batches_digest(again) == stored["next epoch"]
