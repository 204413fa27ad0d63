"""Reads and writes a cache entry's manifest.json, which docs/repeating.md specifies.

It records where the data came from, and each file's hash and *stamp*: its size and times. While a
stamp is unchanged, the file need not be hashed again.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cifarkit._core.errors import CifarError
from cifarkit._core.mapped import ArrayFile
from cifarkit._core.system.change_time import change_time
from cifarkit._core.system.renames import retry_while_in_use

FORMAT = 1
NAME = "manifest.json"


class NewerFormatError(CifarError):
    """Means that a newer cifarkit wrote the entry, so this one must leave it alone."""


@dataclass(frozen=True)
class Provenance:
    """Records which copy the cached data was made from."""

    where: str
    files: dict[str, list[int]] = field(default_factory=dict)  # Each local path's stamp.

    @classmethod
    def of(cls, where: str, paths: Iterable[Path]) -> "Provenance":
        """Stamps the paths. Call it before reading them, so that no change goes unnoticed."""
        return cls(where, _stamps(paths))

    def is_unchanged_in(self, source: Path) -> bool:
        """Returns whether `source` is, or holds, the files that were read, still unchanged."""
        paths = [Path(name) for name in self.files]
        inside = bool(paths) and all(path.is_relative_to(source) for path in paths)
        return inside and _stamps(paths) == self.files


@dataclass(frozen=True)
class Manifest:
    source: Provenance
    files: dict[str, object]
    # Maps an array's SHA-256 to its CRC-32. Earlier releases ignore this key.
    crc32: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Provenance, files: Collection[ArrayFile]) -> "Manifest":
        crc32 = {file.sha256: file.crc32 for file in files if file.crc32 is not None}
        return cls(source, {file.path.name: _file_record(file) for file in files}, crc32)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Reads the manifest. A lost or damaged one lists no files, so all get hashed again."""
        try:
            content = json.loads(retry_while_in_use((folder / NAME).read_bytes))
            if content["format"] > FORMAT:
                raise NewerFormatError(
                    f"{folder}: has cache format {content['format']}, from a newer cifarkit. "
                    f"This one reads format {FORMAT}, and has left it alone.",
                    "Upgrade cifarkit, or set CIFARKIT_CACHE to another folder.",
                )
            source = Provenance(content["source"]["where"], dict(content["source"]["files"]))
            return cls(source, dict(content["files"]), dict(content.get("crc32", {})))
        except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
            return cls(Provenance("unknown"), {})

    def encode(self, name: str) -> bytes:
        return json.dumps({"format": FORMAT, "name": name, **asdict(self)}, indent=2).encode()

    def matches(self, file: ArrayFile) -> bool:
        """Returns whether the file still has the stamp that it had when it was verified."""
        return self.files.get(file.path.name) == _file_record(file)


def _file_record(file: ArrayFile) -> dict[str, object]:
    return {"sha256": file.sha256, "stamp": list(file.stamp)}


def _stamps(paths: Iterable[Path]) -> dict[str, list[int]]:
    try:
        return {str(path): _stamp(path) for path in paths}
    except OSError:
        return {}


def _stamp(path: Path) -> list[int]:
    """Returns a file's size and times. For a folder, each is summed over it and its files."""
    found = {each: each.stat() for each in (path, *(path.iterdir() if path.is_dir() else ()))}
    # The change time also shows an edit that kept the modification time, as `cp -p` does.
    stamps = ((s.st_size, s.st_mtime_ns, change_time(each, s)) for each, s in found.items())
    return [sum(column) for column in zip(*stamps, strict=True)]
