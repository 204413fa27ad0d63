"""Files wherever they are (on disk, in an archive, on a host), so that readers need not care."""

import io
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from cifarkit._core.errors import NotFoundError, cause

CHUNK = 1 << 16  # Copies of this size stay in the processor's cache, and a slow bar still moves.


@dataclass(frozen=True)
class File:
    where: str  # A path or URL, fit to show. Its last components tell what the file is.
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    path: Path | None = None  # Set for a file on disk.

    @classmethod
    def on_disk(cls, path: Path) -> "File":
        return cls(str(path), partial(_opened, path), path)

    @property
    def folder(self) -> str:
        return os.path.split(self.where)[0]

    @property
    def name(self) -> str:
        return os.path.split(self.where)[1]


@dataclass(frozen=True)
class Copy:
    """Files that together may be a whole dataset: an archive, or one edition's loose files."""

    where: str
    files: tuple[File, ...]
    layout: str | None = None  # Set where an archive's name tells which set it holds.


def full_path(path: str | os.PathLike[str]) -> Path:
    """With ~ expanded, and independent of the working directory from here on."""
    # Not Path.expanduser, which raises for a user with no home, as in many containers.
    full = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111
    # Resolved up to the last "..", or else bad/../good would seem to lie inside bad.
    dots = next((p for p in (full, *full.parents) if p.name == ".."), None)
    return Path(os.path.realpath(dots), full.relative_to(dots)) if dots else full


def in_memory(stream: IO[bytes]) -> io.BytesIO:
    """The rest of a stream. Unlike `read()`, this never holds it twice."""
    buffer = io.BytesIO()
    shutil.copyfileobj(stream, buffer, CHUNK)
    buffer.seek(0)
    return buffer


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: OSError) -> NotFoundError:
    return NotFoundError(
        f"{path}: cannot be read: {cause(error)}.",
        "Check that it is an ordinary file or folder, and that you may read it.",
    )
