"""Decodes one copy, in a single pass over its files."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO

from cifarkit._core import catalog
from cifarkit._core.errors import REPLACE_IT, NotFoundError, OtherSetError
from cifarkit._core.files import Copy, File
from cifarkit._core.progress import metered
from cifarkit._core.rows import Rows
from cifarkit._formats import archive, binary, names, parquet, python

# (stream, where, layout) -> rows
DECODERS: dict[str, Callable[[IO[bytes], str, str], Rows]] = {
    "binary": binary.decode,
    "python": python.decode,
    "parquet": parquet.decode,
}


def read(copy: Copy, layout: str, progress: bool) -> dict[str, list[Rows]]:
    """For each split, the rows of each of its files in order. No file may be missing."""
    if copy.layout not in (None, layout):
        raise OtherSetError.at(copy.where, layout)
    editions: dict[tuple[str, str], _Edition] = {}  # An archive can hold several.
    other_set: OtherSetError | None = None
    with closing(_leaves(copy, progress)) as files:
        for file in files:
            if (role := names.role(file)) is None:
                continue
            edition = editions.setdefault((role.format, role.home), _Edition(role, layout))
            if any(other is not edition and not other.missing() for other in editions.values()):
                continue
            try:
                edition.decode(file, role)
            except OtherSetError as error:
                other_set = other_set or error

    begun = [edition for edition in editions.values() if any(edition.decoded.values())]
    if not begun:
        raise other_set or NotFoundError(f"{copy.where}: holds no CIFAR files.", REPLACE_IT)
    best = min(begun, key=lambda edition: len(edition.missing()))
    if missing := best.missing():
        alone = len(copy.files) == 1 and names.role(copy.files[0])
        raise NotFoundError(
            f"{copy.where if alone else best.home}: "
            f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing.",
            "Give the folder that holds all of the files, not one of them."
            if alone
            else REPLACE_IT,
        )
    return {s: [rows[name] for name in best.wanted(s)] for s, rows in best.decoded.items()}


class _Edition:
    """The files of one format in one folder, as far as they have been decoded."""

    def __init__(self, role: names.Role, layout: str) -> None:
        self.format, self.home, self.layout = role.format, role.home, layout
        self.decoded: dict[str, dict[str, Rows]] = {split: {} for split in catalog.SPLITS}

    def decode(self, file: File, role: names.Role) -> None:
        if role.layout not in (None, self.layout):
            raise OtherSetError.at(file.where, self.layout)
        with file.open() as stream:
            rows = DECODERS[self.format](stream, file.where, self.layout)
        self.decoded[role.split][file.name] = rows

    def wanted(self, split: str) -> list[str]:
        if self.format == "parquet":  # Any number of shards. A lost one shows in the row count.
            return sorted(self.decoded[split]) or [f"{split}-*.parquet"]
        return names.batch_names(self.format, self.layout, split)

    def missing(self) -> list[str]:
        return [n for s, rows in self.decoded.items() for n in self.wanted(s) if n not in rows]


def _leaves(copy: Copy, progress: bool) -> Generator[File, None, None]:
    """The copy's files, with an archive replaced by its members."""
    for file in copy.files:
        file = replace(file, open=partial(_open_metered, file, progress))
        yield from [file] if names.role(file) else archive.members(file)


@contextmanager
def _open_metered(file: File, progress: bool) -> Iterator[IO[bytes]]:
    with file.open() as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        with metered(stream, "read", size, f"Decoding {file.name}", progress) as counted:
            yield counted
