"""Parses what all text files share: their encoding, their rows, and the numbers in their cells."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

from cifarkit._core.errors import FormatError

SEPARATORS = ",;\t|"
TITLE_ROWS = 30  # The most lines that may stand above a header.

# A comma before exactly three digits may separate thousands, so it is not taken for a decimal mark.
_NUMBER = re.compile(r"[+-]?[0-9]{1,18}(\.[0-9]*|,(?![0-9]{3}$)[0-9]+)?([eE][+-]?[0-9]{1,2})?")


def lines(chunks: Iterable[bytes], where: str) -> Iterator[str]:
    """Yields the lines of UTF-8 text, or of UTF-16 text that has a byte order mark."""
    import webencodings

    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished: list[str] = []
    try:
        for text in webencodings.iter_decode(chunks, "utf-8", "strict")[0]:
            if "\0" in text:
                raise UnicodeError
            *ends, rest = newlines.decode(text).split("\n")
            for end in ends:
                yield "".join([*unfinished, end])
                unfinished.clear()
            unfinished.append(rest)
    except UnicodeError as error:
        problem = f"{where}: is not UTF-8 text, or UTF-16 with a byte order mark."
        advice = 'Save it again as UTF-8. In a spreadsheet, choose "CSV UTF-8".'
        raise FormatError(problem, advice) from error
    yield from "".join([*unfinished, newlines.decode("", final=True)]).split("\n")


def decode_head(head: bytes) -> str:
    """Returns a file's first bytes as `lines` would decode them, whether or not they are text."""
    import webencodings

    return str(webencodings.decode(head, "utf-8")[0])


def rows(
    lines: Iterable[str], separator: str, where: str, above: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and the cells of each row that is not blank."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(stripped := [cell.strip() for cell in row]):
                yield above + reader.line_num, stripped
    except csv.Error as error:
        raise line_error(where, above + reader.line_num, f"is not CSV: {error}") from error


def by_each_separator(
    lines: Sequence[str], separators: str = SEPARATORS
) -> Iterator[tuple[str, list[tuple[int, list[str]]]]]:
    """Yields each separator with the `rows` that it gives, so the caller can take the first fit."""
    for separator in separators:
        with suppress(FormatError):
            yield separator, list(rows(lines, separator, ""))


def cells(line: str, separator: str, where: str) -> list[str]:
    return next(rows([line], separator, where), (0, []))[1]


def tidy(cell: str) -> str:
    """Returns a cell with single plain spaces and composed accents, however it was typed."""
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def whole_number(cell: str) -> int | None:
    """Returns the number in a cell such as 10, 10.0, 10,0 or 1.0e+01, or None if it has none."""
    if not _NUMBER.fullmatch(cell):
        return None
    number = Decimal(cell.replace(",", "."))
    return int(number) if number == int(number) and abs(int(number)) < 2**62 else None


def line_error(where: str, line: int, problem: str) -> FormatError:
    return FormatError(f"{where}: line {line} {problem}.", "Correct that line, or delete it.")
