"""Reads copies with a file for each image and a table of labels, which are joined by id."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from cifarkit._core.arrays import LabelledImages
from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._reading.formats.layouts import sniff
from cifarkit._reading.formats.layouts.candidate import Candidate, in_folders
from cifarkit._reading.formats.layouts.dataset_copy import ImageFilesCopy, SplitPaths
from cifarkit._reading.formats.parsing import naming, roles, tables, text
from cifarkit._reading.formats.parsing.class_list import ClassList
from cifarkit._reading.formats.parsing.labels import LabelColumn
from cifarkit._reading.formats.parsing.tables import LabelTable
from cifarkit._stored import class_lists


class LocatedImage(NamedTuple):
    """Holds an image file, with what its place in the tree says about it."""

    item: Candidate
    top: str  # The folder below the table's that it is in, or the table's own.
    split: str | None


class TableJoin:
    """Matches the rows of one table with the images in and below its folder."""

    def __init__(
        self, item: Candidate, table: LabelTable, by_folder: dict[str, list[Candidate]]
    ) -> None:
        self.item, self.table = item, table
        folder = item.file.folder
        self.split = naming.split_in(item.file.name) or naming.split_of_folder(folder)
        # A validation table may list a part of train/, but test labels never fit train/1.png.
        suited = {None, self.split, "train" if self.split == "validation" else None}
        labels = set(table.labels)
        self.images: dict[str, list[LocatedImage]] = defaultdict(list)
        for below, items in by_folder.items():
            if (parts := naming.path_below(folder, below)) is not None:
                top = os.path.join(folder, *parts[:1])  # noqa: PTH118
                # In CIFAR-100's class folders, "train" is a label.
                split = next((s for part in parts[:2] if (s := naming.split_in(part))), None)
                split = None if len(parts) == 1 and parts[0] in labels else split
                if self.split is None or split in suited:
                    for each in items:
                        self.images[id_key(each.file.name)].append(LocatedImage(each, top, split))
        self.copies = self._drop_repeated_folders()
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

    def _ending_with(self, *parts: str) -> list[LocatedImage]:
        """Returns the images whose path ends with these folders and this key."""
        if (depth := len(parts) - 1) not in self._by_ending:
            index = self._by_ending[depth] = defaultdict(list)
            for key, images in self.images.items():
                for image in images:
                    folders = image.item.file.folder.replace("\\", "/").split("/")
                    index[*folders[-depth:], key].append(image)
        return self._by_ending[depth].get(parts, [])

    def _drop_repeated_folders(self) -> set[str]:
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
            problem = f"{self.describe_row(row)}, but no image has that id."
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


def copies(
    items: list[Candidate], root: str, chosen: Candidate | None = None, *, headerless: bool = False
) -> tuple[list["LabelTables"], list[Candidate]]:
    """Returns the copies, and the files in none of them. `chosen` is a table the user named."""
    by_folder = in_folders(items, ["image"])
    homes: dict[str, list[TableJoin]] = defaultdict(list)
    used: set[str] = set()
    for item in [chosen] if chosen else items:
        folder = item.file.folder
        is_prediction = not chosen and _holds_predictions(item)
        if item.kind != "table" or is_prediction or not _below(folder, by_folder):
            continue
        where = item.file.where
        table = tables.without_header(item.content(), where) if headerless else item.table()
        join = table and TableJoin(item, table, by_folder)
        if join and join.covered and (join.table.has_header or _holds_labels(join, bool(chosen))):
            homes[naming.home_of(folder, root)].append(join)
            used |= {image.item.file.folder for image in join.covered}
            used = used.union(*(_below(top, by_folder) for top in join.copies))
    found = [LabelTables(home, joins, items, bool(chosen)) for home, joins in homes.items()]
    return found, [item for item in items if item.kind != "image" or item.file.folder not in used]


def _holds_predictions(table: Candidate) -> bool:
    return bool(re.search("submission|predict", table.file.name.lower()))


def _holds_labels(join: TableJoin, is_chosen: bool) -> bool:
    """Returns whether anything shows that a table with no header has labels, and not folds."""
    stem = join.item.file.name.rpartition(".")[0]
    is_named = roles.means_labels(stem) or naming.is_plain_split(stem.lower())
    has_classes = class_names.find_official(set(join.table.labels))
    return bool((is_chosen or is_named or has_classes) and join.matching_images(0))


def _below(top: str, folders: Iterable[str]) -> set[str]:
    return {folder for folder in folders if naming.path_below(top, folder) is not None}


class LabelTables(ImageFilesCopy):
    format = "images with a table"

    def __init__(
        self, home: str, joins: list[TableJoin], items: list[Candidate], is_chosen: bool
    ) -> None:
        self.where, self._joins, self._is_chosen = home, joins, is_chosen
        folders = {home, *(join.item.file.folder for join in joins)}
        self._lists = [i for i in items if i.kind == "classes" and i.file.folder in folders]
        self._tables = [i for i in items if i.kind == "table" and i.file.folder in folders]
        self._images = {image.item: image for join in joins for image in join.covered}
        self.paths = [path for join in joins for path in join.item.paths]
        self.paths += {path.parent for item in self._images for path in item.paths}
        self.looks_like_data, self.set_name = True, naming.set_in(home)
        self.is_fallback = not joins[0].table.has_header

    def parts(self) -> SplitPaths:
        by_split = sorted(self._by_split.items())
        return {split: (join.table.where for join, _ in rows.values()) for split, rows in by_split}

    def left_out(self) -> list[str]:
        repeats = sorted({top for join in self._joins for top in join.copies})
        problems = [f"{top}: it repeats the ids of other images." for top in repeats]
        if count := len(self._images) - sum(map(len, self._by_split.values())):
            problems.append(f"{self.where}: {count:,} images of another split have no labels.")
        return problems

    def read_split(self, split: str, *, listed: bool = True) -> list[LabelledImages]:
        (data,) = super().read_split(split, listed=listed)
        # Where the images are in class folders too, both have to say the same.
        names = (os.path.split(item.file.folder)[1] for item in self._by_split[split])
        folders = list(map(naming.percent_decode, names))
        present = set(folders)
        known = data.classes or class_names.find_official(present)
        known = known or class_names.numeric_names(len(present))
        number = {class_names.normalize(name): k for k, name in enumerate(known)}
        are_classes = len(present) > 1 and number.keys() >= set(map(class_names.normalize, present))
        if are_classes and not self._is_chosen:
            by_folder = {name: number[class_names.normalize(name)] for name in present}
            is_shards = not data.classes and data.labels.max() >= len(known)
            if not is_shards and [by_folder[name] for name in folders] != data.labels.tolist():
                problem = f"{data.where}: disagrees with the folders that the images are in."
                raise FormatError(
                    problem, "Give the table's path to use its labels, or move it away."
                )
        return [data]

    def _image_files(self, split: str) -> list[Candidate]:
        return list(self._by_split[split])

    def _columns(self, split: str) -> list[tuple[LabelColumn, LabelColumn | None]]:
        rows = [(join.table, row) for join, row in self._by_split[split].values()]
        where = rows[0][0].where
        coarse = [table.coarse[row] for table, row in rows if table.coarse]
        labels = LabelColumn.of_cells(where, [table.labels[row] for table, row in rows])
        return [(labels, LabelColumn.of_cells(where, coarse) if len(coarse) == len(rows) else None)]

    def _is_export(self, name: str, listed: ClassList) -> bool:
        found = ((join.item.file.name, join.split, bool(join.table.coarse)) for join in self._joins)
        return all(class_lists.is_exported_table(*table) for table in found)

    @cached_property
    def _by_split(self) -> dict[str, dict[Candidate, tuple[TableJoin, int]]]:
        """Maps each split's images, in the order of their names, to their table and row."""
        rows: dict[Candidate, tuple[TableJoin, int]] = {}
        for join in self._joins:
            for row in range(len(join.table.ids)):
                other, first = rows.setdefault(join.image(row).item, (join, row))
                if (other, first) != (join, row):
                    in_table = "" if other is join else f" of {other.table.where}"
                    clash = f"{join.describe_row(row)}, as line {other.table.lines[first]}"
                    advice = "Delete one, or give one table's path."
                    raise FormatError(f"{clash}{in_table} has.", advice)
        self._refuse_unlisted([item for item in self._images if item not in rows])
        by_split: dict[str, dict[Candidate, tuple[TableJoin, int]]] = defaultdict(dict)
        for item in sorted(rows, key=lambda item: naming.natural_key(item.file.name)):
            join, row = rows[item]
            split = join.split_of(row) or self._images[item].split or naming.UNSPLIT
            by_split[split][item] = join, row
        return by_split

    def _refuse_unlisted(self, unlisted: list[Candidate]) -> None:
        """Raises for images with no row, unless the table of another split lists them."""
        ours = {join.split for join in self._joins}
        elsewhere: set[str] = set()
        for table in self._tables if unlisted and None not in ours else ():
            if _holds_predictions(table) or naming.split_in(table.file.name) not in {None, *ours}:
                ids = tables.ids_in(table.content(), table.file.where)
                elsewhere |= {id_key(re.split(r"[/\\]", each)[-1]) for each in ids}
        lost = [
            i for i in unlisted if self._images[i].split or id_key(i.file.name) not in elsewhere
        ]
        if lost:
            where = " and ".join(join.table.where for join in self._joins)
            problem = f"{where}: has no row for {lost[0].file.where} ({len(lost):,} in all)."
            raise FormatError(problem, "Add the rows, or move those images or the table away.")
