"""The copies in a file or folder, found by their names alone."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from cifarkit._core.errors import NotFoundError
from cifarkit._core.files import Copy, File, unreadable
from cifarkit._formats import names

DEPTH = 4  # Enough for the Hub's cache: REPO/snapshots/COMMIT/plain_text/train/0000.parquet.

_ADVICE = (
    "Give a .tar.gz of the binary or python edition, the folder that it unpacks to, "
    "or a folder with the Hub's train and test .parquet files."
)


def find(path: Path) -> Iterator[Copy]:
    """Nearest first, and lazily: a copy near the top spares the walk through a large tree."""
    try:
        level = _entries(path)
    except NotADirectoryError:
        yield Copy(str(path), (File.on_disk(path),))
        return
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such file or folder.", _ADVICE) from None
    except OSError as error:
        raise unreadable(path, error) from error

    found = False
    for depth in range(DEPTH + 1):
        if depth:
            level = [entry for folder in level for entry in _entries_if_folder(folder)]
        for copy in _copies(level):
            found = True
            yield copy
    if not found:
        raise NotFoundError(f"{path}: no CIFAR files here, or up to {DEPTH} folders down.", _ADVICE)


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if not e.name.startswith(".")), key=lambda e: e.name)


def _entries_if_folder(entry: os.DirEntry[str]) -> list[os.DirEntry[str]]:
    try:
        return _entries(entry.path) if entry.is_dir() else []
    except OSError:  # Such as lost+found, or another user's folder.
        return []


def _copies(level: list[os.DirEntry[str]]) -> list[Copy]:
    """Loose files come before archives, which take longer to read."""
    loose: dict[tuple[str, str, str | None], list[File]] = defaultdict(list)
    archives = []
    for entry in level:
        file = File.on_disk(Path(entry.path))
        role, layout = names.role(file), names.archive_layout(entry.name)
        if not (role or layout) or os.path.isdir(entry.path):  # noqa: PTH112
            continue
        if role:
            loose[role.home, role.format, role.layout].append(file)
        else:
            archives.append(Copy(file.where, (file,), layout))
    return [Copy(home, tuple(files)) for (home, _, _), files in loose.items()] + archives
