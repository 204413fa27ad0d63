"""Parses label tables, which give a label for each image file's id."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from cifarkit._core.errors import FormatError
from cifarkit._reading.formats.parsing import damage, roles, text
from cifarkit._reading.formats.parsing.labels import refuse_disagreement

_LABELS = (*roles.LABELS, "class_name", "label_name", "category")
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")  # Such a cell is a score, not a label.


class LabelTable(NamedTuple):
    where: str
    lines: list[int]
    ids: list[str]
    labels: list[str]
    coarse: Sequence[str] = ()  # Empty if there is no such column.
    splits: Sequence[str] = ()
    unit: str = "line"  # What `lines` counts.
    has_header: bool = True


def from_csv(content: bytes, where: str) -> LabelTable | None:
    """Parses a label table, or returns None if it has no header. Lines above that are skipped."""
    lines = list(text.lines([content], where))
    for above, separator, cells in _top_rows(lines):
        if all(_keys(cells)[:2]):
            return _table(lines, above + 1, separator, cells, where)
    return None


def without_header(content: bytes, where: str) -> LabelTable | None:
    """Parses a table that has only ids and then labels, or returns None if it is anything else."""
    with suppress(FormatError):
        lines = list(text.lines([content], where))
        for above, separator, cells in _top_rows(lines):
            if all(_keys(cells)[:2]):
                break
            if len(cells) > 1 and all(cells[:2]) and not any(cells[2:]):
                table = _table(lines, above, separator, ["id", "label"], where)
                has_scores = any(map(_FRACTION.fullmatch, table.labels))
                return None if has_scores else table._replace(has_header=False)
    return None


def ids_in(content: bytes, where: str) -> list[str]:
    """Returns the ids in a table that has a header, whether or not it has labels."""
    lines = list(text.lines([content], where))
    for above, separator, cells in _top_rows(lines):
        if key := roles.choose(roles.IDS, cells):
            position, rows = cells.index(key), text.rows(lines[above + 1 :], separator, where)
            return [row[position] for _, row in rows if row[position:]]
    return []


def _top_rows(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yields the index and the cells of each line that may start a table, by each separator."""
    for separator, rows in text.by_each_separator(lines[: text.TITLE_ROWS], text.SEPARATORS + " "):
        yield from ((number - 1, separator, cells) for number, cells in rows)


def _keys(header: list[str]) -> list[str | None]:
    """Returns the column names of the ids, the labels, the coarse labels and the splits."""
    named = roles.without_coordinates(header)
    return [roles.choose(role, named) for role in (roles.IDS, _LABELS, roles.COARSE, roles.SPLIT)]


def _table(
    lines: list[str], skipped: int, separator: str, header: list[str], where: str
) -> LabelTable:
    keys = _keys(header)
    label_keys = roles.present(_LABELS, roles.without_coordinates(header))
    positions = {key: header.index(key) for key in (*keys, *label_keys) if key}
    numbers: list[int] = []
    columns: dict[str, list[str]] = {key: [] for key in positions}
    for number, cells in text.rows(lines[skipped:], separator, where, skipped):
        if cells == header or cells[0].startswith("```"):
            continue
        if any(cells[len(header) :]):
            raise text.line_error(where, number, "has more cells than the header")
        numbers.append(number)
        for key, position in positions.items():
            cell = text.tidy(cells[position]) if position < len(cells) else ""
            if not cell and key in keys:
                raise text.line_error(where, number, f"has no {key}")
            columns[key].append(cell)
    refuse_disagreement({key: columns[key] for key in label_keys}, where)
    ids, labels, coarse, splits = (columns[key] if key else [] for key in keys)
    return LabelTable(where, numbers, ids, labels, coarse, splits)


def from_json(content: bytes, where: str) -> LabelTable | None:
    """Parses the dataset.json of StyleGAN and EDM, or returns None if it lists no labels."""
    if not any("labels" in line for line in text.lines([content], where)):
        return None  # Other tools use that name too, even for files that are not JSON.
    listed = parse_json(content, where)
    pairs = listed.get("labels") if isinstance(listed, dict) else None
    if isinstance(pairs, dict):
        pairs = list(map(list, pairs.items()))
    if not (isinstance(pairs, list) and pairs and isinstance(pairs[0], list)):
        return None
    ids, labels = [], []
    for number, pair in enumerate(pairs, 1):
        match pair:
            case [str(name), int() | float() | str() as label]:
                ids.append(name)
                labels.append(str(label))
            case _:
                problem = f"{where}: entry {number} is not a file's name and one label."
                raise FormatError(problem, "Correct that entry.")
    return LabelTable(where, list(range(1, len(ids) + 1)), ids, labels, unit="entry")


def parse_json(content: bytes, where: str) -> object:
    with damage.as_format_error(where, "valid JSON"):
        return json.loads("\n".join(text.lines([content], where)))
