"""Reads and writes the python edition, whose batches are pickled dicts of pixels and labels."""

import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from cifarkit._core.errors import FormatError
from cifarkit._core.rows import IMAGE_BYTES, Rows
from cifarkit._core.system.files import CreateFile, File
from cifarkit._reading.formats.file_types.record import FileType, FolderWriter
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import naming, nested, tensors
from cifarkit._reading.formats.parsing.labels import DecodedRows, LoneArray


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows] | LoneArray:
    value = tensors.Tensors(file, budget).unpickle(stream, has_storages=False)
    return nested.decode(value, file.where, budget)


def variables(stream: IO[bytes], file: File, budget: Budget) -> dict[str, Any]:
    value = tensors.Tensors(file, budget).unpickle(stream, has_storages=False)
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
        batch = {"batch_label": split, **labels, "data": some.images, "filenames": files}
        with create(name) as out:
            out.writelines(_pickled(batch))


def encode_classes(rows: Rows) -> dict[str, bytes]:
    if rows.coarse is None:
        meta = {"label_names": rows.classes, "num_cases_per_batch": 10_000, "num_vis": IMAGE_BYTES}
        return {"batches.meta": b"".join(_pickled(meta))}
    lists = {"fine_label_names": rows.classes, "coarse_label_names": rows.coarse_classes}
    return {"meta": b"".join(_pickled(lists))}


def _pickled(batch: dict[str, Any]) -> Iterator[Any]:
    """Yields the bytes of a pickle, built here because Python 3 cannot write Python 2's strings.

    Those let code for the official files get b"data" or "data", by the `encoding` that it passes.
    """
    yield b"\x80\x03}("
    for key, value in batch.items():
        yield _value(key)
        if isinstance(value, np.ndarray):  # As NumPy 1 spells it, which NumPy 2 reads too.
            yield (
                b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85C\1b\x87R"
                b"(K\1%b%b\x86cnumpy\ndtype\nX\2\0\0\0u1\x89\x88\x87R"
                b"(K\3X\1\0\0\0|NNN%b%bK\0tb\x89B%b"
            ) % (*map(_value, (len(value), IMAGE_BYTES, -1, -1)), struct.pack("<I", value.nbytes))
            yield np.ascontiguousarray(value).reshape(-1).data
            yield b"tb"
        else:
            yield _value(value)
    yield b"u."


def _value(value: Any) -> bytes:
    if isinstance(value, int):
        return struct.pack("<ci", b"J", value)
    if isinstance(value, str):
        data = value.encode()
        return struct.pack("<cI", b"T" if value.isascii() else b"X", len(data)) + data
    return b"](%be" % b"".join(map(_value, value))


_MAGIC = rb"\x80[\x02-\x05][}\x95\](c]|\(dp\d|\}q[\x00\x01]"
_NAME = r".*\.(pkl|pickle)|data_batch_\d+|test_batch|train|test"
_WRITER = FolderWriter(write, encode_classes, r"(batches\.)?meta")
FILE_TYPE = FileType(_MAGIC, _NAME, decode, None, _WRITER, variables, is_official=True)
