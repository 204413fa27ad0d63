"""Reads a text table that has a row for each image, with a column for each of its 3,072 values."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, Array
from cifarkit._core.errors import FormatError, error_summary
from cifarkit._core.system.files import CHUNK, File
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import damage, pixels, roles, text
from cifarkit._reading.formats.parsing.labels import (
    DecodedImages,
    LabelColumn,
    may_be_ids,
    read_label_columns,
)

_SEPARATORS = ";\t|, "  # A comma can also be a decimal mark, so the other marks are tried first.
_ADD_A_HEADER = "Give it a header such as label,p0,p1 and so on, up to p3071."
_NUMBERED_CELL = re.compile(r"""(?a)[A-Za-z_"' ]{0,24}\d[\w"'.,+-]{0,50}""")  # 17.0, or pixel17.
_CELL_CHARACTERS = re.compile(r"""(?a)[\w\s"'.+,;|-]+""")

NumberedLine = tuple[int, str]


def starts_like_pixels(head: str, is_named_like_a_table: bool) -> bool:
    """Returns whether the first long line of a file's beginning can be from a table of pixels."""
    line = next((line for line in head.splitlines()[:61] if len(line) > 300), "")
    if not (is_named_like_a_table or _CELL_CHARACTERS.fullmatch(line[100:300])):
        return False  # This quickly rules out most other files.
    # The underscore keeps a row of empty cells from being skipped as blank.
    for _, [(_, cells)] in text.by_each_separator([f"_{line}"], _SEPARATORS):
        is_padded_title = is_named_like_a_table and 0 < len(cells) - IMAGE_BYTES <= 30
        if is_padded_title or sum(bool(_NUMBERED_CELL.fullmatch(c)) for c in cells[:200]) >= 150:
            return True
    return False


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedImages]:
    where = file.where
    names, separator, lines = _header(_lines(stream, where), where)
    table = _RowParser(names, separator, where)
    # A value takes two bytes at least, and pages that are never written take no memory.
    budget.spend(file.size // 2, where)
    out = np.empty((file.size // (2 * IMAGE_BYTES), IMAGE_BYTES), np.uint8)
    chunks = iter(lambda: list(islice(lines, pixels.CHUNK_IMAGES)), [])
    decoded = pixels.to_chw(out[: pixels.fill(out, map(table.parse, chunks), where)], where)

    cells = table.cells
    labels = read_label_columns([*cells], lambda k: LabelColumn.of_cells(where, cells[k]), where)
    piece, split_key = DecodedImages(decoded, *labels), roles.choose(roles.SPLIT, cells)
    return piece.by_split(cells[split_key]) if split_key else [piece]


class _RowParser:
    """Parses lines under a header. It returns their pixels, and collects their other cells."""

    def __init__(self, names: list[str], separator: str, where: str) -> None:
        positions = roles.pixel_columns(names)
        if not positions or max(positions) - min(positions) != IMAGE_BYTES - 1:
            problem = f"{where}: does not have 3,072 numbered columns side by side."
            raise damage.NotADatasetError(problem, _ADD_A_HEADER)
        start, end = min(positions), max(positions) + 1
        self._order, self._others = np.array(positions) - start, names[:start] + names[end:]
        if not (label_key := roles.label_column(self._others)):
            raise damage.no_labels(where, roles.LABELS, self._others)
        self.label_key, self._separator, self._where = label_key, separator, where
        self.cells: dict[str, list[str]] = {name: [] for name in self._others}
        self._row = [("before", "O", (start,)), ("pixels", "f4", (IMAGE_BYTES,))]
        self._row += [("after", "O", (len(names) - end,))]

    def parse(self, lines: list[NumberedLine]) -> Array:
        try:
            rows = self._rows([line for _, line in lines])
        except ValueError:
            rows = np.concatenate([self._one_row(*line) for line in lines])
        texts = np.hstack([rows["before"], rows["after"]]).T.tolist()
        for name, some in dict(zip(self._others, texts, strict=True)).items():
            self.cells[name] += map(str.strip, some)
        labels = self.cells[self.label_key][-len(lines) :]
        if "" in labels:
            number, _ = lines[labels.index("")]
            raise text.line_error(self._where, number, f"has no {self.label_key}")
        return rows["pixels"][:, self._order]

    def _one_row(self, number: int, line: str) -> Array:
        try:
            return self._rows([line])
        except ValueError as error:
            cause = re.split(" at row|; use", error_summary(error))[0]
            problem = f"is not a row of pixels: {cause}"
            raise text.line_error(self._where, number, problem) from error

    def _rows(self, lines: list[str]) -> Array:
        if self._separator != ",":  # Then a comma between digits is a decimal mark.
            lines = [re.sub(r",(?<=\d,)(?=\d)", ".", line) for line in lines]
        delimiter = self._separator.strip(" ") or None
        rows = np.loadtxt(lines, self._row, None, delimiter, quotechar='"', ndmin=1)
        if len(rows) != len(lines):
            raise ValueError("a quote is not closed")
        return rows


def _lines(stream: IO[bytes], where: str) -> Iterator[NumberedLine]:
    """Yields the lines that are not blank."""
    for number, line in enumerate(text.lines(iter(partial(stream.read, CHUNK), b""), where), 1):
        if re.search(r'[^\s,;|"]', line) and not line.startswith("```"):
            yield number, line.strip(" ")


def _header(
    lines: Iterator[NumberedLine], where: str
) -> tuple[list[str], str, Iterator[NumberedLine]]:
    """Returns the names of the columns, the separator, and the lines with the rows."""
    (first, *below), separator = _from_first_wide_line(list(islice(lines, text.TITLE_ROWS)), where)
    lines = chain(below, lines)
    names = text.cells(first[1].lstrip("# "), separator, where)  # np.savetxt starts it with #.
    if not _is_header(names):
        lines = chain([first], lines)
    elif names != list(map(str, range(IMAGE_BYTES + 1))):  # pandas's default names mean nothing.
        return names, separator, (line for line in lines if line[1] != first[1])
    top = list(islice(lines, pixels.CHUNK_IMAGES))
    return _infer_header(top, separator, where), separator, chain(top, lines)


def _from_first_wide_line(top: list[NumberedLine], where: str) -> tuple[list[NumberedLine], str]:
    """Returns the lines from the first that has a cell for each value, and their separator."""
    for separator, rows in text.by_each_separator([line for _, line in top], _SEPARATORS):
        for number, cells in rows:
            if sum(map(bool, cells)) >= IMAGE_BYTES:
                return top[number - 1 :], separator
    problem = f"{where}: has no line with 3,072 cells."
    raise damage.NotADatasetError(problem, "Give 32 x 32 colour images.")


def _is_header(cells: list[str]) -> bool:
    try:
        return float(cells[len(cells) // 2].replace(",", ".")) > 255
    except ValueError:
        return True


def _infer_header(lines: list[NumberedLine], separator: str, where: str) -> list[str]:
    """Returns names for a table that has none, if only one of its ends could hold labels."""
    rows = [text.cells(line, separator, where) for _, line in lines]
    names = [f"p{number}" for number in range(IMAGE_BYTES)]
    if all(len(row) == IMAGE_BYTES + 1 for row in rows):
        first, last = [row[0] for row in rows], [row[-1] for row in rows]
        if _counts_rows(first):
            problem = f"{where}: has no header, and its first column may be a row index."
            raise FormatError(problem, _ADD_A_HEADER)
        if _may_be_labels(first) != _may_be_labels(last):
            return ["label", *names] if _may_be_labels(first) else [*names, "label"]
    raise FormatError(f"{where}: has no header to say which column has the labels.", _ADD_A_HEADER)


def _counts_rows(cells: list[str]) -> bool:
    numbers = list(map(text.whole_number, cells))
    return len(cells) > 1 and any(numbers == [*range(n, n + len(cells))] for n in (0, 1))


def _may_be_labels(cells: list[str]) -> bool:
    numbers = zip(cells, map(text.whole_number, cells), strict=True)
    are_fit = all(cell[:1].isalpha() if n is None else n < 100 for cell, n in numbers)
    return are_fit and not may_be_ids(cells)
