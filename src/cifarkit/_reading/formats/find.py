"""Finds the copies of a dataset in a file or folder."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cifarkit._core.errors import NotFoundError
from cifarkit._core.system.files import DownloadedCopy, not_found_error
from cifarkit._reading.formats import swap
from cifarkit._reading.formats.file_types import FILE_TYPES
from cifarkit._reading.formats.layouts import class_folders, label_table, shards, sniff, webdataset
from cifarkit._reading.formats.layouts.array_pairs import pair_files
from cifarkit._reading.formats.layouts.candidate import ARCHIVES, Candidate
from cifarkit._reading.formats.layouts.dataset_copy import DatasetCopy
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import naming
from cifarkit._reading.formats.walk import SIDECARS, Walk, abridged_list

_ADVICE = (
    "Give binary, python, MATLAB, NumPy, torch, Parquet, Arrow, TFRecord or CSV files, or 32 x 32 "
    "images in a folder for each class or with their labels; in a folder, a .tar.gz or a .zip."
)
# The kinds of file that mean something only together with others, which may lie deeper.
_KINDS_TO_KEEP = ("image", "label", "unreadable", "unsupported", *ARCHIVES, *SIDECARS)


class NoFilesError(NotFoundError):
    """Means that an archive is intact, and holds no dataset."""


@dataclass(frozen=True)
class FoundCopy:
    """Describes a copy that has not been opened yet. An archive may hold several, or none."""

    where: str
    paths: list[Path]  # The paths to watch for a change to this copy.
    copies: Callable[[], list[DatasetCopy]]
    set_name: str | None = None  # "cifar10" or "cifar100", if its names suggest one.
    is_packed: bool = False
    is_fallback: bool = False


def find(path: Path, progress: bool, snapshot: swap.Snapshot | None = None) -> Iterator[FoundCopy]:
    """Yields the copies, likeliest first. The tree is walked only as far as the caller asks."""
    if not os.path.lexists(path):
        swap.refuse_unfinished(path.parent)
        raise not_found_error(path)
    if path.suffix == ".cifarkit":
        advice = f"To use it, set CIFARKIT_CACHE to {path.parent}."
        raise NotFoundError(f"{path}: is a set in cifarkit's cache, not a source.", advice)
    walk = Walk(progress, snapshot or swap.Snapshot())
    if os.path.isdir(path):  # noqa: PTH112
        yield from _FolderSearch(walk, path).copies()
        return
    item = walk.candidate(path, named_by_user=True)
    item.raise_if_failed()
    if item.kind == "table":
        items = [item for level in walk.levels(path.parent) for item in level]
        found, _ = label_table.copies(items, str(path.parent), item, headerless=not item.table())
        if not found:
            raise _unmatched_table_error(item, items)
        yield from map(_from_copy, found)
    else:
        yield _from_files(str(path), [item], walk.sidecars(path), str(path))


def _unmatched_table_error(table: Candidate, beside: list[Candidate]) -> NotFoundError:
    advice = "Put the label table beside the image files that it lists, or beside their folder."
    if not any(item.kind == "image" for item in beside):
        problem = "there are no image files in or below its folder"
    elif table.table():
        problem = "none of its ids is the name of an image in or below its folder"
    else:
        problem, advice = "has no header row that names its columns", "Add one such as id,label."
    return NotFoundError(f"{table.file.where}: {problem}.", advice)


def downloaded(copy: DownloadedCopy, progress: bool) -> FoundCopy:
    budget = Budget()
    budget.add_file(sum(file.size for file in copy.files), copy.where)
    items = [Candidate(file, budget, named_by_user=True, progress=progress) for file in copy.files]
    return _from_files(copy.where, items, [], copy.where)


class _FolderSearch:
    """Lists the copies in a folder by priority. The first pass sets aside what the others need."""

    def __init__(self, walk: Walk, path: Path) -> None:
        self._walk, self._path, self._root = walk, path, str(path)
        # The labels of one split's folder can be beside it.
        self._kept = walk.sidecars(path) if naming.split_of_folder(self._root) else []
        self._later: list[DatasetCopy] = []
        self._archives: list[Candidate] = []
        self._has_data = False

    def copies(self) -> Iterator[FoundCopy]:
        for level in self._walk.levels(self._path):
            yield from self._named_like_data(level)
        later = sorted([*self._later, *_image_copies(self._kept, self._root)], key=_rank)
        yield from (_from_copy(copy) for copy in later if not copy.is_fallback)
        yield from self._packed_splits()
        if not (self._has_data or any(c.looks_like_data and not c.is_fallback for c in later)):
            yield from self._other_archives()
        yield from (_from_copy(copy) for copy in later if copy.is_fallback)
        if not (self._has_data or later or self._archives):
            for item in self._kept:
                if item.kind in ("unreadable", "unsupported"):
                    item.raise_if_failed()
            searched = self._walk.describe_search(self._path)
            raise NotFoundError(f"{self._path}: no CIFAR files. {searched}", _ADVICE)

    def _named_like_data(self, level: list[Candidate]) -> Iterator[FoundCopy]:
        self._kept += [item for item in level if item.kind in _KINDS_TO_KEEP]
        lists = [item for item in self._kept if item.kind == "classes"]
        copies = shards.copies(pair_files([*dict.fromkeys(level + lists)], []), self._root)
        packed = [item for item in level if item.kind in ARCHIVES]
        level.clear()  # With the popping below, this frees a rejected copy's arrays.
        while copies:
            if copies[0].looks_like_data and not copies[0].is_fallback:
                self._has_data = True
                yield _from_copy(copies.pop(0))
            else:
                self._later.append(copies.pop(0))
        for item in packed:
            if naming.set_in(item.file.name) and not (_split_of(item) or _is_part(item)):
                self._has_data = True
                yield _from_files(item.file.where, [item], [], self._root)
            else:
                self._archives.append(item)

    def _packed_splits(self) -> Iterator[FoundCopy]:
        unpacked = self._walk.splits_with_folders()
        if packed := [item for item in self._archives if _split_of(item) not in {None, *unpacked}]:
            yield self._from_archives(self._root, packed)

    def _other_archives(self) -> Iterator[FoundCopy]:
        """Yields archives with other names, which in a folder of downloads could be anything."""
        others = [item for item in self._archives if not _split_of(item)]
        if parts := list(filter(_is_part, others)):
            yield self._from_archives(self._root, parts)
        yield from (self._from_archives(i.file.where, [i]) for i in others if not _is_part(i))

    def _from_archives(self, where: str, archives: list[Candidate]) -> FoundCopy:
        sidecars = [item for item in self._kept if item.kind in SIDECARS]
        return _from_files(where, archives, sidecars, self._root)


def _split_of(archive: Candidate) -> str | None:
    return naming.split_of_folder(archive.file.where)


def _is_part(archive: Candidate) -> bool:
    """Returns whether it may be one of several: a numbered tar, or a gzipped shard."""
    name = archive.file.name
    return naming.is_packed_part(name) or sniff.by_name(name) in FILE_TYPES


def _rank(copy: DatasetCopy) -> tuple[bool, bool]:
    return copy.is_fallback, not copy.looks_like_data


def _from_copy(copy: DatasetCopy) -> FoundCopy:
    return FoundCopy(copy.where, copy.paths, lambda: [copy], copy.set_name, False, copy.is_fallback)


def _from_files(
    where: str, given: list[Candidate], beside: list[Candidate], root: str
) -> FoundCopy:
    files = given + [item for item in beside if item.kind in FILE_TYPES]
    paths = [path for item in files for path in item.paths]
    set_name, is_packed = naming.set_in(given[0].file.name), given[0].kind in ARCHIVES
    return FoundCopy(where, paths, partial(_open, where, given, beside, root), set_name, is_packed)


def _open(
    where: str, given: list[Candidate], beside: list[Candidate], root: str
) -> list[DatasetCopy]:
    items = []
    for item in given:
        item.raise_if_failed()
        items += item.members() if item.kind in ARCHIVES else [item]
    lists = [item for item in beside if item.kind == "classes"]
    of_shards = shards.copies(pair_files(items, beside) + lists, root)
    if found := [*of_shards, *_image_copies(items + beside, root)]:
        return sorted(found, key=_rank)
    for item in items:
        if item.kind in (*ARCHIVES, "unsupported") or item.file.where == where.removesuffix(".gz"):
            item.raise_if_failed()
    if [item.kind for item in items] == ["npy"]:
        items[0].decode()  # This raises an error that says what the array lacks.
    held = abridged_list(item.file.name for item in items) or "nothing"
    raise NoFilesError(f"{where}: holds no CIFAR files, but {held}.", _ADVICE)


def _image_copies(items: list[Candidate], root: str) -> list[DatasetCopy]:
    """Tries each way to label image files in turn, on the files that earlier ways have left."""
    with_tables, items = label_table.copies(items, root)
    with_label_files, items = webdataset.copies(items, root)
    in_folders = map(class_folders.label_by_file_names, class_folders.copies(items, root))
    labelled = [copy for copy in in_folders if copy.labelled_splits()]
    taken = {item for copy in labelled for some in copy.folders.values() for item in some}
    items = [item for item in items if item not in taken]
    with_bare_tables, items = label_table.copies(items, root, headerless=True)
    unlabelled = class_folders.copies(items, root)
    return [*with_tables, *with_label_files, *labelled, *with_bare_tables, *unlabelled]
