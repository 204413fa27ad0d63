import json
import os
import pickle
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import CifarError, IntegrityError, NotFoundError

ARRAYS = ["test-images.npy", "test-labels.npy", "train-images.npy", "train-labels.npy"]


def forbid_hashing_pixels(monkeypatch):
    def sha256(values):
        assert values.ndim == 1
        return samples.digest(values)

    monkeypatch.setattr("cifarkit._core.mapped.sha256", sha256)


def test_the_cache_has_the_documented_files_and_manifest(tiny10, entry, source):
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
    pixels = tiny10.train.images, tiny10.test.images
    assert manifest["crc32"] == {samples.digest(each): zlib.crc32(each) for each in pixels}


def test_a_warm_open_maps_and_does_not_hash_pixels_lock_or_write(tiny10, entry, monkeypatch):
    before = samples.snapshot(entry.parent)
    forbid_hashing_pixels(monkeypatch)
    monkeypatch.setitem(sys.modules, "filelock", None)
    splits = cifarkit.load("cifar10")
    tiny10.assert_is(splits)
    assert samples.snapshot(entry.parent) == before
    owner = splits.train.images
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    assert type(owner).__name__ == "mmap"


def test_without_a_cache_nothing_is_written_or_read(tiny10, source, cache):
    before = samples.snapshot(source.parent), samples.snapshot(Path.home())
    tiny10.assert_is(cifarkit.load("cifar10", source=source, cache=False))
    assert (samples.snapshot(source.parent), samples.snapshot(Path.home())) == before
    cifarkit.load("cifar10", source=source)
    with pytest.raises(NotFoundError):
        cifarkit.load("cifar10", cache=False)


def test_without_a_cache_pixels_stored_by_column_still_batch(tiny100, tmp_path):
    split = tiny100.test
    batch = {"data": np.asfortranarray(split.images.reshape(10, 3072)), **split.columns("s")}
    batch["batch_label"] = "a batch"
    samples.folder(tmp_path, tiny100.files("python") | {"test": pickle.dumps(batch)})
    test = cifarkit.load("cifar100", source=tmp_path, cache=False).test
    assert np.array_equal(cifarkit.Loader(test, 10, dtype="uint8").batch(0, 0)[0], split.images)


def test_another_folder_keeps_the_users_files(tiny10, cache):
    mine = samples.folder(Path("data/cifar10"), tiny10.files("binary"))
    before = samples.snapshot(mine)
    cifarkit.load("cifar10", source=mine, cache="data")
    tiny10.assert_is(cifarkit.load("cifar10", cache="data"))
    assert samples.snapshot(mine) == before
    assert not cache.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="the path is Linux's")
def test_the_default_folder(source, monkeypatch):
    monkeypatch.delenv("CIFARKIT_CACHE")
    cifarkit.load("cifar10", source=source)
    assert (Path.home() / ".cache/cifarkit/cifar10.cifarkit/manifest.json").exists()


@pytest.mark.parametrize("name", ["train-images.npy", "test-labels.npy"])
@pytest.mark.parametrize("damage", ["gone", "empty", "cut", "head", "tail"])
def test_damage_is_never_served_and_is_repaired(
    tiny10, entry, source, monkeypatch, caplog, name, damage
):
    file, content = entry / name, (entry / name).read_bytes()
    (entry / "notes.txt").write_text("mine")
    file.unlink()
    if damage != "gone":
        head, tail = samples.flipped(content, 12), samples.flipped(content, -1)
        file.write_bytes({"empty": b"", "cut": content[:-1], "head": head, "tail": tail}[damage])
        os.utime(file, (1, 1))
    with pytest.raises(IntegrityError, match=name):
        cifarkit.load("cifar10")
    monkeypatch.setenv("CIFARKIT_SOURCES", str(source))
    tiny10.assert_is(cifarkit.load("cifar10"))
    assert f"cifarkit skipped {file}" in caplog.text
    assert (entry / "notes.txt").read_text() == "mine"


def test_a_truncated_file_is_not_mapped_since_windows_would_blame_memory(entry, monkeypatch):
    file = entry / "train-images.npy"
    samples.overwrite(file, file.read_bytes()[:-1])
    monkeypatch.setattr("mmap.mmap", lambda *args, **options: pytest.fail("it was mapped"))
    with pytest.raises(IntegrityError, match=file.name):
        cifarkit.load("cifar10")


@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"format": 1}'])
def test_a_lost_manifest_is_rebuilt_from_the_hashes(tiny10, entry, monkeypatch, content):
    (entry / "manifest.json").unlink()
    if content is not None:
        (entry / "manifest.json").write_bytes(content)
    tiny10.assert_is(cifarkit.load("cifar10"))
    with monkeypatch.context() as patch:
        forbid_hashing_pixels(patch)
        tiny10.assert_is(cifarkit.load("cifar10"))
    (entry / "manifest.json").unlink()
    samples.damage_in_silence(entry / "test-images.npy")
    with pytest.raises(IntegrityError):
        cifarkit.load("cifar10")


def test_a_copied_cache_is_hashed_once(tiny10, entry, tmp_path, monkeypatch):
    shutil.copytree(entry.parent, tmp_path / "copy")
    os.utime(tmp_path / "copy/cifar10.cifarkit/train-images.npy", (1, 1))
    tiny10.assert_is(cifarkit.load("cifar10", cache=tmp_path / "copy"))
    forbid_hashing_pixels(monkeypatch)
    tiny10.assert_is(cifarkit.load("cifar10", cache=tmp_path / "copy"))


def test_labels_are_hashed_on_every_open(entry):
    samples.damage_in_silence(entry / "train-labels.npy")
    with pytest.raises(IntegrityError):
        cifarkit.load("cifar10")


def test_verifying_a_source_repairs_silent_damage(tiny10, entry, tmp_path):
    samples.damage_in_silence(entry / "train-images.npy")
    other = samples.folder(tmp_path / "other", tiny10.files("python"))
    tiny10.assert_is(cifarkit.load("cifar10", source=other))


def test_a_cache_of_other_data_is_not_used(entry, monkeypatch):
    monkeypatch.setattr(samples, "pixels", lambda count, seed: np.zeros((count, 3, 32, 32), "u1"))
    samples.substitute(monkeypatch, "cifar10")
    with pytest.raises(IntegrityError):
        cifarkit.load("cifar10")


def test_a_newer_format_is_left_alone(entry, source):
    (entry / "manifest.json").write_text('{"format": 2}')
    before = samples.snapshot(entry.parent)
    with pytest.raises(CifarError, match="format 2, from a newer cifarkit"):
        cifarkit.load("cifar10", source=source)
    assert samples.snapshot(entry.parent) == before
