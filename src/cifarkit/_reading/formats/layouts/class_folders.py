"""Reads copies with a file for each image, whose path gives its class: cat/12.png or 12_cat.png."""

import math
import os
import re
from collections import defaultdict
from itertools import chain, pairwise
from typing import NamedTuple

from cifarkit._core.arrays import LabelledImages
from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import catalog, class_names
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats.layouts.candidate import ARCHIVES, Candidate, in_folders
from cifarkit._reading.formats.layouts.dataset_copy import ImageFilesCopy, SplitPaths, read_images
from cifarkit._reading.formats.parsing import class_list, naming
from cifarkit._reading.formats.parsing.class_list import ClassList, UsedLabels
from cifarkit._reading.formats.parsing.damage import UnusableImagesError
from cifarkit._reading.formats.parsing.labels import LabelColumn
from cifarkit._stored import class_lists

_LABEL_ADVICE = "Put them in a folder for each class, or add a labels.csv with the header id,label."

_CIFAR100 = catalog.ENTRIES["cifar100"]
_SUPERCLASSES = {class_names.normalize(name): some for name, some in _CIFAR100.superclasses.items()}

_NAME, _NUMBER = r"(?P<name>[^\W\d_].*?)", r"(?P<number>[0-9]{1,18})"
_FILE_NAME_FORMS = [
    re.compile(rf"{_NUMBER}[-_. ]+{_NAME}"),
    # CIFAR's own names, such as tabby_s_000074, give a search term and not the class.
    re.compile(rf"{_NAME}(?<![-_. ])(?<!_s)[-_. ]*(?<![0-9]){_NUMBER}"),
    re.compile(rf"[^\W\d_]+[-_. ]*{_NUMBER}[-_. ]+{_NAME}"),
]


class ParsedFolder(NamedTuple):
    """Holds what the path of a folder of images says about them."""

    top: str  # The folder of its split, or of all classes.
    label: str | None = None
    superclass: str | None = None


Folders = dict[ParsedFolder, list[Candidate]]


def copies(items: list[Candidate], root: str) -> list["ClassFolders"]:
    by_folder = in_folders(items, ["image"])
    has_list = any(item.kind == "classes" for item in items)
    # CIFAR-100 has a class "train", so a folder is a split only if no class folder is beside it.
    with_classes = {os.path.split(f)[0] for f in by_folder if not naming.split_of_folder(f)}
    siblings: dict[str, dict[str, list[Candidate]]] = defaultdict(dict)
    for folder, inside in by_folder.items():
        siblings[os.path.split(folder)[0]][os.path.split(folder)[1]] = inside
    with_batches = {top for top, some in siblings.items() if not has_list and _are_batches(some)}

    folders: Folders = defaultdict(list)
    for folder, inside in by_folder.items():
        parent, label = os.path.split(folder)
        above, superclass = os.path.split(parent)
        members = _SUPERCLASSES.get(class_names.normalize(superclass), ())
        if folder == root:
            parsed = ParsedFolder(folder)
        elif parent in with_batches:
            parsed = ParsedFolder(parent)
        elif parent != root and class_names.normalize(label) in members:
            parsed = ParsedFolder(above, label, superclass)
        elif parent in with_classes or (has_list and naming.split_of_folder(parent)):
            parsed = ParsedFolder(parent, naming.percent_decode(label))
        else:
            parsed = ParsedFolder(folder)
        folders[parsed] += inside

    split_tops = {parsed.top for parsed in folders if naming.split_of_folder(parsed.top)}
    sets = {top: naming.set_in(os.path.split(top)[1]) for top in split_tops}
    has_both = set(sets.values()) >= {"cifar10", "cifar100"}
    homes: dict[tuple[str, str | None], Folders] = defaultdict(dict)
    for parsed, inside in folders.items():
        home = naming.home_of(parsed.top, root)
        homes[home, sets.get(parsed.top) if has_both else None][parsed] = inside
    return [ClassFolders(home, some, items) for (home, _), some in homes.items()]


def _are_batches(folders: dict[str, list[Candidate]]) -> bool:
    """Returns whether these folders only divide the images into batches, and are not classes."""
    if all(
        re.fullmatch(r"(?i)(batch|part|shard|chunk|fold|split|seed|run)[-_ ]?\d+", name)
        for name in folders
    ):
        return True
    if not all(re.fullmatch(r"[0-9]{1,9}", name) for name in folders):
        return False
    if len(folders) > 1 and math.gcd(*map(int, folders)) >= 100:  # As in 000000, 001000, 002000.
        return True
    # Otherwise they are padded, and the images' numbers run on from one folder to the next.
    runs = (sorted(_last_number(i.file.name) for i in folders[name]) for name in sorted(folders))
    return min(map(len, folders)) > 3 and all(0 <= a < b for a, b in pairwise(chain(*runs)))


def _last_number(name: str) -> int:
    return int(["-1", *re.findall(r"[0-9]{1,18}", name.rpartition(".")[0])][-1])


class ClassFolders(ImageFilesCopy):
    format = "folder"
    _UNLABELLED = "is not in a class folder", "Move it into one, or away."

    def __init__(self, home: str, folders: Folders, others: list[Candidate]) -> None:
        self.where, self.folders, self.others = home, folders, others
        tops = sorted({parsed.top for parsed in folders}, key=lambda top: (len(top), top))
        self._tops: dict[str, str] = {}
        for top in tops:  # Beside train, "train (1)" and train.bak are not part of that split.
            split = naming.split_of_folder(top) or naming.UNSPLIT
            self._tops[top.removeprefix(home)[1:] if split in self._tops else split] = top
        self._lists = [i for i in others if i.kind == "classes" and i.file.folder in (home, *tops)]
        firsts = {item.file.folder: item for inside in folders.values() for item in inside}
        self.paths = [path.parent for item in firsts.values() for path in item.paths]
        self.looks_like_data = naming.UNSPLIT not in self._tops and bool(self.labelled_splits())
        self.set_name = naming.set_in(tops[0])

    def parts(self) -> SplitPaths:
        return {split: [top] for split, top in sorted(self._tops.items())}

    def labelled_splits(self) -> list[str]:
        """Returns the splits whose folders are classes."""
        # A lone folder, such as "images", needs a class list, another split or an official name.
        labels = {split: self._names_in([split], 0) for split in self.splits()}
        shared = {label for some in labels.values() if len(some) > 1 for label in some}
        likely = {
            s for s, some in labels.items() if some <= shared or class_names.find_official(some)
        }
        return [s for s, some in labels.items() if some and (self._lists or s in likely)]

    def probe(self) -> None:
        split = (self.labelled_splits() or self.splits())[0]
        read_images([item for _, item in self._files(split)[:1]], self.where)
        self._columns(split)

    def _image_files(self, split: str) -> list[Candidate]:
        items = [item for _, item in self._files(split)]
        self._refuse_misplaced_images(self._tops[split], set(items))
        return items

    def _files(self, split: str) -> list[tuple[ParsedFolder, Candidate]]:
        """Returns a split's images in order: by number if all have their own, or else by folder."""
        top = self._tops[split]
        files = [(p, item) for p, items in self.folders.items() if p.top == top for item in items]
        stems = [item.file.name.partition(".")[0] for _, item in files]
        if all(map(str.isdecimal, stems)) and len(set(stems)) == len(stems):
            return [files[k] for k in sorted(range(len(files)), key=lambda k: int(stems[k]))]
        return sorted(files, key=lambda f: (f[0].label or "", naming.natural_key(f[1].file.name)))

    def _columns(self, split: str) -> list[tuple[LabelColumn, LabelColumn | None]]:
        files, top = self._files(split), self._tops[split]
        if split not in self.labelled_splits():
            raise self._unlabelled(split, len(files))
        if loose := [item.file.where for parsed, item in files if parsed.label is None]:
            problem, advice = self._UNLABELLED
            raise FormatError(f"{loose[0]}: {problem}.", advice)
        labels = LabelColumn.of_names(top, (str(parsed.label) for parsed, _ in files))
        above = [parsed.superclass for parsed, _ in files if parsed.superclass]
        return [(labels, LabelColumn.of_names(top, above) if len(above) == len(files) else None)]

    def _label_names(self, level: int) -> set[str]:
        return self._names_in(self.labelled_splits(), level)

    def _names_in(self, splits: list[str], level: int) -> set[str]:
        tops = {self._tops[split] for split in splits}
        return {name for each in self.folders if each.top in tops and (name := each[1 + level])}

    def _is_export(self, name: str, listed: ClassList) -> bool:
        names = {s: [item.file.name for _, item in self._files(s)] for s in self.labelled_splits()}
        return class_lists.is_folder_export(names) and self._label_names(0) <= set(listed.raw_lines)

    def _refuse_misplaced_images(self, top: str, ours: set[Candidate]) -> None:
        """Raises for images that are deeper down, packed or unreadable: they would be lost."""
        kinds = ("image", "unreadable") if top == self.where else ("image", "unreadable", *ARCHIVES)
        for item in self.others:
            if item not in ours and item.kind in kinds and naming.path_below(top, item.file.where):
                item.raise_if_failed()
                is_packed = item.kind in ARCHIVES
                problem = "is still packed" if is_packed else "lies deeper than other images"
                advice = "Put each image right in its class's folder, or give the folder you mean."
                raise FormatError(f"{item.file.where}: {problem}, so its class is unclear.", advice)

    def _unlabelled(self, split: str, count: int) -> FormatError:
        problem = f"{self._tops[split]}: its {count:,} images have no labels."
        if split == "test":
            problem += " Kaggle's test folder is like that: mostly decoys, not the CIFAR test set."
            return UnusableImagesError(
                problem, "Take the test split from cifarkit.load(), or elsewhere."
            )
        names = (item.file.name for item in self.others if item.kind == "table")
        tables = [name for name in names if not name.endswith(".json")]
        problem += "".join(f" {n} has no header row, or no matching id." for n in tables[:3])
        return UnusableImagesError(problem, _LABEL_ADVICE)


def label_by_file_names(copy: ClassFolders) -> ClassFolders:
    """Returns the copy labelled by its files' names, if those tell classes and folders do not."""
    labels = {parsed.label for parsed in copy.folders if parsed.label}
    if len(labels) > 1 or (labels and class_names.find_official(labels)):
        return copy
    files = [(parsed.top, item) for parsed, items in copy.folders.items() for item in items]
    for form in _FILE_NAME_FORMS:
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

    def __init__(
        self, plain: ClassFolders, folders: Folders, numbers: dict[Candidate, int]
    ) -> None:
        super().__init__(plain.where, folders, plain.others)
        self._numbers = numbers  # The number in each file's name.

    def read_split(self, split: str, *, listed: bool = True) -> list[LabelledImages]:
        (data,) = super().read_split(split, listed=listed)
        are_unofficial = listed and not class_names.find_official(data.classes)
        if are_unofficial and not self._class_list(0, False, set()):
            words = ", ".join(data.classes[:10])
            problem = f"{data.where}: the words in its files' names may not be classes: {words}."
            raise FormatError(problem, f"{_LABEL_ADVICE} If they are, list them in a classes.txt.")
        return [data]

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
