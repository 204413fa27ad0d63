"""Reads and writes a text list of classes, and refuses a line that may be a title or a class."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import class_names
from cifarkit._core.known_sets.class_names import Names
from cifarkit._reading.formats.parsing import class_table, text
from cifarkit._reading.formats.parsing.class_table import is_official

_HEADING = re.compile(
    r"(?i)(?=.*(class|label|name|categor))"
    r"((class(es)?|labels?|names?|categor(y|ies)|list|of|my|the|cifar.?100?|fine|coarse)\W*_?)+"
)
_MARKUP = re.compile(r'sep=.?|```.*|#.*|[\[\]]|".*"|.*[,;|]')

Labels = set[int | str]


class Doubt(Enum):
    """Says why a line may not be a class."""

    NONE = auto()
    LIKE_A_TITLE = auto()  # Such as "label", or a comment that starts with "# ".
    LIKE_A_CLASS = auto()  # Such as "#1", or "background" above the official ten.


@dataclass(frozen=True)
class ClassList:
    """Holds the lines of a list that are, or may be, its classes."""

    where: str
    lines: tuple[tuple[str, Doubt], ...]
    error: FormatError | None = None  # Why it is neither a plain list nor a table, if that is so.
    whole_lines: Names = ()  # Its lines as they stand, which is how `write` means them.
    ending: int = 0  # How many line breaks it ends with.
    is_plain: bool = False  # It is not a table, and no quotes mark its first line as a class.

    @classmethod
    def of(cls, where: str, names: Names) -> "ClassList":
        return cls(where, tuple((name, Doubt.NONE) for name in names))

    def names(
        self, in_split: Labels, in_all_splits: Callable[[], Labels], is_export: Callable[[], bool]
    ) -> Names:
        """Returns the classes, or raises if the labels in use do not show which lines those are."""
        whole, names = self.whole_lines, self._keeping(Doubt.NONE)
        is_as_written = whole != names and whole and _are_bare_names(whole, self.where)
        if is_as_written and (is_export()):
            return whole
        if self.error:
            raise self.error
        if len(names) < len(self.lines):
            names = self._settled(in_all_splits())
        may_have_title = self.is_plain and len(in_split) < len(names) and not is_official(names)
        if may_have_title and not is_export() and _would_fit_without_top(names, in_all_splits()):
            raise _title_or_class(self.where, names[0])
        return names

    def _keeping(self, *doubts: Doubt) -> Names:
        return tuple(name for name, doubt in self.lines if doubt in doubts)

    def _settled(self, labels: Labels) -> Names:
        """Returns the classes, which include the doubtful lines only if the labels need those."""
        sure, every = self._keeping(Doubt.NONE), self._keeping(*Doubt)
        likely = self._keeping(Doubt.NONE, Doubt.LIKE_A_CLASS)
        count = max((label + 1 for label in labels if isinstance(label, int)), default=0)
        if not count:  # The labels are names, and so each line that one spells is a class.
            kept = _plain(sure) | _plain(tuple(map(str, labels)))
            if names := tuple(name for name in every if class_names.plain(name) in kept):
                return names
            raise _empty(self.where)
        if count == len(likely) > len(sure) or (count <= len(sure) and likely == sure):
            return likely
        for names in (sure, every):
            if 0 in labels and count == len(names):
                return names
        raise _title_or_class(self.where, next(n for n, d in self.lines if d is not Doubt.NONE))


def _would_fit_without_top(names: Names, labels: Labels) -> bool:
    """Returns whether the labels use exactly the lines that would remain below a short title."""
    spare = len(names) - len(labels)
    are_numbers = labels == set(range(len(labels)))
    are_names = _plain(tuple(map(str, labels))) == _plain(names[spare:])
    return 0 < spare < len(labels) and (are_numbers or are_names)


def parse(content: bytes, where: str) -> ClassList:
    """Parses names, one a line or all in one, or a table of them. A quoted name is literal."""
    lines = list(text.lines([content], where))
    try:
        listed = _parsed([line.strip() for line in lines], where)
    except FormatError as error:  # It does not matter if the list is an export's.
        listed = ClassList(where, (), error)
    whole = tuple("\n".join(lines).rstrip("\n").split("\n"))
    is_tidy = all(line and line == line.strip() for line in whole)
    return replace(listed, whole_lines=whole if is_tidy else (), ending=len(lines) - len(whole))


def _are_bare_names(lines: Names, where: str) -> bool:
    """Returns whether the first release wrote such names with no quotes. Its exports rely on this.

    It quoted only what it would itself have taken for markup, a title or numbered lines.
    """
    try:
        if any(map(_MARKUP.fullmatch, lines)) or _count_titles(lines, where):
            return False
    except FormatError:
        return False
    spaced = [re.sub(r"^(\d+)[:.]? +(?![,;\t| ])", r"\1\t", line) for line in lines]
    for _, rows in text.by_each_separator(spaced):
        for place in (0, 1):
            cells = (row[place] if row[1:] else "" for _, row in rows)
            marks = ("#" if re.fullmatch(r"[0-9]{1,18}(\.0+)?", cell) else "-" for cell in cells)
            if re.fullmatch("-{0,30}##+", "".join(marks)):
                return False
    return len(lines) > 1 or _in_one_line(lines[0]) == lines


def _parsed(lines: list[str], where: str) -> ClassList:
    lines = [line for line in lines if not re.fullmatch(r"sep=.?|```.*|[,;\t| ]*", line)]
    if tabled := class_table.parse(lines, where):
        return ClassList.of(where, tabled)
    lines = [line.rstrip(text.SEPARATORS + " ") for line in lines]
    if not lines:
        raise _empty(where)
    doubts = {k: _comment_doubt(line) for k, line in enumerate(lines) if line.startswith("#")}
    body = [k for k in range(len(lines)) if k not in doubts]
    if body[1:] and class_table.is_total(lines[body[-1]]):
        doubts[body.pop()] = Doubt.LIKE_A_TITLE
    above = _count_titles([lines[k] for k in body], where)
    doubts |= {k: _title_doubt(lines[k], lines[body[above]]) for k in body[:above]}
    found: list[tuple[str, Doubt]] = []
    for k, line in enumerate(lines):
        if k not in doubts:
            names = _in_one_line(line) if len(body) == above + 1 else (_unquoted(line),)
            found += [(name, Doubt.NONE) for name in names]
        elif line.startswith("#") or not line.endswith(":"):
            found.append((_unquoted(line), doubts[k]))
    is_quoted = any(lines[k].startswith('"') for k in body[above:][:1])
    return ClassList(where, tuple(found), is_plain=not is_quoted)


def encode(names: Names) -> bytes:
    for lines in (names, ['"' + name.replace('"', '""') + '"' for name in names]):
        content = "".join(f"{line}\n" for line in lines).encode()
        with suppress(FormatError):
            if parse(content, "").lines == ClassList.of("", names).lines:
                return content
    problem = "A text file of one class a line cannot hold these class names."
    raise FormatError(problem, "Remove the line breaks from them, or write Parquet, python or npz.")


def _count_titles(lines: Sequence[str], where: str) -> int:
    for above in range(min(len(lines), text.TITLE_ROWS)):
        if above and lines[above - 1].startswith('"'):
            break
        rest = lines[above:]
        if is_official(tuple(map(_unquoted, rest)) if rest[1:] else _in_one_line(rest[0])):
            return above
    is_of_pandas = lines[1:] and lines[0] == "0" and not lines[1].isdecimal()  # An unnamed column.
    above = 1 if is_of_pandas or (lines[1:] and _is_heading(lines[0])) else 0
    while above and lines[above + 1 :] and lines[above].endswith(":"):
        above += 1
    first, *rest = lines[above:] or [""]
    if len(rest) > 1 and first[0].isupper() and not any(name[0].isupper() for name in rest):
        raise _title_or_class(where, first)
    return above


def _comment_doubt(line: str) -> Doubt:
    return Doubt.LIKE_A_CLASS if re.fullmatch(r"#+[^#\s]\S*", line) else Doubt.LIKE_A_TITLE


def _title_doubt(line: str, first_class: str) -> Doubt:
    is_alike = re.fullmatch(r"[^\W\d]+", line) and line[0].isupper() == first_class[0].isupper()
    return Doubt.LIKE_A_CLASS if is_alike and not _is_heading(line) else Doubt.LIKE_A_TITLE


def _in_one_line(line: str) -> Names:
    for _, rows in text.by_each_separator([re.sub(r"^\[(.*)\]$", r"\1", line)]):
        if rows and len(names := rows[0][1]) > 1:
            return tuple(names)
    return (_unquoted(line),)


def _is_heading(line: str) -> bool:
    return line.endswith(":") or (len(line) < 50 and bool(_HEADING.fullmatch(line)))


def _plain(names: Names) -> set[str]:
    return set(map(class_names.plain, names))


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if re.fullmatch('".*"', cell) else cell


def _title_or_class(where: str, line: str) -> FormatError:
    problem = f"{where}: the line {line!r} may be a title or a class."
    return FormatError(problem, "End a title with a colon, or put a class in quotes.")


def _empty(where: str) -> FormatError:
    return FormatError(f"{where}: lists no classes.", "Give one name a line, or delete it.")
