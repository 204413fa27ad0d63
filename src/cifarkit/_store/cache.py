"""Verified data on disk, ready to map. docs/cache.md specifies the format.

There is no lock. Every writer has the same verified bytes, writes them under a private name, and
renames them into place, so any order of events leaves either nothing or the right data.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from cifarkit._core.catalog import Entry
from cifarkit._core.dataset import Dataset, Splits, whole_split
from cifarkit._core.errors import CifarError, IntegrityError, cause
from cifarkit._core.files import full_path
from cifarkit._core.mapped import ArrayFile, stamp
from cifarkit._core.rows import IMAGE_SHAPE, Array, Rows
from cifarkit._store.provenance import Provenance

FORMAT = 1
_MANIFEST = "manifest.json"
_ELSEWHERE = "Set CIFARKIT_CACHE to a writable folder with 400 MB free, or pass cache=False."


def default_root() -> Path:
    if chosen := os.environ.get("CIFARKIT_CACHE"):
        return full_path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("cifarkit", appauthor=False)


class Cached(NamedTuple):
    splits: Splits
    source: Provenance


class Cache:
    """One dataset's folder in the cache."""

    def __init__(self, root: Path, entry: Entry) -> None:
        # The suffix keeps clear of a user's own cifar10 folder in the same place.
        self.folder = root / f"{entry.name}.cifarkit"
        self._entry = entry

    def open(self, *, rehash: bool = False) -> Cached | None:
        """The cached data, or None where it is absent or damaged."""
        try:
            source, recorded = self._read_manifest()
            files = self._files(self.folder)
            doubted = [
                f for f in files.values() if rehash or recorded.get(f.path.name) != _facts(f)
            ]
            for file in doubted:
                file.map(rehash=True)
            splits = Splits._make(self._dataset(files, split) for split in Splits._fields)
        except (OSError, IntegrityError):
            return None
        if doubted:
            self._refresh_manifest(source, files)
        return Cached(splits, source)

    def store(self, verified: Mapping[str, list[Rows]], source: Provenance) -> Splits:
        """Publish verified rows, and return them mapped. Sound files that are there stay."""
        if cached := self.open(rehash=True):
            self._refresh_manifest(source, self._files(self.folder))
            return cached.splits
        with self._writing(), self._private_folder() as draft:
            for split, pieces in verified.items():
                _save(draft / f"{split}-images.npy", [piece.images for piece in pieces])
                _save(draft / f"{split}-labels.npy", [piece.labels for piece in pieces])
            self._write_manifest(draft, source, self._files(draft))
            self._publish(draft)
        if cached := self.open():
            return cached.splits
        raise IntegrityError(f"{self.folder}: cannot be read back.", _ELSEWHERE)

    @contextmanager
    def scratch(self) -> Iterator[IO[bytes]]:
        """A nameless file on the cache's disk, since /tmp is often small or is memory."""
        with self._writing(), tempfile.TemporaryFile(dir=self.folder.parent) as file:
            yield file

    def _dataset(self, files: dict[str, ArrayFile], split: str) -> Dataset:
        labels = files[f"{split}-labels"].map(rehash=True)  # So few bytes cost nothing to hash.
        return whole_split(self._entry, split, files[f"{split}-images"], labels)

    def _publish(self, draft: Path) -> None:
        try:
            draft.rename(self.folder)
        except OSError:
            if self.open(rehash=True):
                return  # Another process was quicker.
            # Mend a damaged entry file by file, so that nothing else in it is touched.
            for file in sorted(draft.iterdir(), key=lambda file: file.name == _MANIFEST):
                file.replace(self.folder / file.name)

    def _files(self, folder: Path) -> dict[str, ArrayFile]:
        """What the catalog says that the files hold, with the stamps that they have now."""
        files = {}
        for split, facts in self._entry.splits.items():
            for name, shape, digest in (
                (f"{split}-images", (facts.rows, *IMAGE_SHAPE), facts.images),
                (f"{split}-labels", (facts.rows,), facts.labels),
            ):
                path = folder / f"{name}.npy"
                files[name] = ArrayFile(path, shape, digest, stamp(path))
        return files

    def _read_manifest(self) -> tuple[Provenance, dict[str, object]]:
        path = self.folder / _MANIFEST
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format"] > FORMAT:
                raise CifarError(
                    f"{self.folder}: has cache format {manifest['format']}, from a newer cifarkit. "
                    f"This one reads format {FORMAT}, and has left it alone.",
                    "Upgrade cifarkit, or set CIFARKIT_CACHE to another folder.",
                )
            source = manifest["source"]
            return Provenance(source["where"], dict(source["files"])), dict(manifest["files"])
        except (ValueError, LookupError, TypeError) as error:
            raise IntegrityError(f"{path}: is damaged.") from error

    def _write_manifest(
        self, folder: Path, source: Provenance, files: dict[str, ArrayFile]
    ) -> None:
        manifest = {
            "format": FORMAT,
            "name": self._entry.name,
            "source": asdict(source),
            "files": {file.path.name: _facts(file) for file in files.values()},
        }
        with _durable(folder / _MANIFEST) as out:
            out.write(json.dumps(manifest, indent=2).encode())

    def _refresh_manifest(self, source: Provenance, files: dict[str, ArrayFile]) -> None:
        """This only saves work next time, so a read-only cache can do without."""
        with suppress(OSError), self._private_folder() as draft:
            self._write_manifest(draft, source, files)
            (draft / _MANIFEST).replace(self.folder / _MANIFEST)

    @contextmanager
    def _private_folder(self) -> Iterator[Path]:
        # Not tempfile's, which ignores the umask: a group could not share the cache.
        draft = self.folder.with_name(f".{self.folder.name}.{os.urandom(8).hex()}.draft")
        draft.mkdir()
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        root = self.folder.parent
        try:
            root.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            problem = f"{root}: cannot write the cache: {cause(error)}."
            raise CifarError(problem, _ELSEWHERE) from error


def _facts(file: ArrayFile) -> dict[str, object]:
    return {"sha256": file.sha256, "stamp": list(file.stamp)}


def _save(path: Path, pieces: list[Array]) -> None:
    """What np.save would write for the pieces as one uint8 array, without building that array."""
    shape = (sum(map(len, pieces)), *pieces[0].shape[1:])
    with _durable(path) as out:
        npy.write_array_header_1_0(out, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for piece in pieces:
            out.write(np.ascontiguousarray(piece, np.uint8).data)


@contextmanager
def _durable(path: Path) -> Iterator[IO[bytes]]:
    """Without fsync, a power cut can leave a file of the right size that reads as zeros."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
