"""Matches the rows of a label table with image files, by their ids."""

import os
import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from cifarkit._core.errors import FormatError
from cifarkit._reading.formats.layouts import sniff
from cifarkit._reading.formats.layouts.candidate import Candidate
from cifarkit._reading.formats.parsing import naming, text
from cifarkit._reading.formats.parsing.tables import Table


class LocatedImage(NamedTuple):
    """Holds an image file, with what its place in the tree says about it."""

    item: Candidate
    top: str  # The folder below the table's that it is in, or the table's own.
    split: str | None


class TableJoin:
    """Matches the rows of one table with the images in and below its folder."""

    def __init__(
        self, item: Candidate, table: Table, by_folder: dict[str, list[Candidate]]
    ) -> None:
        self.item, self.table = item, table
        folder = item.file.folder
        self.split = naming.split_in(item.file.name) or naming.split_of_folder(folder)
        # A validation table may list a part of train/, but test labels never fit train/1.png.
        suited = {None, self.split, "train" if self.split == "validation" else None}
        labels = set(table.labels)
        self.images: dict[str, list[LocatedImage]] = defaultdict(list)
        for below, items in by_folder.items():
            if (steps := naming.steps(folder, below)) is not None:
                top = os.path.join(folder, *steps[:1])  # noqa: PTH118
                # In CIFAR-100's class folders, "train" is a label.
                split = next((s for step in steps[:2] if (s := naming.split_in(step))), None)
                split = None if len(steps) == 1 and steps[0] in labels else split
                if self.split is None or split in suited:
                    for each in items:
                        self.images[id_key(each.file.name)].append(LocatedImage(each, top, split))
        self.copies = self._set_copies_aside()
        self._by_ending: dict[int, dict[tuple[str, ...], list[LocatedImage]]] = {}
        self._matches: dict[tuple[str, str, str | None], list[LocatedImage]] = {}

    def matching_images(self, row: int) -> list[LocatedImage]:
        if (query := self._query(row)) not in self._matches:
            folder, key, split = query
            found = self.images.get(key, [])
            if folder and len(found) > 1:
                found = self._ending_with(*folder.split("/"), key)
            self._matches[query] = [i for i in found if split and i.split == split] or found
        return self._matches[query]

    def _query(self, row: int) -> tuple[str, str, str | None]:
        """Returns the folder that a row's id has, if any, its key, and the row's split."""
        folder, _, name = self.table.ids[row].replace("\\", "/").removeprefix("./").rpartition("/")
        return folder, id_key(name), self.split_of(row)

    def _ending_with(self, *steps: str) -> list[LocatedImage]:
        """Returns the images whose path ends with these folders and this key."""
        if (depth := len(steps) - 1) not in self._by_ending:
            index = self._by_ending[depth] = defaultdict(list)
            for key, images in self.images.items():
                for image in images:
                    folders = image.item.file.folder.replace("\\", "/").split("/")
                    index[*folders[-depth:], key].append(image)
        return self._by_ending[depth].get(steps, [])

    def _set_copies_aside(self) -> set[str]:
        """Drops, and returns, the top folders that repeat deeper down what one folder holds flat.

        Dive into Deep Learning copies Kaggle's train/1.png to train_valid_test/train/cat/1.png.
        """
        queries = set(map(self._query, range(len(self.table.ids))))
        if any(folder for folder, _, _ in queries):
            return set()
        found = [self.images.get(key, []) for key in {key for _, key, _ in queries}]
        flat = [{i.top for i in some if i.item.file.folder == i.top} for some in found]
        if not flat or len(flat[0]) != 1 or any(tops != flat[0] for tops in flat):
            return set()
        copies = {image.top for some in found for image in some} - flat[0]
        for key, some in self.images.items():
            self.images[key] = [image for image in some if image.top not in copies]
        return copies

    def split_of(self, row: int) -> str | None:
        cell = self.table.splits[row] if self.table.splits else None
        return (naming.split_in(cell) or cell) if cell else self.split

    @cached_property
    def covered(self) -> list[LocatedImage]:
        """Lists the images in each top folder that the table has a row for."""
        distinct = {self._query(row): row for row in range(len(self.table.ids))}
        tops = {image.top for row in distinct.values() for image in self.matching_images(row)}
        return [image for some in self.images.values() for image in some if image.top in tops]

    def image(self, row: int) -> LocatedImage:
        if not (matches := self.matching_images(row)):
            problem = f"{self.describe_row(row)}, but no image has."
            raise FormatError(problem, "Restore it, or delete the line.")
        if len(matches) > 1:
            one, other = (image.item.file.where for image in matches[:2])
            problem = f"{self.describe_row(row)}, which fits both {one} and {other}."
            raise FormatError(problem, "Use paths as ids, or put the split in the table's name.")
        return matches[0]

    def describe_row(self, row: int) -> str:
        table = self.table
        return f"{table.where}: {table.unit} {table.lines[row]} has the id {table.ids[row]!r}"


def id_key(name: str) -> str:
    stem = name.rpartition(".")[0] if sniff.by_name(name) == "image" else name
    # A bare 1e3 is more likely a short hash than a number that a spreadsheet has rewritten.
    number = None if re.fullmatch(r"(?i)\d+e\d+", stem) else text.whole_number(stem)
    return stem.casefold() if number is None else str(number)
