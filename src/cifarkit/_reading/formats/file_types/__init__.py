"""Lists the types of file that hold many rows. Each is one module, and one word in `_NAMES`."""

from importlib import import_module

from cifarkit._reading.formats.file_types.record import FileType

_NAMES = ["binary", "python", "matlab", "parquet", "npz", "npy"]
_NAMES += ["arrow", "tfrecord", "torch", "csv"]

FILE_TYPES: dict[str, FileType] = {n: import_module(f"{__name__}.{n}").FILE_TYPE for n in _NAMES}
