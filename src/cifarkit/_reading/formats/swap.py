"""Replaces the files of a dataset in a folder, so that nothing is lost and no mix is ever read.

Several files cannot be replaced in one step. So a swap folder marks the dataset while they move,
and a reader that sees it refuses the dataset. A kill can leave the swap in one of two states:

    new/ and old/      The old files are moving out to old/. Moving them back undoes the write.
    ready/ and old/    The new files are moving in from ready/. Moving the rest finishes it.

A draft folder never holds the only copy of the data that a reader would find.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cifarkit._core.errors import CifarError, FormatError
from cifarkit._core.system import renames
from cifarkit._core.system.change_time import change_time
from cifarkit._core.system.files import overwritten_error, unreadable_error
from cifarkit._reading.formats.parsing import naming

NAME = ".cifarkit.swap"

# The names of the files and folders of rows that a write can add or remove.
_SWAPPED = re.compile(
    r"(?i)((train|test|val|valid|validation)(_batch)?|data_batch)([-_. ]?\d[^.]*)?"
    r"(_labels\.csv|(\.\w+)?\.(bin|pkl|pickle|parquet|pq))?"
)

Stamps = dict[str, tuple[int, int, int]]


def replace(folder: Path, old: list[Path], draft: Path) -> None:
    """Replaces the `old` entries of a folder with those in `draft`/new, or changes nothing."""
    names = sorted(entry.name for entry in (draft / "new").iterdir())
    is_one_file = len(names) == 1 and (draft / "new" / names[0]).is_file()
    if is_one_file and old in ([], [folder / names[0]]):
        renames.replace(draft / "new" / names[0], folder / names[0])
        return
    swap = folder / NAME
    (draft / "old").mkdir()
    out = [(entry, swap / "old" / entry.name) for entry in old]
    into = [(swap / "ready" / name, folder / name) for name in names]
    ready = swap / "new", swap / "ready"
    renames.rename_all([(draft, swap), *out, ready, *into, (swap, draft)])


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Waits until no other process is swapping. Yields False where folders cannot be locked."""
    import filelock

    path = folder / ".cifarkit.lock"
    lock = filelock.FileLock(path, fallback_to_soft=False)  # A soft lock outlives a killed holder.
    with suppress(OSError):  # Some network drives have no locks.
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        with suppress(OSError):
            if lock.is_locked:
                path.unlink()
        lock.release()


def recover(folder: Path, draft: Path) -> None:
    """Makes the folder's dataset whole after a killed swap, whose remains are moved to `draft`."""
    with locked(folder) as is_locked:
        if is_locked and (folder / NAME).exists():
            for entry in sorted(_missing_part(folder).iterdir()):
                if os.path.lexists(folder / entry.name):
                    refuse_unfinished(folder)
                renames.rename(entry, folder / entry.name)
            renames.rename(folder / NAME, draft / NAME)


def refuse_unfinished(folder: Path) -> None:
    if os.path.lexists(folder / NAME):
        raise _unfinished_error(folder)


def _missing_part(folder: Path) -> Path:
    """Returns the folder whose entries make the dataset whole again."""
    ready = folder / NAME / "ready"
    return ready if ready.exists() else ready.with_name("old")


def _unfinished_error(folder: Path) -> FormatError:
    part = _missing_part(folder)
    return FormatError(
        f"{folder}: is being overwritten, or a write to it was killed halfway.",
        f"If nothing is writing to it, get the whole {'old' if part.name == 'old' else 'new'} set "
        f"back: move everything in {part} into {folder}, and then delete {folder / NAME}. "
        "Or write it again, with overwrite=True.",
    )


class Watch:
    """Notes what folders hold as they are listed, to tell later whether a write came between."""

    def __init__(self) -> None:
        self._seen: dict[str, Stamps] = {}

    def note(self, folder: Path, names: Iterable[str]) -> None:
        self._seen.setdefault(str(folder), _stamps(folder, names))

    def refuse_changes(self, where: str) -> None:
        """Raises if the dataset in this folder, or beside this file, has changed since the note."""
        folder = Path(where)
        if where not in self._seen and _SWAPPED.fullmatch(folder.name):
            folder = folder.parent
        if (seen := self._seen.get(str(folder))) is not None:
            try:
                names = [entry.name for entry in folder.iterdir()]
            except OSError as error:
                raise unreadable_error(folder, error) from error
            if _stamps(folder, names) != seen:
                raise overwritten_error(folder)

    @contextmanager
    def blamed_first(self) -> Iterator[None]:
        """Reports a write that came between, in the place of any error that it may have caused."""
        try:
            yield
        except CifarError:
            for folder in self._seen:
                self.refuse_changes(folder)
            raise


def _stamps(folder: Path, names: Iterable[str]) -> Stamps:
    stamps = {}
    for name in names:
        if name == NAME:
            raise _unfinished_error(folder)
        if _SWAPPED.fullmatch(name) or naming.is_class_list(name):
            try:
                status = os.lstat(folder / name)
                stamps[name] = status.st_ino, status.st_size, change_time(folder / name, status)
            except OSError:
                stamps[name] = 0, 0, 0
    return stamps
