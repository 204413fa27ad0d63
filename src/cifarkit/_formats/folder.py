"""Editions with a file for each image: in a folder for each class, or with a table of labels."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from cifarkit._core import catalog, classes
from cifarkit._core.errors import REPLACE_IT, FormatError
from cifarkit._core.files import Create
from cifarkit._core.rows import IMAGE_SHAPE, Bytes, Rows
from cifarkit._formats import images, join, names, sniff, text
from cifarkit._formats.edition import Edition
from cifarkit._formats.item import Item
from cifarkit._formats.labels import Column, Piece

_UNSPLIT = "images"
_UNSAFE = re.compile(
    r'(?i)[\0-\x1f\x7f%/\\:*?"<>|]|^[. _]|[. ~]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).'
    r"|^(?=thumbs\.db$|desktop\.ini$)."
)


class Place(NamedTuple):
    """What the path of a folder of images says."""

    home: str
    top: str  # The folder of its split.
    split: str
    label: str | None = None
    superclass: str | None = None


def editions(items: list[Item], root: str, chosen: Item | None = None) -> list["Folders"]:
    """`chosen` is a label table that the user named."""
    by_folder: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        if item.kind == "image":
            by_folder[item.file.folder].append(item)
    tables = [chosen] if chosen else [item for item in items if item.kind == "table"]
    has_list = any(item.kind == "classes" for item in items)
    # CIFAR-100 has a class "train", so a split's name counts only among others of its kind.
    with_classes = {os.path.split(f)[0] for f in by_folder if not names.split_of_folder(f)}
    flat = {root, *(table.file.folder for table in tables if "label" in table.file.name.lower())}

    homes: dict[str, dict[Place, list[Item]]] = defaultdict(dict)
    for folder, inside in by_folder.items():
        parent = os.path.split(folder)[0]
        is_class = (
            parent in with_classes
            or _is_superclass(parent)
            or (has_list and names.split_of_folder(parent))
        )
        place = _place(folder, root, is_class=bool(is_class) and folder not in flat)
        homes[place.home].setdefault(place, []).extend(inside)
    return [Folders(home, places, items, tables, bool(chosen)) for home, places in homes.items()]


def _is_superclass(folder: str) -> bool:
    superclasses = catalog.ENTRIES["cifar100"].superclasses
    return bool(classes.numbers_in(superclasses, [os.path.split(folder)[1]]))


def _place(folder: str, root: str, *, is_class: bool) -> Place:
    label = superclass = None
    if is_class:
        folder, label = os.path.split(folder)
        above, name = os.path.split(folder)
        if folder != root and _is_superclass(folder) and classes.official([label]):
            folder, superclass = above, name
    split = names.split_of_folder(folder)
    home = names.above_split(folder, root) if split else folder
    return Place(home, folder, split or _UNSPLIT, label and unquote(label), superclass)


class Folders(Edition):
    format = "folder"

    def __init__(
        self,
        home: str,
        places: dict[Place, list[Item]],
        others: list[Item],
        tables: list[Item],
        table_chosen: bool,
    ) -> None:
        self.where, self._places, self._others = home, places, others
        near = {home, *(place.top for place in places)}
        if names.split_of_folder(home):  # As in train.zip/train.
            near.add(os.path.split(home)[0])
        folders = {items[0].file.folder for items in places.values()}
        self._lists = [i for i in others if i.kind == "classes" and i.file.folder in near]
        self._tables = [
            table
            for table in tables
            if table.file.folder in near | folders and "submission" not in table.file.name.lower()
        ]
        self._table_chosen = table_chosen
        self._joined = cache(self._join)
        on_disk = [i.file.path.parent for i, *_ in places.values() if i.file.path]
        self.paths: list[Path] = on_disk + [i.file.path for i in self._tables if i.file.path]
        self.is_likely = any(place.split != _UNSPLIT for place in places)
        self.set_name = names.set_in(home)

    def splits(self) -> list[str]:
        return sorted({place.split for place in self._places})

    def labelled_splits(self) -> list[str]:
        return [s for s in self.splits() if self._has_class_folders(s) or self._from_table(s, 0)]

    def probe(self) -> None:
        split = (self.labelled_splits() or self.splits())[0]
        _decoded([item for _, item in self._files(split)[:1]])
        self._columns(split)

    def _pieces(self, split: str) -> list[Piece]:
        ((labels, coarse),) = self._columns(split)
        self._refuse_strays(split)
        pixels, lossy = _decoded([item for _, item in self._files(split)])
        return [Piece(pixels, labels, coarse, lossy=lossy)]

    def _files(self, split: str) -> list[tuple[Place, Item]]:
        """By name, where that numbers them across the folders; or else folder by folder."""
        files = [
            (p, item) for p, items in self._places.items() if p.split == split for item in items
        ]
        stems = [item.file.name.partition(".")[0] for _, item in files]
        if all(map(str.isdecimal, stems)) and len(set(stems)) == len(stems):
            return [files[k] for k in sorted(range(len(files)), key=lambda k: int(stems[k]))]
        return sorted(files, key=lambda f: (f[0].label or "", names.natural(f[1].file.name)))

    def _columns(self, split: str) -> list[tuple[Column, Column | None]]:
        files = self._files(split)
        where = files[0][0].top
        labels, coarse = (self._from_table(split, level) for level in (0, 1))
        if self._has_class_folders(split):
            if loose := [item for place, item in files if place.label is None]:
                raise FormatError(
                    f"{loose[0].file.where}: is in no class's folder.", "Move it into one, or away."
                )
            by_folder = [str(place.label) for place, _ in files]
            if labels and len({place.label for place, _ in files}) > 1:
                labels.refuse_unless_like(by_folder, [item for _, item in files])
            fine = (
                labels.column([i for _, i in files])
                if labels
                else Column.of_names(where, by_folder)
            )
        elif labels:
            fine = labels.column([item for _, item in files])
        else:
            raise self._unlabelled(split, where, len(files))
        if coarse:
            return [(fine, coarse.column([item for _, item in files]))]
        above = [place.superclass for place, _ in files if place.superclass]
        return [(fine, Column.of_names(where, above) if len(above) == len(files) else None)]

    def _has_class_folders(self, split: str) -> bool:
        """One folder alone, such as "images", is a class only if a list of classes may say so."""
        labels = {place.label for place in self._places if place.label}
        is_known = len(labels) > 1 or self._lists or classes.official(labels)
        has_some = any(place.label for place in self._places if place.split == split)
        return has_some and bool(is_known) and not self._table_chosen

    def _from_table(self, split: str, level: int) -> join.Join | None:
        found = []
        for item in self._tables:
            file = item.file
            its_split = names.split_in(file.name) or names.split_of_folder(file.folder)
            its_split = its_split if its_split in self.splits() or self.is_likely else None
            if self._has_class_folders(split) and "label" not in file.name.lower():
                continue
            joins = self._joined(item, its_split) if its_split in (None, split) else (None, None)
            if (joined := joins[level]) and any(map(joined.has, self._items(split))):
                found.append(joined)
        if len(found) > 1:
            raise FormatError(
                f"{' and '.join(each.where for each in found)}: label the same images.",
                "Give the path of the right one.",
            )
        return found[0] if found else None

    def _join(self, item: Item, split: str | None) -> tuple[join.Join | None, join.Join | None]:
        table = item.table()
        return join.join(table, list(self._items(split))) if table else (None, None)

    def _items(self, split: str | None) -> Iterator[Item]:
        return (i for p, items in self._places.items() if split in (None, p.split) for i in items)

    def _refuse_strays(self, split: str) -> None:
        """Images deeper down, or a folder that cannot be listed, would be rows lost in silence."""
        inside = tuple(
            {p.top + sep for p in self._places if p.split == split for sep in ("/", os.sep)}
        )
        ours = set(self._items(None))
        for item in self._others:
            if (
                item.kind in ("image", "closed")
                and item.file.where.startswith(inside)
                and item not in ours
            ):
                item.check()
                raise FormatError(
                    f"{item.file.where}: lies deeper than other images, so its class is unclear.",
                    "Put each image right in its class's folder, or give the folder that you mean.",
                )

    def _unlabelled(self, split: str, where: str, count: int) -> FormatError:
        if split == "test":
            return FormatError(
                f"{where}: its {count:,} images have no labels. Kaggle's test folder is like that: "
                "it is unlabelled and mostly decoys, not the CIFAR test set.",
                "Take the test split from cifarkit.load(), or from another copy.",
            )
        tried = "".join(f" {t.file.name} has no header row for them." for t in self._tables)
        return FormatError(
            f"{where}: its {count:,} images have no labels.{tried}",
            "Put them in a folder for each class, or add a labels.csv with the header id,label.",
        )


def _decoded(items: list[Item]) -> tuple[Bytes, str | None]:
    pixels = np.empty((len(items), *IMAGE_SHAPE), np.uint8)
    try:
        return pixels, images.decode((item.image() for item in items), pixels)[1]
    except images.UndecodableError as error:
        item = items[error.row]
        sniff.refuse_unusable(item.image()[: sniff.HEAD], 1, item.file.where, "image")
        raise FormatError(f"{item.file.where}: {error.problem}.", REPLACE_IT) from error


def write(rows: Rows, split: str, create: Create) -> None:
    """A class with no image gets no folder: torchvision's ImageFolder refuses an empty one."""
    folders = [_UNSAFE.sub(lambda mark: f"%{ord(mark[0]):02X}", name) for name in rows.classes]
    fit = all(0 < len(name.encode()) < 256 for name in folders)
    if not (fit and len(set(map(classes.plain, folders))) == len(folders) and len(rows)):
        raise FormatError(
            "A folder for each class needs at least one image, and class names of 1 to 255 bytes "
            "that differ in more than letter case and spacing.",
            "Write Parquet, python or npz.",
        )
    files = [f"{row:0{len(str(len(rows) - 1))}}.png" for row in range(len(rows))]
    for name, label, content in zip(files, rows.labels, images.encode(rows.images), strict=True):
        with create(f"{split}/{folders[label]}/{name}") as out:
            out.write(content)
    if rows.coarse is not None:
        # Numbers, so that no class name can be taken for a spreadsheet's formula.
        lines = [
            f"{name},{label}\n".encode() for name, label in zip(files, rows.coarse, strict=True)
        ]
        with create(f"{split}_coarse_labels.csv") as out:
            out.writelines([b"file,coarse_label\n", *lines])


def encode_classes(rows: Rows) -> dict[str, bytes]:
    lists = {"classes.txt": rows.classes, "coarse_classes.txt": rows.coarse_classes}
    return {name: text.encode_classes(listed) for name, listed in lists.items() if listed}
