"""Lists the types of file that hold many images. layouts/sniff.py tells them apart."""

from collections.abc import Callable
from typing import IO, Any, NamedTuple

from cifarkit._core.system.files import File
from cifarkit._reading.formats.file_types import arrow, binary, csv, matlab, npy, pickles, tfrecord
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing.labels import DecodedImages, SingleArray


class FileType(NamedTuple):
    decode: Callable[[IO[bytes], File, Budget], list[DecodedImages] | SingleArray]
    # Returns the named values in a class list of this type, such as batches.meta.
    variables: Callable[[IO[bytes], File, Budget], dict[str, Any]] | None = None
    is_official: bool = False  # CIFAR's authors publish it, with class lists beside the batches.
    holds_splits: bool = False  # One file usually has every split, whatever it is called.
    can_name_splits: bool = True  # Its content can say which split its images are in.
    # Folders often hold such files for other purposes, so a copy of any other type goes first.
    is_fallback: bool = False


FILE_TYPES = {
    "binary": FileType(binary.decode, is_official=True),
    "python": FileType(pickles.decode, pickles.variables, is_official=True),
    "matlab": FileType(matlab.decode, matlab.variables, is_official=True),
    "parquet": FileType(arrow.decode_parquet),
    "npz": FileType(npy.decode_npz, holds_splits=True),
    "npy": FileType(npy.decode, can_name_splits=False, is_fallback=True),
    "arrow": FileType(arrow.decode_arrow, is_fallback=True),
    "tfrecord": FileType(tfrecord.decode, can_name_splits=False, is_fallback=True),
    "torch": FileType(pickles.decode_torch, is_fallback=True),
    "csv": FileType(csv.decode, is_fallback=True),
}
