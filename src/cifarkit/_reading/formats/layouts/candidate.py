"""Defines `Candidate`: a file that may hold data, with its kind and its content or its error."""

import io
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import numpy as np

from cifarkit._core.errors import CifarError, FormatError, NotFoundError
from cifarkit._core.system.files import File
from cifarkit._core.system.progress import with_progress_bar
from cifarkit._reading.formats import limits, swap
from cifarkit._reading.formats.file_types import FILE_TYPES, binary, npy
from cifarkit._reading.formats.layouts import sniff
from cifarkit._reading.formats.limits import Budget, FatalError
from cifarkit._reading.formats.parsing import archive, class_list, fields, naming, pixels, tables
from cifarkit._reading.formats.parsing.class_list import ClassList
from cifarkit._reading.formats.parsing.damage import NotADatasetError, UnusableImagesError
from cifarkit._reading.formats.parsing.labels import DecodedImages, SingleArray

T = TypeVar("T")

ARCHIVES = {"tar": archive.tar_members, "zip": archive.zip_members}


class Candidate:
    """Reads one file at most once, and keeps any error until the file turns out to matter."""

    __slots__ = ("_budget", "_progress", "_result", "archive", "file", "kind")

    def __init__(
        self, file: File, budget: Budget, *, named_by_user: bool = False, progress: bool = False
    ) -> None:
        self.file, self._budget, self._progress = file, budget, progress
        self._result: Any = None  # What it holds, or the error that it gave.
        self.archive: str | None = None  # The one that it is a member of.
        self.kind = sniff.by_name(file.name)
        # An image's own decoder looks at its content, and there can be a million of them.
        if named_by_user or self.kind not in ("image", "label", "classes"):
            try:
                head = _head(file)
                self.kind = sniff.by_content(head, file.size, file.name, named_by_user)
                sniff.refuse_unusable(head, file.size, file.where, self.kind)
            except CifarError as error:
                self._result = error.without_traceback()
                if self.kind is None and isinstance(error, NotFoundError):
                    self.kind = "unreadable"  # It may be a folder of data, or a link.

    @property
    def paths(self) -> list[Path]:
        return [self.file.path] if self.file.path else []

    def has_labels(self) -> bool:
        """Returns False if it is known, before it is decoded, that its images have no labels."""
        return not (self.kind == "binary" and binary.is_raw_image(self.file))

    def raise_if_failed(self) -> None:
        """Raises the error that this file has given, if any."""
        if isinstance(self._result, CifarError):
            raise self._result.without_traceback()

    def decode(self) -> list[DecodedImages]:
        if not isinstance(decoded := self._decode_once(), SingleArray):
            return decoded
        with npy.explain_object_arrays({self.file.name: decoded.value}):
            problem = f"{self.file.where}: is a single array, with no images or labels to match."
            kind = UnusableImagesError if pixels.are_images(decoded.value) else NotADatasetError
            raise kind(problem, "Give a folder with both, named like x_test and y_test.")

    def image(self) -> bytes:
        """Returns an image file's bytes. For a huge file, only enough to find its dimensions."""
        size = min(self.file.size, limits.IMAGE_FILE_BYTES)
        if self._result is None and self.file.path:  # A file on disk can be reread, so is not kept.
            with self.file.open() as stream:
                return stream.read(size)
        return self._read_once(lambda stream: stream.read(size))

    def content(self) -> bytes:
        return self._read_once(lambda stream: stream.read())

    def array(self) -> Any:
        """Returns the array or list that a file holds, if it holds nothing else, or else None."""
        return decoded.value if isinstance(decoded := self._decode_once(), SingleArray) else None

    def shape(self) -> tuple[int, ...]:
        """Returns a .npy file's shape. For a file on disk, it reads only the header."""
        if self._result is None:
            with suppress(FormatError), self.file.open() as stream:  # `array` keeps the error.
                return npy.shape(stream, self.file)
        return tuple(np.shape(self.array()))

    def table(self) -> tables.LabelTable | None:
        parse = tables.from_json if self.file.name.lower().endswith(".json") else tables.from_csv
        return parse(self.content(), self.file.where)

    def class_lists(self) -> list[ClassList | None]:
        """Returns the classes and the superclasses, each None if the file does not list them."""
        content, file = self.content(), self.file
        kind = sniff.by_content(content[: sniff.HEAD], 1, file.name, named_by_user=False)
        sniff.refuse_unusable(content[: sniff.HEAD], 1, file.where, kind)
        if kind in FILE_TYPES and (reader := FILE_TYPES[kind].variables):
            found = fields.class_lists(reader(io.BytesIO(content), file, self._budget), file.where)
            return [ClassList.from_names(file.where, names) if names else None for names in found]
        listed = class_list.parse(content, file.where)
        return [None, listed] if file.name.lower().startswith("coarse") else [listed, None]

    def members(self, depth: int = 1) -> list["Candidate"]:
        """Returns an archive's files, already read, since going back means inflating it anew."""
        self.raise_if_failed()
        if depth > limits.ARCHIVE_DEPTH:
            raise limits.exceeded(self.file.where, f"lies inside {depth - 1} other archives")
        found = []
        with self._open() as stream:
            for file in ARCHIVES[str(self.kind)](stream, self.file.where, self._budget):
                name = file.where.removeprefix(f"{self.file.where}/")
                is_member = name != file.where  # Or else it is the content of a gzipped file.
                if is_member and swap.NAME in name.split("/"):
                    problem = f"{self.file.where}: was packed from a half-overwritten folder."
                    raise FormatError(
                        problem, "Unpack it and read the folder: that error says how to repair it."
                    )
                if is_member and naming.is_in_clutter(name):
                    continue
                item = Candidate(file, self._budget, named_by_user=not is_member)
                item.archive = self.file.where if is_member else self.archive
                if item.kind not in ARCHIVES or item._result:
                    found.append(item._read_now())
                elif sniff.by_name(file.name) in ARCHIVES:
                    found += item.members(depth + 1)
        return list({i.file.where: i for i in found}.values())  # As in tar, the last counts.

    def _decode_once(self) -> list[DecodedImages] | SingleArray:
        decode = FILE_TYPES[str(self.kind)].decode
        return self._read_once(lambda stream: decode(stream, self.file, self._budget))

    def _read_now(self) -> "Candidate":
        with suppress(CifarError):  # The error is kept, in case this file turns out to matter.
            if self.kind in FILE_TYPES:
                self._decode_once()
            elif self.kind == "image":
                self.image()
            elif self.kind:
                self.content()
        if isinstance(self._result, FatalError):
            self.raise_if_failed()
        self.file = replace(self.file, open=io.BytesIO)  # Lets go of the stream's buffers.
        return self

    def _read_once(self, read: Callable[[IO[bytes]], T]) -> T:
        if self._result is None:
            try:
                with self._open() as stream:
                    self._result = read(stream)
            except CifarError as error:
                self._result = error.without_traceback()
        self.raise_if_failed()
        return cast("T", self._result)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        file = self.file
        if file.path:
            self._budget.add_file(file.size, file.where)
        title, show = f"Decoding {file.name}", self._progress and self.kind in FILE_TYPES | ARCHIVES
        with file.open() as raw, with_progress_bar(raw, "read", file.size, title, show) as stream:
            yield stream


def in_folders(items: list[Candidate], kinds: Collection[str]) -> dict[str, list[Candidate]]:
    """Groups the files of these kinds by their folder."""
    found: dict[str, list[Candidate]] = {}
    for item in items:
        if item.kind in kinds:
            found.setdefault(item.file.folder, []).append(item)
    return found


def _head(file: File) -> bytes:
    with file.open() as stream:
        # An archive's member cannot be opened twice.
        peek = stream.read if file.path else getattr(stream, "peek", stream.read)
        return bytes(peek(sniff.HEAD)[: sniff.HEAD])
