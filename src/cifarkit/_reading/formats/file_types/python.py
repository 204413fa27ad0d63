"""Reads and writes the python edition, whose batches are pickled dicts of pixels and labels."""

from typing import IO, Any

from cifarkit._core.errors import FormatError
from cifarkit._core.rows import IMAGE_BYTES, Rows
from cifarkit._core.system.files import CreateFile, File
from cifarkit._reading import pickler
from cifarkit._reading.formats.file_types.record import FileType, FolderWriter
from cifarkit._reading.formats.file_types.torch import Tensors
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import naming, nested
from cifarkit._reading.formats.parsing.labels import DecodedRows, LoneArray


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows] | LoneArray:
    value = Tensors(file, budget).unpickle(stream, has_storages=False)
    return nested.decode(value, file.where, budget)


def variables(stream: IO[bytes], file: File, budget: Budget) -> dict[str, Any]:
    value = Tensors(file, budget).unpickle(stream, has_storages=False)
    return nested.named_values(value, file.where, budget)[0]


def write(rows: Rows, split: str, create: CreateFile) -> None:
    for name, span in naming.batch_files(split, len(rows), "", rows.coarse is not None).items():
        some = rows[span]
        if some.images.nbytes >= 2**32:
            raise FormatError("One pickled batch holds at most 4 GB.", "Write Parquet instead.")
        labels = {"labels": some.labels.tolist()}
        if some.coarse is not None:
            labels = {"fine_labels": some.labels.tolist(), "coarse_labels": some.coarse.tolist()}
        files = [f"{row}.png" for row in range(len(rows))[span]]
        batch: dict[str, Any] = {"batch_label": split, **labels}
        batch |= {"data": some.images, "filenames": files}
        with create(name) as out:
            out.writelines(pickler.encode(batch))


def encode_classes(rows: Rows) -> dict[str, bytes]:
    if rows.coarse is None:
        meta: dict[str, Any] = {"label_names": rows.classes, "num_cases_per_batch": 10_000}
        meta["num_vis"] = IMAGE_BYTES
        return {"batches.meta": b"".join(pickler.encode(meta))}
    lists = {"fine_label_names": rows.classes, "coarse_label_names": rows.coarse_classes}
    return {"meta": b"".join(pickler.encode(lists))}


_MAGIC = rb"\x80[\x02-\x05][}\x95\](c]|\(dp\d|\}q[\x00\x01]"
_NAME = r".*\.(pkl|pickle)|data_batch_\d+|test_batch|train|test"
_WRITER = FolderWriter(write, encode_classes, r"(batches\.)?meta")
FILE_TYPE = FileType(_MAGIC, _NAME, decode, None, _WRITER, variables, is_official=True)
