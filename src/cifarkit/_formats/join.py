"""Gives each image the label of the table's row that has its id. The order of neither matters."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cifarkit._core import classes
from cifarkit._core.errors import FormatError
from cifarkit._formats import sniff
from cifarkit._formats.item import Item
from cifarkit._formats.labels import Column
from cifarkit._formats.text import Table

_NUMBER = re.compile(r"([0-9]{1,18})(\.0+)?")  # As a spreadsheet may have rewritten it.


@dataclass(frozen=True)
class Join:
    where: str
    cells: dict[Item, str]

    def has(self, item: Item) -> bool:
        return item in self.cells

    def column(self, items: list[Item]) -> Column:
        if absent := [item for item in items if item not in self.cells]:
            raise FormatError(
                f"{self.where}: has no row for {absent[0].file.where} ({len(absent):,} in all).",
                "Add the rows, or move those images away.",
            )
        cells = [self.cells[item] for item in items]
        numbers = {cell: _NUMBER.fullmatch(cell.removeprefix("-")) for cell in set(cells)}
        if all(numbers.values()):
            return Column(self.where, np.array([int(cell.partition(".")[0]) for cell in cells]))
        return Column.of_names(self.where, cells)

    def refuse_unless_like(self, folders: list[str], items: list[Item]) -> None:
        """Where there are class folders too, both have to group the images alike."""
        cells = [classes.plain(self.cells.get(item, "")) for item in items]
        pairs = set(zip(map(classes.plain, folders), cells, strict=True))
        left, right = map(set, zip(*pairs, strict=True))
        renamed = any(folder != cell and cell in left for folder, cell in pairs)
        if renamed or not len(pairs) == len(left) == len(right):
            raise FormatError(
                f"{self.where}: disagrees with the folders that the images are in.",
                "Give the table's path to go by the table, or move it away to go by the folders.",
            )


def join(table: Table, items: list[Item]) -> tuple[Join | None, Join | None]:
    """For the labels and the coarse labels, as far as the table has them."""
    by_key: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        by_key[_key(item.file.name)].append(item)
    rows: dict[Item, int] = {}
    for row, text in enumerate(table.ids):
        folder, _, name = text.replace("\\", "/").removeprefix("./").rpartition("/")
        fitting = by_key.get(_key(name), [])
        if folder and len(fitting) > 1:
            fitting = [
                i for i in fitting if i.file.folder.replace("\\", "/").endswith(f"/{folder}")
            ]
        at = f"{table.where}: line {table.lines[row]} has the id {text!r}"
        if not fitting:
            raise FormatError(f"{at}, but no image has.", "Restore the image, or delete the line.")
        if len(fitting) > 1:
            raise FormatError(
                f"{at}, which fits both {fitting[0].file.where} and {fitting[1].file.where}.",
                "Put the split in the table's name, as in train_labels.csv, or use paths as ids.",
            )
        if (first := rows.setdefault(fitting[0], row)) != row:
            raise FormatError(f"{at}, as line {table.lines[first]} has.", "Delete one of them.")
    labels, coarse = (
        Join(table.where, {item: cells[row] for item, row in rows.items()}) if cells else None
        for cells in (table.labels, table.coarse)
    )
    return labels, coarse


def _key(name: str) -> str:
    stem = name.rpartition(".")[0] if sniff.by_name(name) == "image" else name
    number = _NUMBER.fullmatch(stem)
    return str(int(number[1])) if number else stem.casefold()
