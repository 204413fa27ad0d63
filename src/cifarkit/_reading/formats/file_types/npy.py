"""Reads NumPy's .npy, which holds one array, and .npz, which is a zip of named arrays."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from cifarkit._core.errors import FormatError
from cifarkit._core.system.files import File, read_into
from cifarkit._reading.formats.limits import Budget, FatalError
from cifarkit._reading.formats.parsing import archive, damage, fields
from cifarkit._reading.formats.parsing.labels import DecodedImages, SingleArray


def header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Returns a .npy file's shape, whether it is in Fortran's order, and its type."""
    first = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)


def shape(stream: IO[bytes], file: File) -> tuple[int, ...]:
    """Returns the shape that `decode` would give."""
    with damage.as_format_error(file.where, "a readable array"):
        shape, _, dtype = header(stream)
    return () if dtype.hasobject else shape


def decode(stream: IO[bytes], file: File, budget: Budget) -> SingleArray:
    """Reads an array, but none of its objects. np.load would allocate whatever is claimed."""
    with damage.as_format_error(file.where, "a readable array"):
        shape, fortran, dtype = header(stream)
        if dtype.kind not in "biufSU" or not dtype.itemsize:
            return SingleArray(np.empty((), object) if dtype.hasobject else None)
        if math.prod(shape) * dtype.itemsize <= file.size:
            read_into(flat := np.empty(math.prod(shape), dtype), stream)
            if not stream.read(1):
                return SingleArray(flat.reshape(shape, order="F" if fortran else "C"))
        raise ValueError(f"its header claims the shape {shape}, which does not match its size")


@contextmanager
def explain_object_arrays(arrays: Mapping[str, Any]) -> Iterator[None]:
    """Adds to an error about these arrays that one of them holds objects, if that is so."""
    try:
        yield
    except FormatError as error:
        if not (names := [k for k, v in arrays.items() if getattr(v, "dtype", None) == "O"]):
            raise
        raise type(error)(
            f"{error.problem} {names[0]!r} is an array of Python objects, which are not loaded.",
            "If you trust it, open it with numpy.load(PATH, allow_pickle=True), and save plain "
            "arrays: numpy.savez(PATH, x=numpy.stack(images), y=labels.tolist()).",
        ) from None


def decode_npz(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedImages]:
    arrays = {}
    try:
        for member in archive.zip_members(stream, file.where, budget):
            if (name := member.name.removesuffix(".npy")) != member.name:
                with member.open() as content:
                    arrays[name] = decode(content, member, budget).value
    except FatalError as error:  # It is fatal to this file, but not to an archive around it.
        raise FormatError(*error.args) from error
    with explain_object_arrays(arrays):
        return fields.decode(arrays, file.where)
