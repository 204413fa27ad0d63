"""Reads copies with a file for each image and a table of labels, joined by id."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.rows import Rows
from cifarkit._reading.formats.layouts.candidate import Candidate, in_folders
from cifarkit._reading.formats.layouts.dataset_copy import ImageFilesCopy, Parts
from cifarkit._reading.formats.layouts.table_join import TableJoin, id_key
from cifarkit._reading.formats.parsing import naming, roles, tables
from cifarkit._reading.formats.parsing.class_list import ClassList
from cifarkit._reading.formats.parsing.labels import LabelColumn
from cifarkit._stored import class_lists


def copies(
    items: list[Candidate], root: str, chosen: Candidate | None = None, *, headless: bool = False
) -> tuple[list["LabelTables"], list[Candidate]]:
    """Returns the copies, and the files in none of them. `chosen` is a table the user named."""
    by_folder = in_folders(items, ["image"])
    homes: dict[str, list[TableJoin]] = defaultdict(list)
    used: set[str] = set()
    for item in [chosen] if chosen else items:
        folder = item.file.folder
        is_guess = not chosen and _is_of_guesses(item)
        if item.kind != "table" or is_guess or not _below(folder, by_folder):
            continue
        table = tables.without_header(item.content(), item.file.where) if headless else item.table()
        join = table and TableJoin(item, table, by_folder)
        if join and join.covered and (join.table.has_header or _is_of_labels(join, bool(chosen))):
            home = naming.above_split(folder, root) if naming.split_of_folder(folder) else folder
            homes[home].append(join)
            used |= {image.item.file.folder for image in join.covered}
            used = used.union(*(_below(top, by_folder) for top in join.copies))
    found = [LabelTables(home, joins, items, bool(chosen)) for home, joins in homes.items()]
    return found, [item for item in items if item.kind != "image" or item.file.folder not in used]


def _is_of_guesses(table: Candidate) -> bool:
    return bool(re.search("submission|predict", table.file.name.lower()))


def _is_of_labels(join: TableJoin, is_chosen: bool) -> bool:
    """Returns whether anything shows that a table with no header has labels, and not folds."""
    stem = join.item.file.name.rpartition(".")[0]
    is_named = roles.says_labels(stem) or naming.is_plain_split(stem.lower())
    has_classes = class_names.find_official(set(join.table.labels))
    return bool((is_chosen or is_named or has_classes) and join.matching_images(0))


def _below(top: str, folders: Iterable[str]) -> set[str]:
    return {folder for folder in folders if naming.steps(top, folder) is not None}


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
        self.is_likely, self.set_name = True, naming.set_in(home)
        self.is_fallback = not joins[0].table.has_header

    def parts(self) -> Parts:
        by_split = sorted(self._by_split.items())
        return {split: (join.table.where for join, _ in rows.values()) for split, rows in by_split}

    def left_out(self) -> list[str]:
        repeats = sorted({top for join in self._joins for top in join.copies})
        problems = [f"{top}: it repeats the ids of other images." for top in repeats]
        if count := len(self._images) - sum(map(len, self._by_split.values())):
            problems.append(f"{self.where}: {count:,} images of another split have no labels.")
        return problems

    def rows(self, split: str, *, listed: bool = True) -> list[Rows]:
        (rows,) = super().rows(split, listed=listed)
        # Where the images are in class folders too, both have to say the same.
        folders = [naming.unescaped(os.path.split(i.file.folder)[1]) for i in self._by_split[split]]
        present = set(folders)
        known = (
            rows.classes
            or class_names.find_official(present)
            or class_names.numeric_names(len(present))
        )
        number = {class_names.normalize(name): k for k, name in enumerate(known)}
        are_classes = len(present) > 1 and number.keys() >= set(map(class_names.normalize, present))
        if are_classes and not self._is_chosen:
            by_folder = {name: number[class_names.normalize(name)] for name in present}
            is_shards = not rows.classes and rows.labels.max() >= len(known)
            if not is_shards and [by_folder[name] for name in folders] != rows.labels.tolist():
                problem = f"{rows.where}: disagrees with the folders that the images are in."
                raise FormatError(problem, "Give the table's path to go by it, or move it away.")
        return [rows]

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
                    place = "" if other is join else f" of {other.table.where}"
                    clash = f"{join.describe_row(row)}, as line {other.table.lines[first]}{place}"
                    raise FormatError(f"{clash} has.", "Delete one, or give one table's path.")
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
            if _is_of_guesses(table) or naming.split_in(table.file.name) not in {None, *ours}:
                ids = tables.ids_in(table.content(), table.file.where)
                elsewhere |= {id_key(re.split(r"[/\\]", each)[-1]) for each in ids}
        lost = [
            i for i in unlisted if self._images[i].split or id_key(i.file.name) not in elsewhere
        ]
        if lost:
            where = " and ".join(join.table.where for join in self._joins)
            problem = f"{where}: has no row for {lost[0].file.where} ({len(lost):,} in all)."
            raise FormatError(problem, "Add the rows, or move those images or the table away.")
