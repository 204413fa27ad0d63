"""Defines `FileType`, which tells how to recognise and decode one type of file."""

from collections.abc import Callable
from typing import IO, Any, NamedTuple

from cifarkit._core.system.files import File
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing.labels import DecodedRows, SingleArray


class FileType(NamedTuple):
    """Describes a type of file that holds many images."""

    magic: bytes | None  # A pattern for the file's first bytes, if it has a header.
    suffixes: str  # A pattern for the file's whole name, in lower case.
    decode: Callable[[IO[bytes], File, Budget], list[DecodedRows] | SingleArray]
    # Returns the named values in a class list of this type, such as batches.meta.
    variables: Callable[[IO[bytes], File, Budget], dict[str, Any]] | None = None
    is_official: bool = False  # CIFAR's authors publish it, with class lists beside the batches.
    holds_splits: bool = False  # One file usually has every split, whatever it is called.
    can_name_splits: bool = True  # Its content can say which split its images are in.
    # Folders often hold such files for other purposes, so a copy of any other type goes first.
    is_fallback: bool = False
