"""The members of a .tar or .tar.gz, as streams. Nothing is written, and no link is followed."""

import io
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from cifarkit._core.errors import REPLACE_IT, FormatError, cause
from cifarkit._core.files import CHUNK, File

_GZIP_MAGIC = b"\x1f\x8b"


def members(file: File) -> Iterator[File]:
    """In stored order. Read each before asking for the next: going back means inflating anew."""
    # Inflating is most of a first load, and this beats gzip by a third.
    from zlib_ng import gzip_ng

    with file.open() as raw, _damage_reported(file.where):
        head = raw.read(tarfile.BLOCKSIZE)
        raw.seek(0)
        if head.startswith(_GZIP_MAGIC):
            stream = cast("IO[bytes]", gzip_ng.GzipNGFile(fileobj=raw, mode="rb"))
        elif head[257:262] == b"ustar":
            stream = raw
        else:
            raise FormatError(
                f"{file.where}: is not a .tar.gz or .tar archive: "
                + (f"it starts with {head[:16]!r}." if head else "it is empty."),
                "Fetch it again. If it is another kind of archive, unpack it and give the folder.",
            )
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                if member.isfile():
                    where = f"{file.where}/{posixpath.normpath(member.name)}"
                    yield File(where, partial(_open, tar, member, file.where))
        # tarfile takes a damaged header for the end. gzip's checksum, at the true end, tells.
        while stream.read(CHUNK):
            pass


def write(path: Path, contents: dict[str, bytes]) -> None:
    """A .tar.gz that holds each content under its name."""
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


@contextmanager
def _damage_reported(where: str) -> Iterator[None]:
    from zlib_ng import gzip_ng, zlib_ng

    try:
        yield
    except EOFError as error:
        raise FormatError(f"{where}: the archive is cut short.", REPLACE_IT) from error
    except (tarfile.TarError, gzip_ng.BadGzipFile, zlib_ng.error) as error:
        raise FormatError(
            f"{where}: the archive is damaged: {cause(error)}.", REPLACE_IT
        ) from error


def _open(tar: tarfile.TarFile, member: tarfile.TarInfo, where: str) -> IO[bytes]:
    return io.BufferedReader(_Member(cast("IO[bytes]", tar.extractfile(member)), where))


class _Member(io.RawIOBase):
    """Blames the archive for its own damage, so that no decoder has to know about archives."""

    def __init__(self, stream: IO[bytes], where: str) -> None:
        self._stream, self._where = stream, where

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _damage_reported(self._where):
            # A chunk at a time: tarfile would hold a 155 MB read twice.
            data = self._stream.read(min(len(buffer), CHUNK))
        buffer[: len(data)] = data
        return len(data)
