"""Which copy the cached data came from, and whether that copy is still as it was."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Provenance:
    where: str
    files: dict[str, list[int]] = field(default_factory=dict)  # Those on disk, with their stamps.

    @classmethod
    def of(cls, where: str, paths: Iterable[Path]) -> "Provenance":
        """Take this before reading, so that a change during the read shows later."""
        return cls(where, _stamps(paths))

    def is_unchanged_in(self, source: Path) -> bool:
        """Whether `source` is, or holds, the very files that were read."""
        paths = [Path(name) for name in self.files]
        inside = bool(paths) and all(path.is_relative_to(source) for path in paths)
        return inside and _stamps(paths) == self.files


def _stamps(paths: Iterable[Path]) -> dict[str, list[int]]:
    try:
        return {str(path): _stamp(path) for path in paths}
    except OSError:
        return {}


def _stamp(path: Path) -> list[int]:
    """A folder of images has one stamp: the sums over itself and its files."""
    found = [each.stat() for each in (path, *(path.iterdir() if path.is_dir() else ()))]
    # The change time also shows an edit that kept the modification time, as `cp -p` does.
    keys = ("st_size", "st_mtime_ns", "st_ctime_ns")
    return [sum(getattr(status, key) for status in found) for key in keys]
