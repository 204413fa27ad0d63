"""Without seed=, a loader draws its seed from the framework's RNG."""

import json
import pickle
from itertools import islice

import numpy as np
import pytest

import cifarkit
from batches import DATASET, bits, digest, training
from cifarkit import Augment, Loader, samplers
from cifarkit import transforms as T


@pytest.fixture(params=["numpy", "torch"])
def framework(request):
    """The loader's class, the function that seeds its RNG, and one that draws from it."""
    if request.param == "numpy":
        return Loader, np.random.seed, np.random.random
    torch = pytest.importorskip("torch")
    return cifarkit.torch.Loader, torch.manual_seed, lambda: torch.rand(()).item()


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True},
        {"sampler": samplers.Balanced()},
        {"augment": Augment(flip=True)},
        {"augment": T.MixUp()},
        {"augment": T.RandomApply([T.Pad(2), T.CenterCrop(30), T.Resize(32)])},
    ],
    ids=str,
)
def test_the_global_seed_decides_the_batches(framework, options):
    kind, set_seed, _ = framework

    def two_loaders(global_seed):
        set_seed(global_seed)
        return kind(DATASET, 8, **options), kind(DATASET, 8, **options)

    assert len({digest(each) for seed in (1, 2, 3) for each in two_loaders(seed)}) == 6
    first = two_loaders(1)[0]
    again = kind(DATASET, 8, seed=first.seed, **options)
    assert digest(first) == digest(two_loaders(1)[0]) == digest(again)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seed": 5, "shuffle": True},
        {"sampler": lambda epoch: [3, 1], "augment": Augment()},
        {"augment": [T.Resize(40), T.RandomGrayscale(1), T.ToTensor()], "steps": 3},
    ],
)
def test_a_loader_that_needs_no_seed_or_has_one_draws_nothing(framework, options):
    kind, set_seed, draw = framework
    set_seed(0)
    expected = draw()
    set_seed(0)
    list(loader := kind(DATASET, 8, **options))
    assert (draw(), loader.seed) == (expected, options.get("seed"))


def test_the_seed_is_drawn_once_and_kept(framework):
    kind, set_seed, draw = framework
    loader = training(kind=kind, seed=None)
    set_seed(0)
    expected = draw()
    set_seed(0)
    copies = [pickle.loads(pickle.dumps(loader)), loader.replace(batch_size=5)]
    assert [(each.seed, bits(each)) for each in copies] == [(loader.seed, bits(loader))] * 2
    assert draw() == expected
    assert loader.replace(seed=None).seed != loader.replace(seed=None).seed
    assert loader.replace(seed=4).seed == 4


def test_a_replacement_that_starts_to_shuffle_draws_a_seed():
    plain = Loader(DATASET, 8)
    plain.load_state_dict(plain.state_dict())
    assert plain.replace(shuffle=True).seed != plain.replace(shuffle=True).seed


def test_a_state_brings_its_seed_unless_one_was_given(framework):
    loader = training(kind=framework[0], seed=None)
    list(islice(batches := iter(loader), 2))
    state = json.loads(json.dumps(loader.state_dict()))
    resumed = training(kind=framework[0], seed=None)
    own = resumed.seed
    with pytest.raises(ValueError, match="shuffle is False"):
        resumed.load_state_dict(state | {"shuffle": False})
    assert resumed.seed == own
    resumed.load_state_dict(state)
    assert pickle.loads(pickle.dumps(resumed)).seed == resumed.seed == loader.seed
    assert bits(resumed) == bits(batches)
    with pytest.raises(ValueError, match=f"seed is {loader.seed} in the state and 0 here"):
        training(seed=0).load_state_dict(state)


def test_ranks_that_cannot_agree_need_a_seed_or_a_state(framework):
    options = {"kind": framework[0], "rank": 1, "world_size": 2}
    loader = training(seed=None, **options)
    assert len(loader) == 4
    for use in (list, Loader.state_dict, lambda it: it.seed, lambda it: it.batch(0, 0)):
        with pytest.raises(ValueError, match="pass the same seed= on every rank"):
            use(loader)
    loader.load_state_dict(training(seed=9, **options).state_dict())
    assert bits(loader) == bits(training(seed=9, **options))
    assert len(list(Loader(DATASET, 8, rank=1, world_size=2))) == 4
