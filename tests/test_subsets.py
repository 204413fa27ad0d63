import json
import pickle
import random

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import CifarError, FormatError, IntegrityError, NotFoundError, subsets


def labelled(sizes):
    """That many images of each class, mixed. The images differ only in their first four bytes."""
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    blank = np.zeros((len(labels), 3, 32, 32), np.uint8)
    blank[:, 0, 0, :4] = np.arange(len(labels), dtype=np.uint32).view(np.uint8).reshape(-1, 4)
    return cifarkit.Dataset(blank, labels, [f"c{k}" for k in range(len(sizes))])


def counts(dataset):
    return np.bincount(dataset.labels, minlength=len(dataset.classes))


def digest(*datasets):
    return samples.digest(np.concatenate([(d.ids * 100 + d.labels).view("u1") for d in datasets]))[
        :12
    ]


DRAWS = {
    "split": (lambda d, seed: d.split(0.25, seed), "bf7e93f5cc85"),
    "long_tail": (lambda d, seed: [subsets.long_tail(d, 10, seed)], "a076c969c041"),
    "per_class": (lambda d, seed: [subsets.per_class(d, 4, seed)], "7268b403684e"),
    "label_noise": (lambda d, seed: [subsets.label_noise(d, 0.3, seed)], "b9457ccec18b"),
    "mapped": (lambda d, seed: [subsets.label_noise(d, 0.3, seed, {"up": "down"})], "823febc05500"),
    "dirichlet": (lambda d, seed: subsets.dirichlet(d, 7, 0.5, seed), "74fa6e4005ec"),
}


@pytest.mark.parametrize(("draw", "expected"), DRAWS.values(), ids=DRAWS)
def test_a_seed_always_gives_the_same_images_and_they_keep_their_ids(synthetic, draw, expected):
    parent = synthetic.test.select(np.s_[::-1])
    before = pickle.dumps((random.getstate(), np.random.get_state()))
    assert digest(*draw(parent, 3)) == expected != digest(*draw(parent, 4))
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before
    for part in draw(parent, 3):
        assert part.origin == "synthetic/test"
        assert np.array_equal(part.images, synthetic.test.images[part.ids])


def test_any_split_is_stratified_disjoint_and_exact():
    rng = np.random.default_rng(0)
    for seed in range(100):
        dataset = labelled(rng.integers(0, 30, rng.integers(1, 8)))
        n = int(rng.integers(0, len(dataset) + 1))
        rest, held = dataset.split(n, seed)
        assert len(held) == n
        assert sorted([*rest.ids, *held.ids]) == list(range(len(dataset)))
        assert (abs(counts(held) - counts(dataset) * n / max(len(dataset), 1)) < 1).all()
    assert len(labelled([500] * 10).split(0.1)[1]) == 500


def images_of(dataset):
    return {image.tobytes() for image in dataset.images}


@pytest.mark.parametrize("known_by", ["id", "pixels"])
def test_copies_of_an_image_stay_together(synthetic, known_by):
    once = synthetic.test.select(np.s_[:200])
    repeated = cifarkit.concat([once, once.select(np.random.default_rng(0).integers(0, 50, 300))])
    if known_by == "pixels":
        repeated = cifarkit.Dataset(repeated.images, repeated.labels, repeated.classes)
    for divide in (
        lambda dataset: dataset.split(0.1, seed=3),
        lambda dataset: dataset.split(77),
        lambda dataset: subsets.dirichlet(dataset, 4, 0.5),
    ):
        parts = divide(repeated)
        assert [*map(images_of, parts)] == [*map(images_of, divide(once))]
        assert sum(map(len, parts)) == 500


def test_copies_with_different_labels_stay_together_too():
    once = samples.dataset(30)
    rest, held = cifarkit.concat([once, once.with_labels((once.labels + 1) % 3)]).split(9)
    assert (len(held), images_of(rest) & images_of(held)) == (18, set())


@pytest.mark.parametrize("n", [4, 0.1])
def test_split_refuses_when_too_few_images_differ(n):
    with pytest.raises(ValueError, match="only 3 different ones"):
        samples.dataset(3).select([0, 1, 2] * 20).split(n)


def test_no_class_is_favoured_when_shares_round():
    dataset = labelled([10] * 10)
    assert (sum(counts(dataset.split(3, seed)[1]) for seed in range(200)) > 35).all()


@pytest.mark.parametrize(
    ("classes", "ratio", "first", "total"),
    [
        (10, 10, [5000, 3871, 2997, 2320], 20_431),
        (10, 20, [5000, 3584, 2569, 1842], 17_023),
        (10, 50, [5000, 3237, 2096, 1357], 13_996),
        (10, 100, [5000, 2997, 1796, 1077], 12_406),
        (10, 200, [5000, 2775, 1540, 854], 11_203),
        (100, 10, [500, 488, 477, 466], 19_573),
        (100, 20, [500, 485, 470, 456], 15_907),
        (100, 50, [500, 480, 462, 444], 12_608),
        (100, 100, [500, 477, 455, 434], 10_847),
        (100, 200, [500, 473, 449, 425], 9_502),
    ],
)
def test_long_tails_have_the_published_sizes(classes, ratio, first, total):
    sizes = counts(subsets.long_tail(labelled([50_000 // classes] * classes), ratio))
    assert (sizes[:4].tolist(), sizes.sum()) == (first, total)


def test_a_step_imbalance_and_a_long_tail_of_uneven_classes():
    assert counts(subsets.long_tail(labelled([50] * 5), 10, 0, "step")).tolist() == [
        50,
        50,
        5,
        5,
        5,
    ]
    assert counts(subsets.long_tail(labelled([60, 0, 40, 44]), 4)).tolist() == [40, 0, 20, 10]


def test_per_class_nests():
    dataset = labelled([9, 0, 30])
    few, more = (subsets.per_class(dataset, n, seed=5) for n in (2, 9))
    assert (counts(few).tolist(), counts(more).tolist()) == ([2, 0, 2], [9, 0, 9])
    assert set(few.ids) < set(more.ids)


def test_only_classes_by_name_or_number():
    dataset = labelled([1, 2, 3, 4])
    assert counts(subsets.only_classes(dataset, ["c3", np.int64(1)])).tolist() == [0, 2, 0, 4]
    assert counts(subsets.only_classes(dataset, "c2")).tolist() == [0, 0, 3, 0]
    for classes, names in [(["c3", 1], ("c3", "c1")), ({"c3", "c0", "c1"}, ("c0", "c1", "c3"))]:
        subset = subsets.only_classes(dataset, classes, renumber=True)
        assert subset.classes == names
        assert [names[k] for k in subset.labels] == [f"c{k}" for k in dataset.labels[subset.ids]]


def test_symmetric_noise_is_exact_and_even():
    dataset = labelled([3000, 3000, 0, 3000, 3000])
    noisy = subsets.label_noise(dataset, 0.4)
    moves = np.zeros((5, 5), int)
    np.add.at(moves, (dataset.labels, noisy.labels), 1)
    assert moves.diagonal().tolist() == [1800, 1800, 0, 1800, 1800]
    assert sorted({round(n / 400) for n in moves[moves < 1800]}) == [0, 1]
    assert (abs(moves[(moves > 0) & (moves < 1800)] - 400) < 60).sum() == 12
    assert not moves[:, 2].any()


def test_mapped_noise_moves_only_those_classes_and_only_once():
    dataset = labelled([100] * 4)
    noisy = subsets.label_noise(dataset, 0.3, mapping={"c0": "c1", 1: 2})
    assert counts(noisy).tolist() == [70, 100, 130, 100]
    assert set(noisy.labels[dataset.labels == 0]) == {0, 1}


@pytest.mark.parametrize(
    ("alpha", "low", "high"), [(1e-4, 0.99, 1), (0.5, 0.3, 0.47), (1e4, 0.1, 0.11)]
)
def test_dirichlet_is_disjoint_and_complete_and_as_uneven_as_asked(alpha, low, high):
    dataset = labelled([500] * 40)
    clients = subsets.dirichlet(dataset, 10, alpha)
    assert sorted(np.concatenate([client.ids for client in clients])) == list(range(20_000))
    assert low <= np.mean(np.max([counts(client) for client in clients], 0) / 500) <= high


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: d.split(31), "n, unless it is a fraction below 1, must be"),
        (lambda d: d.split(1.0), "n, unless"),
        (lambda d: d.split(3, seed=-1), "seed must"),
        (lambda d: subsets.long_tail(d, 0.01), "over the last's, must be a number of at least 1"),
        (lambda d: subsets.long_tail(d, 11), "must leave the last class at least 1"),
        (lambda d: subsets.long_tail(d, 2, profile="exp"), "profile must"),
        (lambda d: subsets.long_tail((d, d)), "dataset must"),
        (lambda d: subsets.per_class(d, 11), "n must be a whole number from 1 to 10"),
        (lambda d: subsets.only_classes(d, ["cat"]), "must be one of 'c0', 'c1'"),
        (lambda d: subsets.only_classes(d, [-1]), "class number must"),
        (lambda d: subsets.only_classes(d, [0, "c0"]), "each once"),
        (lambda d: subsets.label_noise(d, 40), "rate must"),
        (lambda d: subsets.label_noise(d, 0.4, mapping=[1, 0]), "mapping must"),
        (lambda d: subsets.dirichlet(d, 2, float("nan")), "alpha must"),
    ],
)
def test_wrong_arguments_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call(labelled([10, 20]))


def test_a_saved_subset_comes_back_whole_from_any_parent_that_has_its_images(synthetic):
    subset = subsets.label_noise(subsets.only_classes(synthetic.test, [7, 2], True), 0.5)
    subset = subset.select([30, 4, 4, 11])
    subsets.save(subset, "shared/subset.json")
    for parent in (synthetic.test, synthetic.test.select(np.s_[::-1]), subset):
        got = subsets.load("shared/subset.json", parent)
        assert (digest(got), got.classes, got.origin) == (
            digest(subset),
            subset.classes,
            "synthetic/test",
        )
    for wrong in (synthetic.train, subset.select([0]), samples.dataset()):
        with pytest.raises(IntegrityError, match="was drawn from synthetic/test"):
            subsets.load("shared/subset.json", wrong)
    with pytest.raises(CifarError, match="overwrite=True"):
        subsets.save(subset, "shared/subset.json")
    subsets.save(subset.select([]), "shared/subset.json", overwrite=True)
    assert len(subsets.load("shared/subset.json", synthetic.test)) == 0


def test_with_no_origin_the_pixels_tell_the_parent():
    mine = samples.dataset()
    subsets.save(mine.select([5, 1]), "subset.json")
    assert subsets.load("subset.json", samples.dataset()).ids.tolist() == [5, 1]
    with pytest.raises(IntegrityError, match="other images, labels or"):
        subsets.load("subset.json", cifarkit.Dataset(mine.images[::-1], mine.labels, mine.classes))


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"ids": [1, 5]}, IntegrityError),
        ({"labels": [0, 0]}, IntegrityError),
        ({"classes": ["c", "b", "a"]}, IntegrityError),
        ({"labels": [0]}, FormatError),
        ({"ids": "5"}, FormatError),
        ({"format": 2}, FormatError),
        ({"kind": None}, FormatError),
        ({"fingerprint": []}, FormatError),
    ],
)
def test_a_changed_file_is_refused(tmp_path, change, kind):
    mine, path = samples.dataset(), tmp_path / "subset.json"
    with pytest.raises(NotFoundError):
        subsets.load(path, mine)
    subsets.save(mine.select([5, 1]), path)
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content, indent=2), "utf-16", newline="\r\n")
    assert len(subsets.load(path, mine)) == 2
    path.write_text(json.dumps(content | change))
    with pytest.raises(kind):
        subsets.load(path, mine)


def test_coarse_labels_from_a_file_follow_a_relabelling(tiny100, read):
    mine = read(tiny100.files("binary"), "train")
    noisy = subsets.label_noise(mine, 0.5)
    by_name = cifarkit.Dataset(
        noisy.images, noisy.labels, cifarkit._core.known_sets.catalog.ENTRIES["cifar100"].classes
    )
    assert noisy.coarse().labels.tolist() == by_name.coarse().labels.tolist()
    assert noisy.coarse().labels.tolist() != mine.coarse().labels.tolist()
