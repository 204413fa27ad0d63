"""Detects a write that overlaps a read, so that a mix of old and new files is never returned.

Several files cannot be replaced in one step. So while export.py moves them, the folder has a
subfolder .cifarkit.swap, and readers refuse it. A killed write leaves that in one of two states:

    new/ and old/      The old files are moving out to old/. Moving them back undoes the write.
    ready/ and old/    The new files are moving in from ready/. Moving the rest finishes it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cifarkit._core.errors import CifarError, FormatError
from cifarkit._core.system.change_time import change_time
from cifarkit._core.system.files import overwritten_error, unreadable_error
from cifarkit._reading.formats.parsing import naming

NAME = ".cifarkit.swap"

# The names of the files and folders of data that a write can add or remove.
_DATA_FILE_NAME = re.compile(
    r"(?i)((train|test|val|valid|validation)(_batch)?|data_batch)([-_. ]?\d[^.]*)?"
    r"(_labels\.csv|(\.\w+)?\.(bin|pkl|pickle|parquet|pq))?"
)

FileStats = dict[str, tuple[int, int, int]]


def refuse_unfinished(folder: Path) -> None:
    if os.path.lexists(folder / NAME):
        raise _unfinished_error(folder)


def missing_part(folder: Path) -> Path:
    """Returns the folder with the files that an unfinished write has left out of the dataset."""
    ready = folder / NAME / "ready"
    return ready if ready.exists() else ready.with_name("old")


def _unfinished_error(folder: Path) -> FormatError:
    part = missing_part(folder)
    return FormatError(
        f"{folder}: is being overwritten, or a write to it was killed halfway.",
        f"If nothing is writing to it, get the whole {'old' if part.name == 'old' else 'new'} set "
        f"back: move everything in {part} into {folder}, and then delete {folder / NAME}. "
        "Or write it again, with overwrite=True.",
    )


class Snapshot:
    """Records what folders hold as they are listed, to tell later whether they have changed."""

    def __init__(self) -> None:
        self._seen: dict[str, FileStats] = {}

    def record(self, folder: Path, names: Iterable[str]) -> None:
        self._seen.setdefault(str(folder), _file_stats(folder, names))

    def refuse_changes(self, where: str) -> None:
        """Raises if the dataset in this folder, or beside this file, has changed since `record`."""
        folder = Path(where)
        if where not in self._seen and _DATA_FILE_NAME.fullmatch(folder.name):
            folder = folder.parent
        if (seen := self._seen.get(str(folder))) is not None:
            try:
                names = [entry.name for entry in folder.iterdir()]
            except OSError as error:
                raise unreadable_error(folder, error) from error
            if _file_stats(folder, names) != seen:
                raise overwritten_error(folder)

    @contextmanager
    def report_changes_first(self) -> Iterator[None]:
        """Replaces an error with one about a concurrent write, if there was one."""
        try:
            yield
        except CifarError:
            for folder in self._seen:
                self.refuse_changes(folder)
            raise


def _file_stats(folder: Path, names: Iterable[str]) -> FileStats:
    stats = {}
    for name in names:
        if name == NAME:
            raise _unfinished_error(folder)
        if _DATA_FILE_NAME.fullmatch(name) or naming.is_class_list(name):
            try:
                status = os.lstat(folder / name)
                stats[name] = status.st_ino, status.st_size, change_time(folder / name, status)
            except OSError:
                stats[name] = 0, 0, 0
    return stats
