"""Reads and writes the binary edition: records of label bytes and then pixels, with no header."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from cifarkit._core.errors import REPLACE_IT, FormatError
from cifarkit._core.rows import IMAGE_BYTES, IMAGE_SHAPE, Rows
from cifarkit._core.system.files import CreateFile, File
from cifarkit._reading.formats.file_types.record import FileType, FolderWriter
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import class_list, damage, naming
from cifarkit._reading.formats.parsing.labels import DecodedRows, LabelColumn

_STEP = 1000  # Records handled at once.


def fits(size: int) -> bool:
    return any(size % (IMAGE_BYTES + labels) == 0 for labels in (1, 2))


def is_raw_image(file: File) -> bool:
    """Returns whether the file has the pixels of one image and no label, as in MLPerf Tiny."""
    return file.size == IMAGE_BYTES and not naming.is_plain_split(naming.shard(file.name).series)


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
    if is_raw_image(file):
        raise damage.UnusableImagesError(
            f"{file.where}: has the size of one image's raw pixels, with no label.",
            "Read such files with numpy.fromfile, stack them as (N, 32, 32, 3) or (N, 3, 32, 32), "
            "and save them with numpy.savez(PATH, x=images, y=labels).",
        )
    head = _label_bytes(file)
    count = file.size // (head + IMAGE_BYTES)
    images, labels = np.empty((count, IMAGE_BYTES), np.uint8), np.empty((count, head), np.int64)
    for start in range(0, count, _STEP):
        rows = slice(start, start + _STEP)
        size = len(images[rows]) * (head + IMAGE_BYTES)
        if len(data := stream.read(size)) != size:
            raise FormatError(f"{file.where}: is cut short.", REPLACE_IT)
        records = np.frombuffer(data, np.uint8).reshape(-1, head + IMAGE_BYTES)
        labels[rows], images[rows] = records[:, :head], records[:, head:]
    # Of two labels, the coarse one comes first.
    columns = [LabelColumn(file.where, column.copy()) for column in labels.T[::-1]]
    return [DecodedRows(images.reshape(-1, *IMAGE_SHAPE), *columns)]  # type: ignore[arg-type]


def _label_bytes(file: File) -> int:
    """Returns the labels in a record, 1 or 2, by the file's size or else by its official name."""
    fitting = [labels for labels in (1, 2) if file.size % (IMAGE_BYTES + labels) == 0]
    if len(fitting) == 1:
        return fitting[0]
    is_named_for_split = naming.shard(file.name).series in naming.SPLITS
    named = 1 if "batch" in file.name else 2 if is_named_for_split else 0
    if fitting and (named or not file.size):
        return named or 1
    if fitting:
        problem = f"{file.where}: its size fits both CIFAR-10's records and CIFAR-100's."
        raise FormatError(problem, "Name it test_batch.bin for one label, or test.bin for two.")
    size = IMAGE_BYTES + (named or 1)
    parts = f"{file.size // size:,} records of {size:,} bytes with {file.size % size:,} left over"
    problem = f"is cut short or is not in this format: its {file.size:,} bytes are {parts}"
    # Other programs use the suffix too, as in pytorch_model.bin.
    is_named_for_data = naming.split_in(file.name) or naming.set_in(file.name)
    kind = FormatError if is_named_for_data else damage.NotADatasetError
    raise kind(f"{file.where}: {problem}.", REPLACE_IT)


def write(rows: Rows, split: str, create: CreateFile) -> None:
    for labels in (rows.labels, rows.coarse):
        if labels is not None and labels.max(initial=0) > 255:
            problem = f"The binary format holds labels up to 255, not {labels.max()}."
            raise FormatError(problem, "Write Parquet, or any other format.")
    for name, span in naming.batch_files(split, len(rows), ".bin", rows.coarse is not None).items():
        with create(name) as out:
            out.writelines(_records(rows[span]))


def encode_classes(rows: Rows) -> dict[str, bytes]:
    if rows.coarse is None:
        return {"batches.meta.txt": class_list.encode(rows.classes) + b"\n"}
    lists = {"fine": rows.classes, "coarse": rows.coarse_classes}
    return {f"{level}_label_names.txt": class_list.encode(names) for level, names in lists.items()}


def _records(rows: Rows) -> Iterator[bytes]:
    for start in range(0, len(rows), _STEP):
        some = rows[start : start + _STEP]
        labels = [some.labels] if some.coarse is None else [some.coarse, some.labels]
        pixels = some.images.reshape(-1, IMAGE_BYTES)
        yield np.hstack([np.column_stack(labels).astype(np.uint8), pixels]).tobytes()


_WRITER = FolderWriter(write, encode_classes, r"(batches\.meta|(fine|coarse)_label_names)\.txt")
FILE_TYPE = FileType(None, r".*\.bin", decode, folder_writer=_WRITER, is_official=True)
