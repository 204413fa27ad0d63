"""Checks that a file is, byte for byte, the one that a companion set's authors published."""

import hashlib
import io
from functools import partial

from cifarkit._core.errors import IntegrityError
from cifarkit._core.known_sets.companions import Companion
from cifarkit._core.system.files import CHUNK, File

_MOST_BYTES = 2**24  # Over twice the largest file that is not in a tar.
_ENDS = (b"\n", b"\r\n")


def verified_file(file: File, companion: Companion, name: str) -> File:
    """Returns the file if its hash is right, or raises. A small one comes back in memory."""
    expected = companion.contents[name]
    with file.open() as stream:
        if companion.members:
            digest = hashlib.md5(usedforsecurity=False)
            while chunk := stream.read(16 * CHUNK):
                digest.update(chunk)
            if digest.hexdigest() == expected:
                return file
        else:
            for content in _spellings(stream.read(_MOST_BYTES), name):
                if hashlib.sha256(content).hexdigest() == expected:
                    return File(file.where, partial(io.BytesIO, content), len(content))
    raise IntegrityError(
        f"{file.where}: is not the published {name}: its hash differs.",
        f"Give that very file of {companion.title}, unpacked. If this is it, fetch it again.",
    )


def _spellings(content: bytes, name: str) -> list[bytes]:
    """Returns a text file's possible original forms: Git and editors change line ends and BOMs.

    The published CSV files have CRLF and a last line end, and the JSON files have neither.
    """
    if not name.endswith((".csv", ".json")):
        return [content]
    bare = b"\n".join(content.removeprefix(b"\xef\xbb\xbf").splitlines()).rstrip()
    return [content, *(text.replace(b"\n", end) for text in (bare, bare + b"\n") for end in _ENDS)]
