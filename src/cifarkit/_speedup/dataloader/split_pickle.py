"""Pickles an object for another process, without the large parts that travel by another way."""

import io
import pickle
from collections.abc import Callable, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any


class Reducer:
    """Unpickles as `function(*arguments)`, where `reduce` returns that function and those."""

    def __init__(self, reduce: Callable[[], tuple[Any, ...]]) -> None:
        self._reduce = reduce

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce()


def dumps(value: object, is_part: Callable[[Any], bool]) -> tuple[bytes, list[Any]]:
    """Returns the pickle that multiprocessing would make, and the parts that it leaves out."""
    file, parts = io.BytesIO(), []

    def reduce(each: object) -> Any:
        if not is_part(each):
            return NotImplemented
        parts.append(each)
        return _part, (len(parts) - 1,)

    pickler = ForkingPickler(file)
    pickler.reducer_override = reduce  # type: ignore[method-assign]
    pickler.dump(value)
    return file.getvalue(), parts


def loads(pickled: bytes, parts: Sequence[object]) -> Any:
    """Returns the object, with these parts in the places of those that were left out."""
    unpickler = _Unpickler(io.BytesIO(pickled))
    unpickler.parts = parts
    return unpickler.load()


def _part(index: int) -> None:
    """A placeholder in the pickle, which `_Unpickler` resolves."""


class _Unpickler(pickle.Unpickler):
    parts: Sequence[object]

    def find_class(self, module: str, name: str) -> Any:
        is_part = (module, name) == (__name__, _part.__name__)
        return self.parts.__getitem__ if is_part else super().find_class(module, name)
