"""Keeps a partial download, so that a later request or a later run can resume it."""

import hashlib
import io
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Self

from cifarkit._core.system import renames
from cifarkit._fetching.cache.workspace import Workspace


@dataclass
class PartFile:
    """Holds the first bytes of one version of a file.

    Bytes are only appended. So if locks fail, and a process claims the file while another is still
    writing it, both write the same bytes to the same places.
    """

    file: IO[bytes]  # Positioned at the end.
    path: Path | None  # None if the bytes are in memory.
    version: str  # A digest of the server's ETag or date. It is part of the file's name.
    size: int | None  # The size of the whole file, if known.

    @classmethod
    def new(cls, workspace: Workspace | None, url: str, version: str, size: int | None) -> Self:
        digest = _digest(version)
        if workspace is None:
            return cls(io.BytesIO(), None, digest, size)
        path = workspace.private_path(f"{_digest(url)}-{digest}-{size or 0}.part")
        return cls(path.open("x+b"), path, digest, size)

    @classmethod
    def claim(cls, workspace: Workspace, url: str) -> Self | None:
        """Takes over the longest partial download of this URL, by renaming it, if there is one."""
        parts = workspace.parts()
        for old_path in sorted(parts, key=parts.__getitem__, reverse=True):
            label = old_path.stem.rpartition(".")[2]
            key, version, size = label.split("-")
            if key == _digest(url):
                with suppress(OSError):  # Another process was quicker, or it is another user's.
                    path = renames.rename(old_path, workspace.private_path(f"{label}.part"))
                    file = path.open("r+b")
                    file.seek(0, os.SEEK_END)
                    return cls(file, path, version, int(size) or None)
        return None

    @property
    def length(self) -> int:
        return self.file.tell()

    @property
    def is_claimed_by_another(self) -> bool:
        """Returns whether another process has claimed this file since it was opened."""
        return self.path is not None and not self.path.exists()

    def matches(self, version: str, size: int | None) -> bool:
        return self.version == _digest(version) and (None in (size, self.size) or size == self.size)

    def tail(self, count: int) -> bytes:
        count = min(count, self.length)
        self.file.seek(-count, os.SEEK_CUR)
        return self.file.read(count)

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, the last bytes are lost and fetched again.
            self.file.close()

    def delete(self) -> None:
        self.close()
        if self.path:
            renames.retry_while_in_use(partial(self.path.unlink, missing_ok=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
