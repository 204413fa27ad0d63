"""Joins each .npy file of images with the .npy file of labels that lies beside it."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from cifarkit._core.errors import CifarError
from cifarkit._formats.file_types import npy
from cifarkit._formats.layouts.candidate import Candidate, in_folders
from cifarkit._formats.parsing import fields, pixels, roles
from cifarkit._formats.parsing.labels import DecodedRows


def paired(items: list[Candidate], beside: list[Candidate]) -> list[Candidate]:
    """Returns the items with a pair for each array of images, and without the other arrays."""
    found, given = [item for item in items if item.kind != "npy"], set(items)
    for some in in_folders(items + beside, ["npy"]).values():
        shapes = {item: _shape(item) for item in some}
        # A file whose header is damaged may be a split, which must not vanish in silence.
        images = [
            item
            for item, shape in shapes.items()
            if (_is_of_images(shape) if shape is not None else not roles.says_labels(_key(item)))
        ]
        found += [ArrayPair(item, images, shapes) for item in images if item in given]
    return found


class ArrayPair(Candidate):
    """Stands for an array of images, and decodes it together with its labels."""

    def __init__(
        self, item: Candidate, images: list[Candidate], shapes: dict[Candidate, Any]
    ) -> None:
        self.file, self.kind, self._item = item.file, item.kind, item
        self._rows = (shapes[item] or (0,))[0]
        as_many = [_key(each) for each in images if (shapes[each] or (0,))[0] == self._rows]
        self._has_rival = roles.has_rival(_key(item), as_many)
        self._others = {_key(each): each for each in shapes if each not in images}
        self._fitting = [
            key for key, each in self._others.items() if self._rows in (shapes[each] or ())[:2]
        ]

    @property
    def paths(self) -> list[Path]:
        return [path for each in (self._item, *self._others.values()) for path in each.paths]

    def raise_if_bad(self) -> None:
        self._item.raise_if_bad()

    def has_labels(self) -> bool:
        with suppress(CifarError):  # It is raised again if this split is asked for.
            self.raise_if_bad()
            return self._label_key is not None
        return True

    def decode(self) -> list[DecodedRows]:
        return self._decoded

    @cached_property
    def _label_key(self) -> str | None:
        values = dict.fromkeys(self._others) | {k: self._others[k].array() for k in self._fitting}
        key, where = _key(self._item), self.file.where
        return fields.labels_among(values, key, self._rows, self._has_rival, where)

    @cached_property
    def _decoded(self) -> list[DecodedRows]:
        self.raise_if_bad()
        if not self._label_key:
            raise npy.unpaired_error(self.file.where)
        keys = {
            "y": self._label_key,
            "coarse_y": roles.coarse_for(_key(self._item), self._others),
            "classes": roles.choose(roles.CLASSES, self._others),
            "coarse_classes": roles.choose(roles.COARSE_CLASSES, self._others),
        }
        values = {role: self._others[key].array() for role, key in keys.items() if key}
        where = f"{self.file.where} with {self._others[self._label_key].file.name}"
        return fields.decode({"x": self._item.array(), **values}, where)


def _shape(item: Candidate) -> tuple[int, ...] | None:
    with suppress(CifarError):  # The item keeps its error.
        return item.shape()
    return None


def _is_of_images(shape: tuple[int, ...]) -> bool:
    return len(shape) > 3 or shape[1:] in pixels.SHAPES


def _key(item: Candidate) -> str:
    return item.file.name.removesuffix(".npy")
