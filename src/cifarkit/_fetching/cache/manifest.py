"""Reads and writes a cache entry's manifest.json. docs/repeating.md specifies it."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cifarkit._core.errors import CifarError
from cifarkit._core.mapped import ArrayFile
from cifarkit._core.system.renames import retry_while_in_use
from cifarkit._fetching.cache.provenance import Provenance

FORMAT = 1
NAME = "manifest.json"


class NewerFormatError(CifarError):
    """Means that a newer cifarkit wrote the entry, so this one must not read, mend or remove it."""


@dataclass(frozen=True)
class Manifest:
    source: Provenance
    files: dict[str, object]
    # By the SHA-256 of the same array. It is a key of its own, which earlier releases ignore.
    crc32: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Provenance, files: Collection[ArrayFile]) -> "Manifest":
        crc32 = {file.sha256: file.crc32 for file in files if file.crc32 is not None}
        return cls(source, {file.path.name: _facts(file) for file in files}, crc32)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Reads the manifest. A lost or damaged one lists no files, so all get hashed again."""
        try:
            content = json.loads(
                retry_while_in_use((folder / NAME).read_bytes)
            )  # It may be being replaced.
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

    def vouches_for(self, file: ArrayFile) -> bool:
        return self.files.get(file.path.name) == _facts(file)


def _facts(file: ArrayFile) -> dict[str, object]:
    return {"sha256": file.sha256, "stamp": list(file.stamp)}
