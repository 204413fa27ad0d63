"""Under `install`, torchvision's and Keras's own loaders get cifarkit's data."""

import inspect
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision import datasets, transforms

import cifarkit
import samples
from cifarkit._core.errors import CifarError
from cifarkit._core.known_sets import catalog
from cifarkit._speedup.data import keras_patches, published_files, supply
from cifarkit.compat.torchvision import CIFAR10
from processes import apart, needs, python
from unchanged import TwoViews, counted, installed, outcome, seed_all


@pytest.fixture
def source(tiny10, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "CIFARKIT_SOURCES", str(samples.folder(tmp_path / "source", tiny10.files("binary")))
    )


@pytest.fixture(params=["installed", "drop-in"])
def kind(request):
    """The two classes that have to find the data in the same way."""
    supply.warn_once.cache_clear()
    if request.param == "drop-in":
        yield CIFAR10
    else:
        with installed():
            yield datasets.CIFAR10


@pytest.fixture
def folder(source):
    """The published files of the tiny set, which is in the cache too."""
    CIFAR10("data", download=True)
    return Path("data/cifar-10-batches-py")


def edit_in_silence(file):
    """Changes one pixel, and keeps the file's size and times."""
    before, content = file.stat(), bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    return bytes(content)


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


@pytest.mark.filterwarnings("ignore:.*align should be passed as")
@pytest.mark.parametrize("train", [True, False])
def test_every_attribute_is_torchvisions_and_private_to_the_dataset(real, kind, train):
    def describe(dataset):
        data = dataset.data
        memory = data.dtype, data.shape, data.strides, repr(data.flags), data.base.shape
        return list(vars(dataset)), type(data), memory, repr(dataset.targets), dataset.class_to_idx

    edited = kind(real, train)
    edited.data[:], edited.targets[0] = 0, -1
    ours = kind(real, train)
    cifarkit.compat.uninstall()
    theirs = datasets.CIFAR10(real, train)
    assert describe(ours) == describe(theirs)
    assert np.array_equal(ours.data, theirs.data)


@pytest.mark.filterwarnings("ignore:.*align should be passed as")
def test_the_quick_reader_gives_what_pickle_gives(real):
    for path in [*real.glob("cifar-10-batches-py/*_batch*"), *real.glob("cifar-100-python/t*")]:
        ours = published_files.read_batch(path)
        theirs = pickle.loads(path.read_bytes(), encoding="latin1")
        np.testing.assert_array_equal(ours.pop("data"), theirs.pop("data"), strict=True)
        assert ours == theirs


def test_the_constructor_keeps_its_signature():
    expected = inspect.getfullargspec(datasets.CIFAR10)
    with installed():
        assert inspect.getfullargspec(datasets.CIFAR10) == expected


def test_a_root_that_cannot_be_written_is_not_an_error(tiny10, source, kind, monkeypatch, caplog):
    def refuse(*_):
        raise CifarError("it is read-only", "")

    monkeypatch.setattr(supply.PublishedFolder, "fill", refuse)
    assert_holds(kind("data", download=True), tiny10.train)
    assert_holds(kind("data", False), tiny10.test)  # As another rank would ask.
    assert caplog.text.count("read-only") == 1
    assert not Path("data").exists()


@pytest.mark.parametrize("is_remote", [True, False])
def test_a_cache_that_cannot_be_written_is_not_an_error(
    tiny10, source, kind, cache, server, monkeypatch, is_remote
):
    if is_remote:
        samples.archive(server.root / "cifar-10-python.tar.gz", tiny10.files("python"))
        monkeypatch.setenv("CIFARKIT_SOURCES", server.url)
    cache.write_text("a file, where the folder should be")
    assert_holds(kind("data", download=True), tiny10.train)
    assert supply.has_published_files("cifar10", Path("data"))


@pytest.mark.parametrize("name", ["test_batch", "data_batch_2", "batches.meta"])
def test_a_download_repairs_a_file_and_keeps_the_changed_one(tiny10, folder, kind, name, caplog):
    published = samples.contents(folder)
    kept = {}
    for number in (1, 2):
        kept[f"{name}.changed-{number}"] = edit_in_silence(folder / name)
        assert_holds(kind("data", False, None, None, True), tiny10.test)
    (folder / name).unlink()
    assert_holds(kind("data", download=True), tiny10.train)
    assert samples.contents(folder) == published | kept
    assert f"{name}.changed-2" in caplog.text
    tiny10.assert_is(cifarkit.load("cifar10", source=folder, cache=False))


@pytest.mark.parametrize("name", ["test_batch", "data_batch_2"])
def test_without_download_an_edited_batch_raises(tiny10, folder, kind, name):
    samples.archive(folder.parent / "cifar-10-python.tar.gz", tiny10.files("python"))
    kind("data")
    edit_in_silence(folder / name)
    before = samples.snapshot(folder.parent)
    for root in (folder.parent, folder):
        with pytest.raises(RuntimeError, match="not found or corrupted"):
            kind(root, train=False)
    assert samples.snapshot(folder.parent) == before


def test_without_download_edited_class_names_raise(folder, kind):
    meta = folder / "batches.meta"
    meta.write_bytes(meta.read_bytes().replace(b"cat", b"cow"))
    with pytest.raises(RuntimeError, match="not found or corrupted"):
        kind("data")


def test_without_download_an_edited_copy_in_another_format_raises(tiny10, folder, kind):
    edit_in_silence(samples.folder(Path("mine"), tiny10.files("binary")) / "test_batch.bin")
    with pytest.raises(RuntimeError, match="not found or corrupted"):
        kind("mine")


@pytest.mark.parametrize("is_cached", [True, False])
def test_whenever_we_supply_the_data_the_root_gets_the_files(tiny10, kind, is_cached):
    before = samples.contents(samples.folder(Path("data"), tiny10.files("parquet")))
    if is_cached:
        cifarkit.load("cifar10", source="data")
    root = Path("empty" if is_cached else "data")
    assert_holds(kind(root), tiny10.train)
    assert supply.has_published_files("cifar10", root)
    assert samples.contents(Path("data")).items() >= before.items()


def test_the_scripts_mirror_is_asked_first(tiny10, folder, kind, server, monkeypatch):
    samples.archive(
        server.root / "mirrored.tar.gz",
        {f"{folder.name}/{file.name}": file.read_bytes() for file in folder.iterdir()},
    )
    monkeypatch.setattr(datasets.CIFAR10, "url", f"{server.url}/mirrored.tar.gz")
    md5 = datasets.utils.calculate_md5
    monkeypatch.setattr(  # The tiny archive stands in for the published one.
        datasets.utils,
        "calculate_md5",
        lambda path: CIFAR10.tgz_md5 if path.endswith(".gz") else md5(path),
    )
    edited = edit_in_silence(folder / "test_batch")
    assert_holds(kind("data", False, download=True), tiny10.test)
    assert server.asked
    assert Path("data/cifar-10-python.tar.gz").exists()
    assert (folder / "test_batch.changed-1").read_bytes() == edited


def test_after_a_failed_mirror_come_our_sources_and_then_its_error(
    tiny10, source, kind, server, monkeypatch, caplog
):
    monkeypatch.setattr(datasets.CIFAR10, "url", f"{server.url}/absent.tar.gz")
    with monkeypatch.context() as patch:
        patch.setenv("CIFARKIT_SOURCES", "nowhere")
        with pytest.raises(OSError, match="404") as caught:
            kind("data", download=True)
        caught.value.close()
    assert_holds(kind("data", download=True), tiny10.train)
    assert "mirror failed" in caplog.text


def test_torchvisions_download_is_the_last_resort(tiny10, kind, server, monkeypatch):
    def download_url(url, *_):
        raise ConnectionError("torchvision's own download")

    monkeypatch.setattr(datasets.utils, "download_url", download_url)
    monkeypatch.setattr(catalog, "ORIGIN", server.url)
    monkeypatch.setenv("CIFARKIT_SOURCES", "origin")
    with pytest.raises(ConnectionError, match="torchvision's own"):
        kind("data", download=True)
    assert server.asked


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
        with pytest.raises(RuntimeError, match="not found"):
            Other("data")
        assert Coarse("data").classes == ["one"]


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
        indices = 0, -1, np.int64(3), 50, slice(2)
        return [
            setattr(dataset, *edit)
            or [outcome(lambda _, i=index: getitem(dataset, i), 0) for index in indices]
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
        import pathlib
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
        assert list(pathlib.Path.home().glob(".keras/datasets/**/batches.meta"))
        cifarkit.compat.uninstall()
        sys.modules["keras.src.datasets.cifar10"].get_file = lambda **_: real
        return ours, seen()

    options = {"KERAS_BACKEND": "jax", "CIFARKIT_SOURCES": str(real / "cifar-10-batches-bin")}
    ours, theirs = apart(loaded, str(real), is_early, **options)
    assert ours == theirs


@pytest.mark.parametrize("fname", ["cifar-100-python", "cifar-100-python-target"])
@pytest.mark.parametrize("is_writable", [True, False])
def test_keras_gets_its_files_and_both_kinds_of_label(
    tiny100, tmp_path, cache, monkeypatch, fname, is_writable
):
    monkeypatch.setenv("CIFARKIT_SOURCES", str(samples.folder(tmp_path, tiny100.files("binary"))))
    cache.write_text("a file, where the folder should be")
    Path(".keras").mkdir()
    if not is_writable:
        Path(".keras/datasets").touch()
    target = keras_patches._get_file(keras_patches, None, "cifar100", fname)
    assert Path(target) == Path.home() / ".keras/datasets" / fname
    folder = Path(target, "cifar-100-python" if fname.endswith("target") else "")
    assert (folder / "meta").exists() == is_writable
    for key, labels in {
        "fine_labels": tiny100.test.labels,
        "coarse_labels": tiny100.test.coarse,
    }.items():
        images, found = keras_patches._load_batch(None, "cifar100", folder / "test", label_key=key)
        assert (images.tobytes(), found) == (tiny100.test.images.tobytes(), labels.tolist())


def test_the_example_has_the_same_losses_with_and_without_cifarkit(real):
    script = Path(__file__).parents[2] / "examples/plain_torchvision.py"
    arguments = script, "--root", real, "--steps", "20"
    plain = python(*arguments)
    assert plain.count("loss") == 2
    assert python("-m", "cifarkit", "run", *arguments) == plain
