"""Parses a list of classes that is a table, such as CSV, or that is JSON."""

import json
import re
from contextlib import suppress

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats.parsing import roles, text

# Of several headings that are present, the first counts.
_ONLY_NAMES = ("class_name", "label_name", "classname", "category_name", "name", "names")
_NAMES = (*_ONLY_NAMES, "fine_label", "class", "label", "category", "classes", "labels")
_NUMBERS = (
    *("label", "class_id", "label_id", "classid", "class_index", "fine_label", "class", "target"),
    *("category_id", "id", "number", "index", "idx", "no"),
)
# The start of a list or dict in JSON or Python, or the line below a Markdown table's header.
_CODE = re.compile(r"""[\[{]$|[\[{]\s*["'{\[(]|\{\s*\d+\s*:|\|?( *:?-+:? *\|)+( *:?-+:?)?$""")
_MAX_CELLS = 10**7
_TOTAL = re.compile(r"(?i)\W*((grand |sub)?totals?|sum)\W*")
_SIMPLIFY = "Give one name a line, or two columns with the header id,name."

Cells = list[str]


def parse(lines: list[str], where: str) -> Names | None:
    """Returns the names in the order of their numbers, or None if the lines are a plain list."""
    if any(map(_CODE.match, lines[: text.TITLE_ROWS])):
        return _from_json(lines, where)
    for _, numbered in text.by_each_separator(lines):
        if names := _from_rows([row for _, row in numbered], where):
            return names
    # Lines such as "0 cat" or "1. dog" count only if all are like that, since "7 up" is a name.
    pairs = [re.fullmatch(r"(\d+)[:.]? +(.*)", line) for line in lines if line[0] != "#"]
    above = next((k for k, pair in enumerate(pairs) if pair), len(pairs))
    if pairs[above:] and not pairs[-1] and is_total(lines[-1]):
        pairs.pop()
    if above > text.TITLE_ROWS or not all(pairs[above:]):
        return None
    rows = [[pair[1], re.sub(r'^"(.*)"$', r"\1", pair[2].rstrip(",;"))] for pair in pairs if pair]
    return _from_rows(rows, where)


def is_total(line: str) -> bool:
    return bool(re.fullmatch(r"(?i)total *[:,;\t|]\W*\d+", line))


def is_official_list(names: Names) -> bool:
    return len(class_names.find_official(names) or ()) == len(names) > 0


def _from_json(lines: list[str], where: str) -> Names:
    """Returns the names in ["cat", "dog"], {"0": "cat", "1": "dog"} or {"cat": 0, "dog": 1}."""
    with suppress(ValueError, RecursionError):
        value = json.loads("\n".join(lines))
        if isinstance(value, list) and value and all(isinstance(name, str) for name in value):
            return tuple(value)
        is_flat = isinstance(value, dict) and all(isinstance(v, str | int) for v in value.values())
        if is_flat and (names := _from_rows([[k, str(v)] for k, v in value.items()], where)):
            return names
    problem = f"{where}: looks like code or Markdown, but is not a JSON list of class names."
    raise FormatError(problem, _SIMPLIFY)


def _from_rows(rows: list[Cells], where: str) -> Names | None:
    header = next(filter(_is_header, rows[: text.TITLE_ROWS]), [])
    if header:
        rows = [row for row in rows[rows.index(header) :] if row != header]
    body = [row for row in rows if (row[1:] if header else sum(map(bool, row)) > 1)]
    if body and body[0] == ["", *map(str, range(len(body[0]) - 1))]:  # pandas's own header.
        del body[0]
    width = max(map(len, (header, *body)))
    is_table = len(body) >= (1 if header else 2) and 2 * len(body) + text.TITLE_ROWS >= len(rows)
    if not is_table or len(body) * width > _MAX_CELLS:
        return None
    is_headed_throughout = header and len(body) == len(rows)
    header, *body = ([*row, *[""] * (width - len(row))] for row in (header, *body))
    # A class that is called "total" has only the next number beside it.
    is_last_a_class = sum(map(bool, body[-1])) == 2 and body[-1][0] == str(len(body) - 1)
    if body[1:] and any(map(_TOTAL.fullmatch, body[-1])) and not is_last_a_class:
        body.pop()
    if numbers := _numbers(header, body, where):
        position, by_number = numbers
        return _names(header, [by_number[k] for k in range(len(by_number))], position, where)
    return _names(header, body, None, where) if is_headed_throughout else None


def _is_header(row: Cells) -> bool:
    are_words = sum(map(bool, row)) > 1 and all(text.whole_number(cell) is None for cell in row)
    return are_words and bool(roles.present((*_NAMES, *_NUMBERS), row))


def _numbers(header: Cells, body: list[Cells], where: str) -> tuple[int, dict[int, Cells]] | None:
    """Returns the column with the classes' numbers, and each class's row. The rest are notes."""
    columns = {}
    for position in range(len(header)):
        pairs = [(n, row) for row in body if (n := text.whole_number(row[position])) is not None]
        if 2 * len(pairs) > len(body) and (len(pairs) > 1 or any(header)):
            columns[position] = pairs
    if heading := roles.choose(_NUMBERS, [header[position] for position in columns]):
        columns = {k: pairs for k, pairs in columns.items() if header[k] == heading}
    complete = {p: dict(c) for p, c in columns.items() if set(dict(c)) == set(range(len(c)))}
    if not complete:
        if heading or any(not header[position] for position in columns):
            count = len(next(iter(columns.values())))
            problem = f"{where}: its numbers are not 0 to {count - 1}, each once."
            raise FormatError(problem, "Number the classes from 0, or put each line in quotes.")
        return None
    first, *others = complete.items()
    if any(other != first[1] for _, other in others):
        raise FormatError(f"{where}: has two columns that number the classes.", _SIMPLIFY)
    return first


def _names(header: Cells, body: list[Cells], numbers: int | None, where: str) -> Names:
    filled = [p for p in range(len(header)) if p != numbers and all(row[p] for row in body)]
    columns = {position: tuple(text.tidy(row[position]) for row in body) for position in filled}
    worded = {p: c for p, c in columns.items() if None in map(text.whole_number, c)} or columns
    if heading := roles.choose(_NAMES, [header[position] for position in worded]):
        return next(column for position, column in worded.items() if header[position] == heading)
    found = list(filter(is_official_list, worded.values())) or list(worded.values())
    if len(found) != 1 or roles.choose(_ONLY_NAMES, header):
        problem = f"{where}: does not have exactly one column with a name for every class."
        raise FormatError(problem, _SIMPLIFY)
    return found[0]
