"""Defines `File`, for a file on disk, in an archive or downloaded, and helpers for file I/O."""

import io
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

from cifarkit._core.arrays import Array
from cifarkit._core.errors import (
    CifarError,
    FormatError,
    NotFoundError,
    error_summary,
    raise_if_shortage,
)
from cifarkit._core.system import renames

CHUNK = 1 << 16  # Bytes to copy at a time. That fits in the CPU's cache.

CreateFile = Callable[[str], AbstractContextManager[IO[bytes]]]  # Opens a new file, given its name.


@dataclass(frozen=True)
class File:
    where: str  # The path or URL to show in messages. It never holds a password.
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int
    path: Path | None = None  # Set for a file on disk.

    @classmethod
    def on_disk(cls, path: Path) -> "File":
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):  # Opening a pipe could wait without end.
                raise OSError("it is not an ordinary file")
        except OSError as error:
            return cls.failing(str(path), unreadable_error(path, error))
        opener = partial(_open_unchanged, path, status.st_size, status.st_mtime_ns)
        return cls(str(path), opener, status.st_size, path)

    @classmethod
    def failing(cls, where: str, error: CifarError) -> "File":
        """Returns a file that raises `error` when opened, so it fails only if it is needed."""

        def refuse() -> NoReturn:
            raise error

        return cls(where, refuse, 0)

    @property
    def folder(self) -> str:
        return os.path.split(self.where)[0]

    @property
    def name(self) -> str:
        return os.path.split(self.where)[1]


@dataclass(frozen=True)
class DownloadedFile(File):
    """Represents a finished download."""

    part: Path | None = None  # Where the bytes are on disk. None if they are in memory.

    def move(self, target: Path) -> bool:
        """Moves the file. Returns False if it must be copied, as when another process took it."""
        if self.part is None:
            return False
        with self.open() as stream:
            try:
                os.fsync(stream.fileno())
                if os.name == "nt":  # Windows cannot move an open file.
                    stream.close()
                renames.replace(self.part, target)
            except OSError:
                if stream.closed:
                    raise
                return False
        return True


@dataclass(frozen=True)
class DownloadedCopy:
    """Holds downloaded files that together may be a whole dataset."""

    where: str
    files: tuple[File, ...]


def path_in_variable(variable: str, default: str | Path) -> Path:
    """Returns the path that another tool's environment variable names, or else the default."""
    return full_path(os.path.expandvars(os.environ.get(variable, "")) or default)


def full_path(path: str | os.PathLike[str]) -> Path:
    """Returns the absolute path, with ~ expanded, so that a later chdir does not affect it."""
    # Not Path.expanduser, which raises for a user with no home, as in many containers.
    full = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111
    # Resolved up to the last "..", or else bad/../good would seem to lie inside bad.
    dots = next((p for p in (full, *full.parents) if p.name == ".."), None)
    return Path(os.path.realpath(dots), full.relative_to(dots)) if dots else full


def seekable(stream: IO[bytes]) -> IO[bytes]:
    """Returns a stream that can seek, for formats with an index at the end. It may read it all."""
    if stream.seekable():
        return stream
    buffer = io.BytesIO()
    shutil.copyfileobj(stream, buffer, CHUNK)  # Unlike `read()`, this never holds it twice.
    buffer.seek(0)
    return buffer


def read_into(array: Array, stream: IO[bytes]) -> None:
    """Fills a flat array from a stream, with no second copy, or raises `EOFError`."""
    content = array.view("u1").data
    for start in range(0, len(content), CHUNK):
        part = content[start : start + CHUNK]
        if len(data := stream.read(len(part))) != len(part):
            raise EOFError
        part[:] = data


@contextmanager
def _open_unchanged(path: Path, size: int, mtime_ns: int) -> Iterator[IO[bytes]]:
    """Opens a file of that size and mtime, and raises if it is overwritten while being read."""
    try:
        with path.open("rb") as stream:
            try:
                yield stream
            except CifarError:
                now = os.fstat(stream.fileno())
                if (now.st_size, now.st_mtime_ns) != (size, mtime_ns):
                    raise overwritten_error(path) from None
                raise
            if os.fstat(stream.fileno()).st_size != size:
                raise overwritten_error(path)
    except OSError as error:
        raise unreadable_error(path, error) from error


@contextmanager
def open_durable(path: Path) -> Iterator[IO[bytes]]:
    """Creates a file and fsyncs it. Otherwise a power cut can leave it full of zeros."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def draft_folder(parent: Path, prefix: str = ".") -> Iterator[Path]:
    """Makes a temporary folder in which to write files before they are renamed into place.

    Whatever is still in it at the end is deleted. `tempfile` is not used because it ignores the
    umask, so a group could not share the result.
    """
    folder = parent / f"{prefix}{os.urandom(8).hex()}.draft"
    try:
        folder.mkdir(parents=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def open_atomic(path: Path, draft: Path | None = None) -> Iterator[IO[bytes]]:
    """Opens a file for writing that appears whole, or not at all.

    It is written in the folder `draft`, by default a new `draft_folder` beside it, and then moved.
    """
    with nullcontext(draft) if draft else draft_folder(path.parent) as folder:
        with open_durable(folder / path.name) as out:
            yield out
        renames.replace(folder / path.name, path)


def is_web_page(head: bytes) -> bool:
    """Returns whether a file that starts with these bytes is HTML or XML."""
    return (
        re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|[a-z]\w*[\s/>])", head) is not None
    )


def overwritten_error(path: Path) -> FormatError:
    problem = f"{path}: was overwritten while it was being read."
    return FormatError(problem, "Read it again, once the writing has ended.")


def unreadable_error(path: Path, error: OSError) -> NotFoundError:
    raise_if_shortage(error)
    if isinstance(error, FileNotFoundError) and path.is_symlink():
        return NotFoundError(
            f"{path}: cannot be read: it is a dangling link to {path.readlink()}.",
            "Restore what it leads to, or delete the link.",
        )
    return NotFoundError(
        f"{path}: cannot be read: {error_summary(error)}.",
        "Check that it is an ordinary file or folder, and that you may read it.",
    )


def not_found_error(path: Path) -> NotFoundError:
    advice = "Check the path. A URL starts with http:// or https://."
    if named := re.fullmatch(r"cifar.?(100?)", path.name.lower()):
        name = f"cifar{named[1]}"
        advice = (
            f"Check the path. The official set is {name}: cifarkit.load({name!r}) opens it, "
            f"and `cifarkit cache check {name}` verifies the cached copy."
        )
    elif path.name in ("local", "hub", "zenodo", "origin"):
        advice = f"Check the path. To choose that source, set CIFARKIT_SOURCES={path.name}."
    return NotFoundError(f"{path}: no such file or folder.", advice)
