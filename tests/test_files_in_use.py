"""Windows refuses to move a file that is open. These tests make any system do the same."""

import errno
import gc
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

import cifarkit
import samples
from cifarkit import CifarError
from cifarkit._cli.main import main
from cifarkit._core.system import renames
from hosts import Answer
from source_fixtures import *  # noqa: F403

OLD = cifarkit.Dataset(samples.pixels(4, 1), [0, 1, 0, 1], ["a", "b"])
NEW = cifarkit.Dataset(samples.pixels(6, 2), [1, 0, 1, 0, 0, 1], ["x", "y"])


@pytest.fixture
def refuse(monkeypatch):
    """Refuses each rename for whose two paths the given function is true."""

    def start(is_refused):
        def guarded(real):
            def call(source, target):
                if is_refused(Path(source), Path(target)):
                    error = PermissionError(errno.EACCES, "Access is denied", source, None, target)
                    error.winerror = 5
                    raise error
                real(source, target)

            return call

        for name in ("rename", "replace"):
            monkeypatch.setattr(os, name, guarded(getattr(os, name)))

    monkeypatch.setattr(renames, "sleep", lambda seconds: None)
    return start


@pytest.fixture
def scanner(refuse):
    """Refuses each rename three times. Afterwards, each must have been tried once more."""
    tries = Counter()
    refuse(lambda *paths: tries.update([paths]) or tries[paths] < 4)
    yield
    assert min(tries.values()) >= 4


def test_a_virus_scanner_only_delays_loading_resuming_and_repairing(tiny10, host, cache, scanner):
    host.script = [Answer(cut=50_000), Answer(403)]
    with pytest.raises(cifarkit.DownloadError):
        cifarkit.load("cifar10")
    tiny10.assert_is(cifarkit.load("cifar10"))
    assert host.starts[-1] > 0
    gc.collect()  # Windows writes to no file that is still mapped.
    samples.overwrite(cache / "cifar10.cifarkit/test-images.npy", b"damaged")
    tiny10.assert_is(cifarkit.load("cifar10"))
    gc.collect()
    assert main(["cache", "remove", "cifar10"]) == 0
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize("format_", ["binary", "parquet", "folder", "npz"])
def test_a_virus_scanner_only_delays_a_write(scanner, format_):
    for dataset in (OLD, NEW):
        cifarkit.write(dataset, "out", format_, "train", overwrite=True)
        samples.assert_holds(cifarkit.read("out"), dataset.images, dataset.labels, dataset.classes)


@pytest.mark.parametrize(("format_", "name"), [("npz", "out"), ("folder", "train")])
def test_an_overwrite_says_that_a_file_is_in_use_and_changes_nothing(refuse, format_, name):
    cifarkit.write(OLD, "out", format_)
    refuse(lambda *paths: name in [path.name for path in paths])
    with pytest.raises(CifarError, match="is in use"):
        cifarkit.write(NEW, "out", format_, "train", overwrite=True)
    samples.assert_holds(cifarkit.read("out"), OLD.images, OLD.labels, OLD.classes)


@pytest.mark.parametrize("name", ["train-images.npy", "test-labels.npy", "manifest.json"])
def test_a_set_in_use_is_kept_whole(entry, refuse, capsys, name):
    before = samples.contents(entry.parent)
    refuse(lambda source, target: source.name == name)
    assert main(["cache", "remove", "cifar10"]) == 1
    assert "is in use" in capsys.readouterr().out
    assert samples.contents(entry.parent) == before


def test_a_set_in_use_is_repaired_around_the_files_that_are_intact(tiny10, source, entry, refuse):
    test = cifarkit.load("cifar10").test
    refuse(lambda source, target: target == entry / "test-images.npy")
    samples.overwrite(entry / "train-images.npy", b"damaged")
    tiny10.assert_is(cifarkit.load("cifar10", source=source))
    assert (test.images == tiny10.test.images).all()


def test_a_source_that_was_replaced_with_its_old_times_is_read_again(entry, source, tmp_path):
    batch = source / "test_batch.bin"
    shutil.copy2(batch, kept := tmp_path / "kept")
    batch.write_bytes(samples.flipped(kept.read_bytes(), -1))
    shutil.copystat(kept, batch)
    with pytest.raises(cifarkit.IntegrityError):
        cifarkit.load("cifar10", source=source)
