"""Images keep their own labels, however a file nests them. Each has its label in its pixels."""

import os
import pickle
from itertools import product

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import CifarError, FormatError
from other_tools import npy, saved_by_torch

ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", "120"))


def pairs_of(sizes, seed=0):
    """Returns images and labels for each size. No two pairs have a label in common."""
    rng, pairs = np.random.default_rng(seed), []
    for part, size in enumerate(sizes):
        labels = 10 * part + rng.integers(0, 10, size)
        images = samples.pixels(size, part)
        images[:, 0, 0, 0] = labels
        pairs.append((images, labels))
    return pairs


def parts_in(path):
    """Reads every split, checks each image's label, and returns which pair each split is."""
    try:
        datasets = {None: cifarkit.read(path)}
    except FormatError as error:
        if not (listed := error.problem.partition("holds the splits ")[2]):
            raise
        splits = [name.strip("'") for name in listed[:-1].split(", ")]
        datasets = {split: cifarkit.read(path, split) for split in splits}
    for dataset in datasets.values():
        assert dataset.labels.tolist() == dataset.images[:, 0, 0, 0].tolist()
    return {split: int(dataset.labels[0]) // 10 for split, dataset in datasets.items()}


PAIRS = {
    "tuple": lambda x, y: (x, y),
    "labels first": lambda x, y: [y.tolist(), x],
    "with a note": lambda x, y: (x, y, "a note"),
    "usual names": lambda x, y: {"data": x, "labels": y},
    "other names": lambda x, y: {"kinds": y, "pics": x},
    "list of images": lambda x, y: (list(x), y),
    "rows": lambda x, y: list(zip(x, y.tolist(), strict=True)),
    "records": lambda x, y: [{"image": a, "label": b} for a, b in zip(x, y.tolist(), strict=True)],
}
KEYS = [
    ("train", "test", "val", "extra"),
    ("val", "valid", "train", "training"),
    ("a", "b", "a_b", "c"),
    ("1", "0", "0_1_2", "2_1_0"),
    ("x", "data", "y", "labels"),
    (0, "a", 1, "test"),
]


def nested(rng, pairs, depth=0):
    """Returns the pairs in random tuples and dicts, each pair in a container of its own."""
    if len(pairs) == 1 and rng.random() < 0.8:
        return PAIRS[rng.choice(list(PAIRS))](*pairs[0])
    cuts = [k for k in range(1, len(pairs)) if depth or rng.random() < 0.7]
    spans = zip([0, *cuts], [*cuts, None], strict=True)
    parts = [nested(rng, pairs[start:end], depth + 1) for start, end in spans]
    if rng.random() < 0.5:
        return tuple(parts)
    return dict(zip(KEYS[rng.integers(len(KEYS))], parts, strict=False))


def apart(rng, pairs):
    """Returns the pairs in a layout where only their order or their keys show what belongs."""
    xs, ys = zip(*pairs, strict=True)
    keys, order = KEYS[rng.integers(len(KEYS))], rng.permutation(len(pairs))
    flat = tuple(array for pair in pairs for array in pair)
    layouts = [
        *(flat, (*xs, *ys), (xs, ys), (ys, xs), {"x": xs, "y": ys}, (*flat[:2], *pairs[1:])),
        {"x": {keys[k]: xs[k] for k in order}, "y": dict(zip(keys, ys, strict=False))},
        {"a": xs[0], "y": ys[0], "more": pairs[1:]},
    ]
    return layouts[rng.integers(len(layouts))]


def check(path, count, caplog):
    """Asserts that each pair is read with its own labels, or missed aloud. Counts those read."""
    caplog.clear()
    try:
        found = sorted(parts_in(path).values())
    except CifarError:
        return 0
    assert found == list(range(count)) or "cifarkit skipped" in caplog.text
    return len(found)


@pytest.mark.parametrize("layout", [nested, apart])
def test_any_dataset_in_any_nesting_keeps_its_labels(tmp_path, caplog, layout):
    whole = 0
    for seed in range(ROUNDS):
        rng = np.random.default_rng(seed)
        pairs = pairs_of(rng.choice([2, 2, 3, 4], rng.integers(1, 5)), seed)
        (path := tmp_path / "a.pkl").write_bytes(pickle.dumps(layout(rng, pairs)))
        whole += check(path, len(pairs), caplog) == len(pairs)
    assert whole > ROUNDS / 4  # Refusing everything is no way to pass.


NAMES = [
    [("x", "y"), ("x2", "y2"), ("x3", "y3")],
    [("images", "labels"), ("extra_images", "pseudo_labels"), ("more", "kinds")],
    [("x_0_1", "y_0_1"), ("x_1_0", "y_1_0"), ("x_1_1", "y_1_1")],
    [("x_val", "y_val"), ("x_valid", "y_valid"), ("x_train", "y_train")],
    [("train", "labels"), ("test", "answers"), ("val", "val_labels")],
    [("x", "y"), ("x_val", "y_val"), ("x_test", "y_test")],
    [("arr_0", "arr_1"), ("arr_2", "arr_3"), ("arr_4", "arr_5")],
]
SAVERS = {
    "npz": lambda arrays: {"a.npz": samples.npz(**arrays)},
    "npy": lambda arrays: {f"{name}.npy": npy(array) for name, array in arrays.items()},
    "pickles": lambda arrays: {f"{name}.pkl": pickle.dumps(a) for name, a in arrays.items()},
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_named_arrays_in_any_order_keep_their_labels(tmp_path, caplog, save):
    rng, whole = np.random.default_rng(0), 0
    cases = list(product(NAMES, [(2, 2), (3, 2), (2, 2, 2), (3, 2, 2), (4, 3, 2)]))
    for case, (names, sizes) in enumerate(cases):
        arrays = [*zip(sum(names, ()), sum(pairs_of(sizes), ()), strict=False)]
        files = save(dict(arrays[k] for k in rng.permutation(len(arrays))))
        path = samples.folder(tmp_path / str(case), files)
        whole += check(path, len(sizes), caplog) == len(sizes)
    assert whole > len(cases) / 4


@pytest.mark.parametrize("form", PAIRS)
@pytest.mark.parametrize(
    ("sizes", "splits"),
    [((3, 3), None), ((3, 2), ["train", "test"]), ((3, 2, 2), None), ((2, 2, 2, 2), None)],
)
def test_every_pair_in_a_tuple_is_a_split(tmp_path, caplog, form, sizes, splits):
    (path := tmp_path / "a").write_bytes(pickle.dumps([PAIRS[form](*p) for p in pairs_of(sizes)]))
    found = parts_in(path)
    assert (list(found.values()), caplog.messages) == (list(range(len(sizes))), [])
    if not splits:
        assert not {"train", "test"} & set(found)
    elif form == "tuple":
        assert list(found) == splits


def test_equal_pairs_in_a_torch_file(tmp_path):
    content = saved_by_torch(lambda torch: [[*map(torch.tensor, p)] for p in pairs_of([2, 2])])
    assert parts_in(samples.folder(tmp_path, {"a.pt": content})) == {"0_0": 0, "1_0": 1}


(X, Y), (X2, Y2), (X3, _) = pairs_of([3, 3, 2])


@pytest.mark.parametrize(
    "others",
    [[(X2, Y2)] * 17, [[[(X2, Y2)]]], {7: (X2, Y2)}, [(X2[0], 1, "a")] * 20],
    ids=["long", "deep", "numbered", "triples"],
)
def test_images_that_cannot_be_reached_are_an_error(read, others):
    with pytest.raises(FormatError, match="some of its images lie too deep"):
        read(pickle.dumps(((X, Y), others)))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ((X, Y, X2, Y2), "does not show which labels belong"),
        (((X, X2), (Y, Y2)), "does not show which labels belong"),
        ({"train": X, "test": X2, "labels": Y}, "does not show which labels belong"),
        ({"train": (X, Y), "noisy_labels": Y2}, "could each be the labels"),
        ({"train": {"x": X, "y": Y}, "train_y": Y2}, "go by the name 'train_y'"),
    ],
)
def test_labels_that_may_belong_to_other_images_are_refused(read, value, words):
    with pytest.raises(FormatError, match=words):
        read(pickle.dumps(value))


def test_two_names_for_one_split_are_two_parts(tmp_path):
    value = {"val": {"data": X, "y": Y}, "valid": {"pics": X2, "labels": Y2}}
    (path := tmp_path / "a").write_bytes(pickle.dumps(value))
    assert parts_in(path) == {"val_data": 0, "valid_pics": 1}


def test_the_second_of_three_parts_is_not_the_test_split(read):
    with pytest.raises(CifarError, match="has no split 'test'"):
        read(pickle.dumps(((X, Y), (X3, Y[:2]), (X3,))), "test")


def test_versions_of_the_same_images_share_their_labels(read):
    files = SAVERS["npy"]({"images": X, "fog": X2, "labels": Y, "severity": Y2})
    samples.assert_holds(read(files, "fog"), X2, Y)
    content = pickle.dumps({"clean": X, "labels": Y, "corrupted": {"fog": X2}})
    samples.assert_holds(read(content, "corrupted_fog"), X2, Y)


def test_a_list_that_holds_itself(read):
    value = [(X, Y), endless := []]
    endless.append(endless)
    samples.assert_holds(read(pickle.dumps(value)), X, Y)
