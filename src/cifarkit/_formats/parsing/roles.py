"""Tells what an array or a column is for, from its name."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.rows import IMAGE_BYTES
from cifarkit._formats.parsing import naming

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
_ROLE_WORD = re.compile(
    rf"{_LABEL_WORD.pattern}|fine|coarse|images?|imgs?|data|pixels|features|xs?"
)
_OTHER_WORD = re.compile(
    r"ids?|idxs?|index(es)?|indices|files?|filenames?|paths?|names|seeds?|pred\w*|masks?|weights?"
    r"|split|usage|unnamed|height|width|depth|channels|shape|format|coarse|"
)

_log = logging.getLogger("cifarkit")


def present(role: tuple[str, ...], names: Collection[str]) -> list[str]:
    """Returns those of the names in `role` that are present, as the file spells them."""
    by_plain = {class_names.plain(name): name for name in names}
    return [by_plain[name] for name in role if name in by_plain]


def choose(role: tuple[str, ...], names: Collection[str]) -> str | None:
    return next(iter(present(role, names)), None)


def words(name: str) -> list[str]:
    """Returns the words in a name such as x_train, trainX or image/class/label."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold()
    spaced = re.sub(r"(?<![a-z])([xy]?)(train|test|val)([xy]?)(?![a-z])", r"\1_\2_\3", spaced)
    return re.findall(r"[^\W_]+", spaced) or [""]


def without_coordinates(names: Sequence[str]) -> list[str]:
    """Returns a table's columns but x and y, if it has both: such a y is a place, not a label."""
    both = present(("x", "y"), names)
    return [name for name in names if len(both) < 2 or name not in both]


def says_labels(name: str) -> bool:
    return any(map(_LABEL_WORD.fullmatch, words(name)))


def are_namesakes(images: str, labels: str) -> bool:
    """Returns whether the names belong together, as x_train and y_train do."""
    return says_labels(labels) and _qualifiers(images) == _qualifiers(labels)


def may_be_labels(name: str) -> bool:
    """Returns False for a name that says it holds something else, such as ids or predictions."""
    said = words(name)
    if said[-1] in ("id", "ids", "idx", "index") and says_labels(name) and "coarse" not in said:
        return True
    return not any(map(_OTHER_WORD.fullmatch, said))


def has_rival(images: str, as_many: Collection[str]) -> bool:
    """Returns whether another array of as many images could own the same labels."""
    splits = [naming.split_in(name) for name in as_many if name != images]
    own = naming.split_in(images)
    return any(None in (own, split) or split == own for split in splits)


def labels_for(images: str, fitting: Collection[str], is_rivalled: bool, where: str) -> str | None:
    """Returns which of the `fitting` arrays holds the labels of these images, or raises if unclear.

    A name that is unlike theirs counts only if they have no rival.
    """
    own, split = _qualifiers(images), naming.split_in(images)
    usable = [n for n in fitting if may_be_labels(n) and naming.split_in(n) in (None, split)]
    if split is None and not is_rivalled:
        usable = usable or list(filter(may_be_labels, fitting))
    found = (
        [name for name in usable if _qualifiers(name) == own]
        or [name for name in usable if _qualifiers(name) < own]
        or ([] if is_rivalled else usable)
    )
    found = list(filter(says_labels, found)) or found
    if len(found) > 1:
        raise FormatError(
            f"{where}: {found[0]!r} and {found[1]!r} could each be the labels of {images!r}.",
            "Name the images x and their labels y, or x_train and y_train.",
        )
    return next(iter(found), None)


def coarse_for(images: str, fitting: Collection[str]) -> str | None:
    own = _qualifiers(images)
    return next((n for n in fitting if "coarse" in words(n) and _qualifiers(n) == own), None)


def pixel_columns(names: Sequence[str]) -> list[int] | None:
    """Returns the places of a table's 3,072 numbered columns, in order, if it has them."""
    parts = {k: re.split(r"([0-9]{1,9})", name) for k, name in enumerate(names)}
    places = [k for k, some in parts.items() if some[1:] and not re.match("Unnamed|__", some[0])]
    if len(places) != IMAGE_BYTES:
        return None
    if len({(parts[k][0], *parts[k][2:]) for k in places}) == 1:  # Sorted as text, p10 precedes p2.
        places.sort(key=lambda k: int(parts[k][1]))
    return places


def label_column(names: Sequence[str]) -> str | None:
    """Returns a table's label column: one with a usual name, or else one such as class_id."""
    others = [name for name in names if says_labels(name) and may_be_labels(name)]
    others = [name for name in others if words(name)[-1] in ("label", "labels")] or others
    return choose(LABELS, names) or (others[0] if len(others) == 1 else None)


def warn_of_rivals(columns: Mapping[str, Sequence[object]], where: str) -> None:
    """Warns if a later column of labels groups the rows otherwise than the first, which counts."""
    key, *rivals = columns
    for rival in rivals:
        pairs = set(zip(columns[key], columns[rival], strict=True))
        if not len(pairs) == len(set(columns[key])) == len(set(columns[rival])):
            note = "cifarkit takes %r for the labels in %s, and passes over %r, which differs."
            _log.warning(note, key, where, rival)


def _qualifiers(name: str) -> set[str]:
    """Returns the words that tell one set of images and labels from another, such as "train"."""
    return {naming.split_in(word) or word for word in words(name) if not _ROLE_WORD.fullmatch(word)}
