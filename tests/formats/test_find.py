import os
import pickle
import re
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

import cifarkit
import other_tools
import samples
from cifarkit import FormatError, NotFoundError
from systems import not_on_windows, symlink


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
    samples.folder(tmp_path, {name: data.parquet() for name, data in parts.items()})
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


JUNK = {
    name: b"\0\5\x16\7 junk"
    for folder in ("", "train/", "train/cat/")
    for junk in (".DS_Store", "._1.png", "._data_batch_1.bin", "Thumbs.db", "test_batch~", "1.png~")
    for name in (folder + junk, f"__MACOSX/{folder}1.png", f"{folder}.ipynb_checkpoints/1.png")
}


def linked(top, files):
    real = samples.folder(top.parent / "elsewhere", files)
    symlink(real / "loop", top)
    top.mkdir()
    for entry in real.iterdir():
        symlink(top / entry.name, entry)
    return top


def inside(name, pack):
    def write(top, files):
        top.mkdir()
        pack(top / name, files)
        return top

    return write


def as_file(name, pack):
    return lambda top, files: pack(top.with_name(name), files)


plain_tar = partial(samples.archive, mode="w")
CONTAINERS = {
    "the folder": samples.folder,
    "its parent": lambda top, files: samples.folder(top / "cifar", files).parent,
    "doubly nested": lambda top, files: samples.folder(top / "a/a", files).parent.parent,
    "links": linked,
    "tar.gz": as_file("a.tar.gz", samples.archive),
    "tar": as_file("a.tar", plain_tar),
    "tar named tar.gz": as_file("a.tar.gz", plain_tar),
    "tar.gz named tar": as_file("a.tar", samples.archive),
    "zip": as_file("a (1).zip", samples.zipped),
    "zip with no extension": as_file("download", samples.zipped),
    "in a folder": inside("cifar-10-python.tar (1).gz", samples.archive),
    "in a folder, under any name": inside("download", samples.zipped),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("edition", samples.ALL_EDITIONS)
def test_every_format_in_every_container(tiny10, tmp_path, caplog, edition, container):
    source = CONTAINERS[container](tmp_path / "top", tiny10.files(edition) | JUNK)
    test = cifarkit.read(source, "test")
    samples.assert_holds(test, tiny10.test.images, tiny10.test.labels, tiny10.classes)
    assert (test.origin, test.ids.tolist()) == (None, list(range(10)))
    tiny10.assert_is(cifarkit.load("cifar10", source=source))
    assert caplog.messages == []


@pytest.mark.parametrize("edition", ["binary", "python", "parquet", "matlab"])
@pytest.mark.parametrize("name", ["download", "test_batch (1)", "mine.zip", "mine.png"])
def test_one_file_under_any_name(tiny10, read, edition, name):
    dataset = read({name: getattr(tiny10.test, edition)()}, at=name)
    samples.assert_holds(dataset, tiny10.test.images, tiny10.test.labels)


def test_read_keeps_the_stored_order(tiny10, read):
    stored = tiny10.train[np.r_[30:40, 20:30, 10:20, 40:50, 0:10]]
    samples.assert_holds(read(tiny10.files("parquet"), "train"), stored.images, stored.labels)


def test_a_second_download_adds_no_images(tiny10, read):
    files = tiny10.files("binary")
    files["data_batch_2 (1).bin"] = files.pop("data_batch_2.bin")
    files["data_batch_3 (1).bin"] = files["data_batch_3.bin"]
    samples.assert_holds(read(files, "train"), tiny10.train.images, tiny10.train.labels)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("test_batch", "test_batch.bak"),
        ("test.pkl", "test_noisy.pkl"),
        ("test-0.pkl", "test-1-final.pkl"),
        ("test/0000.pkl", "test/0000 (1).pkl"),
        ("test/0000.pkl", "test/more/0001.pkl"),
        ("test/0000.pkl", "test.bak/0000.pkl"),
    ],
)
def test_a_lookalike_adds_no_images_and_gets_a_warning(tiny10, read, caplog, own, other):
    assert len(read({own: tiny10.test.python(), other: tiny10.test[:3].python()}, "test")) == 10
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    "names",
    [
        ("test/clean.pkl", "test/noisy.pkl"),
        ("test-0-of-1.pkl", "test-0-of-2.pkl", "test-1-of-2.pkl"),
        ("test_50.pkl", "test_100.pkl"),
        ("test/cifar-0-of-3.pkl", "test/cifar-1-of-3.pkl"),
        ("cifar10_test/0.pkl", "cifar100_test/0.pkl"),
    ],
)
def test_files_that_may_not_be_one_split_are_not_joined(tiny10, read, names):
    with pytest.raises((FormatError, NotFoundError), match=r"has no split|is missing|both CIFAR"):
        read(dict.fromkeys(names, tiny10.test.python()), "test")


def test_one_file_with_both_splits(tiny10, read):
    x, y = tiny10.test.images, tiny10.test.labels
    content = pickle.dumps({"x_train": x[:7], "y_train": y[:7], "x_test": x[7:], "y_test": y[7:]})
    samples.assert_holds(read({"training_data.pkl": content}, "test"), x[7:], y[7:])
    assert len(read({"train.pkl": content}, "train", at="train.pkl")) == 7
    with pytest.raises(FormatError, match="holds several splits"):
        read({"train.pkl": content})


def test_a_split_has_to_be_named_where_there_are_several(tiny10, read):
    with pytest.raises(FormatError, match="holds the splits 'train', 'test'"):
        read(tiny10.files("binary"))
    with pytest.raises(NotFoundError, match="has no split 'val', only 'train', 'test'"):
        read(tiny10.files("binary"), "val")
    with pytest.raises(NotFoundError, match="has no split 'test', only 'mine'"):
        read({"mine.bin": tiny10.test.binary()}, "test")
    files = {"seed1.bin": tiny10.test.binary(), "seed2.bin": tiny10.test[:3].binary()}
    assert len(read(files, "seed2")) == 3


@pytest.mark.parametrize("edition", samples.ALL_EDITIONS)
def test_both_sets_are_ambiguous_for_read(tiny10, tiny100, read, tmp_path, edition):
    files = {f"{s.name}/{n}": c for s in (tiny10, tiny100) for n, c in s.files(edition).items()}
    with pytest.raises(FormatError, match="both CIFAR-10 and CIFAR-100"):
        read(files, "test")
    samples.folder(tmp_path, tiny10.files("python"))
    samples.archive(tmp_path / "cifar-100-python.tar.gz", tiny100.files(edition))
    with pytest.raises(FormatError, match="both CIFAR-10 and CIFAR-100"):
        cifarkit.read(tmp_path, "test")


def test_an_archive_beside_what_it_unpacked_to_is_one_copy(tiny10, tmp_path):
    samples.folder(tmp_path / "cifar-10-batches-py", tiny10.files("python"))
    samples.archive(tmp_path / "cifar-10-python.tar.gz", tiny10.files("python"))
    assert len(cifarkit.read(tmp_path, "test")) == 10


def test_other_pickles_and_images_are_skipped_with_a_warning(tiny10, read, caplog):
    plot = samples.png(Image.new("RGB", (640, 480)))
    others = {"runs/model.pkl": pickle.dumps({"w": 1}), "x/a/1.png": plot, "x/b/2.png": plot}
    assert len(read(tiny10.files("binary") | others, "test")) == 10
    assert len(caplog.messages) == 2


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["data_batch_1.bin", "data_batch_3.bin"], "data_batch_2.bin is missing"),
        (["train-00000-of-00003.bin", "train-00001-of-00003.bin"], "3 files of train is missing"),
    ],
)
def test_a_lost_file_is_not_read_as_a_smaller_dataset(tiny10, read, names, words):
    files = dict.fromkeys(names, tiny10.test.binary())
    with pytest.raises(NotFoundError, match=words):
        read(files)
    assert len(read(files, at=names[1])) == 10


@pytest.mark.parametrize(
    "name", ["a.tar.gz", "data_batch_1", "test_batch.bin", "train.parquet", "a.npz", "cat/1.png"]
)
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>Not found</title>", "saved web page"),
        (b"7z\xbc\xaf\x27\x1c\0\4", r"(?s)\.7z archive.*7z x"),
    ],
)
def test_an_unusable_file_is_named_for_what_it_is(read, name, content, words):
    for at in ("", name):
        with pytest.raises(FormatError, match=words):
            read({name: content}, at=at)


def test_kaggles_download_says_how_to_unpack_it(tmp_path, read):
    files = dict.fromkeys(("train.7z", "test.7z"), b"7z\xbc\xaf\x27\x1c")
    files["trainLabels.csv"] = b"id,label\n1,cat\n"
    with pytest.raises(FormatError, match="7z x"):
        read(files)
    with pytest.raises(FormatError, match="7z x"):
        cifarkit.read(samples.zipped(tmp_path / "cifar-10.zip", files))


def test_nothing_found_lists_where_it_looked(read):
    with pytest.raises(NotFoundError, match=r"Looked at .* in notes, runs, runs.1\."):
        read({"notes/a.txt": b"a", "runs/1/log": b"b"})


@not_on_windows("keeps no pipes in folders")
def test_a_pipe_is_not_waited_for(tiny10, tmp_path):
    os.mkfifo(samples.folder(tmp_path, tiny10.files("binary")) / "pipe")
    assert len(cifarkit.read(tmp_path, "test")) == 10


def test_a_link_to_nowhere(tiny10, tmp_path, refused):
    batch = samples.folder(tmp_path, tiny10.files("binary")) / "test_batch.bin"
    batch.unlink()
    symlink(batch, "gone")
    refused(NotFoundError, batch, "cannot be read", source=tmp_path)


def named_paths(message, top):
    return re.findall(re.escape(f"{top}{os.sep}") + r"[^\s,]*", message)


@pytest.mark.parametrize(
    ("first", "second"), list(combinations(["binary", "python", "parquet", "folder"], 2))
)
@pytest.mark.parametrize("below", ["", "more"])
def test_each_path_that_the_advice_names_leads_to_one_copy(tmp_path, first, second, below):
    cifarkit.write((samples.dataset(9), samples.dataset(4)), tmp_path / "out", first)
    cifarkit.write((samples.dataset(7), samples.dataset(3)), tmp_path / "out" / below, second)
    with pytest.raises(FormatError, match="several datasets") as caught:
        cifarkit.read(tmp_path / "out", "train")
    paths = named_paths(caught.value.problem.partition("\n")[2], tmp_path)
    assert sorted(len(cifarkit.read(path, "train")) for path in paths) == [7, 9]


def test_a_warning_names_another_path_than_the_one_that_was_read(tiny10, tmp_path, caplog):
    data = samples.Split(samples.pixels(3), np.arange(3), None)
    arrays = other_tools.npy_pair("test", data, tiny10.classes)
    arrays |= other_tools.npy_pair("train", data[:2], tiny10.classes)
    path = samples.folder(tmp_path / "out", tiny10.files("binary") | arrays)
    lengths = [len(cifarkit.read(path, "test"))]
    lengths += [len(cifarkit.read(each, "test")) for each in named_paths(caplog.text, tmp_path)]
    assert lengths == [10, 10, 3]


def test_two_copies_in_an_archive_are_told_apart(tiny10, tmp_path):
    files = {"test_batch.bin": tiny10.test.binary(), "test.parquet": tiny10.test.parquet()}
    files |= {"data_batch_1.bin": tiny10.train.binary(), "train.parquet": tiny10.train.parquet()}
    with pytest.raises(FormatError, match="in an archive, first move it") as caught:
        cifarkit.read(samples.archive(tmp_path / "a.tgz", files), "test")
    assert re.findall(r"top/(\S+)", caught.value.problem) == ["test.parquet", "test_batch.bin"]


@pytest.mark.parametrize("split", [None, "test"])
def test_raw_image_files_are_not_called_splits(tmp_path, split):
    for name in ("tabby_s_000001", "lorry_s_000002", "jet_s_000003"):
        (tmp_path / f"{name}.bin").write_bytes(bytes(3072))
    with pytest.raises(FormatError, match="one image's raw pixels, with no label"):
        cifarkit.read(tmp_path, split)


@pytest.mark.parametrize(
    ("table", "has_images", "cause"),
    [
        ("id,label\n1,cat\n", False, "no image files in or below its folder"),
        ("1,cat\n2,dog\n", False, "no image files in or below its folder"),
        ("id,label\n77,cat\n", True, "none of its ids is the name of an image"),
        ("a,b,c\n1,2,3\n", True, "has no header row"),
    ],
)
def test_a_label_table_that_labels_nothing_says_why(tmp_path, table, has_images, cause):
    (tmp_path / "labels.csv").write_text(table)
    if has_images:
        Image.new("RGB", (32, 32)).save(tmp_path / "1.png")
    with pytest.raises(cifarkit.CifarError, match=cause):
        cifarkit.read(tmp_path / "labels.csv")
