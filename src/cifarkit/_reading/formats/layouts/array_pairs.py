"""Joins each file that has only images with the file of labels that lies beside it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cifarkit._core.errors import CifarError
from cifarkit._reading.formats.file_types import npy
from cifarkit._reading.formats.layouts import sniff
from cifarkit._reading.formats.layouts.candidate import Candidate, in_folders
from cifarkit._reading.formats.parsing import fields, pairing, pixels, roles
from cifarkit._reading.formats.parsing.labels import DecodedImages, refuse_disagreement

# Such a file must be read in full to see what it holds, so these are paired by name alone.
_PICKLED = ("torch", "python")

Shapes = dict[Candidate, tuple[int, ...] | None]  # None where it is not known.


def pair_files(items: list[Candidate], beside: list[Candidate]) -> list[Candidate]:
    """Returns the items with a pair for each array of images, and without the other arrays."""
    found: dict[Candidate, Candidate | None] = {}
    for images, shapes in _groups(items + beside):
        found |= dict.fromkeys(shapes) | {item: ArrayPair(item, images, shapes) for item in images}
    return list(filter(None, (found.get(item, item) for item in items)))


def may_complete(path: Path, other: Path) -> bool:
    """Returns whether, by their names, the other file may hold this one's labels or classes."""
    kind = sniff.by_name(path.name)
    has_matching_name = kind in _PICKLED and pairing.names_match(path.stem, other.stem)
    return sniff.by_name(other.name) == kind and (kind == "npy" or has_matching_name)


def _groups(items: list[Candidate]) -> Iterator[tuple[list[Candidate], Shapes]]:
    """Yields the files that may belong together: those with images, and then all of them."""
    for files in in_folders(items, ["npy"]).values():
        shapes = {item: _shape(item) for item in files}
        yield [item for item in files if _may_be_images(item, shapes)], shapes
    alike = defaultdict(list)
    for item in (item for item in items if item.kind in _PICKLED):
        alike[item.file.folder, item.kind, roles.qualifiers(_key(item))].append(item)
    for files in alike.values():
        if 0 < len(images := [i for i in files if not roles.means_labels(_key(i))]) < len(files):
            yield images, dict.fromkeys(files)


class ArrayPair(Candidate):
    """Stands for an array of images, and decodes it together with its labels."""

    def __init__(self, item: Candidate, images: list[Candidate], shapes: Shapes) -> None:
        self.file, self.kind, self._item = item.file, item.kind, item
        counts = {each: (shapes[each] or (0,))[0] for each in images}
        self._count = counts[item]
        self._same_size = [_key(each) for each in images if counts[each] == self._count]
        self._others = {_key(each): each for each in shapes if each not in images}
        self._fitting = [k for k, v in self._others.items() if self._count in (shapes[v] or ())[:2]]

    @property
    def paths(self) -> list[Path]:
        return [path for each in (self._item, *self._others.values()) for path in each.paths]

    def raise_if_failed(self) -> None:
        self._item.raise_if_failed()

    def has_labels(self) -> bool:
        with suppress(CifarError):  # It is raised again if this split is asked for.
            self.raise_if_failed()
            return self.kind in _PICKLED or self._label_key is not None
        return True

    def decode(self) -> list[DecodedImages]:
        return self._decoded

    @cached_property
    def _label_key(self) -> str | None:
        key, where = _key(self._item), self.file.where
        values = dict.fromkeys(self._others) | {k: self._others[k].array() for k in self._fitting}
        keys = pairing.possible_labels(key, self._count, values, where)
        return pairing.choose_by_name(key, keys, self._same_size, where)

    @cached_property
    def _decoded(self) -> list[DecodedImages]:
        if self._item.array() is None or not self._label_key:
            pieces = self._item.decode()  # This raises, unless it has labels of its own.
            beside = {k: v.array() for k, v in self._others.items() if roles.may_be_labels(k)}
            for piece in pieces:
                columns = {_key(self._item): piece.labels}
                columns |= pairing.decodable_labels(beside, len(piece.images), self.file.where)
                refuse_disagreement({k: c.cells() for k, c in columns.items()}, self.file.where)
            return pieces
        keys = {"y": self._label_key, "coarse_y": pairing.coarse_of(_key(self._item), self._others)}
        keys |= {r[0]: roles.choose(r, self._others) for r in (roles.CLASSES, roles.COARSE_CLASSES)}
        files = {"x": self._item} | {role: self._others[key] for role, key in keys.items() if key}
        where = f"{self.file.where} with {files['y'].file.name}"
        with npy.explain_object_arrays({each.file.name: each.array() for each in files.values()}):
            return fields.decode({role: each.array() for role, each in files.items()}, where)


def _may_be_images(item: Candidate, shapes: Shapes) -> bool:
    """Decides by the shape or, if that is unknown, by the name, so a damaged split is reported."""
    if shape := shapes[item]:
        return len(shape) > 3 or shape[1:] in pixels.SHAPES
    name_matches = (pairing.names_match(_key(item), _key(other)) for other in shapes)
    return not roles.means_labels(_key(item)) and (shape is None or any(name_matches))


def _shape(item: Candidate) -> tuple[int, ...] | None:
    with suppress(CifarError):  # The item keeps its error.
        return item.shape()
    return None


def _key(item: Candidate) -> str:
    return re.sub(r"\.(npy|pth?|pkl|pickle)$", "", item.file.name)
