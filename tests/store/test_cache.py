import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import CifarError, NotFoundError

ARRAYS = ["test-images.npy", "test-labels.npy", "train-images.npy", "train-labels.npy"]


@pytest.fixture
def source(tiny10, tmp_path):
    return samples.folder(tmp_path / "source", tiny10.files("binary"))


@pytest.fixture
def entry(source, cache):
    cifarkit.load("cifar10", source=source)
    return cache / "cifar10.cifarkit"


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def forbid_hashing_pixels(monkeypatch):
    def sha256(values):
        assert values.ndim == 1
        return samples.digest(values)

    monkeypatch.setattr("cifarkit._core.mapped.sha256", sha256)


def test_the_format(tiny10, entry, source):
    assert list(entry.parent.iterdir()) == [entry]
    assert sorted(file.name for file in entry.iterdir()) == ["manifest.json", *ARRAYS]
    manifest = json.loads((entry / "manifest.json").read_text())
    assert (manifest["format"], manifest["name"]) == (1, "cifar10")
    assert manifest["source"]["where"] == str(source)
    for name in ARRAYS:
        split, kind = name.removesuffix(".npy").split("-")
        expected = getattr(getattr(tiny10, split), kind).astype(np.uint8)
        np.testing.assert_array_equal(np.load(entry / name), expected, strict=True)
        status = (entry / name).stat()
        stamp = [status.st_size, status.st_mtime_ns]
        assert manifest["files"][name] == {"sha256": samples.digest(expected), "stamp": stamp}


def test_a_warm_open_maps_and_neither_hashes_pixels_nor_writes(tiny10, entry, monkeypatch):
    before = snapshot(entry.parent)
    forbid_hashing_pixels(monkeypatch)
    splits = cifarkit.load("cifar10")
    tiny10.assert_is(splits)
    assert snapshot(entry.parent) == before
    owner = splits.train.images
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    assert type(owner).__name__ == "mmap"


def test_without_a_cache_nothing_is_written_or_read(tiny10, source, cache):
    before = snapshot(source.parent), snapshot(Path.home())
    tiny10.assert_is(cifarkit.load("cifar10", source=source, cache=False))
    assert (snapshot(source.parent), snapshot(Path.home())) == before
    cifarkit.load("cifar10", source=source)
    with pytest.raises(NotFoundError):
        cifarkit.load("cifar10", cache=False)


def test_without_a_cache_pixels_stored_by_column_still_batch(tiny100, tmp_path):
    rows = tiny100.test
    batch = {"data": np.asfortranarray(rows.images.reshape(10, 3072)), **rows.columns("s")}
    samples.folder(tmp_path, tiny100.files("python") | {"test": pickle.dumps(batch)})
    test = cifarkit.load("cifar100", source=tmp_path, cache=False).test
    assert np.array_equal(cifarkit.Loader(test, 10, dtype="uint8").batch(0, 0)[0], rows.images)


def test_another_folder_keeps_the_users_files(tiny10, cache):
    mine = samples.folder(Path("data/cifar10"), tiny10.files("binary"))
    before = snapshot(mine)
    cifarkit.load("cifar10", source=mine, cache="data")
    tiny10.assert_is(cifarkit.load("cifar10", cache="data"))
    assert snapshot(mine) == before
    assert not cache.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="the path is Linux's")
def test_the_default_folder(source, monkeypatch):
    monkeypatch.delenv("CIFARKIT_CACHE")
    cifarkit.load("cifar10", source=source)
    assert (Path.home() / ".cache/cifarkit/cifar10.cifarkit/manifest.json").exists()


@pytest.mark.parametrize("name", ["manifest.json", "train-images.npy", "test-labels.npy"])
@pytest.mark.parametrize("damage", ["gone", "empty", "cut", "head", "tail"])
def test_damage_is_never_served_and_is_mended(tiny10, entry, source, monkeypatch, name, damage):
    file, content = entry / name, (entry / name).read_bytes()
    (entry / "notes.txt").write_text("mine")
    file.unlink()
    if damage != "gone":
        head, tail = samples.flipped(content, 12), samples.flipped(content, -1)
        file.write_bytes({"empty": b"", "cut": content[:-1], "head": head, "tail": tail}[damage])
        os.utime(file, (1, 1))
    with pytest.raises(NotFoundError):
        cifarkit.load("cifar10")
    monkeypatch.setenv("CIFARKIT_SOURCES", str(source))
    tiny10.assert_is(cifarkit.load("cifar10"))
    assert (entry / "notes.txt").read_text() == "mine"


def test_a_copied_cache_is_hashed_once(tiny10, entry, tmp_path, monkeypatch):
    shutil.copytree(entry.parent, tmp_path / "copy")
    os.utime(tmp_path / "copy/cifar10.cifarkit/train-images.npy", (1, 1))
    tiny10.assert_is(cifarkit.load("cifar10", cache=tmp_path / "copy"))
    forbid_hashing_pixels(monkeypatch)
    tiny10.assert_is(cifarkit.load("cifar10", cache=tmp_path / "copy"))


def damage_in_silence(file):
    before = file.stat()
    file.write_bytes(samples.flipped(file.read_bytes(), -1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_labels_are_hashed_on_every_open(entry):
    damage_in_silence(entry / "train-labels.npy")
    with pytest.raises(NotFoundError):
        cifarkit.load("cifar10")


def test_verifying_a_source_mends_silent_damage(tiny10, entry, tmp_path):
    damage_in_silence(entry / "train-images.npy")
    other = samples.folder(tmp_path / "other", tiny10.files("python"))
    tiny10.assert_is(cifarkit.load("cifar10", source=other))


def test_a_cache_of_other_data_is_not_taken(entry, monkeypatch):
    monkeypatch.setattr(samples, "pixels", lambda count, seed: np.zeros((count, 3, 32, 32), "u1"))
    samples.substitute(monkeypatch, "cifar10")
    with pytest.raises(NotFoundError):
        cifarkit.load("cifar10")


def test_a_newer_format_is_left_alone(entry, source):
    (entry / "manifest.json").write_text('{"format": 2}')
    before = snapshot(entry.parent)
    with pytest.raises(CifarError, match="format 2, from a newer cifarkit"):
        cifarkit.load("cifar10", source=source)
    assert snapshot(entry.parent) == before


@pytest.mark.parametrize("writes", range(5))
def test_a_full_disk_leaves_nothing(source, refused, monkeypatch, writes):
    left = iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    refused(CifarError, "No space left", "cache=False", source=source)


def test_several_processes_on_one_empty_cache(cache):
    code = "import cifarkit; print(int(cifarkit.load('synthetic').test.images.sum()))"
    command = [sys.executable, "-c", code]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    sums = {int(process.communicate()[0]) for process in running}
    assert sums == {cifarkit.load("synthetic", cache=False).test.images.sum()}
    assert [path.name for path in cache.iterdir()] == ["synthetic.cifarkit"]
