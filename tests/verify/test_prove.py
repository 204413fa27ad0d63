import itertools

import numpy as np
import pytest

import samples
from cifarkit import FormatError, IntegrityError
from cifarkit._core import catalog
from cifarkit._core.rows import Rows
from cifarkit._verify.prove import prove


def test_batches_in_any_order_are_put_back(tiny10):
    for order in itertools.permutations(range(5)):
        stored = tiny10.train[np.arange(50).reshape(5, 10)[list(order)].ravel()]
        rows = Rows("file", stored.images, stored.labels)
        for parts in ([rows[:7], rows[7:7], rows[7:31], rows[31:]], [rows]):
            pieces = prove(parts, catalog.ENTRIES["cifar10"], "train")
            assert np.array_equal(np.concatenate([p.images for p in pieces]), tiny10.train.images)
            assert np.array_equal(np.concatenate([p.labels for p in pieces]), tiny10.train.labels)


@pytest.mark.parametrize(("at", "what"), [(3073 * 4, "labels"), (3073 * 4 + 1, "pixels")])
def test_a_flipped_byte_is_traced_to_its_file(tiny10, tmp_path, refused, at, what):
    files = tiny10.files("binary")
    # Two batches under each other's names must not mislead it.
    first, last = "data_batch_1.bin", "data_batch_5.bin"
    files[first], files[last] = files[last], files[first]
    for name, content in files.items():
        samples.folder(tmp_path, files | {name: samples.flipped(content, at)})
        error = refused(IntegrityError, source=tmp_path)
        assert error.problem.startswith(f"{tmp_path / name}: the {what} are not")


@pytest.mark.parametrize("edition", samples.EDITIONS)
@pytest.mark.parametrize(
    ("column", "value", "kind", "words"),
    [
        ("labels", 100, FormatError, "row 7 has the label 100"),
        ("coarse", 20, FormatError, "row 7 has the coarse label 20"),
        ("images", 0, IntegrityError, "the pixels are not"),
    ],
)
def test_a_wrong_row(tiny100, tmp_path, refused, edition, column, value, kind, words):
    getattr(tiny100.test, column)[7] = value
    samples.folder(tmp_path, tiny100.files(edition))
    refused(kind, tmp_path / "test", words, name="cifar100", source=tmp_path)


@pytest.mark.parametrize("offset", [256, -256])
def test_a_label_that_is_right_only_as_a_byte(tiny10, tmp_path, refused, offset):
    tiny10.test.labels[0] += offset
    samples.folder(tmp_path, tiny10.files("python"))
    refused(FormatError, "outside 0 to 9", source=tmp_path)


def test_coarse_labels_are_checked(tiny100, tmp_path, refused):
    tiny100.train.coarse[3] ^= 1
    samples.folder(tmp_path, tiny100.files("binary"))
    refused(IntegrityError, "train.bin: the coarse labels", name="cifar100", source=tmp_path)


@pytest.mark.parametrize("rows", [9, 0])
def test_a_file_cut_between_records_is_no_shorter_dataset(tiny10, tmp_path, refused, rows):
    files = tiny10.files("binary")
    files["data_batch_3.bin"] = files["data_batch_3.bin"][: rows * 3073]
    samples.folder(tmp_path, files)
    refused(IntegrityError, f"data_batch_3.bin: holds {rows} rows", "has 50", source=tmp_path)


def test_a_batch_twice_or_rows_out_of_order(tiny10, tmp_path, refused):
    files = tiny10.files("binary")
    samples.folder(tmp_path, files | {"data_batch_2.bin": files["data_batch_1.bin"]})
    refused(IntegrityError, "data_batch_2.bin", source=tmp_path)
    samples.folder(tmp_path, files | {"test_batch.bin": tiny10.test[::-1].binary()})
    refused(IntegrityError, "test_batch.bin", "reordered", source=tmp_path)
