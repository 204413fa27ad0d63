"""Values that may not be labels or classes are refused, and each error's advice works."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import samples
from cifarkit import FormatError
from other_tools import arrow, example, nhwc, npy, smooth_images, text, tfrecord

IMAGES, Y = smooth_images(12), np.array([2, 0, 1] * 4)
FILES = [samples.png(image) for image in IMAGES]
BY_NUMBER = {f"{k}.png": file for k, file in enumerate(FILES)}
PIXELS = [f"p{k}" for k in range(3072)]
FLAT = IMAGES.reshape(12, -1)


def as_csv_of_pixels(**columns):
    rows = ([*cells, *row] for *cells, row in zip(*columns.values(), FLAT, strict=True))
    return {"a.csv": text([[*columns, *PIXELS], *rows])}


def as_label_table(**columns):
    rows = zip(range(12), *columns.values(), strict=True)
    return BY_NUMBER | {"labels.csv": text([["id", *columns], *rows])}


def as_tfrecord(**columns):
    def feature(cell):
        return cell.encode() if isinstance(cell, str) else cell

    rows = [{key: feature(cells[k]) for key, cells in columns.items()} for k in range(12)]
    records = (example({"image": file, **row}) for file, row in zip(FILES, rows, strict=True))
    return {"a.tfrecord": tfrecord(records)}


WRITERS = {
    "npz": lambda **columns: {"a.npz": samples.npz(x=IMAGES, **columns)},
    "arrow": lambda **columns: {"a.arrow": arrow(pa.table({"img": FILES, **columns}))},
    "csv": as_csv_of_pixels,
    "table": as_label_table,
    "tfrecord": as_tfrecord,
}
each_writer = pytest.mark.parametrize("save", WRITERS.values(), ids=WRITERS)


@each_writer
@pytest.mark.parametrize("other", [Y // 2, (Y + 1) % 3, ["a", "b"] * 6], ids=str)
def test_two_sets_of_labels_that_disagree(read, save, other):
    with pytest.raises(
        FormatError, match=r"(?s)'label' and 'target', which disagree.*coarse_label"
    ):
        read(save(label=Y, target=other))
    samples.assert_holds(read(save(label=Y, coarse_label=other)), IMAGES, Y)


@each_writer
@pytest.mark.parametrize("other", [Y, ["c", "a", "b"] * 4], ids=str)
def test_two_sets_of_labels_that_agree(read, caplog, save, other):
    samples.assert_holds(read(save(label=Y, target=other)), IMAGES, Y)
    assert caplog.messages == []


def test_a_file_of_labels_beside_images_that_have_their_own(read):
    files = {"train.pkl": pickle.dumps((IMAGES, Y))}
    samples.assert_holds(read(files | {"train_labels.pkl": pickle.dumps(Y)}), IMAGES, Y)
    with pytest.raises(FormatError, match="'train' and 'train_labels', which disagree"):
        read(files | {"train_labels.pkl": pickle.dumps(Y[::-1])})


@each_writer
@pytest.mark.parametrize(
    ("names", "doubt"),
    [
        (["ant", "bee", "NA"], "'NA' may mark a missing label"),
        (["ant", "bee", "?"], "'\\?' may mark a missing label"),
        (["ant", "bee", "unknown"], "'unknown' may mark a missing label"),
        (["bird", "cat", "deer", "dog", "frog", "nan"], "'nan' may mark a missing label"),
        (["bird", "cat", "deer", "dog", "frog", "hrose"], "'hrose' is not an official class"),
        (["5%", "10%", "20%"], "'10%' may be a number or a name"),
        (["ant", "bee", "#REF!"], "'#REF!' may mark a missing label"),
        (["ant", "bee", "bee."], "'bee' and 'bee.' may be one class or two"),
    ],
    ids=["NA", "mark", "unknown", "among official", "typo", "numbers", "formula", "full stop"],
)
def test_a_doubtful_name_is_a_class_only_by_a_list(read, save, names, doubt):
    labels = np.arange(12) % len(names)
    files = save(label=[names[label] for label in labels])
    with pytest.raises(FormatError, match=rf"(?s){doubt}.*classes\.txt"):
        read(files)
    listed = {"classes.txt": "\n".join(names).encode()}
    samples.assert_holds(read(files | listed), IMAGES, labels, names)


def test_names_as_labels_are_numbered_by_the_list_in_their_file(read):
    content = samples.npz(x=IMAGES, y=["NA", "yak", "ant"] * 4, classes=["yak", "ant", "NA"])
    samples.assert_holds(read(content), IMAGES, Y, ["yak", "ant", "NA"])


@pytest.mark.parametrize("folders", [["train", "test", "extra"], ["ant", "bee", "unlabeled"]])
def test_folders_that_may_not_be_classes(read, folders):
    files = {f"{folders[label]}/{k}.png": FILES[k] for k, label in enumerate(Y)}
    with pytest.raises(FormatError, match=r"may be a split|may mark a missing label"):
        read(files)
    listed = {"classes.txt": "\n".join(folders).encode()}
    samples.assert_holds(read(files | listed), IMAGES, Y, folders)


@pytest.mark.parametrize("name", ["folds.csv", "train_folds.csv"])
def test_a_table_that_nothing_names_as_labels(read, name):
    rows = [(f"{k}.png", label) for k, label in enumerate(Y)]
    with pytest.raises(FormatError, match=rf"(?s){name} has no header.*header id,label"):
        read(BY_NUMBER | {name: text(rows)})
    samples.assert_holds(read(BY_NUMBER | {name: text([("id", "label"), *rows])}), IMAGES, Y)


@pytest.mark.parametrize(
    "other", [{"fold": Y}, {"kfold": Y}, {"arr_1": np.arange(12)}, {"arr_1": np.arange(12)[::-1]}]
)
def test_an_array_of_folds_or_row_numbers(read, other):
    arrays = {"arr_0": nhwc(IMAGES), **other}
    for files in (
        {"a.npz": samples.npz(**arrays)},
        {f"{k}.npy": npy(v) for k, v in arrays.items()},
    ):
        with pytest.raises(FormatError, match="labels"):
            read(files)
    (values,) = other.values()
    samples.assert_holds(read(samples.npz(x=IMAGES, y=values)), IMAGES, values)


@pytest.mark.parametrize("index", [range(4), range(1, 13), range(40, 16, -2)], ids=str)
def test_a_row_index_in_a_csv_with_no_header(read, index):
    rows = [[number, *row] for number, row in zip(index, FLAT, strict=False)]
    with pytest.raises(FormatError, match=r"(?s)has no header.*label,p0,p1"):
        read(text(rows))
    samples.assert_holds(read(text([["label", *PIXELS], *rows])), IMAGES[: len(index)], index)
