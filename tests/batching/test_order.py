"""`steps=`, `sampler=` and `replace` keep every promise of a plain loader."""

import json
import pickle
import tracemalloc
from itertools import islice

import numpy as np
import pytest

from batches import DATASET, EVERYTHING, LARGER, bits, digest, training
from cifarkit import Augment, Loader
from cifarkit import transforms as T
from cifarkit.samplers import Balanced, Repeated, Weighted

TAIL = DATASET.with_labels([0] * 40 + [1] * 7 + [3] * 3, list("abcd"))
MIXING = [T.RandomCrop(32, 4), T.TrivialAugmentWide(), T.CutMix()]


def backwards(epoch):
    return np.roll(np.arange(48)[::-1], epoch)


def growing(epoch):
    return range(12 * (epoch + 1))


ORDERS = [
    {"steps": 9, "shuffle": True},
    {"steps": 9, "shuffle": True, "augment": MIXING},
    {"steps": 5, "sampler": Balanced(7)},
    {"steps": 5, "sampler": backwards},
    {"sampler": Balanced(), "pad_last": True},
    {"sampler": Weighted(np.arange(50), 70), "drop_last": True, "augment": MIXING},
    {"sampler": Repeated(3, 60)},
    {"sampler": growing},
]


def ordered(dataset=TAIL, batch_size=12, **options):
    return Loader(
        dataset, batch_size, **{"seed": 0, "augment": EVERYTHING, "with_ids": True} | options
    )


def ids_of(loader):
    return np.concatenate([ids for _, _, ids in loader])


@pytest.mark.parametrize("options", ORDERS, ids=range(len(ORDERS)))
class TestEveryOrder:
    def test_ranks_threads_and_batch_give_the_same_batches(self, options):
        single = ordered(threads=1, **options)
        ranks = [
            ordered(batch_size=4, rank=r, world_size=3, threads=3, **options) for r in range(3)
        ]
        for epoch in range(3):
            whole = list(single)
            assert bits(single.batch(epoch, step) for step in range(len(single))) == bits(whole)
            for rank, loader in enumerate(ranks):
                assert bits(loader) == bits([part[rank::3] for part in batch] for batch in whole)
                assert len(loader) == len(whole)

    def test_it_resumes_from_a_state_a_pickle_or_replace(self, options):
        loader = ordered(**options)
        loader.set_epoch(2)
        batches = iter(loader)
        list(islice(batches, 2))
        resumed, replaced = ordered(**options), loader.replace(threads=2)
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        pickled = pickle.loads(pickle.dumps(resumed))
        expected = [bits(batches), bits(loader)]
        for other in (resumed, replaced, pickled):
            assert [bits(other), bits(other)] == expected

    def test_a_state_from_another_order_is_refused(self, options):
        others = [ordered(**other) for other in ORDERS if other is not options]
        for other in [ordered(), *others]:
            for giver, taker in [(other, ordered(**options)), (ordered(**options), other)]:
                with pytest.raises(ValueError, match=r"settings: (augment|sampler|steps) is"):
                    taker.load_state_dict(giver.state_dict())


def test_the_orders_are_pinned(synthetic):
    dataset = synthetic.test.select(np.s_[:50])
    loaders = [ordered(dataset, seed=5, **options) for options in ORDERS]
    found = " ".join(digest([*loader, *loader])[:6] for loader in loaders)
    # Other batches need a new scheme number.
    assert found == "85f6cd e7ed56 a72ed8 6035ca d6a4e1 5cb0a1 f0dcd1 5c6fce"


@pytest.mark.parametrize("augment", [EVERYTHING, Augment(flip="alternate")])
@pytest.mark.parametrize(
    ("count", "size", "steps"), [(40, 64, 5), (50, 8, 3), (1, 7, 2), (3, 9000, 2)]
)
def test_steps_cut_full_batches_from_a_plain_loaders_epochs(count, size, steps, augment):
    options = {"shuffle": True, "seed": 3, "augment": augment, "dtype": "uint8"}
    chained = ordered(DATASET.select(np.s_[:count]), size, steps=steps, **options)
    plain = ordered(chained.dataset, count, **options)
    got = [batch for _ in range(3) for batch in chained]
    assert (len(chained), [len(x) for x, _, _ in got]) == (steps, [size] * 3 * steps)
    passes = min(3 * steps * size // count, 100)
    expected = bits(batch for _ in range(passes) for batch in plain)
    assert [
        whole[: len(start)] for whole, start in zip(bits(got), expected, strict=True)
    ] == expected


def test_a_million_steps_take_no_more_memory_than_a_thousand():
    def peak(steps):
        tracemalloc.start()
        loader = ordered(batch_size=64, shuffle=True, steps=steps, threads=1)
        next(iter(loader)), loader.batch(2**64 - 1, steps - 1), loader.state_dict()
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(1000)
    assert peak(2**20) < 1.1 * peak(1000)


@pytest.mark.parametrize("options", [{"sampler": lambda _: [7] * 12}, {"sampler": Repeated(12)}])
def test_an_image_that_is_sampled_twice_is_augmented_twice(options):
    images, _, ids = next(iter(ordered(**options)))
    assert (len(set(ids)), len({image.tobytes() for image in images})) == (1, 12)


def test_balanced_shares_a_pass_evenly_among_classes_and_their_images():
    loader = ordered(sampler=Balanced())
    passes = [ids_of(loader) for _ in range(60)]
    for ids in passes:
        uses = np.bincount(ids, minlength=50)
        assert sorted(np.bincount(TAIL.labels[ids])) == [0, 16, 17, 17]
        assert [np.ptp(uses[TAIL.labels == label]) <= 1 for label in (0, 1, 3)] == [True] * 3
    assert len(np.unique(passes)) == 50
    assert {np.bincount(TAIL.labels[ids]).tolist().index(16) for ids in passes} == {0, 1, 3}
    repeats = np.mean([np.diff(TAIL.labels[ids]) == 0 for ids in passes])
    assert repeats == pytest.approx(0.32, abs=0.03)  # The classes are shuffled, not taken in turn.


@pytest.mark.parametrize("scale", [1, 1e307, 1e-320])
def test_weighted_draws_in_proportion_and_never_a_weight_of_0(scale):
    weights = np.arange(50) % 5 * (np.arange(50) < 49)
    sampler = Weighted(weights * scale, 96_000)
    counts = np.bincount(sampler._indices(TAIL.labels, 0, 0), minlength=50)
    expected = 1000 * weights[weights > 0]
    assert not counts[weights == 0].any()
    assert ((counts[weights > 0] - expected) ** 2 / expected).sum() < 76  # 38 degrees, p = 0.0003.


def test_repeated_keeps_the_epochs_length_and_shows_other_images_in_each():
    loader = ordered(sampler=Repeated(3))
    first, second = ids_of(loader), ids_of(loader)
    assert np.array_equal(first, first[::3].repeat(3)[:50])
    assert len(set(first)) == len(set(second)) == 17 > len(set(first) & set(second))


def test_a_function_gives_indices_and_is_asked_again_for_each_pass():
    chosen = [2, 0, 2]
    loader = ordered(DATASET.select([40, 30, 20]), 2, sampler=lambda epoch: chosen)
    chosen.append(1)
    assert (ids_of(loader).tolist(), len(loader)) == ([20, 40, 20, 30], 2)


def test_a_function_is_not_asked_for_an_epoch_that_never_begins():
    loader = ordered(sampler=[range(30), range(5)].__getitem__)
    assert [(len(list(loader)), len(loader)) for _ in range(2)] == [(3, 3), (1, 1)]
    assert (loader.state_dict()["epoch"], repr(loader)[:18]) == (2, "<Loader: 1 batches")


def test_samplers_are_frozen_values():
    weights = np.ones(50)
    sampler = Weighted(weights)
    weights[0] = 9
    for one, same in [(sampler, Weighted([1] * 50)), (Repeated(3), Repeated(np.int8(3)))]:
        assert {one, same, pickle.loads(pickle.dumps(one))} == {same}
        with pytest.raises(AttributeError):
            one.num_samples = 5
    assert sampler != Weighted(weights)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Weighted([1, -1]), "image 1 has -1"),
        (lambda: Weighted([1, np.nan]), "image 1 has nan"),
        (lambda: Weighted([np.inf]), "image 0 has inf"),
        (lambda: Weighted([0, 0]), "one weight must be above 0"),
        (lambda: Weighted([]), "one weight must be above 0"),
        (lambda: Weighted(["1"]), "list of numbers"),
        (lambda: Weighted({0: 1}), "list of numbers"),
        (lambda: Balanced(0), "num_samples must be"),
        (lambda: Balanced(2**40), "num_samples must be"),
        (lambda: Repeated(1.5), "times must be"),
        (lambda: ordered(sampler=Repeated(2, 101)), "num_samples must be .* to 100"),
        (lambda: ordered(sampler=Weighted([1, 2, 3, 4])), r"weights\[dataset.labels\]"),
        (lambda: ordered(sampler=Balanced(), shuffle=True), "not both"),
        (lambda: ordered(TAIL.select([]), sampler=Balanced()), "at least one image"),
        (lambda: ordered(TAIL.select([]), steps=3), "at least one image"),
        (lambda: ordered(sampler=lambda _: [50]), "from 0 to 49, not 50"),
        (lambda: ordered(sampler=lambda _: [-1]), "from 0 to 49, not -1"),
        (lambda: ordered(sampler=lambda _: [0.0]), "whole numbers"),
        (lambda: ordered(sampler=lambda _: TAIL.labels == 0), "whole numbers"),
        (lambda: ordered(sampler=lambda _: [[0, 1], [2, 3]]), "whole numbers"),
        (lambda: ordered(sampler=lambda _: None), "whole numbers"),
        (lambda: ordered(sampler=growing).batch(4, 0), r"sampler\(4\) .* not 50"),
        (lambda: list(ordered(sampler=growing, steps=4)), "as at first, 12, not"),
        (lambda: ordered(sampler=lambda _: [0], world_size=2), "drop_last=True"),
    ],
)
def test_bad_weights_and_indices_are_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_replace_continues_from_the_same_sample_and_leaves_the_original_alone():
    loader = training(LARGER, 20)
    list(loader)
    batches = iter(loader)
    list(islice(batches, 3))
    milder = loader.replace(augment=None, batch_size=30)
    fresh = training(LARGER, 30, augment=None)
    fresh.set_epoch(1)
    assert [bits(milder), bits(milder)] == [bits(list(fresh)[2:]), bits(fresh)]
    with pytest.raises(ValueError, match=r"given 60 images of epoch 1.*set_epoch"):
        loader.replace(batch_size=7)
    with pytest.raises(TypeError, match="not 'agument'"):
        loader.replace(agument=None)
    with pytest.raises(ValueError, match="seed must be"):
        loader.replace(seed=-1)
    assert len(list(islice(batches, 82))) == 82
    assert loader.replace(batch_size=7).state_dict()["step"] == 243  # The epoch is over.


def test_replace_loses_no_batch_after_a_zip_a_peek_or_with_other_images():
    loader = training(steps=4)
    list(zip(range(4), loader, strict=False))  # This takes every batch, and never ends the pass.
    assert bits(loader.replace(threads=1)) == bits(loader.batch(1, step) for step in range(4))
    assert len(list(loader.replace(dataset=DATASET.select([1, 2])))) == 4

    loader = training()
    next(iter(loader))
    assert len(list(loader.replace(dataset=DATASET.with_labels([0] * 50)))) == 6
    assert len(list(loader.replace(dataset=DATASET.select(np.s_[::-1])))) == 7
    for step in (0, 3, 7):
        for peeks in (0, 1):
            loader.load_state_dict(loader.state_dict() | {"epoch": 0, "step": step})
            list(islice(loader, peeks))
            (other := loader.replace(augment=None)).set_epoch(0)
            assert len(list(other)) == 7 - step


def test_repeated_images_are_mixed_with_other_images():
    plain, mixed = (ids_of(ordered(sampler=Repeated(3), augment=a)) for a in (None, T.MixUp()))
    assert sorted(mixed) == sorted(plain)
    assert np.diff(mixed[:48]).all()
