"""Recognises the official class names, however they are spelled."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import islice

from cifarkit._core.known_sets import catalog

Names = tuple[str, ...]

# The Hub's misspelling, and the short names in PyTorch's tutorial. They count only in a complete
# list of classes, since alone they could mean anything.
_ALIASES = {"cra": "crab", "plane": "airplane", "car": "automobile"}


def normalize(name: str) -> str:
    """Returns a name in a form for comparing, so that "Maple tree" equals "maple_tree"."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def indices_in(official: Collection[str], names: Iterable[str]) -> list[int] | None:
    """Returns each name's index in `official`, or None unless every name has one."""
    keys = [normalize(name).strip("_.*'\"\0") for name in names]
    if len(set(keys)) == len(official):
        keys = [_ALIASES.get(key, key) for key in keys]
    indices = {normalize(name): number for number, name in enumerate(official)}
    return [indices[key] for key in keys] if indices.keys() >= set(keys) else None


def match_indices(official: Collection[str], names: Collection[str]) -> list[int] | None:
    """Returns each name's index in `official`, or None unless most names are in it.

    A name that is not in it keeps its position in `names`.
    """
    if indices := indices_in(official, names):
        return indices
    found = [indices_in(official, [name]) for name in islice(names, 2 * len(official))]
    if sum(map(bool, found)) * 2 <= len(names):
        return None
    return [index[0] if index else position for position, index in enumerate(found)]


def find_official(names: Collection[str]) -> Names | None:
    """Returns the official list of classes or superclasses that has all these names, if any."""
    ten, hundred = catalog.ENTRIES["cifar10"], catalog.ENTRIES["cifar100"]
    lists = (ten.classes, hundred.classes, tuple(hundred.superclasses))
    return next((each for each in lists if indices_in(each, names)), None)


def numeric_names(count: int) -> Names:
    """Returns the class names "0", "1" and so on, for labels that come with no names."""
    return tuple(map(str, range(count)))
