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
    edition: tuple[str, str] | None = None  # Of several in one archive, the first is read.
    other_set: OtherSetError | None = None
    decoded: dict[str, dict[str, Rows]] = {split: {} for split in catalog.SPLITS}
    with closing(_leaves(copy, progress)) as files:
        for file in files:
            role = names.role(file)
            if role is None or edition not in (None, (role.format, role.home)):
                continue
            try:
                if role.layout not in (None, layout):
                    raise OtherSetError.at(file.where, layout)
                with file.open() as stream:
                    decoded[role.split][file.name] = DECODERS[role.format](
                        stream, file.where, layout
                    )
                edition = role.format, role.home
            except OtherSetError as error:
                other_set = other_set or error
    if edition is None:
        raise other_set or NotFoundError(f"{copy.where}: holds no CIFAR files.", REPLACE_IT)
    return _in_order(decoded, *edition, layout, copy)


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


def _in_order(
    decoded: dict[str, dict[str, Rows]], edition: str, home: str, layout: str, copy: Copy
) -> dict[str, list[Rows]]:
    wanted = {
        split: (sorted(files) or [f"{split}*.parquet"])
        if edition == "parquet"
        else names.batch_names(edition, layout, split)
        for split, files in decoded.items()
    }
    missing = [name for split in wanted for name in wanted[split] if name not in decoded[split]]
    if not missing:
        return {split: [decoded[split][name] for name in wanted[split]] for split in wanted}
    if any(rows.where == copy.where for files in decoded.values() for rows in files.values()):
        raise NotFoundError(
            f"{copy.where}: is only one part of the set, without {', '.join(missing)}.",
            "Give the folder that holds all of the files.",
        )
    raise NotFoundError(
        f"{home}: {', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing.",
        "Unpack or fetch this copy again, or use another source.",
    )
