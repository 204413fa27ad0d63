"""Reads NumPy's .npy, which holds one array. layouts/array_pairs.py joins images with labels."""

import math
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from cifarkit._core.errors import FormatError
from cifarkit._core.rows import Array
from cifarkit._core.system.files import File, read_into
from cifarkit._formats.file_types.record import FileType
from cifarkit._formats.limits import Budget
from cifarkit._formats.parsing import damage
from cifarkit._formats.parsing.labels import DecodedRows


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
    raise unpaired_error(file.where)


def unpaired_error(where: str) -> FormatError:
    return FormatError(
        f"{where}: is a single array, and not images that have their labels beside them.",
        "Keep both in one folder, under names such as x_test.npy and y_test.npy, and give that.",
    )


def header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Returns a .npy file's shape, whether it is in Fortran's order, and its type."""
    first = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)


def shape(stream: IO[bytes], file: File) -> tuple[int, ...]:
    with damage.reported(file.where, "a readable array"):
        return header(stream)[0]


def array(stream: IO[bytes], file: File) -> Array | None:
    """Reads an array, or returns None for objects. np.load would allocate whatever is claimed."""
    with damage.reported(file.where, "a readable array"):
        shape, fortran, dtype = header(stream)
        if dtype.kind not in "biufSU" or not dtype.itemsize:
            return None
        if math.prod(shape) * dtype.itemsize <= file.size:
            read_into(flat := np.empty(math.prod(shape), dtype), stream)
            if not stream.read(1):
                return flat.reshape(shape, order="F" if fortran else "C")
        raise ValueError(f"its header claims the shape {shape}, which its size belies")


FILE_TYPE = FileType(rb"\x93NUMPY", r".*\.npy", decode, can_name_splits=False, is_fallback=True)
