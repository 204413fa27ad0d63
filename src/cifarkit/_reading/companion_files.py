"""Finds the files of a companion set such as CIFAR-10.1, checks their hashes, and reads them."""

import hashlib
import io
import math
import os
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

import numpy as np

from cifarkit._core.arrays import SIDE, Array, Uint8Array
from cifarkit._core.errors import (
    REPLACE_IT,
    FormatError,
    IntegrityError,
    NotFoundError,
    error_summary,
)
from cifarkit._core.known_sets.companions import Companion
from cifarkit._core.system.files import File, not_found_error
from cifarkit._reading.formats.file_types import npy, torch
from cifarkit._reading.formats.limits import Budget

_REPORT_IT = "This is a bug in cifarkit: please report it."


def candidates(path: Path, companion: Companion, name: str) -> Iterator[File]:
    """Yields what may be the named file: the path, its sibling, or files up to two folders down."""
    if not os.path.lexists(path):
        raise not_found_error(path)
    tar = companion.files[0].name if companion.members else None
    if not os.path.isdir(path):  # noqa: PTH112
        found = [path.with_name(name) if path.name in companion.contents else path]
    else:
        found, names = [], [name, tar] if tar else [name]
        for below in ("", "*/", "*/*/"):
            with suppress(OSError):
                found += [p for each in names for p in sorted(path.glob(below + each))]
        found.sort(key=lambda each: each.parent.name != companion.title)  # Both sets have fog.npy.
        if not found:
            raise NotFoundError(f"{path}: holds no {name}{f' or {tar}' if tar else ''}.")
    for each in found:
        file = File.on_disk(each)
        yield member(file, name) if tar and each.suffix != ".npy" else file


def member(tar: File, name: str) -> File:
    return File(f"{tar.where}/{name}", partial(_open_member, tar, name), tar.size)


@contextmanager
def _open_member(tar: File, name: str) -> Iterator[IO[bytes]]:
    with tar.open() as stream:
        try:
            with tarfile.open(fileobj=stream) as archive:
                for info in archive:
                    if info.isfile() and posixpath.basename(info.name) == name:
                        yield cast("IO[bytes]", archive.extractfile(info))
                        return
        except (tarfile.TarError, EOFError, zlib.error) as error:
            problem = f"{tar.where}: is not a complete tar archive: {error_summary(error)[:200]}."
            raise FormatError(problem, REPLACE_IT) from error
    raise NotFoundError(f"{tar.where}: holds no {name}.", REPLACE_IT)


def array(file: File, span: range | None = None) -> Array:
    """Reads a .npy file, or only this range of its first axis."""
    with file.open() as stream:
        (count, *shape), fortran, dtype = npy.header(stream)
        span = range(count) if span is None else span
        if span.stop > count or (fortran and len(span) < count):
            problem = f"{file.where}: does not have the indices in {span} in one piece."
            raise FormatError(problem, _REPORT_IT)
        size = math.prod(shape) * dtype.itemsize
        stream.seek(span.start * size, io.SEEK_CUR)
        flat = np.frombuffer(stream.read(len(span) * size), dtype)
    return flat.reshape((len(span), *shape), order="F" if fortran else "C")


def images(file: File, span: range | None = None) -> Uint8Array:
    """Reads a .npy file of HWC images, and returns them as CHW."""
    pixels = array(file, span)
    if pixels.dtype != np.uint8 or pixels.shape[1:] != (SIDE, SIDE, 3):
        raise FormatError(f"{file.where}: holds {pixels.dtype} {pixels.shape}.", _REPORT_IT)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))


def torch_column(file: File, key: str) -> Array:
    """Reads one array from a dict that `torch.save` wrote."""
    with file.open() as stream:
        return np.asarray(torch.load(stream, file, Budget())[key])


_MAX_BYTES = 2**24  # Over twice the largest file that is not in a tar.
_ENDS = (b"\n", b"\r\n")


def verified_file(file: File, companion: Companion, name: str) -> File:
    """Returns the file if its hash is right, or raises. A small one comes back in memory."""
    expected = companion.contents[name]
    with file.open() as stream:
        if companion.members:
            md5 = partial(hashlib.md5, usedforsecurity=False)
            digest = hashlib.file_digest(cast("io.BufferedReader", stream), md5)
            if digest.hexdigest() == expected:
                return file
        else:
            for content in _original_forms(stream.read(_MAX_BYTES), name):
                if hashlib.sha256(content).hexdigest() == expected:
                    return File(file.where, partial(io.BytesIO, content), len(content))
    raise IntegrityError(
        f"{file.where}: is not the published {name}: its hash differs.",
        f"Give exactly that file of {companion.title}, unpacked. If this is it, fetch it again.",
    )


def _original_forms(content: bytes, name: str) -> list[bytes]:
    """Returns a text file's possible original forms: Git and editors change line ends and BOMs.

    The published CSV files have CRLF and a last line end, and the JSON files have neither.
    """
    if not name.endswith((".csv", ".json")):
        return [content]
    bare = b"\n".join(content.removeprefix(b"\xef\xbb\xbf").splitlines()).rstrip()
    return [content, *(text.replace(b"\n", end) for text in (bare, bare + b"\n") for end in _ENDS)]
