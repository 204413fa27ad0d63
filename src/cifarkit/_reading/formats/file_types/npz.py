"""Reads and writes NumPy's .npz, which is a zip of named arrays."""

from collections.abc import Mapping
from typing import IO

import numpy as np

from cifarkit._core.errors import FormatError
from cifarkit._core.rows import Array, Rows
from cifarkit._core.system.files import File
from cifarkit._reading.formats.file_types import npy
from cifarkit._reading.formats.file_types.record import FileType
from cifarkit._reading.formats.limits import Budget, FatalError
from cifarkit._reading.formats.parsing import archive, fields
from cifarkit._reading.formats.parsing.labels import DecodedRows


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
    arrays = {}
    try:
        for member in archive.zip_members(stream, file.where, budget):
            if (name := member.name.removesuffix(".npy")) != member.name:
                with member.open() as content:
                    arrays[name] = npy.decode(content, member, budget).value
    except FatalError as error:  # It is fatal to this file, but not to an archive around it.
        raise FormatError(*error.args) from error
    with npy.objects_reported(arrays):
        return fields.decode(arrays, file.where)


def write(splits: Mapping[str, Rows], out: IO[bytes]) -> None:
    arrays: dict[str, Array] = {}
    for split, rows in splits.items():
        arrays[f"x_{split}"] = rows.images.transpose(0, 2, 3, 1)
        arrays[f"y_{split}"] = rows.labels
        arrays["classes"] = np.array(rows.classes)
        if rows.coarse is not None:
            arrays[f"coarse_y_{split}"] = rows.coarse
            arrays["coarse_classes"] = np.array(rows.coarse_classes)
    np.savez(out, **arrays)  # type: ignore[arg-type]


FILE_TYPE = FileType(rb"PK\x03\x04.{26}[\w .-]*\.npy", r".*\.npz", decode, write, holds_splits=True)
