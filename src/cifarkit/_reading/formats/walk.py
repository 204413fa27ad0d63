"""Lists the files in a tree, level by level, and skips clutter such as hidden files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from cifarkit._core.errors import raise_if_shortage
from cifarkit._core.system.files import File, unreadable_error
from cifarkit._reading.formats import limits, swap
from cifarkit._reading.formats.layouts import sniff
from cifarkit._reading.formats.layouts.array_pairs import may_complete
from cifarkit._reading.formats.layouts.candidate import Candidate
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import naming

SIDECARS = ("classes", "table")  # The kinds of file that describe the data in other files.


class Walk:
    """Lists one tree, and remembers what it has seen for the error if that has no dataset."""

    def __init__(self, progress: bool, snapshot: swap.Snapshot) -> None:
        self._budget, self._progress, self._snapshot = Budget(), progress, snapshot
        self._names: dict[str, None] = {}  # Of the files that it has met.
        self._folders: list[Path] = []

    def levels(self, root: Path) -> Iterator[list[Candidate]]:
        """Yields the files at each depth. Those in a split's folder count as beside that folder."""
        folders = [(root, 0)]
        while folders:
            level: list[Candidate] = []
            deeper: list[tuple[Path, int]] = []
            for path, depth in folders:  # The loop appends to this list.
                for below in self._list(path, level, root):
                    if depth < limits.FOLDER_DEPTH:
                        is_split = naming.split_of_folder(below.name)
                        (folders if is_split else deeper).append((below, depth + 1))
            yield level
            folders = deeper

    def candidate(self, path: Path, *, named_by_user: bool = False) -> Candidate:
        file = File.on_disk(path)
        return Candidate(file, self._budget, named_by_user=named_by_user, progress=self._progress)

    def sidecars(self, path: Path) -> list[Candidate]:
        """Returns the class lists and label tables beside `path` and, for an array, the arrays."""
        try:
            others = sorted(path.parent.iterdir())
        except OSError as error:
            raise_if_shortage(error)
            return []
        self._snapshot.record(path.parent, (other.name for other in others))
        others = [other for other in others if other != path and not naming.is_clutter(other.name)]
        kept = (o for o in others if sniff.by_name(o.name) in SIDECARS or may_complete(path, o))
        return list(map(self.candidate, kept))

    def splits_with_folders(self) -> set[str | None]:
        """Returns the splits for which the walk has met a folder."""
        return {naming.split_of_folder(str(path)) for path in self._folders[1:]}

    def describe_search(self, root: Path) -> str:
        below = abridged_list(str(path.relative_to(root)) for path in self._folders[1:])
        down = f" and, up to {limits.FOLDER_DEPTH} folders down, in {below}" if below else ""
        seen = f" Cannot read {abridged_list(self._names)} as data." if self._names else ""
        return f"Looked at every file in it{down}.{seen}"

    def _list(self, path: Path, level: list[Candidate], root: Path) -> list[Path]:
        """Adds the folder's files to `level`, and returns its folders."""
        self._folders.append(path)
        try:
            with os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            failure = unreadable_error(path, error)
            if path == root:
                raise failure from error
            level.append(Candidate(File.failing(str(path), failure), self._budget))
            level[-1].kind = "unreadable"  # Even if it is named like a file.
            return []
        self._snapshot.record(path, (entry.name for entry in entries))
        below = []
        for entry in entries:
            if naming.is_clutter(entry.name):
                continue
            self._budget.count_file(str(root))
            if not os.path.isdir(entry):  # noqa: PTH112
                level.append(self.candidate(path / entry.name))
                self._names[entry.name] = None
            elif not (entry.is_symlink() and _leads_up(path / entry.name)):
                below.append(path / entry.name)
        return below


def _leads_up(link: Path) -> bool:
    """Returns whether following the link would lead back to it, in a loop."""
    target = link.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in link.parents)


def abridged_list(things: Iterable[str]) -> str:
    listed = list(things)
    return ", ".join(listed[:8]) + (f" and {len(listed) - 8:,} more" if len(listed) > 8 else "")
