"""Defines `FileType`, which says all that the rest of cifarkit needs to know about a file type."""

from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple

from cifarkit._core.rows import Rows
from cifarkit._core.system.files import CreateFile, File
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing.labels import DecodedRows, LoneArray


class FolderWriter(NamedTuple):
    """Writes a format that is a folder of files."""

    write: Callable[[Rows, str, CreateFile], None]  # Writes the files of one split.
    encode_classes: Callable[[Rows], dict[str, bytes]] = lambda _: {}  # Returns the class lists.
    class_list_names: str = ""  # A pattern for the names of those lists.


class FileType(NamedTuple):
    """Describes a type of file that holds many rows."""

    magic: bytes | None  # A pattern for the file's first bytes, if it has a header.
    suffixes: str  # A pattern for the file's whole name, in lower case.
    decode: Callable[[IO[bytes], File, Budget], list[DecodedRows] | LoneArray]
    write_file: Callable[[Mapping[str, Rows], IO[bytes]], None] | None = None
    folder_writer: FolderWriter | None = None
    # Returns the named values in a class list of this type, such as batches.meta.
    variables: Callable[[IO[bytes], File, Budget], dict[str, Any]] | None = None
    is_official: bool = False  # CIFAR's authors publish it, with class lists beside the batches.
    holds_splits: bool = False  # One file usually has every split, whatever it is called.
    can_name_splits: bool = True  # Its content can say which split its rows are of.
    # Folders often hold such files for other purposes, so a copy of any other type goes first.
    is_fallback: bool = False
