"""Reads a pickle of plain values and numeric arrays, and runs nothing that it names.

Even NumPy's own constructors are not called: they would accept object arrays, and some releases
warn about the official files. Stand-ins collect what the pickle says, and `np.frombuffer` does the
rest, which allocates nothing and checks the shape against the bytes.
"""

import pickle
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from cifarkit._core.errors import REPLACE_IT, CifarError, FormatError
from cifarkit._core.rows import Array


def unpickle(stream: IO[bytes], where: str) -> object:
    """The pickled value. If it is a dict, its keys come as text and its arrays as NumPy's."""
    try:
        value = _Unpickler(stream, encoding="bytes").load()
        if isinstance(value, dict):
            return {_text(k): v.array if isinstance(v, _Array) else v for k, v in value.items()}
    except _RefusedError as refused:
        raise FormatError(
            f"{where}: the pickle asks for {refused}, which was not run: "
            "only arrays and plain values are read.",
            "Do not open this file with pickle. " + REPLACE_IT,
        ) from None
    except (CifarError, OSError):
        raise
    except Exception as error:  # A damaged pickle can raise almost anything.
        cause = "it is damaged, or another kind of file" if stream.read(1) else "it is cut short"
        raise FormatError(f"{where}: is not a readable pickle: {cause}.", REPLACE_IT) from error
    return value


class _RefusedError(Exception):
    pass


def _text(value: Any) -> Any:
    """Python 2's strings arrive as bytes."""
    return value.decode("latin-1") if isinstance(value, bytes) else value


class _Dtype:
    def __init__(self, code: str | bytes, *flags: object) -> None:
        if not re.fullmatch(r"[biuf][1248]", _text(code)):
            raise _RefusedError(f"an array of type {_text(code)!r}")
        self.dtype = np.dtype(_text(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(_text(state[1]))


class _Array:
    array: Array

    def __init__(self, *ignored: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> Array:
    array: Array = np.frombuffer(data, dtype.dtype).reshape(shape, order=order)
    return array


def _scalar(dtype: _Dtype, data: bytes) -> object:
    return _from_buffer(data, dtype, (), "C").item()


def _latin1(text: str, encoding: str) -> bytes:
    """How Python 3 spells bytes in protocol 2."""
    if encoding != "latin1":
        raise _RefusedError(f"the codec {encoding!r}")
    return text.encode("latin-1")


_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _latin1,
}


# The unpickler written in Python. The C one copies a 155 MB string once more, and sizes its memo
# by the largest index in the file, so that one flipped byte can take gigabytes.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., object]:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if stand_in is None:
            raise _RefusedError(f"{module}.{name}"[:200].encode("unicode_escape").decode())
        # A new function each time: a pickle can set attributes on whatever it is given.
        return lambda *args: stand_in(*args)

    def get_extension(self, code: int) -> None:
        raise _RefusedError(f"extension {code}")
