from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import Dataset, verify
from cifarkit._cli import convert
from cifarkit._reading.verify import index

COUNTS = ("missing", "altered", "relabelled", "duplicated", "leaked")


def counts(report):
    return {kind: getattr(report, kind) for kind in COUNTS if getattr(report, kind)}


def dataset(sample, data):
    return Dataset(data.images, data.labels, sample.classes)


@pytest.fixture
def train(tiny10):
    return dataset(tiny10, tiny10.train)


@pytest.mark.parametrize(
    ("indices", "verdict", "expected"),
    [
        (range(50), "official", {}),
        ([*range(1, 50), 0], "reordered", {}),
        ([7, 3], "subset", {"missing": 48}),
        ([*range(50), 3, 3], "modified", {"duplicated": 2}),
        ([*range(45), *range(55, 60)], "modified", {"missing": 5, "leaked": 5}),
    ],
)
def test_selections(tiny10, indices, verdict, expected):
    report = verify(dataset(tiny10, tiny10.everything[list(indices)]))
    assert (report.verdict, report.matches, report.cause) == (verdict, "cifar10/train", None)
    assert counts(report) == expected


def test_the_report_names_the_first_indices(tiny10):
    data = tiny10.everything[[*range(10, 50), 10, 55]]
    data.images[2, 0, 0, 0] ^= 1
    data.labels[3] ^= 1
    report = verify(dataset(tiny10, data))
    assert report.examples["missing"] == (0, 1, 2, 3, 4)
    assert str(report) == (
        "modified: 42 images that differ from cifar10/train; "
        "11 missing (indices 0, 1, 2, 3, 4, ...); 1 altered (index 2); 1 relabelled (index 3); "
        "1 duplicated (index 40); 1 from the test split (index 41)"
    )


def test_any_mix_of_changes_is_counted_exactly(tiny10):
    rng = np.random.default_rng(0)
    for _ in range(40):
        lost, altered, relabelled, repeated, leaked = rng.integers(0, 4, 5)
        kept = rng.permutation(50)[lost:]
        data = tiny10.everything[[*kept, *kept[::-1][:repeated], *range(50, 50 + leaked)]]
        data.images[:altered, 1, 5, 5] ^= 1
        data.labels[altered : altered + relabelled] ^= 1
        report = verify(dataset(tiny10, data[rng.permutation(len(data.labels))]))
        expected = [lost + altered, altered, relabelled, repeated, leaked]
        assert [getattr(report, kind) for kind in COUNTS] == expected


def test_labels_go_by_name_where_the_names_are_official(train):
    assert verify(train.with_labels(9 - train.labels, train.classes[::-1])).verdict == "official"
    assert verify(train.with_labels(train.labels, list("abcdefghij"))).verdict == "official"
    assert verify(train.with_labels(train.labels, train.classes[::-1])).relabelled == 50
    wrapped = train.with_labels(train.labels + 256, list(map(str, range(300))))
    assert verify(wrapped).relabelled == 50


def test_superclasses(tiny100):
    coarse = dataset(tiny100, tiny100.test).coarse()
    assert (verify(coarse).verdict, verify(coarse).matches) == ("official", "cifar100/test")
    assert counts(verify(coarse.with_labels(coarse.labels ^ (np.arange(10) < 3)))) == {
        "relabelled": 3
    }


def test_other_data_is_unknown_but_for_its_test_images(tiny10):
    images = samples.pixels(30, seed=99)
    report = verify(Dataset(images, [0] * 30, ["a"]))
    assert (report.verdict, report.matches, counts(report)) == ("unknown", None, {"altered": 30})
    assert verify(samples.dataset(0)).verdict == "unknown"
    synthetic = cifarkit.load("synthetic", cache=False).test
    report = verify(Dataset(np.concatenate([images, synthetic.images[:2]]), [0] * 32, ["a"]))
    assert (report.verdict, report.examples["leaked"]) == ("unknown", (30, 31))


@pytest.mark.parametrize(("swap", "match"), [(False, None), (True, "cifar10/train")])
def test_test_images_among_changed_training_images_are_a_leak(tiny10, swap, match):
    data = tiny10.everything[:58]
    data.images[:50] = data.images[:50, ::-1] if swap else data.images[:50] ^ 1
    report = verify(dataset(tiny10, data))
    assert (report.matches, report.altered, report.leaked) == (match, 50, 8)


def test_one_other_name_does_not_hide_swapped_ones(train):
    names = ["automobile", "airplane", *train.classes[2:9], "lorry"]
    assert verify(train.with_labels(train.labels, names)).relabelled == (train.labels < 2).sum() > 0


def test_a_forged_index_does_not_make_data_official(tiny10, train, monkeypatch, tmp_path, refused):
    tiny10.train.images[0, 0, 0, 0] ^= 1
    forged = index.entries(index.short_hashes(tiny10.train.images), tiny10.train.labels)
    monkeypatch.setitem(index._loaded, "cifar10/train", forged)
    assert verify(dataset(tiny10, tiny10.train)).verdict == "modified"
    refused(cifarkit.IntegrityError, source=samples.folder(tmp_path, tiny10.files("parquet")))


def test_the_index_is_small_and_knows_the_synthetic_set():
    assert sum(f.stat().st_size for f in Path(index.__file__).parent.glob("*.index")) < 1.5e6
    for split in cifarkit.load("synthetic", cache=False):
        report = verify(split.select(slice(None, None, -1)))
        assert (report.verdict, report.matches) == ("reordered", split.origin)


def test_a_wrong_argument():
    with pytest.raises(ValueError, match=r"read\(path\)"):
        verify("data")


def test_the_command_explains_a_copy_in_another_order(tmp_path):
    test = cifarkit.load("synthetic").test
    cifarkit.write(test.select(slice(None, None, -1)), tmp_path, "binary")
    result = convert.verify(str(tmp_path), None)
    assert not result["ok"]
    assert "are right, but their order differs" in result["note"]
    assert "source=" in result["note"]
