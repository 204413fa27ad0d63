"""Decodes a list or an array of labels: whole numbers, names or one-hot vectors."""

from typing import Any

import numpy as np

from cifarkit._core.arrays import Array
from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats.parsing import damage
from cifarkit._reading.formats.parsing.labels import LabelColumn

_ONE_HOT_WIDTH = 1000  # Of nested lists only: a small pickle can nest them into an enormous array.


def decode(value: Any, key: str, count: int, where: str, listed: Names | None) -> LabelColumn:
    """Returns labels that are stored as whole numbers, as names or one-hot."""
    if texts := texts_in(value, key, where):
        result = LabelColumn.of_names(where, texts)
        result = result.number_by(listed) if listed else result
    elif (numbers := _numbers(value, count)) is not None:
        result = LabelColumn(where, numbers, listed)
    else:
        raise damage.malformed(where, f"{key!r} is not a list of whole numbers, names or one-hot")
    if len(result.numbers) != count:
        raise damage.malformed(
            where, f"it has {count:,} images but {len(result.numbers):,} {key!r}"
        )
    return result


def _numbers(value: Any, count: int) -> Array | None:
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
