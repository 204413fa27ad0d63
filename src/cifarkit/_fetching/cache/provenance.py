"""Records which copy the cached data came from, and tells whether that copy has changed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cifarkit._core.system.change_time import change_time


@dataclass(frozen=True)
class Provenance:
    where: str
    files: dict[str, list[int]] = field(default_factory=dict)  # Each local path's stamp.

    @classmethod
    def of(cls, where: str, paths: Iterable[Path]) -> "Provenance":
        """Stamps the paths. Call it before reading them, so that a change meanwhile shows later."""
        return cls(where, _stamps(paths))

    def is_unchanged_in(self, source: Path) -> bool:
        """Returns whether `source` is, or holds, the files that were read, still unchanged."""
        paths = [Path(name) for name in self.files]
        inside = bool(paths) and all(path.is_relative_to(source) for path in paths)
        return inside and _stamps(paths) == self.files


def _stamps(paths: Iterable[Path]) -> dict[str, list[int]]:
    try:
        return {str(path): _stamp(path) for path in paths}
    except OSError:
        return {}


def _stamp(path: Path) -> list[int]:
    """Returns a file's size and times. For a folder, each is summed over it and its files."""
    found = {each: each.stat() for each in (path, *(path.iterdir() if path.is_dir() else ()))}
    # The change time also shows an edit that kept the modification time, as `cp -p` does.
    facts = ((s.st_size, s.st_mtime_ns, change_time(each, s)) for each, s in found.items())
    return [sum(column) for column in zip(*facts, strict=True)]
