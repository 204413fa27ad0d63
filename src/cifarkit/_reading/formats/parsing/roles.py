"""Infers what an array or a column is for, from its name."""

import re
from collections.abc import Collection, Sequence

from cifarkit._core.arrays import IMAGE_BYTES
from cifarkit._core.known_sets import class_names
from cifarkit._reading.formats.parsing import naming

# Of several names that are present, the first counts.
IMAGES = ("img", "image", "images", "data", "x")
LABELS = ("fine_labels", "fine_label", "labels", "label", "y", "targets", "target", "class")
COARSE = ("coarse_labels", "coarse_label", "coarse_y")
CLASSES = ("fine_label_names", "label_names", "classes", "class_names")
COARSE_CLASSES = ("coarse_label_names", "coarse_classes")
SPLIT = ("split",)
# File names come first: a table that has both may use "id" only as a counter.
IDS = (
    *("file", "filename", "file_name", "path", "filepath", "file_path"),
    *("image", "image_name", "image_path", "img", "image_id", "id", "name"),
)

_LABEL_WORD = re.compile(r"labels?|targets?|class|category|lbls?|ys?")
_IMAGE_WORD = "images?|imgs?|data|pixels|features|xs?"
_ROLE_WORD = re.compile(rf"^({_LABEL_WORD.pattern}|{_IMAGE_WORD}|fine|coarse)(?=\d*$)")
_OTHER_WORD = re.compile(
    r"ids?|idxs?|index(es)?|indices|files?|filenames?|paths?|names|seeds?|pred\w*|masks?|weights?"
    r"|k?folds?\d*|groups?|rows?|order|perm(utation)?|severity"
    r"|split|usage|unnamed|height|width|depth|channels|shape|format|coarse|"
)


def present(role: tuple[str, ...], names: Collection[str]) -> list[str]:
    """Returns those of the names in `role` that are present, as the file spells them."""
    by_plain = {class_names.normalize(name): name for name in names}
    return [by_plain[name] for name in role if name in by_plain]


def choose(role: tuple[str, ...], names: Collection[str]) -> str | None:
    return next(iter(present(role, names)), None)


def words(name: str) -> list[str]:
    """Returns the words in a name such as x_train, trainX or image/class/label."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold()
    spaced = re.sub(r"(?<![a-z])([xy]?)(train|test|val)([xy]?)(?![a-z])", r"\1_\2_\3", spaced)
    return re.findall(r"[^\W_]+", spaced) or [""]


def without_coordinates(names: Sequence[str]) -> list[str]:
    """Returns a table's columns but x and y, if it has both: those are coordinates."""
    both = present(("x", "y"), names)
    return [name for name in names if len(both) < 2 or name not in both]


def means_labels(name: str) -> bool:
    return any(map(_LABEL_WORD.fullmatch, words(name)))


def qualifiers(name: str) -> frozenset[str]:
    """Returns the words that tell one set of images and labels from another, such as "train".

    Numbers keep their positions, so that x_0_1 is not like y_1_0.
    """
    parts = [naming.split_in(word) or _ROLE_WORD.sub("", word) for word in words(name)]
    numbers = (f"{position}:{word}" for position, word in enumerate(filter(str.isdecimal, parts)))
    return frozenset([*numbers, *(word for word in parts if word and not word.isdecimal())])


def may_be_labels(name: str) -> bool:
    """Returns False for a name that says it holds something else, such as ids or predictions."""
    parts = words(name)
    if parts[-1] in ("id", "ids", "idx", "index") and means_labels(name) and "coarse" not in parts:
        return True
    return not any(map(_OTHER_WORD.fullmatch, parts))


def pixel_columns(names: Sequence[str]) -> list[int] | None:
    """Returns the indices of a table's 3,072 numbered columns, in order, if it has them."""
    parts = {k: re.split(r"([0-9]{1,9})", name) for k, name in enumerate(names)}
    positions = [k for k, some in parts.items() if some[1:] and not re.match("Unnamed|__", some[0])]
    if len(positions) != IMAGE_BYTES:
        return None
    name_patterns = {(parts[k][0], *parts[k][2:]) for k in positions}
    if len(name_patterns) == 1:  # Sorted as text, p10 precedes p2.
        positions.sort(key=lambda k: int(parts[k][1]))
    return positions


def label_column(names: Sequence[str]) -> str | None:
    """Returns a table's label column: one with a usual name, or else one such as class_id."""
    others = [name for name in names if means_labels(name) and may_be_labels(name)]
    others = [name for name in others if words(name)[-1] in ("label", "labels")] or others
    return choose(LABELS, names) or (others[0] if len(others) == 1 else None)
