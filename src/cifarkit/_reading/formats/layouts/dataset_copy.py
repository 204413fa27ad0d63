"""Defines `DatasetCopy`: the files that form one copy of a dataset, and its class lists."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path

from cifarkit._core.arrays import LabelledImages, Uint8Array
from cifarkit._core.errors import CifarError, FormatError
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats.file_types import FILE_TYPES
from cifarkit._reading.formats.layouts import sniff
from cifarkit._reading.formats.layouts.candidate import Candidate
from cifarkit._reading.formats.parsing import images, naming
from cifarkit._reading.formats.parsing.class_list import ClassList, UsedLabels
from cifarkit._reading.formats.parsing.labels import DecodedImages, LabelColumn, resolve_labels

SplitPaths = dict[str, Iterable[str]]


class DatasetCopy(ABC):
    """The base class of the layouts. Subclasses say which files hold a split, and decode them."""

    where: str
    format: str
    paths: list[Path]  # The paths to watch for a change to this copy.
    looks_like_data: bool  # Whether its names suggest a dataset, and not a model or a plot.
    set_name: str | None  # "cifar10" or "cifar100", if its names suggest one.
    is_fallback = False  # Whether any copy of another kind beside it goes first.
    _lists: list[Candidate]

    @abstractmethod
    def parts(self) -> SplitPaths:
        """Maps each split to the paths that hold it. A part that is no known split has its name."""

    def splits(self) -> list[str]:
        return list(self.parts())

    @abstractmethod
    def _decode(self, split: str) -> list[DecodedImages]:
        """Decodes the files of one split."""

    def probe(self) -> None:
        """Raises unless it has labelled images. A subclass can tell with less reading."""
        self._decode(self.splits()[0])

    def labelled_splits(self) -> list[str]:
        return self.splits()

    def left_out(self) -> list[str]:
        """Says which images are in no split and why, among the files that have been decoded."""
        return []

    def refuse_missing_batches(self, split: str, are_official: Callable[[], bool]) -> None:
        """Raises if the split is known to have more files than are there.

        `are_official` tells whether the files hold the first batches of CIFAR-10's training split.
        """
        return

    def missing_parts(self) -> list[str]:
        """Returns the splits or files that a whole official copy has and this one lacks."""
        return [f"the {s} split" for s in ("train", "test") if s not in self.labelled_splits()]

    def read_split(self, split: str, *, listed: bool = True) -> list[LabelledImages]:
        """Decodes each of a split's files. `listed=False` ignores the class lists."""
        pieces = self._decode(split)
        if 0 < len(coarse := [piece.coarse for piece in pieces if piece.coarse]) < len(pieces):
            problem = f"{self.where}: only some files of {split} have coarse labels."
            raise FormatError(problem, "Read them one at a time.")
        resolved = []
        for level, columns in enumerate(([piece.labels for piece in pieces], coarse)):
            wants_list = listed and any(c.from_names or not c.names for c in columns)
            in_use = set().union(*(column.in_use() for column in columns))
            class_list = self._class_list(level, bool(coarse), in_use) if wants_list else None
            resolved.append(resolve_labels(columns, class_list, partial(self._label_names, level)))
        (labels, classes), (coarse_labels, coarse_classes) = resolved
        names = classes or (), coarse_classes or ()
        joined = zip_longest(pieces, labels, coarse_labels)
        return [
            LabelledImages(p.labels.where, p.images, y, above, *names, p.lossy)
            for p, y, above in joined
        ]

    def _columns(self, split: str) -> Iterable[tuple[LabelColumn, LabelColumn | None]]:
        return [(piece.labels, piece.coarse) for piece in self._decode(split)]

    def _label_names(self, level: int) -> set[str]:
        columns = (pair[level] for split in self.labelled_splits() for pair in self._columns(split))
        return {name for c in columns if c and c.from_names for name in c.names or ()}

    def _labels_in_use(self, level: int = 0) -> UsedLabels:
        """Returns the labels of all readable splits, so that they all get one list of classes."""
        used: UsedLabels = set()
        for split in self.labelled_splits():
            with suppress(CifarError):
                for column in filter(None, (pair[level] for pair in self._columns(split))):
                    used |= column.in_use()
        return used

    def _class_list(self, level: int, has_coarse: bool, in_split: UsedLabels) -> Names | None:
        """Returns the listed classes (`level` 0) or superclasses (`level` 1), if any."""
        # Two sets can share a folder, so only data with coarse labels gets a list that has both.
        is_official = self.format in FILE_TYPES and FILE_TYPES[self.format].is_official
        for item in sorted(self._lists, key=lambda item: item.file.name):
            if naming.class_list_applies(item.file.name, self.format, is_official, has_coarse):
                lists = item.class_lists()
                if (listed := lists[level]) and (has_coarse or not all(lists)):
                    is_export = partial(self._has_literal_lines, item.file.name, listed)
                    return listed.names(in_split, partial(self._labels_in_use, level), is_export)
        return None

    def _has_literal_lines(self, name: str, listed: ClassList) -> bool:
        """Returns whether TFDS, WebDataset or `write` made this list, so each line is a class."""
        is_generated = name.endswith("label.labels.txt") or name == "classnames.txt"
        return is_generated or self._is_export(name, listed)

    def _is_export(self, name: str, listed: ClassList) -> bool:
        return False


class ImageFilesCopy(DatasetCopy):
    """The base class of the copies that have a file for each image."""

    @abstractmethod
    def _image_files(self, split: str) -> list[Candidate]:
        """Returns a split's images, in the order of the labels that `_columns` returns."""

    def _decode(self, split: str) -> list[DecodedImages]:
        ((labels, coarse),) = self._columns(split)
        pixels, lossy = read_images(self._image_files(split), self.where)
        return [DecodedImages(pixels, labels, coarse, lossy=lossy)]


def read_images(items: list[Candidate], where: str) -> tuple[Uint8Array, str | None]:
    """Returns the pixels of these image files, and their type if it is lossy."""
    try:
        return images.decode((item.image() for item in items), len(items), where)
    except images.UndecodableError as error:
        item = items[error.index]
        sniff.refuse_unusable(item.image()[: sniff.HEAD], 1, item.file.where, "image")
        raise error.about(f"{item.file.where}:") from error
