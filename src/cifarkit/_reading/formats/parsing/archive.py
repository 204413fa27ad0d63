"""Streams the members of a .tar, .gz or .zip. Nothing is extracted, and no link is followed."""

import io
import posixpath
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import IO, Any, cast

from cifarkit._core.errors import FormatError
from cifarkit._core.system.files import CHUNK, File, seekable
from cifarkit._reading.formats import limits
from cifarkit._reading.formats.limits import Budget, FatalError
from cifarkit._reading.formats.parsing import damage

_VALID = "a valid archive"
_MEMBER_OVERHEAD = 2048  # Bytes charged for each member besides its content.


def tar_members(raw: IO[bytes], where: str, budget: Budget) -> Iterator[File]:
    """Yields the members in stored order. Each can be read until the next is asked for.

    A gzip file with no tar in it has one member, which is named like itself without the ".gz".
    """
    # Inflating is most of a first load, and this beats gzip by a third.
    from zlib_ng import gzip_ng

    with damage.as_format_error(where, _VALID, FatalError):
        raw = _wrap_stream(raw, where)
        packed = raw.peek(2).startswith(b"\x1f\x8b")
        unpacked = gzip_ng.GzipNGFile(fileobj=raw, mode="rb") if packed else raw
        if packed:
            unpacked = _wrap_stream(unpacked, where)
        stream = _ForwardOnlyStream(unpacked, where, budget)
        if packed and not _is_tar(unpacked.peek(tarfile.BLOCKSIZE), where):
            yield _read_as_file(stream, re.sub(r"(?i)\.gz$", "", where))
            return
        with tarfile.open(fileobj=cast("IO[bytes]", stream), mode="r:") as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                (budget.spend if member.issparse() else budget.check)(member.size, where)
                content = tar.extractfile(member) if member.isfile() else None
                file = _to_file(where, member.name, member.size, content, budget)
                if not member.isdir():
                    yield file
        stream.finish()


def zip_members(raw: IO[bytes], where: str, budget: Budget) -> Iterator[File]:
    with damage.as_format_error(where, _VALID, FatalError), zipfile.ZipFile(seekable(raw)) as zip_:
        for member in list_zip_members(zip_, where, budget):
            if not member.is_dir():
                is_link = stat.S_ISLNK(member.external_attr >> 16)
                with zip_.open(member) as content:
                    name = member.filename.replace("\\", "/")
                    stream = None if is_link else content
                    yield _to_file(where, name, member.file_size, stream, budget)


def list_zip_members(archive: zipfile.ZipFile, where: str, budget: Budget) -> list[zipfile.ZipInfo]:
    """Returns a zip's members, once the budget has been charged for all of them."""
    members = archive.infolist()
    budget.spend(sum(member.file_size for member in members), where)
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        # zipfile would unpack bzip2 or LZMA with no bound, whatever size is declared.
        raise FatalError(f"{where}: uses a rare compression.", "Unpack it first.")
    return members


def _is_tar(head: bytes, where: str) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return where.lower().endswith((".tar", ".tar.gz", ".tgz"))
    return True


def _read_as_file(stream: "_ForwardOnlyStream", where: str) -> File:
    """Returns the rest of a stream as a file. Only reading it all tells its size."""
    content = io.BytesIO()
    content.writelines(iter(lambda: stream.read(CHUNK), b""))
    size = content.tell()
    content.seek(0)
    buffered = io.BufferedReader(content)
    return File(where, lambda: nullcontext(buffered), size)


def _to_file(archive: str, name: str, size: int, content: IO[bytes] | None, budget: Budget) -> File:
    budget.count_file(archive)
    budget.spend(_MEMBER_OVERHEAD + len(name), archive)
    where = f"{archive}/{posixpath.normpath('/' + name).lstrip('/')}"
    if content is None:
        problem = f"{where}: is a link, and links in an archive are not followed."
        return File.failing(where, FormatError(problem, "Unpack the archive, and give the folder."))
    stream = _wrap_stream(content, archive)
    return File(where, lambda: nullcontext(stream), size)


def _wrap_stream(stream: IO[bytes], where: str) -> io.BufferedReader:
    return io.BufferedReader(_MemberStream(stream.read, where))


class _MemberStream(io.RawIOBase):
    """Reports a read error as damage to the archive, so that no decoder has to know of archives."""

    def __init__(self, read: Callable[[int], bytes], where: str) -> None:
        self._read, self._where = read, where

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with damage.as_format_error(self._where, _VALID, FatalError):
            # A chunk at a time: tarfile would hold a 155 MB read twice.
            data = self._read(min(len(buffer), CHUNK))
        buffer[: len(data)] = data
        return len(data)


class _ForwardOnlyStream:
    """Feeds tarfile, charges every byte to the budget, and refuses a header that is too large."""

    def __init__(self, stream: IO[bytes], where: str, budget: Budget) -> None:
        self._stream, self._where, self._budget = stream, where, budget
        self._at = 0
        self._last: bytes = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= 16 * CHUNK:
            raise limits.exceeded(self._where, f"has a header of {size:,} bytes")
        self._last = self._stream.read(size)
        self._budget.spend(len(self._last), self._where)
        self._at += len(self._last)
        return self._last

    def seek(self, to: int) -> None:
        if to < self._at:
            raise tarfile.ReadError("a header points backwards")
        self._budget.check(to - self._at, self._where)
        while self._at < to and self.read(min(to - self._at, CHUNK)):
            pass

    def tell(self) -> int:
        return self._at

    def seekable(self) -> bool:
        return True

    def finish(self) -> None:
        """Checks that only zeros remain. tarfile takes a bad header for the end, and loses data."""
        if len(self._last) < tarfile.BLOCKSIZE:
            raise EOFError
        while self._last:  # To the very end, where gzip has its checksum.
            if self._last.count(0) != len(self._last):
                raise tarfile.ReadError("a header is not valid")
            self.read(CHUNK)
