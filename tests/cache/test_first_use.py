"""Cached pixels are checked before their first use, and the files are safe from a careless copy."""

import json
import os
import pickle
import stat
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import IntegrityError
from cifarkit._cli.main import main
from cifarkit._core import mapped
from cifarkit._fetching.cache import permissions
from cifarkit.compat import chainer, keras
from processes import needs, python
from systems import needs_deleting_in_use, needs_fork, needs_modes


def drop_in(root):
    return pytest.importorskip("cifarkit.compat.torchvision").CIFAR10(root)


USES = {
    "images": lambda data: data.images,
    "a selection's images": lambda data: data.select([0]).images,
    "arrays": lambda data: data.arrays(),
    "an item": lambda data: data[0],
    "a loader": lambda data: cifarkit.Loader(data, 4).batch(0, 0),
    "a pickle": lambda data: pickle.loads(pickle.dumps(data))[0],
    "concat": lambda data: cifarkit.concat(
        [data, samples.dataset(1).with_labels([0], data.classes)]
    ),
    "Normalize.of": cifarkit.Normalize.of,
    "verify": cifarkit.verify,
    "write": lambda data: cifarkit.write(data, "out.npz", "npz"),
}


@pytest.fixture
def passes(monkeypatch):
    """Lists the checksum of each pass over pixels."""
    made = []

    def noting(name, function):
        def call(array):
            made.extend([name] * (array.ndim > 1))
            return function(array)

        return call

    for name in ("crc32", "sha256"):
        monkeypatch.setattr(mapped, name, noting(name, getattr(mapped, name)))
    monkeypatch.setattr(mapped, "_checked", set())  # As in a new process.
    return made


def edit_manifest(entry, **changes):
    manifest = json.loads((entry / "manifest.json").read_text()) | changes
    kept = {key: value for key, value in manifest.items() if value is not None}
    (entry / "manifest.json").write_text(json.dumps(kept))


@pytest.mark.parametrize("use", USES)
def test_damage_that_keeps_size_and_time_is_refused_at_every_use(entry, use):
    samples.damage_in_silence(entry / "train-images.npy")
    train = cifarkit.load("cifar10").train
    for _ in range(2):
        with pytest.raises(IntegrityError, match=r"train-images\.npy: has changed"):
            USES[use](train)


def test_the_next_load_rebuilds_the_cache_even_for_the_old_dataset(tiny10, source, entry):
    samples.damage_in_silence(entry / "train-images.npy")
    old = cifarkit.load("cifar10", source=source)
    with pytest.raises(IntegrityError, match=r"Call cifarkit\.load\(\) again"):
        old.train[0]
    tiny10.assert_is(cifarkit.load("cifar10", source=source))
    tiny10.assert_is(old)


@pytest.mark.parametrize(
    "get_pixels",
    [
        lambda root: drop_in(root).data.transpose(0, 3, 1, 2),
        lambda root: keras.cifar10.load_data()[0][0].transpose(0, 3, 1, 2),
        lambda root: chainer.get_cifar10(withlabel=False, scale=255)[0],
        lambda root: main(["download", "cifar10"]) or np.load(next(Path().rglob("train-im*"))),
    ],
    ids=["torchvision", "keras", "chainer", "the download command"],
)
def test_callers_that_need_the_pixels_rebuild_at_once(
    tiny10, source, entry, monkeypatch, get_pixels
):
    samples.damage_in_silence(entry / "train-images.npy")
    monkeypatch.setenv("CIFARKIT_SOURCES", str(source))
    assert np.array_equal(get_pixels(source), tiny10.train.images)


def test_the_drop_in_reads_its_root_if_the_cache_cannot_be_rebuilt(
    tiny10, source, entry, monkeypatch
):
    def refuse(*args, **options):
        raise PermissionError

    samples.damage_in_silence(entry / "train-images.npy")
    monkeypatch.setattr(Path, "mkdir", refuse)
    assert np.array_equal(drop_in(source).data.transpose(0, 3, 1, 2), tiny10.train.images)


def test_a_process_checks_a_split_once_and_only_if_it_uses_the_pixels(entry, passes):
    train = cifarkit.load("cifar10").train
    repr(train.split(10)[0].with_labels([0] * 40))
    pickle.loads(pickle.dumps(train))
    assert passes == []
    for use in USES.values():
        use(train)
    cifarkit.load("cifar10").train.arrays()
    assert passes == ["crc32"]


def test_an_earlier_releases_cache_gets_a_crc_and_keeps_the_rest(tiny10, entry):
    with_crc = samples.contents(entry)
    edit_manifest(entry, crc32=None)
    tiny10.assert_is(cifarkit.load("cifar10"))
    assert samples.contents(entry) == with_crc


def test_an_earlier_releases_read_only_cache_opens_quickly_and_is_checked(
    tiny10, entry, passes, monkeypatch
):
    edit_manifest(entry, crc32=None)
    samples.damage_in_silence(entry / "test-images.npy")
    before = samples.snapshot(entry.parent)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    train, test = cifarkit.load("cifar10")
    assert (passes, samples.snapshot(entry.parent)) == ([], before)
    assert np.array_equal(train.images, tiny10.train.images)
    assert passes == ["sha256"]
    with pytest.raises(IntegrityError):
        test[0]


def test_a_wrong_crc_in_the_manifest_does_not_reject_intact_pixels(tiny10, entry, passes):
    edit_manifest(entry, crc32=dict.fromkeys(tiny10.pixel_hashes, 1))
    tiny10.assert_is(cifarkit.load("cifar10"))
    assert passes == ["crc32", "sha256"] * 2


@needs_deleting_in_use
def test_a_file_that_is_truncated_before_its_first_use_does_not_kill_the_process(entry):
    train = cifarkit.load("cifar10").train
    samples.overwrite(entry / "train-images.npy", b"")
    with pytest.raises(IntegrityError):
        train[0]


@needs_deleting_in_use
def test_a_loaded_set_outlives_its_cache(tiny10, entry):
    splits = cifarkit.load("cifar10")
    assert main(["cache", "remove", "cifar10"]) == 0
    tiny10.assert_is(splits)


_WORKERS = """
import sys, torch, cifarkit
train, test = cifarkit.load("synthetic")
options = {"num_workers": 1, "multiprocessing_context": sys.argv[1]}
print(next(iter(torch.utils.data.DataLoader(train, 4, **options)))[0].sum().item())
try:
    next(iter(torch.utils.data.DataLoader(test, 4, **options)))
except cifarkit.IntegrityError:
    print("refused")
"""


@needs("torch")
@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_a_worker_checks_what_its_parent_has_not(synthetic, cache, method):
    cifarkit.load("synthetic")
    samples.damage_in_silence(cache / "synthetic.cifarkit/test-images.npy")
    expected = [str(synthetic.train.images[:4].sum()), "refused"]
    assert python("-c", _WORKERS, method).split() == expected


@needs_modes
def test_arrays_are_read_only_when_stored_rebuilt_or_left_by_an_earlier_release(source, entry):
    def writable():
        return [file.name for file in entry.iterdir() if file.stat().st_mode & 0o222]

    assert writable() == ["manifest.json"]
    samples.overwrite(entry / "test-images.npy", b"damaged")
    (entry / "train-images.npy").chmod(0o666)
    cifarkit.load("cifar10", source=source)
    assert writable() == ["manifest.json"]


def test_windows_rebuilds_and_removes_a_cache_that_was_copied_read_only(
    tiny10, source, entry, monkeypatch
):
    def refusing_read_only(function):
        def call(*paths, **options):
            if os.path.lexists(paths[-1]) and not os.lstat(paths[-1]).st_mode & stat.S_IWUSR:
                raise PermissionError
            return function(*paths, **options)

        return call

    samples.overwrite(entry / "test-images.npy", b"damaged")
    for file in entry.iterdir():
        file.chmod(0o444)
    with monkeypatch.context() as patch:
        patch.setattr(permissions, "_IS_WINDOWS", True)
        for name in ("unlink", "replace"):
            patch.setattr(os, name, refusing_read_only(getattr(os, name)))
        tiny10.assert_is(cifarkit.load("cifar10", source=source))
        assert (entry / "test-images.npy").stat().st_mode & stat.S_IWUSR
        assert main(["cache", "remove", "cifar10"]) == 0
    assert list(entry.parent.iterdir()) == []
