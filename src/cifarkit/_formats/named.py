"""Finds a published file by its name, on its own or in a tar. Nothing is unpacked."""

import os
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from cifarkit._core.errors import REPLACE_IT, FormatError, NotFoundError, cause
from cifarkit._core.files import File, no_such
from cifarkit._core.published import Companion


def candidates(path: Path, companion: Companion, name: str) -> Iterator[File]:
    """What may be that file: the path, its neighbour, or one in it or two folders below."""
    if not os.path.lexists(path):
        raise no_such(path)
    tar = companion.files[0].name if companion.members else None
    if not os.path.isdir(path):  # noqa: PTH112
        if path.name != name and path.name in companion.contents:
            path = path.with_name(name)
        found = [path]
    else:
        found = []
        for below in ("", "*/", "*/*/"):
            with suppress(OSError):
                found += [
                    p for each in (name, tar) if each for p in sorted(path.glob(below + each))
                ]
        found.sort(key=lambda each: each.parent.name != companion.title)  # Both sets have fog.npy.
        if not found:
            raise NotFoundError(f"{path}: holds no {name}{f' or {tar}' if tar else ''}.")
    for each in found:
        file = File.on_disk(each)
        yield member(file, name) if tar and each.suffix != ".npy" else file


def member(tar: File, name: str) -> File:
    return File(f"{tar.where}/{name}", partial(_opened_member, tar, name), tar.size)


@contextmanager
def _opened_member(tar: File, name: str) -> Iterator[IO[bytes]]:
    with tar.open() as stream:
        try:
            with tarfile.open(fileobj=stream) as archive:
                for info in archive:
                    if info.isfile() and posixpath.basename(info.name) == name:
                        content = archive.extractfile(info)
                        assert content
                        yield content
                        return
        except (tarfile.TarError, EOFError, zlib.error) as error:
            problem = f"{tar.where}: is not a whole tar archive: {cause(error)[:200]}."
            raise FormatError(problem, REPLACE_IT) from error
    raise NotFoundError(f"{tar.where}: holds no {name}.", REPLACE_IT)
