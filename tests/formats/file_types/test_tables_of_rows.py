"""CSV, Arrow and TFRecord files, in which each row is one image."""

import io
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cifarkit
import samples
from cifarkit import FormatError
from other_tools import arrow, example, hub_table, nhwc, smooth_images, text, tfrecord

IMAGES, Y = smooth_images(4), np.array([2, 0, 11, 1])
FLAT = IMAGES.reshape(4, -1)
NAMES = [f"p{k}" for k in range(3072)]
ROWS = [[y, *x] for x, y in zip(FLAT.tolist(), Y, strict=True)]
CLEAN = text([["label", *NAMES], *ROWS])


def saved_by_numpy():
    np.savetxt(
        out := io.BytesIO(), np.column_stack([FLAT / 255, Y]), header=" ".join([*NAMES, "y"])
    )
    return out.getvalue()


SAVED = {
    "clean": CLEAN,
    "no last line break": CLEAN.rstrip(),
    "UTF-16": CLEAN.decode().replace(",", "\t").encode("utf-16"),
    "UTF-16 below a title": f"{'Mine. ' * 40}\r\n{CLEAN.decode()}".encode("utf-16"),
    "byte order mark and CRLF": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
    "title and blank lines": b"My images, 2024\n\n" + CLEAN.replace(b"\n", b"\n,,\n\n"),
    "padded titles": text([[title, *[""] * 3072] for title in ("Mine", "Monday", "")]) + CLEAN,
    "quotes": text([[f'"{cell}"' for cell in row] for row in [["Label", *NAMES], *ROWS]]),
    "spaces": CLEAN.replace(b",", b", "),
    "decimal commas": text([["label", *NAMES], *([f"{n},0" for n in row] for row in ROWS)], ";"),
    "pandas's index": text([["", *range(3072), "class"], *([9, *r[1:], r[0]] for r in ROWS)]),
    "np.savetxt": saved_by_numpy(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_csv_as_people_save_it(read, caplog, content):
    samples.assert_holds(read({"train.csv": content}), IMAGES, Y)
    assert caplog.messages == []


def test_a_csv_in_utf_16_with_no_mark_says_how_to_save_it(read):
    with pytest.raises(FormatError, match="Save it again as UTF-8"):
        read({"train.csv": CLEAN.decode().encode("utf-16-le")}, at="train.csv")


def test_a_csv_in_a_zip_that_is_not_compressed(read):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as packed:
        packed.writestr("train.csv", CLEAN)
    samples.assert_holds(read(out.getvalue()), IMAGES, Y)


def test_a_csv_with_a_column_for_each_colour_and_one_for_the_split(read):
    names = [f"{colour}{k}" for k in range(1024) for colour in "rgb"]
    rows = zip(Y, ["test", "train", "Test", "test"], nhwc(IMAGES).reshape(4, -1), strict=True)
    content = text([["label", "split", *names], *([y, split, *x] for y, split, x in rows)])
    samples.assert_holds(read(content, "test"), IMAGES[[0, 2, 3]], Y[[0, 2, 3]])


@pytest.mark.parametrize("header", [[], [range(3073)]])
@pytest.mark.parametrize("end", ["first", "last"])
def test_a_csv_with_no_column_names_takes_labels_from_the_end_that_can_hold_them(
    read, caplog, header, end
):
    rows = ROWS if end == "first" else [[*row[1:], row[0]] for row in ROWS]
    samples.assert_holds(read(text([*header, *rows])), IMAGES, Y)
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (text([[3] * 3073] * 2), "no header to say"),
        (text([NAMES, *FLAT]), "has no labels"),
        (text([["label", *NAMES[:784]], ROWS[0][:785]]), "no line with 3,072 cells"),
        (CLEAN + text([ROWS[0][:-1]]), "line 6 is not a row of pixels"),
        (CLEAN + text([[*ROWS[0], 7]]), "line 6 is not a row of pixels"),
        (CLEAN + text([[*ROWS[0][:-1], "NA"]]), "line 6 is not a row of pixels"),
        (CLEAN + text([["", *ROWS[0][1:]]]), "line 6 has no label"),
        (CLEAN + text([[*ROWS[0][:-1], 256]]), "outside 0 to 255"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unclear_csv_is_refused(read, content, words):
    with pytest.raises(FormatError, match=words):
        read({"a.csv": content})


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_truncated_at_any_boundary_is_refused(read, new):
    content = arrow(hub_table(samples.Split(IMAGES, Y, None), list("abcdefghijkl")), new)
    samples.assert_holds(read(content), IMAGES, Y, "abcdefghijkl")
    starts = [at for at in range(8, len(content), 8) if content[at : at + 4] == b"\xff" * 4]
    assert len(starts) >= 3
    for at in starts:
        with pytest.raises(FormatError, match="not readable Arrow"):
            read({"a.arrow": content[:at]})


def test_a_tfrecord_with_coarse_labels_and_pixels_as_numbers(read):
    rows = zip(FLAT, Y, strict=True)
    content = tfrecord(example({"picture": x, "lbl": y, "coarse_label": y // 2}) for x, y in rows)
    samples.assert_holds(dataset := read(content), IMAGES, Y)
    assert dataset.coarse().labels.tolist() == [1, 0, 5, 0]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (example({"image": FLAT[0]}), "2 images but 1 'label'"),
        (example({"label": 1}), "1 images but 2 labels"),
        (example({"image": FLAT[0], "label": -1}), "has the label -1"),
        (example({"image": FLAT[0], "label": [1, 2]}), "not a list of whole numbers"),
        (b"\n\x7fshort", "not a tf.train.Example"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_record_is_refused(read, last, words):
    with pytest.raises(FormatError, match=words):
        read(tfrecord([example({"image": FLAT[0], "label": 1}), last]))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (zlib.compress(tfrecord([example({"image": FLAT[0], "label": 1})])), "with ZLIB"),
        (tfrecord([example({"image": FLAT[0] / 255, "label": 1})]), "nor whole numbers"),
        (tfrecord([example({"image": FLAT[0].astype("f4").tobytes(), "label": 1})]), "12,288"),
        (tfrecord([b"\x08\x04" + bytes(3072)]), "not made of tf.train.Example records"),
    ],
    ids=["zlib", "floats", "bare floats", "tensors"],
)
def test_a_tfrecord_in_another_encoding_is_not_called_damaged(read, content, words):
    with pytest.raises(FormatError, match=words) as caught:
        read({"test.tfrecord": content})
    assert "uint8" in caught.value.advice


def test_a_coordinate_is_not_a_label(read):
    table = hub_table(samples.Split(IMAGES, Y, None), []).select(["img"])
    table = table.append_column("x", [Y]).append_column("y", [Y + 1])
    with pytest.raises(FormatError, match="has no labels"):
        read(arrow(table))
    samples.assert_holds(read(arrow(table.append_column("class", [Y]))), IMAGES, Y)


@pytest.mark.parametrize("below", ["labels=4000", "labels=4000/seed=1", "label=7/data"])
@pytest.mark.parametrize("edition", ["parquet", "python"])
def test_a_folder_named_like_a_partition_changes_nothing(tiny10, tmp_path, below, edition):
    folder = samples.folder(tmp_path / below, tiny10.files(edition))
    for path in (tmp_path, folder):
        samples.assert_holds(cifarkit.read(path, "test"), tiny10.test.images, tiny10.test.labels)
        tiny10.assert_is(cifarkit.load("cifar10", source=path, cache=False))


@pytest.mark.parametrize("name", ["labels=4000/data/0.parquet", "labels=4000/train.parquet"])
def test_only_a_partition_labels_a_file_that_has_no_labels(read, name):
    pq.write_table(pa.table({"img": [samples.png(IMAGES[0])]}), out := io.BytesIO())
    with pytest.raises(FormatError, match="has no labels"):
        read({name: out.getvalue()})
