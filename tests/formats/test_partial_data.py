"""No part of a split passes for the whole, and no dataset stands in for a damaged one."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import FormatError
from cifarkit._cli.main import main
from other_tools import npy, text

IMAGES, Y = samples.pixels(6), np.array([2, 0, 1] * 2)
FILES = {f"images/{k}.png": samples.png(image) for k, image in enumerate(IMAGES)}
NPZ = samples.npz(x_test=IMAGES, y_test=Y)
SOUND = {"b/test.bin": samples.Split(IMAGES[:2], Y[:2], None).binary()}


def table(ids):
    return text([("id", "label"), *((k, Y[k]) for k in ids)])


def without(files, *names):
    return {name: content for name, content in files.items() if name not in names}


@pytest.mark.parametrize("save", [pickle.dumps, lambda batch: samples.matlab(**batch)])
@pytest.mark.parametrize("count", [1, 4])
def test_batches_that_say_how_many_there_are(read, save, count):
    batch = {"data": IMAGES.reshape(6, -1), "labels": Y}
    files = {
        f"data_batch_{k}": save(batch | {"batch_label": f"training batch {k} of 5"})
        for k in range(1, count + 1)
    }
    with pytest.raises(FormatError, match=f"(?s)only {count} of the 5 training batches.*own path"):
        read(files)
    samples.assert_holds(read(files, at="data_batch_1"), IMAGES, Y)


def test_official_binary_batches_without_the_last(tiny10, read):
    files = without(tiny10.files("binary"), "data_batch_5.bin")
    with pytest.raises(FormatError, match=r"(?s)only 4 of the 5.*join .* into data_batch_1\.bin"):
        read(files, "train")
    assert len(read(files, "test")) == 10
    batches = [f"data_batch_{k}.bin" for k in range(1, 5)]
    joined = without(files, *batches) | {batches[0]: b"".join(map(files.get, batches))}
    samples.assert_holds(read(joined, "train"), tiny10.train.images[:40], tiny10.train.labels[:40])


def test_fewer_binary_batches_are_an_export_unless_the_readme_is_there(tiny10, read, caplog):
    files = without(tiny10.files("binary"), *(f"data_batch_{k}.bin" for k in (3, 4, 5)))
    assert (len(read(files, "train")), caplog.messages) == (20, [])
    with pytest.raises(FormatError, match="only 2 of the 5"):
        read(files | {"readme.html": b"<meta>"}, "train")


def test_four_batches_of_other_images_are_whole(tiny10, read):
    files = without(tiny10.files("binary"), "data_batch_5.bin")
    assert len(read(files | {"data_batch_4.bin": tiny10.train[40:].binary()}, "train")) == 40


@pytest.mark.parametrize("at", ["", "train.csv"])
@pytest.mark.parametrize("others", [{}, {"test.csv": b"id\n5\n"}, {"folds.csv": b"id\n4\n5\n"}])
def test_a_table_that_lacks_rows(read, at, others):
    with pytest.raises(FormatError, match=r"has no row for .*4\.png"):
        read(FILES | {"train.csv": table(range(4))} | others, at=at)


@pytest.mark.parametrize("at", ["", "train.csv"])
@pytest.mark.parametrize(
    "other",
    [{"test.csv": b"image\nimages/4.png\nimages/5.png"}, {"sample_submission.csv": table([4, 5])}],
)
def test_images_that_another_split_lists_are_not_lacking(read, at, other):
    dataset = read(FILES | {"train.csv": table(range(4))} | other, at=at)
    samples.assert_holds(dataset, IMAGES[:4], Y[:4])


@pytest.mark.parametrize("split", [None, "test"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a/mine.npz", NPZ[:-50]),
        ("a/mine.pkl", pickle.dumps((IMAGES, Y))[:-50]),
        ("a/mine.parquet", b"version https://git-lfs.github.com/spec/v1\n"),
        ("cifar-10-python.tar.gz", b"\x1f\x8b\x08" + bytes(50)),
        ("a/mine.npz", samples.npz(x=IMAGES, y=Y, labels=Y // 2)),
    ],
    ids=["cut npz", "cut pickle", "pointer", "archive", "unclear"],
)
def test_another_dataset_does_not_stand_in_for_a_damaged_one(read, split, name, content):
    with pytest.raises(FormatError, match=rf"(?s){Path(name).name}: .*If you mean .*test\.bin"):
        read(SOUND | {name: content}, split)
    assert len(read(SOUND | {name: content}, split, at="b/test.bin")) == 2


def test_a_truncated_file_that_is_named_for_the_set_may_have_the_split(read):
    with pytest.raises(FormatError, match=r"cifar10\.npz"):
        read(SOUND | {"cifar10.npz": NPZ[:-50]}, "test")


@pytest.mark.parametrize("split", [None, "test"])
def test_files_that_are_not_a_dataset_are_skipped(read, split):
    strays = {
        "1/config.pkl": pickle.dumps({"classes": 10}),
        "2/object.pkl": pickle.dumps(Path()),
        "3/pytorch_model.bin": b"weights",
        "4/losses.npz": samples.npz(x=np.arange(3), y=np.arange(3)),
    }
    assert len(read(SOUND | strays, split)) == 2


@pytest.mark.parametrize(
    "files",
    [
        {"x_train.npy": npy(IMAGES[:2]), "x_test.npy": npy(IMAGES), "y_test.npy": npy(Y)},
        {name.replace("images", "test"): file for name, file in FILES.items()}
        | {"test.csv": table(range(6)), "train/0.png": FILES["images/0.png"]},
    ],
    ids=["arrays", "table"],
)
def test_the_test_split_does_not_stand_in_for_training_images_with_no_labels(read, files):
    with pytest.raises(FormatError, match=r"(?s)'train' has no labels.*split="):
        read(files)
    samples.assert_holds(read(files, "test"), IMAGES, Y)


PARTLY_LABELLED = {
    "array": {"a.npz": samples.npz(x_train=IMAGES, y_train=Y, x_extra=IMAGES[:2])},
    "npy": {"x_train.npy": npy(IMAGES), "y_train.npy": npy(Y), "x_test.npy": npy(IMAGES[:2])},
    "folder": {f"train/{Y[k]}/{k}.png": file for k, file in enumerate(FILES.values())}
    | {"test/0.png": FILES["images/0.png"]},
    "table": {name.replace("images", "train"): file for name, file in FILES.items()}
    | {"train.csv": table(range(6)), "test/0.png": FILES["images/0.png"]},
    "shared folder": FILES
    | {"images/6.png": FILES["images/0.png"], "train.csv": table(range(6)), "test.csv": b"id\n6"},
    "packed": {"train.npz": samples.npz(x=IMAGES, y=Y), "test.7z": b"7z\xbc\xaf\x27\x1c"},
}


@pytest.mark.parametrize("files", PARTLY_LABELLED.values(), ids=PARTLY_LABELLED)
def test_convert_leaves_out_images_only_if_a_split_is_named(capsys, caplog, files):
    samples.folder(Path("in"), files)
    assert main(["convert", "in", "out"]) == 1
    assert "would leave out" in capsys.readouterr().err
    assert not Path("out").exists()
    assert main(["convert", "in", "out", "--split", "train"]) == 0
    samples.assert_holds(cifarkit.read("out", "train"), IMAGES, Y)
    caplog.clear()
    samples.assert_holds(cifarkit.read("in"), IMAGES, Y)
    assert "cifarkit skipped" in caplog.text
