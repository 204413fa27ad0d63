import pytest

import cifarkit
import samples
from cifarkit import NotFoundError


@pytest.mark.parametrize("below", ["", "a", "a/b/c/d"])
def test_a_copy_below_the_folder(tiny10, tmp_path, below):
    samples.folder(tmp_path / below, tiny10.files("python") | {"._data_batch_1": b"junk"})
    tiny10.assert_is(cifarkit.load("cifar10", source=tmp_path))


def test_an_archive_in_the_folder(tiny10, tiny100, tmp_path):
    samples.archive(tmp_path / "cifar-10-python (1).tar.gz", tiny10.files("python"))
    samples.archive(tmp_path / "cifar-100-binary.tar.gz", tiny100.files("binary"))
    for sample in (tiny10, tiny100):
        sample.assert_is(cifarkit.load(sample.name, source=tmp_path))


def test_the_hubs_converted_layout_in_shards(tiny10, tmp_path):
    parts = {
        "train/0000.parquet": tiny10.train[:7],
        "train/0001.parquet": tiny10.train[7:],
        "test/0000.parquet": tiny10.test,
    }
    samples.folder(tmp_path, {name: rows.parquet() for name, rows in parts.items()})
    samples.folder(tmp_path, {"test_predictions.parquet": b"", "train-labels.parquet": b""})
    tiny10.assert_is(cifarkit.load("cifar10", source=tmp_path))


def test_a_path_from_home(tiny10, cache):
    samples.folder(cache.parent / "mine", tiny10.files("binary"))
    tiny10.assert_is(cifarkit.load("cifar10", source="~/mine"))


def test_nothing_there(tiny10, tmp_path, refused):
    (tmp_path / "train").mkdir()
    refused(NotFoundError, tmp_path, "no CIFAR files", source=tmp_path)
    refused(NotFoundError, tmp_path / "typo", "no such file", source=tmp_path / "typo")


def test_one_file_of_several(tiny10, tmp_path, refused):
    batch = samples.folder(tmp_path, tiny10.files("binary")) / "test_batch.bin"
    refused(NotFoundError, batch, "Give the folder", source=batch)


def test_a_link_to_nowhere(tiny10, tmp_path, refused):
    batch = samples.folder(tmp_path, tiny10.files("binary")) / "test_batch.bin"
    batch.unlink()
    batch.symlink_to("gone")
    refused(NotFoundError, batch, "cannot be read", source=tmp_path)
