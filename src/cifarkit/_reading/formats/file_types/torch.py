"""Reads what `torch.save` writes, with arrays for tensors. It needs no torch, and runs no code.

The file is a zip of one pickle and the tensors' bytes or, before torch 1.6, several pickles.
"""

import io
import math
import zipfile
from functools import partial
from typing import IO, Any

import numpy as np

from cifarkit._core.arrays import Array
from cifarkit._core.system.files import File, read_into, seekable
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import archive, damage
from cifarkit._reading.formats.parsing.unpickle import DictStandIn, StandIns, as_text, unpickle

_TYPES = {"Byte": "u1", "Char": "i1", "Short": "i2", "Int": "i4", "Long": "i8", "Bool": "b1"}
_TYPES |= {"Half": "f2", "Float": "f4", "Double": "f8"}


class _TensorUnpickler:
    """Unpickles tensors as views of empty storages, which are filled afterwards."""

    def __init__(self, file: File, budget: Budget) -> None:
        self.storages: dict[str, Array] = {}
        self._file, self._budget = file, budget

    def unpickle(self, stream: IO[bytes], *, has_storages: bool = True) -> object:
        """Reads one pickle. In a plain one, with no storages after it, a tensor has its own."""
        stand_ins: StandIns = {
            **{f"torch.{name}Storage": partial(str, code) for name, code in _TYPES.items()},
            "torch._utils._rebuild_tensor": self._tensor,
            "torch._utils._rebuild_tensor_v2": self._tensor,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch.storage._load_from_bytes": self._from_bytes,
            "torch.utils.data.dataset.TensorDataset": DictStandIn,
        }
        storage = self._storage if has_storages else None
        return unpickle(stream, self._file, self._budget, stand_ins, storage)

    def load_legacy(self, stream: IO[bytes]) -> object:
        """Reads five pickles in a row, and then each storage's length and content."""
        _, _, system, value, keys = (self.unpickle(stream) for _ in range(5))
        if not (isinstance(system, dict) and {"little_endian", b"little_endian"} & set(system)):
            raise ValueError("its header is not torch's")
        if not isinstance(keys, list) or sorted(map(as_text, keys)) != sorted(self.storages):
            raise ValueError("its list of storages is wrong")
        for storage in (self.storages[as_text(key)] for key in keys):
            if int.from_bytes(stream.read(8), "little") != len(storage):
                raise ValueError("a storage has the wrong size")
            read_into(storage, stream)
        if stream.read(1):
            raise ValueError("something follows its last storage")
        return value

    def _storage(self, reference: list[Any]) -> Array:
        _, kind, key, _, count, *view = reference
        if (code := kind()) not in _TYPES.values() or any(view):
            raise ValueError("it has an unknown kind of storage")
        if (name := str.__str__(as_text(key))) not in self.storages:
            dtype = np.dtype(f"<{code}")
            self._budget.spend(int(count) * dtype.itemsize, self._file.where)
            self.storages[name] = np.zeros(count, dtype)
        return self.storages[name]

    def _tensor(self, storage: Array, start: int, shape: Any, steps: Any, *rest: Any) -> Array:
        if any(isinstance(flags, dict) and any(flags.values()) for flags in rest[2:]):
            raise ValueError("a tensor is stored negated")
        if not all(isinstance(number, int) for number in (start, *shape, *steps)):
            raise ValueError("a tensor has no shape")
        self._budget.spend(math.prod(shape[:8]), self._file.where)  # A view can repeat its storage.
        offset, *strides = (number * storage.itemsize for number in (start, *steps))
        # NumPy checks that the view lies inside the storage.
        return np.ndarray(shape[:8], storage.dtype, storage, offset, strides)

    def _from_bytes(self, content: bytes) -> object:
        self._budget.spend(len(content), self._file.where)
        return _TensorUnpickler(self._file, self._budget).load_legacy(io.BytesIO(content))


def load_pickle(stream: IO[bytes], file: File, budget: Budget) -> object:
    """Reads a plain pickle, which can hold tensors too."""
    return _TensorUnpickler(file, budget).unpickle(stream, has_storages=False)


def load(stream: IO[bytes], file: File, budget: Budget) -> Any:
    stream, reader = seekable(stream), _TensorUnpickler(file, budget)
    is_zip = stream.read(2) == b"PK"
    stream.seek(0)
    with damage.as_format_error(file.where, "a readable torch file"):
        return _from_zip(stream, reader, file, budget) if is_zip else reader.load_legacy(stream)


def _from_zip(stream: IO[bytes], reader: _TensorUnpickler, file: File, budget: Budget) -> object:
    with zipfile.ZipFile(stream) as packed:
        members = archive.list_zip_members(packed, file.where, budget)
        by_name = {member.filename.partition("/")[2]: member for member in members}
        if "byteorder" in by_name and packed.read(by_name["byteorder"]) != b"little":
            raise ValueError("it is from a big-endian machine")
        value = reader.unpickle(io.BytesIO(packed.read(by_name["data.pkl"])))
        for key, storage in reader.storages.items():
            member = by_name[f"data/{key}"]
            if member.file_size != storage.nbytes:
                raise ValueError("a storage has the wrong size")
            with packed.open(member) as content:
                read_into(storage, content)
    return value
