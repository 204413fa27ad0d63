"""Recognises the class lists that `write` has made, in any release.

In such a list each line is a class, even one that the reader of hand-made lists would take for a
title or for a row of a table. An export has no marker, so it is known by the names of its files.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from cifarkit._core.known_sets.class_names import Names

# Splits lines as CSV. It yields each separator, with the line number and cells of each row.
SplitLines = Callable[[list[str]], Iterable[tuple[str, list[tuple[int, list[str]]]]]]

_MARKUP = re.compile(r'sep=.?|```.*|#.*|[\[\]]|".*"|.*[,;|]')
_NUMBER = re.compile(r"[0-9]{1,18}(\.0+)?")


def is_binary_export(list_name: str, final_line_breaks: int) -> bool:
    """Returns whether a list beside binary batches is named, and ends, as `write` makes it."""
    if list_name == "batches.meta.txt":
        return final_line_breaks == 2
    return "_label_names." in list_name and final_line_breaks == 1


def is_folder_export(file_names_by_split: Mapping[str, list[str]]) -> bool:
    """Returns whether the images in class folders are named as `write` names them."""
    return all(
        split in ("train", "validation", "test") and names == image_file_names(len(names))
        for split, names in file_names_by_split.items()
    )


def image_file_names(count: int) -> list[str]:
    digits = len(str(count - 1))
    return [f"{index:0{digits}}.png" for index in range(count)]


def is_exported_table(file_name: str, split: str | None, has_coarse_labels: bool) -> bool:
    """Returns whether a label table is the one that `write` adds to keep coarse labels."""
    return has_coarse_labels and file_name == f"{split}_labels.csv"


def first_release_quoted(names: Names, split_lines: SplitLines) -> bool:
    """Returns whether the first release quoted these names, as like markup or a numbered list."""
    if any(map(_MARKUP.fullmatch, names)):
        return True
    lines = [re.sub(r"^(\d+)[:.]? +(?![,;\t| ])", r"\1\t", name) for name in names]
    return any(
        _is_numbering([cells[column] if len(cells) > 1 else "" for _, cells in rows])
        for _, rows in split_lines(lines)
        for column in (0, 1)
    )


def _is_numbering(column: Sequence[str]) -> bool:
    """Returns whether a column has two or more numbers, and nothing else below 30 title rows."""
    is_number = [bool(_NUMBER.fullmatch(cell)) for cell in column]
    titles = is_number.count(False)
    return titles <= 30 and len(column) - titles >= 2 and all(is_number[titles:])
