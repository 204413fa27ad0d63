"""Turns the labels in files, whether numbers or names, into numbers with one list of classes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cifarkit._core.arrays import Array, Int64Array, Uint8Array
from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats import limits
from cifarkit._reading.formats.parsing import damage, naming, roles, text

# The last of these is a spreadsheet's error, such as #REF!.
_MISSING = re.compile(r"(?i)\W*(n/?a|nan|null|none|unknown|unlabell?ed|missing)?\W*|#\S+[!?]")
_NUMBER_LIKE = re.compile(r"[\W\d_]+")  # Such as "7", "1.5" or "10 %".
_ONE_HOT_WIDTH = 1000  # Of nested lists only: a small pickle can nest them into an enormous array.
_LIST_ADVICE = "list the classes in a classes.txt beside the data."


@dataclass(frozen=True)
class LabelColumn:
    """Holds the labels as one file gives them, before they are numbered like the others."""

    where: str
    numbers: Int64Array
    names: Names | None = None  # What the numbers stand for, if the same file says.
    from_names: bool = False  # The file labels images by name, and `numbers` index `names`.

    @classmethod
    def of_names(cls, where: str, cells: Iterable[str]) -> "LabelColumn":
        seen: dict[str, int] = {}
        numbers = np.array([seen.setdefault(cell, len(seen)) for cell in cells], np.int64)
        return cls(where, numbers, tuple(seen), from_names=True)

    @classmethod
    def of_cells(cls, where: str, cells: Sequence[str]) -> "LabelColumn":
        """Returns a text table's labels: as numbers if all are, or else as names."""
        numbers = {cell: text.whole_number(cell) for cell in set(cells)}
        if None in numbers.values():
            return cls.of_names(where, cells)
        return cls(where, np.array([numbers[cell] for cell in cells], np.int64))

    @classmethod
    def of_array(
        cls, where: str, key: str, value: Any, count: int, classes: Names | None = None
    ) -> "LabelColumn":
        """Returns the labels of `count` images, stored as whole numbers, as names or one-hot."""
        if texts := texts_in(value, key, where):
            column = cls.of_names(where, texts)
            column = cls(where, _numbers(column, classes), classes) if classes else column
        elif (numbers := _whole_numbers(value, count)) is not None:
            column = cls(where, numbers, classes)
        else:
            cause = f"{key!r} is not a list of whole numbers, names or one-hot"
            raise damage.malformed(where, cause)
        if (found := len(column.numbers)) != count:
            raise damage.malformed(where, f"it has {count:,} images but {found:,} {key!r}")
        return column

    def cells(self) -> list[str]:
        """Returns each image's label, as the file gives it."""
        names = self.names if self.from_names else None
        return [names[number] if names else str(number) for number in self.numbers.tolist()]

    def in_use(self) -> set[int | str]:
        """Returns the distinct labels, as the file gives them."""
        if not self.from_names:
            return set(np.unique(self.numbers).tolist())
        return {name if (n := _number(name)) is None else n for name in self.names or ()}


@dataclass(frozen=True)
class DecodedImages:
    """Holds one file's images and labels of one split, in their stored order."""

    images: Uint8Array  # (N, 3, 32, 32)
    labels: LabelColumn
    coarse: LabelColumn | None = None
    split: str | None = None  # If the content says.
    lossy: str | None = None  # The type of the image files, if it loses detail.
    unlabelled: tuple[str, ...] = ()  # The file's other arrays of images, which have no labels.
    batches: int = 0  # How many files its split has, if the content says.

    def by_split(self, cells: Iterable[str]) -> list["DecodedImages"]:
        """Divides the images by a column that names each one's split."""
        splits = LabelColumn.of_names("", (naming.split_in(cell) or cell for cell in cells))
        named = enumerate(splits.names or ())
        return [replace(self._select(splits.numbers == k), split=s) for k, s in named] or [self]

    def _select(self, mask: Array) -> "DecodedImages":
        labels = replace(self.labels, numbers=self.labels.numbers[mask])
        coarse = self.coarse and replace(self.coarse, numbers=self.coarse.numbers[mask])
        return replace(self, images=self.images[mask], labels=labels, coarse=coarse)


@dataclass(frozen=True)
class SingleArray:
    """Holds a file's content, if that is one array or list. Another file may have the labels."""

    value: Any


def _whole_numbers(value: Any, count: int) -> Array | None:
    """Returns the labels in an array of whole numbers or of one-hot vectors, or else None."""
    if isinstance(value, list) and _is_small_table(value, count):
        value = np.array(value)
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
        return None
    if value.ndim == 2 and len(value) == count and value.shape[1] > 1:
        is_one_hot = ((value == 1).sum(axis=1) == 1).all() and np.count_nonzero(value) == count
        return value.argmax(axis=1).astype(np.int64) if is_one_hot else None
    if value.size not in (*value.shape, 0) or value.dtype == bool:
        return None
    with np.errstate(all="ignore"):  # MATLAB stores labels as floats by default.
        are_whole = (np.abs(value.astype(np.float64)) < 2**62) & (value == value // 1)
    return value.astype(np.int64).ravel() if are_whole.all() else None


def _is_small_table(items: list[Any], count: int) -> bool:
    """Returns whether the list has only numbers, or `count` short vectors of one length."""

    def shape(item: Any) -> tuple[int, ...] | None:
        if isinstance(item, list) and len(item) <= _ONE_HOT_WIDTH and len(items) == count:
            return (len(item),) if all(isinstance(n, int | float) for n in item) else None
        if isinstance(item, np.ndarray) and item.size <= _ONE_HOT_WIDTH and len(items) == count:
            return tuple(item.shape)
        return () if isinstance(item, int | float) else None

    shapes = set(map(shape, items))
    return len(shapes) <= 1 and None not in shapes


def texts_in(value: Any, key: str, where: str) -> list[str] | None:
    """Returns the texts in a value, or None if it holds anything else. Bytes must be UTF-8."""
    try:
        if isinstance(value, np.ndarray) and value.dtype.kind in "SU":
            if value.dtype.kind == "U":  # NumPy does not check that these are characters.
                value.tobytes().decode("utf-32-be" if value.dtype.str[0] == ">" else "utf-32-le")
            value = value.ravel().tolist()
        items = [value] if isinstance(value, str | bytes) else value
        if not (isinstance(items, list) and all(isinstance(item, str | bytes) for item in items)):
            return None
        # Decode each distinct text once: a pickle can repeat a long one at no cost.
        texts = {item: item if isinstance(item, str) else item.decode() for item in set(items)}
    except UnicodeDecodeError as error:
        problem = f"{where}: {key!r} has a name that is not UTF-8: {error.object[:50]!r}."
        raise FormatError(problem, "Save the names again as UTF-8, or as text.") from error
    return [texts[item] for item in items]


def may_be_ids(values: Sequence[object]) -> bool:
    """Returns whether the values all differ, and are more than CIFAR-10 has classes."""
    return len(set(values)) == len(values) > 10


def refuse_disagreement(columns: Mapping[str, Sequence[str]], where: str) -> None:
    """Raises unless the columns have the same labels, as the same numbers or under other names."""
    key, *others = columns
    for other in others:
        if pair := _first_conflict(columns[key], columns[other]):
            raise FormatError(
                f"{where}: has two sets of labels, {key!r} and {other!r}, which disagree where "
                f"they have {pair[0]!r} and {pair[1]!r}.",
                "Correct or remove one. If it holds superclasses, rename it to coarse_label.",
            )


def read_label_columns(
    names: Sequence[str], read: Callable[[str], LabelColumn], where: str
) -> tuple[LabelColumn, LabelColumn | None]:
    """Returns the labels and any coarse labels of a table, given a function that reads a column."""
    if not (key := roles.label_column(names)):
        raise damage.no_labels(where, roles.LABELS, names)
    if len(keys := roles.present(roles.LABELS, names)) > 1:
        refuse_disagreement({each: read(each).cells() for each in keys}, where)
    coarse_key = roles.choose(roles.COARSE, names)
    return read(key), read(coarse_key) if coarse_key else None


def _first_conflict(ours: Sequence[str], theirs: Sequence[str]) -> tuple[str, str] | None:
    pairs = [pair for pair in dict.fromkeys(zip(ours, theirs, strict=False)) if all(pair)]
    numbers = {cell: text.whole_number(cell) for pair in pairs for cell in pair}
    if None not in numbers.values():
        return next(((a, b) for a, b in pairs if numbers[a] != numbers[b]), None)
    # A label that is in two distinct pairs goes by two names in the other column.
    left, right = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    return next(((a, b) for a, b in reversed(pairs) if left[a] > 1 or right[b] > 1), None)


def resolve_labels(
    columns: Sequence[LabelColumn], listed: Names | None, all_label_names: Callable[[], set[str]]
) -> tuple[list[Int64Array], Names | None]:
    """Returns each column's labels as numbers, and the class names if they are known.

    `all_label_names` covers every split, so a split that lacks a class is numbered like the rest.
    """
    stated = {each.names: each.where for each in columns if each.names and not each.from_names}
    if len(stated) > 1:
        problem = f"{' and '.join(stated.values())}: have different lists of classes."
        raise FormatError(problem, "Read them one at a time.")
    names = next(iter(stated), listed)
    if names is None and (from_names := [column for column in columns if column.from_names]):
        names = _classes_for(all_label_names(), from_names[0].where)
    numbers = [_numbers(column, names) for column in columns]
    # A list of only some official names is its writer's own numbering, which is kept.
    if names and (official := class_names.find_official(names)):
        positions = class_names.indices_in(official, names) or []
        if sorted(positions) == list(range(len(official))):
            return [np.array(positions)[each] for each in numbers], official
    return numbers, names


def _classes_for(label_names: set[str], where: str) -> Names | None:
    words = sorted(name for name in label_names if _number(name) is None)
    if not words:
        return None
    if len(label_names) - len(words) >= max(2, len(words)):
        listed = ", ".join(map(repr, words[:5]))
        problem = f"{where}: has the label{'s' if words[1:] else ''} {listed} among numbers."
        raise FormatError(problem, f"Correct that, or {_LIST_ADVICE}")
    if official := class_names.find_official(label_names):
        return official
    _refuse_suspect_names(label_names, where)
    seen: dict[str, str] = {}
    for name in sorted(label_names):
        if (twin := seen.setdefault(class_names.normalize(name).strip(".*"), name)) != name:
            problem = f"{where}: the labels {twin!r} and {name!r} may be one class or two."
            raise FormatError(problem, f"Spell them alike, or {_LIST_ADVICE}")
    return tuple(seen.values())


def _refuse_suspect_names(label_names: set[str], where: str) -> None:
    """Raises for a label that may not be a class, since it would renumber all the others."""
    lists = {name: class_names.find_official([name]) for name in label_names}
    official, count = Counter(lists.values()).most_common(1)[0]
    is_nearly_official = official and count >= 5 and len(lists) - count <= max(1, len(lists) // 10)
    for name in sorted(label_names):
        if _MISSING.fullmatch(name):
            doubt = "may mark a missing label"
        elif _NUMBER_LIKE.fullmatch(name):
            doubt = "may be a number or a name"
        elif naming.split_of_folder(name) in ("validation", "test"):  # A train can be a class.
            doubt = "may be a split"
        elif is_nearly_official and lists[name] != official:
            doubt = "is not an official class, as the others are"
        else:
            continue
        advice = f"Correct it, or leave its images out. If it is a class, {_LIST_ADVICE}"
        raise FormatError(f"{where}: the label {name!r} {doubt}.", advice)


def _numbers(column: LabelColumn, names: Names | None) -> Int64Array:
    numbers = column.numbers
    if column.from_names and column.names:
        numbers = np.array(_positions(column.names, names or (), column.where))[numbers]
    count = len(names) if names else limits.CLASSES
    if (wrong := np.flatnonzero((numbers < 0) | (numbers >= count))).size:
        fault = f"image {wrong[0]} has the label {numbers[wrong[0]]}"
        advice = "Correct the labels or their classes, or fetch it again. -1 often marks no label."
        raise FormatError(f"{column.where}: {fault}, which is outside 0 to {count - 1}.", advice)
    return numbers


def _positions(label_names: Names, names: Names, where: str) -> list[int]:
    is_official = class_names.find_official(names) == names
    if is_official and (official := class_names.indices_in(names, label_names)):
        return official
    exact = {name: number for number, name in enumerate(names)}
    loose = {class_names.normalize(name): number for number, name in enumerate(names)}
    positions = []
    for name in label_names:
        position = exact.get(name, loose.get(class_names.normalize(name)))
        if position is None and (position := _number(name)) is None:
            problem = f"{where}: the label {name!r} is not in the list of classes."
            raise FormatError(problem, "Correct the label, or add it to the list.")
        positions.append(position)
    return positions


def _number(name: str) -> int | None:
    """Returns the label that a name spells, if any. Folders called -1 and 1 are two names."""
    number = text.whole_number(name)
    return number if number is not None and 0 <= number < 10**9 else None
