"""Parses label tables and class lists, as people and spreadsheets save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, product

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.known_sets.class_names import Names
from cifarkit._formats.parsing import fields

# File names come first: a table that has both may use "id" only as a counter.
_IDS = (
    *("file", "filename", "file_name", "path", "filepath", "file_path"),
    *("image", "image_name", "image_path", "img", "image_id", "id", "name"),
)
_LABELS = (*fields.LABELS, "class_name", "label_name", "category")
_SEPARATORS = ",;\t| "
_TITLE_ROWS = 30
NUMBER = re.compile(r"([0-9]{1,18})(\.0+)?")  # As a spreadsheet may have rewritten it.
_HEADING = re.compile(
    r"(?i)(?=.*(class|label|name|categor))"
    r"((class(es)?|labels?|names?|categor(y|ies)|list|of|my|the|cifar.?100?|fine|coarse)\W*_?)+"
)


@dataclass(frozen=True)
class Table:
    where: str
    lines: list[int]
    ids: list[str]
    labels: list[str]
    coarse: list[str]  # Empty if there is no such column.
    splits: list[str]


def table(content: bytes, where: str) -> Table | None:
    """Parses a label table, or returns None if it has no header. Lines above that are skipped."""
    text = _decoded(content, where)
    if not (found := _header(text, where)):
        return None
    above, separator, header, keys = found
    places = {key: header.index(key) for key in keys if key}
    lines: list[int] = []
    columns: dict[str, list[str]] = {key: [] for key in places}
    for number, cells in _rows(text.split("\n", above + 1)[-1], separator, where, above + 1):
        if cells == header:
            continue
        if any(cells[len(header) :]):
            raise _unclear(where, number, "has more cells than the header")
        lines.append(number)
        for key, place in places.items():
            if place >= len(cells) or not cells[place]:
                raise _unclear(where, number, f"has no {key}")
            columns[key].append(unicodedata.normalize("NFC", " ".join(cells[place].split())))
    return Table(where, lines, *(columns[key] if key else [] for key in keys))


def class_list(content: bytes, where: str) -> Names:
    """Parses names, one a line with or without a number, or all in one. Quoted ones are literal."""
    lines = [line.strip().rstrip(_SEPARATORS) for line in _decoded(content, where).split("\n")]
    lines = [line for line in lines if line and not re.fullmatch(r"sep=.?|```.*|#.*|[\[\]]", line)]
    if numbered := _numbered(lines, where):
        return numbered
    for above in range(min(len(lines), _TITLE_ROWS)):
        # Before a whole official list, anything is a title.
        names = _names(lines[above:], where)
        if len(class_names.official(names) or ()) == len(names):
            return names
    # pandas heads a column that has no name with 0.
    if lines[1:] and (_is_heading(lines[0]) or (lines[0] == "0" and not lines[1].isdecimal())):
        del lines[0]
    if not lines:
        raise FormatError(f"{where}: lists no classes.", "Give one name a line, or delete it.")
    if len(lines) > 2 and lines[0][0].isupper() and not any(n[0].isupper() for n in lines[1:]):
        raise FormatError(
            f"{where}: the first line, {lines[0]!r}, may be a title or a class.",
            "Start a title with #, or put a class in quotes.",
        )
    return _names(lines, where)


def encode_classes(names: Names) -> bytes:
    for lines in (names, ['"' + name.replace('"', '""') + '"' for name in names]):
        content = "".join(f"{line}\n" for line in lines).encode()
        with suppress(FormatError):
            if class_list(content, "") == names:
                return content
    raise FormatError(
        "A text file of one class a line cannot hold these class names.",
        "Remove the line breaks from them, or write Parquet, python or npz.",
    )


def _header(text: str, where: str) -> tuple[int, str, list[str], list[str | None]] | None:
    """Returns the header's line index, separator and cells, and the keys of `Table`'s columns."""
    top = text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS]
    for separator, (above, line) in product(_SEPARATORS, enumerate(top)):
        cells = next(_rows(line, separator, where), (0, []))[1]
        keys = [fields.choose(role, cells) for role in (_IDS, _LABELS, fields.COARSE, ("split",))]
        if keys[0] and keys[1]:
            return above, separator, cells, keys
    return None


def _names(lines: list[str], where: str) -> Names:
    separator = re.search(r"[,;\t|]", re.sub('"[^"]*"', "", lines[0]))
    if separator and len(lines) == 1:
        line = re.sub(r"^\[(.*)\]$", lambda inner: inner[1].replace("'", '"'), lines[0])
        return tuple(next(_rows(line, separator[0], where), (0, [""]))[1])
    return tuple(map(_unquoted, lines))


def _numbered(lines: list[str], where: str) -> Names | None:
    """Parses lines such as `0,cat` or `cat;0`, in any order. Any lines above them are a title."""
    spaced = [re.sub(r"^(\d+)[:.]? +(?![,;\t| ])", r"\1\t", line) for line in lines]
    for separator, place in product(",;\t|", (0, 1)):
        rows = (cells for _, cells in _rows("\n".join(spaced), separator, where))
        numbers = [(NUMBER.fullmatch(row[place]) if row[1:] else None, row) for row in rows]
        pairs = list(dropwhile(lambda pair: not pair[0], numbers))
        by_number = {int(number[1]): row[1 - place] for number, row in pairs if number}
        if len(pairs) < max(2, len(lines) - _TITLE_ROWS) or not all(number for number, _ in pairs):
            continue
        if sorted(by_number) != list(range(len(pairs))):
            raise FormatError(
                f"{where}: its numbers are not 0 to {len(pairs) - 1}, each once.",
                "Number the classes from 0, or put each whole line in quotes.",
            )
        return tuple(by_number[number] for number in range(len(pairs)))
    return None


def _is_heading(line: str) -> bool:
    return line.endswith(":") or (len(line) < 50 and bool(_HEADING.fullmatch(line)))


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if re.fullmatch('".*"', cell) else cell


def _decoded(content: bytes, where: str) -> str:
    try:
        return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        raise FormatError(f"{where}: is not UTF-8 text.", "Save it as CSV UTF-8.") from error


def _rows(text: str, separator: str, where: str, above: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that is not blank, with its line number."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield above + reader.line_num, cells
    except csv.Error as error:
        raise _unclear(where, above + reader.line_num, f"is not CSV: {error}") from error


def _unclear(where: str, line: int, problem: str) -> FormatError:
    return FormatError(f"{where}: line {line} {problem}.", "Correct that line, or delete it.")
