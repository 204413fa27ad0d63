"""Reads and writes NumPy's .npz. It reads Keras's names (x_train) and Chainer's (train_x)."""

import math
import warnings
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from cifarkit._core.errors import REPLACE_IT, CifarError, FormatError, cause_of
from cifarkit._core.rows import Array, Rows
from cifarkit._core.system.files import File
from cifarkit._formats.file_types.record import FileType
from cifarkit._formats.limits import Budget, FatalError
from cifarkit._formats.parsing import archive, fields
from cifarkit._formats.parsing.labels import DecodedRows


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
    arrays = {}
    try:
        for member in archive.zip_members(stream, file.where, budget):
            if member.name.endswith(".npy"):
                arrays[member.name.removesuffix(".npy")] = _array(member)
    except FatalError as error:  # It is fatal to this file, but not to an archive around it.
        raise FormatError(*error.args) from error
    return fields.decode(arrays, file.where)


def header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Returns a .npy file's shape, whether it is in Fortran's order, and its type."""
    with warnings.catch_warnings(action="ignore"):
        first = npy.read_magic(stream) == (1, 0)
        return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)


def _array(member: File) -> Array | None:
    """Reads an array, or returns None for objects. np.load would allocate whatever is claimed."""
    with member.open() as stream:
        try:
            shape, fortran, dtype = header(stream)
            if dtype.kind not in "biufSU" or not dtype.itemsize:
                return None
            size = math.prod(shape) * dtype.itemsize
            if size > member.size or len(data := stream.read(size)) != size or stream.read(1):
                raise ValueError(f"its header claims the shape {shape}, which its size belies")
            return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
        except CifarError:
            raise
        except Exception as error:  # A damaged header fails in whichever way its parser does.
            problem = f"{member.where}: is not a readable array: {cause_of(error)[:200]}."
            raise FormatError(problem, REPLACE_IT) from error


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
