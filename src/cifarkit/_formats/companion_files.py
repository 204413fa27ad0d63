"""Arrays from the companion sets' files, whose hashes have been checked."""

import io
import math
import zipfile

import numpy as np

from cifarkit._core.errors import FormatError
from cifarkit._core.files import File
from cifarkit._core.rows import SIDE, Array, Bytes
from cifarkit._formats import npz
from cifarkit._formats.limits import Budget
from cifarkit._formats.unpickle import unpickle

_REPORT_IT = "This is a fault in cifarkit: please report it."


def array(file: File, rows: range | None = None) -> Array:
    """A .npy file, or only these rows of it."""
    with file.open() as stream:
        (count, *shape), fortran, dtype = npz.header(stream)
        rows = range(count) if rows is None else rows
        if rows.stop > count or (fortran and len(rows) < count):
            raise FormatError(f"{file.where}: does not have rows {rows} in one piece.", _REPORT_IT)
        size = math.prod(shape) * dtype.itemsize
        stream.seek(rows.start * size, io.SEEK_CUR)
        flat = np.frombuffer(stream.read(len(rows) * size), dtype)
    return flat.reshape((len(rows), *shape), order="F" if fortran else "C")


def images(file: File, rows: range | None = None) -> Bytes:
    """From RGB triples to colour planes."""
    pixels = array(file, rows)
    if pixels.dtype != np.uint8 or pixels.shape[1:] != (SIDE, SIDE, 3):
        raise FormatError(f"{file.where}: holds {pixels.dtype} {pixels.shape}.", _REPORT_IT)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))


def torch_column(file: File, key: str) -> Array:
    """From what `torch.save` wrote for a dict of NumPy arrays and lists: a zip around a pickle."""
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        content = archive.read(name)
    columns = unpickle(io.BytesIO(content), File(file.where, file.open, len(content)), Budget())
    assert isinstance(columns, dict)
    return np.asarray(columns[key])
