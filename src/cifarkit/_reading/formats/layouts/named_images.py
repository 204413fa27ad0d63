"""Reads copies with a file for each image and the class in its name, as in 12_cat.png."""

import re
from collections import defaultdict

from cifarkit._core.arrays import LabelledImages
from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats.layouts.candidate import Candidate
from cifarkit._reading.formats.layouts.class_folders import (
    LABEL_ADVICE,
    ClassFolders,
    Folders,
    ParsedFolder,
)
from cifarkit._reading.formats.parsing import class_list, naming
from cifarkit._reading.formats.parsing.class_list import UsedLabels

_NAME, _NUMBER = r"(?P<name>[^\W\d_].*?)", r"(?P<number>[0-9]{1,18})"
_FORMS = [
    re.compile(rf"{_NUMBER}[-_. ]+{_NAME}"),
    # CIFAR's own names, such as tabby_s_000074, give a search term and not the class.
    re.compile(rf"{_NAME}(?<![-_. ])(?<!_s)[-_. ]*(?<![0-9]){_NUMBER}"),
    re.compile(rf"[^\W\d_]+[-_. ]*{_NUMBER}[-_. ]+{_NAME}"),
]

Numbers = dict[Candidate, int]  # The number in each file's name.


def label_by_file_names(copy: ClassFolders) -> ClassFolders:
    """Returns the copy labelled by its files' names, if those tell classes and folders do not."""
    labels = {parsed.label for parsed in copy.folders if parsed.label}
    if len(labels) > 1 or (labels and class_names.find_official(labels)):
        return copy
    files = [(parsed.top, item) for parsed, items in copy.folders.items() for item in items]
    for form in _FORMS:
        folders: Folders = defaultdict(list)
        numbers = {}
        for top, item in files:
            if parts := form.fullmatch(item.file.name.rpartition(".")[0]):
                numbers[item] = int(parts["number"])
            folders[ParsedFolder(top, parts["name"] if parts else None)].append(item)
        names = {parsed.label for parsed in folders if parsed.label}
        is_plausible = len(names) > 1 or (names and class_names.find_official(names))
        if is_plausible and 10 * len(numbers) > len(files) and not all(map(naming.split_in, names)):
            return NamedImages(copy, folders, numbers)
    return copy


class NamedImages(ClassFolders):
    format = "images with the class in their names"
    is_fallback = True
    _UNLABELLED = "has no class in its name", "Name it like the others, or move it away."

    def __init__(self, plain: ClassFolders, folders: Folders, numbers: Numbers) -> None:
        super().__init__(plain.where, folders, plain.others)
        self._numbers = numbers

    def rows(self, split: str, *, listed: bool = True) -> list[LabelledImages]:
        (rows,) = super().rows(split, listed=listed)
        if listed and not (
            class_names.find_official(rows.classes) or self._class_list(0, False, set())
        ):
            words = ", ".join(rows.classes[:10])
            problem = f"{rows.where}: the words in its files' names may not be classes: {words}."
            raise FormatError(problem, f"{LABEL_ADVICE} If they are, list them in a classes.txt.")
        return [rows]

    def _files(self, split: str) -> list[tuple[ParsedFolder, Candidate]]:
        files = super()._files(split)
        numbers = [self._numbers.get(item, -1) for _, item in files]
        if len(set(numbers)) == len(numbers):
            files.sort(key=lambda file: self._numbers.get(file[1], -1))
        return files

    def _class_list(self, level: int, has_coarse: bool, in_split: UsedLabels) -> Names | None:
        """Also accepts darknet's list, whose name, labels.txt, is otherwise that of a table."""
        if (names := super()._class_list(level, has_coarse, in_split)) or level:
            return names
        for item in self.others:
            is_beside = item.file.folder in (self.where, *self._tops.values())
            if is_beside and item.file.name.lower() == "labels.txt" and not item.table():
                listed = class_list.parse(item.content(), item.file.where)
                return listed.names(in_split, self._labels_in_use, is_export=lambda: False)
        return None
