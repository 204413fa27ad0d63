"""Under `install`, torchvision's and Keras's own loaders get cifarkit's data."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision import datasets, transforms

import samples
from cifarkit._core.errors import CifarError
from cifarkit._speedup.data import torchvision_patches
from cifarkit.compat.torchvision import CIFAR10
from processes import apart, needs, python
from unchanged import TwoViews, counted, installed, outcome, seed_all


@pytest.fixture
def source(tiny10, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "CIFARKIT_SOURCES", str(samples.folder(tmp_path / "source", tiny10.files("binary")))
    )


def assert_holds(dataset, split):
    assert np.array_equal(dataset.data, split.images.transpose(0, 2, 3, 1))
    assert (dataset.targets, dataset.class_to_idx["cat"]) == (split.labels.tolist(), 3)


def test_a_download_leaves_the_published_files_and_torchvisions_own_dataset(real, monkeypatch):
    monkeypatch.setenv("CIFARKIT_SOURCES", str(real / "cifar-10-batches-bin"))
    with installed():
        ours = datasets.CIFAR10("data", train=False, download=True)
        assert b"cifarkit" not in pickle.dumps(ours)
    for file in (real / "cifar-10-batches-py").glob("*batch*"):
        assert Path("data", file.parent.name, file.name).read_bytes() == file.read_bytes()
    theirs = datasets.CIFAR10("data", train=False)
    assert (type(ours), vars(ours).keys(), repr(ours)) == (
        type(theirs),
        vars(theirs).keys(),
        repr(theirs),
    )
    assert np.array_equal(ours.data, theirs.data)
    shutil.rmtree("data")


def test_a_root_that_cannot_be_written_is_no_error(tiny10, source, monkeypatch, caplog):
    def refuse(*_):
        raise CifarError("it is read-only", "")

    monkeypatch.setattr(torchvision_patches, "fill_root", refuse)
    with installed():
        assert_holds(datasets.CIFAR10("data", download=True), tiny10.train)
        assert_holds(datasets.CIFAR10("data", False), tiny10.test)  # As another rank would ask.
    assert "read-only" in caplog.text
    assert not Path("data").exists()


def test_a_damaged_file_stays_as_it_is(tiny10, source):
    file = samples.folder(Path("data/cifar-10-batches-py"), {"test_batch": b"mine"}) / "test_batch"
    with installed():
        assert_holds(datasets.CIFAR10("data", False, None, None, True), tiny10.test)
    assert file.read_bytes() == b"mine"


def test_a_copy_in_another_format_is_found_and_left_alone(tiny10):
    before = samples.snapshot(samples.folder(Path("data"), tiny10.files("parquet")))
    with installed():
        assert_holds(datasets.CIFAR10("data"), tiny10.train)
    assert samples.snapshot(Path("data")) == before


@pytest.mark.parametrize("download", [False, True])
def test_with_no_data_anywhere_the_error_is_torchvisions(download):
    with installed(), pytest.raises(RuntimeError, match="Dataset not found or corrupted"):
        datasets.CIFAR100("data", download=download)


def test_a_subclass_for_other_files_downloads_and_reads_its_own(source, server):
    class Other(datasets.CIFAR10):
        base_folder, url, tgz_md5 = "other", f"{server.url}/other.tar.gz", "0" * 32

    class Coarse(datasets.CIFAR10):
        def _load_meta(self):
            self.classes = ["one"]

    with installed():
        with pytest.raises(OSError, match="404"):
            Other("data", download=True)
        datasets.CIFAR10("elsewhere", download=True)  # Now the cache has the official set.
        for kind in (Other, Coarse):
            with pytest.raises(RuntimeError, match="not found"):
                kind("data")


@pytest.mark.parametrize("kind", [datasets.CIFAR10, CIFAR10], ids=["installed", "drop-in"])
def test_items_are_torchvisions_whatever_is_edited(source, kind):
    crop = transforms.Compose([transforms.RandomCrop(32, 4), transforms.ToTensor()])
    edits = [
        ("transform", None),
        ("transform", transforms.ToTensor()),
        ("transform", transforms.Compose([transforms.RandomHorizontalFlip()])),
        ("transform", TwoViews(crop)),
        ("transform", crop),
        ("target_transform", hex),
        ("data", np.arange(50 * 40 * 33 * 3).astype(np.uint8).reshape(50, 40, 33, 3)),
        ("data", np.full((50, 32, 32), 7, np.uint8)),
        ("data", np.zeros((50, 32, 32, 3), np.float32)),
        ("data", torch.zeros(50, 32, 32, 3, dtype=torch.uint8)),
    ]

    def story(dataset, getitem):
        seed_all(0)
        rows = 0, -1, np.int64(3), 50, slice(2)
        return [
            setattr(dataset, *edit)
            or [outcome(lambda _, r=row: getitem(dataset, r), 0) for row in rows]
            for edit in edits
        ]

    with installed():
        one, other = kind("data", download=True), datasets.CIFAR10("data")
    expected = story(other, datasets.CIFAR10.__getitem__)
    with counted() as steps:
        if kind is CIFAR10:
            assert story(one, kind.__getitem__) == expected
        else:
            with installed():
                assert story(one, kind.__getitem__) == expected
    assert steps[""] == 3 * (1 + 1 + 2 + 2 + 2 + 4 * (kind is not CIFAR10))


@needs("keras", "jax")
@pytest.mark.parametrize("is_early", [True, False])
def test_keras_gives_its_own_arrays_of_our_data(real, is_early):
    def loaded(real, is_early):
        import hashlib
        import sys

        import cifarkit

        if is_early:
            cifarkit.compat.install()
            assert not {"keras", "torchvision"} & sys.modules.keys()
        from keras.datasets.cifar10 import load_data

        def seen():
            arrays = [array for pair in load_data() for array in pair]
            return [
                [a.dtype.name, a.strides, hashlib.sha256(a.tobytes()).hexdigest()] for a in arrays
            ]

        cifarkit.compat.install()
        ours = seen()
        cifarkit.compat.uninstall()
        sys.modules["keras.src.datasets.cifar10"].get_file = lambda **_: real
        return ours, seen()

    options = {"KERAS_BACKEND": "jax", "CIFARKIT_SOURCES": str(real / "cifar-10-batches-bin")}
    ours, theirs = apart(loaded, str(real), is_early, **options)
    assert ours == theirs


def test_keras_gets_both_kinds_of_label(tiny100, tmp_path, monkeypatch):
    from cifarkit._speedup.data.keras_patches import _batch

    monkeypatch.setenv("CIFARKIT_SOURCES", str(samples.folder(tmp_path, tiny100.files("binary"))))
    for key, labels in {
        "fine_labels": tiny100.test.labels,
        "coarse_labels": tiny100.test.coarse,
    }.items():
        images, found = _batch("cifar100", "cifar-100-python/test", label_key=key)
        assert (images.tobytes(), found) == (tiny100.test.images.tobytes(), labels.tolist())


def test_the_example_has_the_same_losses_with_and_without_cifarkit(real):
    script = Path(__file__).parents[2] / "examples/plain_torchvision.py"
    arguments = script, "--root", real, "--steps", "20"
    plain = python(*arguments)
    assert plain.count("loss") == 2
    assert python("-m", "cifarkit", "run", *arguments) == plain
