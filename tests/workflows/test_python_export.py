"""When `write` gives the published python files. tests/test_real_published.py judges the bytes."""

import hashlib
import pickle
from dataclasses import replace

import pytest

import cifarkit
import samples
from cifarkit import Dataset, IntegrityError
from cifarkit._reading import writers
from cifarkit._reading.published.editions import EDITIONS

TRAIN = {f"data_batch_{k}" for k in range(1, 6)}


@pytest.fixture
def splits(tiny10):
    return tiny10.as_splits()


def published_in(folder):
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    return {name for name, _ in hashes.items() & EDITIONS["cifar10"].sha256.items()}


def write_unpublished(dataset, folder, split):
    """Writes as earlier releases did for all data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writers, "EDITIONS", {})
        cifarkit.write(dataset, folder, "python", split)


def relabelled(dataset):
    return dataset.with_labels((dataset.labels + 1) % 10)


def test_official_content_with_no_origin_gives_the_published_files(splits, tmp_path):
    copies = tuple(Dataset(each.images, each.labels, each.classes) for each in splits)
    cifarkit.write(copies, tmp_path, "python")
    assert published_in(tmp_path) == {*TRAIN, "test_batch", "batches.meta"}


@pytest.mark.parametrize(
    ("change", "split"),
    [
        (lambda test: test, "train"),
        (lambda test: test, "validation"),
        (lambda test: test.select(slice(1, None)), "test"),
        (lambda test: test.select(slice(None, None, -1)), "test"),
        (lambda test: test.with_labels(test.labels, list("abcdefghij")), "test"),
        (lambda test: Dataset(test.images[:, ::-1], test.labels, test.classes), "test"),
        (relabelled, "test"),
    ],
)
def test_other_data_is_not_written_as_the_published_files(splits, tmp_path, change, split):
    cifarkit.write(other := change(splits.test), tmp_path / "new", "python", split)
    write_unpublished(other, tmp_path / "old", split)
    assert samples.contents(tmp_path / "new") == samples.contents(tmp_path / "old")
    assert published_in(tmp_path / "new") == set()


def test_only_the_official_split_of_two_gives_published_files(splits, tmp_path):
    cifarkit.write((noisy := relabelled(splits.train), splits.test), tmp_path, "python")
    assert published_in(tmp_path) == {"test_batch", "batches.meta"}
    assert pickle.loads((tmp_path / "data_batch_1").read_bytes())["labels"] == list(noisy.labels)


@pytest.mark.parametrize("overwrite", [False, True])
def test_another_split_leaves_the_published_files_alone(splits, tmp_path, overwrite):
    cifarkit.write(splits, tmp_path, "python")
    cifarkit.write(splits.train.select([1, 2]), tmp_path, "python", "validation", overwrite)
    assert published_in(tmp_path) == {*TRAIN, "test_batch", "batches.meta"}
    assert len(cifarkit.read(tmp_path, "validation")) == 2


def test_an_earlier_export_takes_an_official_split_and_then_the_published_list(splits, tmp_path):
    write_unpublished(splits.train, tmp_path, "train")
    cifarkit.write(splits.test, tmp_path, "python", "test")
    assert published_in(tmp_path) == {"test_batch"}
    cifarkit.write(splits.train, tmp_path, "python", "train", overwrite=True)
    assert published_in(tmp_path) == {*TRAIN, "test_batch", "batches.meta"}


def test_a_list_of_other_classes_is_still_in_the_way(splits, tmp_path):
    cifarkit.write(samples.dataset(), tmp_path, "python")
    with pytest.raises(FileExistsError, match="a train split with other classes"):
        cifarkit.write(splits.test, tmp_path, "python", "test", overwrite=True)


def test_a_file_with_the_wrong_hash_is_not_written(splits, tmp_path, monkeypatch):
    edition = EDITIONS["cifar10"]
    wrong = replace(edition, sha256={**edition.sha256, "test_batch": "0" * 64})
    monkeypatch.setitem(EDITIONS, "cifar10", wrong)
    with pytest.raises(IntegrityError, match="test_batch: cannot be made"):
        cifarkit.write(splits, tmp_path / "out", "python")
    assert list(tmp_path.iterdir()) == []
