"""Which copy the cached data came from, and whether that copy is still as it was."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cifarkit._core.files import Copy


@dataclass(frozen=True)
class Provenance:
    where: str
    files: dict[str, list[int]] = field(default_factory=dict)  # Those on disk, with their stamps.

    @classmethod
    def of(cls, copy: Copy) -> "Provenance":
        """Take this before reading, so that a change during the read shows later."""
        return cls(copy.where, _stamps(file.path for file in copy.files if file.path))

    def is_unchanged_in(self, source: Path) -> bool:
        """Whether `source` is, or holds, the very files that were read."""
        paths = [Path(name) for name in self.files]
        inside = bool(paths) and all(path.is_relative_to(source) for path in paths)
        return inside and _stamps(paths) == self.files


def _stamps(paths: Iterable[Path]) -> dict[str, list[int]]:
    try:
        found = {str(path): path.stat() for path in paths}
    except OSError:
        return {}
    # The change time also shows an edit that kept the modification time, as `cp -p` does.
    return {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in found.items()}
