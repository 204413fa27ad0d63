"""Reads a pickle of plain values and numeric arrays, and runs nothing that it names.

Even NumPy's own constructors are not called: they would accept object arrays, and some releases
warn about the official files. Stand-ins collect what the pickle says, and `np.frombuffer` does the
rest, which allocates nothing and checks the shape against the bytes.
"""

import pickle
import re
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from cifarkit._core.arrays import Array
from cifarkit._core.errors import REPLACE_IT, CifarError, FormatError
from cifarkit._core.system.files import File
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing.damage import NotADatasetError

_OPCODE_COST = 200  # Bytes charged for an instruction: one byte in the file can make an object.
_TUPLES = b"".join([pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3])
_FINISHING = b"".join([pickle.BUILD, pickle.GET, pickle.BINGET, pickle.LONG_BINGET])

StandIn = Callable[..., object]
StandIns = Mapping[str, StandIn]


def unpickle(
    stream: IO[bytes], file: File, budget: Budget, stand_ins: StandIns, persistent: StandIn | None
) -> object:
    """Returns the pickled value, with lists for tuples.

    `stand_ins` replace further functions that it may name. `persistent` loads its persistent ids.
    """
    where = file.where
    try:
        unpickler = _Unpickler(stream, file, budget, {**_STAND_INS, **stand_ins})
        if persistent:
            unpickler.persistent_load = persistent  # type: ignore[method-assign]
        return unpickler.load()
    except _RefusedError as refused:
        advice = "If you trust it, open it with the program that wrote it, and save plain arrays."
        problem = f"{where}: the pickle asks for {refused}, which was not run."
        raise NotADatasetError(problem, advice) from None
    except (CifarError, OSError, MemoryError):
        raise
    except Exception as error:  # A damaged pickle can raise almost anything.
        is_cut = isinstance(error, EOFError) or not stream.read(1)
        cause = "it is cut short" if is_cut else "it is damaged, or another kind of file"
        raise FormatError(f"{where}: is not a readable pickle: {cause}.", REPLACE_IT) from error


class _RefusedError(Exception):
    pass


def as_text(value: Any) -> Any:
    """Decodes bytes, which is how Python 2's strings arrive."""
    return value.decode("latin-1") if isinstance(value, bytes) else value


class DictStandIn(dict[Any, Any]):
    """Stands in for an ordered dict, or for an object that only holds values."""

    def __setstate__(self, state: dict[Any, Any]) -> None:
        self.update(state)


class _Dtype:
    def __init__(self, code: str | bytes, *flags: object) -> None:
        if not re.fullmatch(r"[biuf][1248]|[SU][1-9]\d{0,3}", as_text(code)):
            kind = "Python objects" if as_text(code)[:1] == "O" else f"type {as_text(code)[:20]!r}"
            raise _RefusedError(f"an array of {kind}")
        self.dtype = np.dtype(as_text(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(as_text(state[1]))


class _ArrayStandIn:
    array: Array

    def __init__(self, *ignored: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> Array:
    flat: Array = np.frombuffer(data, dtype.dtype)
    if order == "K":  # NumPy 2 saves a transposed array as it lies in memory.
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order=order)


def _scalar(dtype: _Dtype, data: bytes) -> object:
    return _from_buffer(data, dtype, (), "C").item()


def _latin1(text: str, encoding: str) -> bytes:
    """Stands in for `_codecs.encode`, by which Python 3 pickles bytes in protocol 2."""
    if encoding != "latin1":
        raise _RefusedError(f"the codec {str.__repr__(encoding)[:20]}")
    return text.encode("latin-1")


_STAND_INS: StandIns = {
    "numpy.ndarray": _ArrayStandIn,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": _ArrayStandIn,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": DictStandIn,
    "_codecs.encode": _latin1,
    "__builtin__.bytes": lambda: b"",
}


# This extends the Python unpickler. The C one copies a 155 MB string once more, and sizes its memo
# by the largest index in the file, so that one flipped byte can take gigabytes.
class _Unpickler(pickle._Unpickler):
    stack: list[Any]

    def __init__(self, stream: IO[bytes], file: File, budget: Budget, stand_ins: StandIns) -> None:
        super().__init__(stream, encoding="bytes")
        self._stream, self._file, self._budget = stream, file, budget
        self._stand_ins = stand_ins
        self._file_read = self._bounded_read
        self.dispatch = self  # type: ignore[assignment, misc]

    def load(self) -> Any:
        try:
            return super().load()
        finally:
            vars(self).clear()  # It refers to itself, and its memo can hold a copy of the pixels.

    def __getitem__(self, opcode: int) -> Callable[[Any], None]:
        """Returns the handler for an opcode, and charges for it. The unpickler dispatches here."""
        self._budget.spend(_OPCODE_COST, self._file.where)
        handler: Callable[[Any], None] = pickle._Unpickler.dispatch[opcode]
        if opcode == pickle.BYTEARRAY8[0]:  # Its own handler allocates before it reads.
            return pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]

        def as_list(_: object) -> None:
            """Makes a list, which is unhashable: hashing a deep tuple overflows the C stack."""
            handler(self)
            self.stack[-1] = list(self.stack[-1])

        def as_array(_: object) -> None:
            """Puts an array in the place of its stand-in, once that has its content."""
            handler(self)
            if isinstance(self.stack[-1], _ArrayStandIn):
                self.stack[-1] = vars(self.stack[-1]).get("array", self.stack[-1])

        return as_list if opcode in _TUPLES else as_array if opcode in _FINISHING else handler

    def _bounded_read(self, size: int) -> bytes:
        if size > self._file.size:
            raise EOFError
        return self._stream.read(size)

    def find_class(self, module: str, name: str) -> StandIn:
        stand_in = self._stand_ins.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if stand_in is None:
            raise _RefusedError(f"{module}.{name}"[:200].encode("unicode_escape").decode())
        if stand_in is DictStandIn:
            return type(name, (DictStandIn,), {})

        def call(*args: object) -> object:  # New each time: a pickle can set its attributes.
            result = stand_in(*args)
            self._budget.spend(len(result) if isinstance(result, bytes) else 0, self._file.where)
            return result

        return call

    def get_extension(self, code: int) -> None:
        raise _RefusedError(f"extension {code}")
