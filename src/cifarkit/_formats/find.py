"""The copies of a dataset in a file or folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cifarkit._core.errors import REPLACE_IT, NotFoundError
from cifarkit._core.files import Copy, File, unreadable
from cifarkit._formats import batches, folder, limits, names, sniff, tabled
from cifarkit._formats.edition import Edition
from cifarkit._formats.item import ARCHIVES, Item
from cifarkit._formats.limits import Budget

_ADVICE = (
    "Give binary, python, MATLAB, Parquet or .npz files, or 32 x 32 images in a folder for each "
    "class or with a label table; in a folder, a .tar.gz or a .zip."
)
_BESIDE = ("classes", "table")


@dataclass(frozen=True)
class Find:
    """A copy that has not been opened yet. An archive may turn out to hold several, or none."""

    where: str
    paths: list[Path]  # What would change on disk if it did.
    editions: Callable[[], list[Edition]]
    set_name: str | None = None  # "cifar10" or "cifar100", if its names suggest one.
    is_packed: bool = False


def find(path: Path, progress: bool) -> Iterator[Find]:
    """The likeliest first, and lazily: a copy near the top spares the walk through a large tree."""
    if not os.path.lexists(path):
        raise NotFoundError(f"{path}: no such file or folder.", _ADVICE)
    walk = _Walk(progress)
    if os.path.isdir(path):  # noqa: PTH112
        # The labels of one split's folder can be beside it.
        yield from _in_folder(
            walk, path, walk.beside(path) if names.split_of_folder(str(path)) else []
        )
        return
    item = walk.item(path, alone=True)
    item.check()
    if item.kind == "table":
        items = [item for level in walk.levels(path.parent) for item in level]
        found, _ = tabled.editions(items, str(path.parent), chosen=item)
        if not found:
            raise NotFoundError(
                f"{path}: has no header row with the ids of images beside it, and labels.", _ADVICE
            )
        yield from map(_loose, found)
    else:
        yield _files(str(path), [item], walk.beside(path), str(path))


def downloaded(copy: Copy, progress: bool) -> Find:
    budget = Budget()
    budget.open(sum(file.size for file in copy.files), copy.where)
    items = [Item(file, budget, alone=True, progress=progress) for file in copy.files]
    return _files(copy.where, items, [], copy.where)


def _in_folder(walk: "_Walk", path: Path, kept: list[Item]) -> Iterator[Find]:
    root = str(path)
    unlikely: list[Edition] = []
    archives: list[Item] = []
    found_likely = False
    for level in walk.levels(path):
        kept += [item for item in level if item.kind in ("image", "closed", *ARCHIVES, *_BESIDE)]
        lists = [item for item in kept if item.kind == "classes"]
        editions = batches.editions(list(dict.fromkeys(level + lists)), root)
        packed = [item for item in level if item.kind in ARCHIVES]
        level.clear()  # With the popping below, this frees a rejected copy's arrays.
        while editions:
            if editions[0].is_likely:
                found_likely = True
                yield _loose(editions.pop(0))
            else:
                unlikely.append(editions.pop(0))
        for item in packed:
            if names.set_in(item.file.name) and not names.split_of_folder(item.file.where):
                found_likely = True
                yield _files(item.file.where, [item], [], root)
            else:
                archives.append(item)

    rest = sorted([*unlikely, *_of_images(kept, root)], key=lambda e: not e.is_likely)
    yield from map(_loose, rest)
    beside = [item for item in kept if item.kind in _BESIDE]
    of_splits = [item for item in archives if names.split_of_folder(item.file.where)]
    unpacked = walk.splits()
    if still_packed := [
        i for i in of_splits if names.split_of_folder(i.file.where) not in unpacked
    ]:
        yield _files(root, still_packed, beside, root)
    if found_likely or (rest and rest[0].is_likely):
        return
    # Only now the archives with other names, which in a folder of downloads could be anything.
    yield from (_files(i.file.where, [i], beside, root) for i in archives if i not in of_splits)
    if not (rest or archives):
        for item in kept:
            if item.kind == "closed":
                item.check()
        raise NotFoundError(f"{path}: no CIFAR files. {walk.account(path)}", _ADVICE)


def _of_images(items: list[Item], root: str) -> list[Edition]:
    with_tables, others = tabled.editions(items, root, chosen=None)
    return [*with_tables, *folder.editions(others, root)]


def _loose(edition: Edition) -> Find:
    return Find(edition.where, edition.paths, lambda: [edition], edition.set_name)


def _files(where: str, given: list[Item], beside: list[Item], root: str) -> Find:
    paths = [item.file.path for item in given if item.file.path]
    opener = partial(_editions, where, given, beside, root)
    return Find(where, paths, opener, names.set_in(given[0].file.name), given[0].kind in ARCHIVES)


def _editions(where: str, given: list[Item], beside: list[Item], root: str) -> list[Edition]:
    items = []
    for item in given:
        item.check()
        items += item.members() if item.kind in ARCHIVES else [item]
    found = [*batches.editions(items + beside, root), *_of_images(items + beside, root)]
    if not found:
        for item in items:
            if item.kind in ARCHIVES:
                item.check()
        held = _some(item.file.name for item in items) or "nothing of a known kind"
        raise NotFoundError(
            f"{where}: holds no CIFAR files, but {held}.", f"{_ADVICE} {REPLACE_IT}"
        )
    return sorted(found, key=lambda edition: not edition.is_likely)


class _Walk:
    def __init__(self, progress: bool) -> None:
        self._budget, self._progress = Budget(), progress
        self._folders: list[Path] = []

    def levels(self, root: Path) -> Iterator[list[Item]]:
        """The files at each depth. Those in a split's folder count as beside that folder."""
        folders = [(root, 0)]
        while folders:
            level: list[Item] = []
            deeper: list[tuple[Path, int]] = []
            for path, depth in folders:  # The list grows meanwhile.
                for below in self._list(path, level, root):
                    if depth < limits.FOLDER_DEPTH:
                        is_split = names.split_of_folder(below.name)
                        (folders if is_split else deeper).append((below, depth + 1))
            yield level
            folders = deeper

    def item(self, path: Path, *, alone: bool = False) -> Item:
        return Item(File.on_disk(path), self._budget, alone=alone, progress=self._progress)

    def beside(self, path: Path) -> list[Item]:
        try:
            others = sorted(p for p in path.parent.iterdir() if not names.is_clutter(p.name))
        except OSError:
            return []
        return [self.item(p) for p in others if p != path and sniff.by_name(p.name) in _BESIDE]

    def splits(self) -> set[str | None]:
        """Those that have a folder."""
        return {names.split_of_folder(str(path)) for path in self._folders[1:]}

    def account(self, root: Path) -> str:
        below = _some(str(path.relative_to(root)) for path in self._folders[1:])
        down = f" and, up to {limits.FOLDER_DEPTH} folders down, in {below}" if below else ""
        return f"Looked at every file in it{down}."

    def _list(self, path: Path, level: list[Item], root: Path) -> list[Path]:
        """Adds the folder's files to `level`, and returns its folders."""
        self._folders.append(path)
        try:
            with os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if path == root:
                raise unreadable(path, error) from error
            level.append(Item(File.failing(str(path), unreadable(path, error)), self._budget))
            level[-1].kind = "closed"
            return []
        below = []
        for entry in entries:
            if names.is_clutter(entry.name):
                continue
            self._budget.count_file(str(root))
            if not os.path.isdir(entry):  # noqa: PTH112
                level.append(self.item(path / entry.name))
            elif not (entry.is_symlink() and _leads_up(path / entry.name)):
                below.append(path / entry.name)
        return below


def _leads_up(link: Path) -> bool:
    """Whether following it would come back to it."""
    target = link.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in link.parents)


def _some(things: Iterable[str]) -> str:
    listed = list(things)
    return ", ".join(listed[:8]) + (f" and {len(listed) - 8:,} more" if len(listed) > 8 else "")
