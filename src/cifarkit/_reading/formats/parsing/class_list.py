"""Reads and writes a text file that lists the classes, such as classes.txt.

A hand-made list may have a title or comments. Taking such a line for a class, or a class for a
title, would shift every name. So the labels in the data decide, and if they cannot it is an error.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats.parsing import class_table, text
from cifarkit._reading.formats.parsing.class_table import is_official_list
from cifarkit._stored import class_lists

_HEADING = re.compile(
    r"(?i)(?=.*(class|label|name|categor))"
    r"((class(es)?|labels?|names?|categor(y|ies)|list|of|my|the|cifar.?100?|fine|coarse)\W*_?)+"
)

UsedLabels = set[int | str]


class LineKind(Enum):
    """Says how sure it is that a line is a class."""

    CLASS = auto()
    PROBABLY_CLASS = auto()  # Such as "#1", or "background" above the official ten.
    PROBABLY_TITLE = auto()  # Such as "label", or a comment that starts with "# ".


@dataclass(frozen=True)
class ClassList:
    """Holds the lines of a list that are, or may be, its classes."""

    where: str
    lines: tuple[tuple[str, LineKind], ...]
    error: FormatError | None = None  # Why it could not be parsed, if so.
    raw_lines: Names = ()  # The lines before parsing, which in an export are the classes.
    final_line_breaks: int = 0
    may_have_title: bool = False  # It is not a table, and its first class is not in quotes.

    @classmethod
    def from_names(cls, where: str, names: Names) -> "ClassList":
        return cls(where, tuple((name, LineKind.CLASS) for name in names))

    def names(
        self,
        in_split: UsedLabels,
        in_all_splits: Callable[[], UsedLabels],
        is_export: Callable[[], bool],
    ) -> Names:
        """Returns the classes, or raises if the labels in use do not show which lines those are.

        The last two arguments are functions, since they may have to read more files.
        """
        raw, names = self.raw_lines, self._lines_of_kind(LineKind.CLASS)
        if raw and raw != names and _could_be_written_unquoted(raw) and is_export():
            return raw
        if self.error:
            raise self.error
        if len(names) < len(self.lines):
            names = self._decide_by_labels(in_all_splits())
        has_unused_name = len(in_split) < len(names)
        is_suspect = self.may_have_title and has_unused_name and not is_official_list(names)
        if is_suspect and not is_export() and _would_fit_without_top(names, in_all_splits()):
            raise _title_or_class(self.where, names[0])
        return names

    def _lines_of_kind(self, *kinds: LineKind) -> Names:
        return tuple(name for name, kind in self.lines if kind in kinds)

    def _decide_by_labels(self, labels: UsedLabels) -> Names:
        """Returns the classes, which include the uncertain lines only if the labels need those."""
        certain, every = self._lines_of_kind(LineKind.CLASS), self._lines_of_kind(*LineKind)
        probable = self._lines_of_kind(LineKind.CLASS, LineKind.PROBABLY_CLASS)
        needed = max((label + 1 for label in labels if isinstance(label, int)), default=0)
        if not needed:  # The labels are names, so each line that is used as a label is a class.
            kept = _plain(certain) | _plain(tuple(map(str, labels)))
            if names := tuple(name for name in every if class_names.normalize(name) in kept):
                return names
            raise _empty(self.where)
        if needed == len(probable) or (needed < len(certain) and probable == certain):
            return probable
        for names in (certain, every):
            if 0 in labels and needed == len(names):
                return names
        uncertain = self._lines_of_kind(LineKind.PROBABLY_CLASS, LineKind.PROBABLY_TITLE)
        raise _title_or_class(self.where, uncertain[0])


def _would_fit_without_top(names: Names, labels: UsedLabels) -> bool:
    """Returns whether the labels use exactly the lines that would remain below a short title."""
    unused = len(names) - len(labels)
    are_numbers = labels == set(range(len(labels)))
    are_names = _plain(tuple(map(str, labels))) == _plain(names[unused:])
    return 0 < unused < len(labels) and (are_numbers or are_names)


def parse(content: bytes, where: str) -> ClassList:
    """Parses names, one a line or all in one, or a table of them. A quoted name is literal."""
    lines = list(text.lines([content], where))
    try:
        listed = _parse_lines([line.strip() for line in lines], where)
    except FormatError as error:  # It does not matter if the list is an export's.
        listed = ClassList(where, (), error)
    raw = tuple("\n".join(lines).rstrip("\n").split("\n"))
    is_tidy = all(line and line == line.strip() for line in raw)
    return replace(
        listed, raw_lines=raw if is_tidy else (), final_line_breaks=len(lines) - len(raw)
    )


def _could_be_written_unquoted(names: Names) -> bool:
    """Returns whether any release's `write` would have listed these names without quotes."""
    if class_lists.first_release_quoted(names, text.by_each_separator):
        return False
    with suppress(FormatError):
        return not _count_titles(names, "") and (
            len(names) > 1 or _names_in_line(names[0]) == names
        )
    return False


def _parse_lines(lines: list[str], where: str) -> ClassList:
    lines = [line for line in lines if not re.fullmatch(r"sep=.?|```.*|[,;\t| ]*", line)]
    if table_names := class_table.parse(lines, where):
        return ClassList.from_names(where, table_names)
    lines = [line.rstrip(text.SEPARATORS + " ") for line in lines]
    if not lines:
        raise _empty(where)
    uncertain = {k: _kind_of_comment(line) for k, line in enumerate(lines) if line.startswith("#")}
    body = [k for k in range(len(lines)) if k not in uncertain]
    if body[1:] and class_table.is_total(lines[body[-1]]):
        uncertain[body.pop()] = LineKind.PROBABLY_TITLE
    titles = _count_titles([lines[k] for k in body], where)
    uncertain |= {k: _kind_of_title(lines[k], lines[body[titles]]) for k in body[:titles]}
    found: list[tuple[str, LineKind]] = []
    for k, line in enumerate(lines):
        if k not in uncertain:
            names = _names_in_line(line) if len(body) == titles + 1 else (_unquote(line),)
            found += [(name, LineKind.CLASS) for name in names]
        elif line.startswith("#") or not line.endswith(":"):
            found.append((_unquote(line), uncertain[k]))
    is_quoted = any(lines[k].startswith('"') for k in body[titles:][:1])
    return ClassList(where, tuple(found), may_have_title=not is_quoted)


def encode(names: Names) -> bytes:
    """Returns the file for these names. It quotes them only if they would be misread otherwise."""
    for lines in (names, ['"' + name.replace('"', '""') + '"' for name in names]):
        content = "".join(f"{line}\n" for line in lines).encode()
        with suppress(FormatError):
            if parse(content, "").lines == ClassList.from_names("", names).lines:
                return content
    problem = "A text file of one class a line cannot hold these class names."
    raise FormatError(problem, "Remove the line breaks from them, or write Parquet, python or npz.")


def _count_titles(lines: Sequence[str], where: str) -> int:
    """Returns how many lines at the top look like a title or a heading."""
    for titles in range(min(len(lines), text.TITLE_ROWS)):
        if titles and lines[titles - 1].startswith('"'):
            break
        rest = lines[titles:]
        if is_official_list(tuple(map(_unquote, rest)) if rest[1:] else _names_in_line(rest[0])):
            return titles
    is_of_pandas = lines[1:] and lines[0] == "0" and not lines[1].isdecimal()  # An unnamed column.
    titles = 1 if is_of_pandas or (lines[1:] and _is_heading(lines[0])) else 0
    while titles and lines[titles + 1 :] and lines[titles].endswith(":"):
        titles += 1
    first, *rest = lines[titles:] or [""]
    if len(rest) > 1 and first[0].isupper() and not any(name[0].isupper() for name in rest):
        raise _title_or_class(where, first)
    return titles


def _kind_of_comment(line: str) -> LineKind:
    return (
        LineKind.PROBABLY_CLASS if re.fullmatch(r"#+[^#\s]\S*", line) else LineKind.PROBABLY_TITLE
    )


def _kind_of_title(line: str, first_class: str) -> LineKind:
    is_alike = re.fullmatch(r"[^\W\d]+", line) and line[0].isupper() == first_class[0].isupper()
    return (
        LineKind.PROBABLY_CLASS if is_alike and not _is_heading(line) else LineKind.PROBABLY_TITLE
    )


def _names_in_line(line: str) -> Names:
    for _, rows in text.by_each_separator([re.sub(r"^\[(.*)\]$", r"\1", line)]):
        if rows and len(names := rows[0][1]) > 1:
            return tuple(names)
    return (_unquote(line),)


def _is_heading(line: str) -> bool:
    return line.endswith(":") or (len(line) < 50 and bool(_HEADING.fullmatch(line)))


def _plain(names: Names) -> set[str]:
    return set(map(class_names.normalize, names))


def _unquote(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if re.fullmatch('".*"', cell) else cell


def _title_or_class(where: str, line: str) -> FormatError:
    problem = f"{where}: the line {line!r} may be a title or a class."
    return FormatError(problem, "End a title with a colon, or put a class in quotes.")


def _empty(where: str) -> FormatError:
    return FormatError(f"{where}: lists no classes.", "Give one name a line, or delete it.")
