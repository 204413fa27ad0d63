"""Caches a verified dataset on disk, ready to map. docs/repeating.md specifies the format.

Nothing here relies on a lock. Every writer has the same verified bytes, writes them under a private
name, and renames them into place, so any order of events leaves either nothing or the right data.
"""

import filecmp
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from cifarkit._core import cache_roots
from cifarkit._core.arrays import IMAGE_SHAPE, Array, LabelledImages
from cifarkit._core.building import verified_dataset
from cifarkit._core.dataset import Splits
from cifarkit._core.errors import CifarError, IntegrityError, error_summary, explain_shortage
from cifarkit._core.known_sets.catalog import SPLITS, CatalogEntry
from cifarkit._core.mapped import ArrayFile, OpenArray, crc32, stamp
from cifarkit._core.system import renames
from cifarkit._core.system.files import open_atomic, open_durable
from cifarkit._fetching.cache import manifest
from cifarkit._fetching.cache.entry import USE_ANOTHER_FOLDER, CacheEntry
from cifarkit._fetching.cache.manifest import Manifest, Provenance
from cifarkit._fetching.cache.permissions import allow_removal, make_read_only

_FILE_NAMES = (*(f"{s}-{kind}.npy" for s in SPLITS for kind in ("images", "labels")), manifest.NAME)
_ASK_OWNER = "Ask its owner to run `chmod -R a+rX` on the cache, or set CIFARKIT_CACHE to your own."


class DatasetEntry(CacheEntry):
    """Reads and writes the cached copy of CIFAR-10, CIFAR-100 or the synthetic set."""

    def __init__(self, root: Path, entry: CatalogEntry) -> None:
        super().__init__(root, entry.name, _FILE_NAMES)
        self._entry = entry

    def read(self, *, rehash: bool = False) -> Splits | None:
        """Returns the cached data, or None if there is none. Damage raises `IntegrityError`.

        Image files that match the manifest are hashed only with `rehash`.
        """
        try:
            with explain_shortage(self.folder):
                recorded = Manifest.read(self.folder)
                files = self._files(self.folder, recorded.crc32)
        except OSError as error:
            problem = f"{error.filename}: cannot be read: {error_summary(error)}."
            if isinstance(error, PermissionError):
                raise CifarError(problem, _ASK_OWNER) from error
            if not self.workspace.files(self.folder):
                return None
            raise IntegrityError(problem) from error
        for file in files.values():  # Earlier releases left them writable, and so can a copy.
            make_read_only(file.path)
        splits = []
        for split in Splits._fields:
            images, labels = files[f"{split}-images"], files[f"{split}-labels"]
            # Earlier releases recorded no CRC. It is worth computing only if it can be saved.
            can_add_crc = images.crc32 is None and self._is_writable()
            opened = images.open()
            if rehash or can_add_crc or not recorded.matches(images):
                self._verify(images, opened, recorded)
                images = files[f"{split}-images"] = replace(images, crc32=crc32(opened.array))
            opened_labels = labels.open()
            self._verify(labels, opened_labels, recorded)  # They are small, so always hash them.
            origin = f"{self._entry.name}/{split}"
            splits.append(verified_dataset(origin, images, opened_labels.array))
        if (current := Manifest.of(recorded.source, files.values())) != recorded:
            self._update_manifest(current)
        cache_roots.remember(self.folder.parent)
        return Splits(*splits)

    def read_if_intact(self, *, rehash: bool = False) -> Splits | None:
        """Returns the cached data, or None if it is absent or `read` finds it damaged."""
        try:
            return self.read(rehash=rehash)
        except IntegrityError:
            return None

    def source(self) -> Provenance:
        """Returns the copy that the cached data was last verified from."""
        return Manifest.read(self.folder).source

    def store(self, verified: Mapping[str, list[LabelledImages]], source: Provenance) -> Splits:
        """Caches verified data, and returns it memory-mapped. An intact entry is not rewritten."""
        if cached := self.read_if_intact(rehash=True):
            with suppress(OSError):
                self._update_manifest(replace(Manifest.read(self.folder), source=source))
            return cached
        try:
            self._write(verified, source)
        except OSError:
            # If the entry is intact, a quicker process has written it and deleted our draft.
            if not self.read_if_intact(rehash=True):
                self.workspace.sweep_drafts()  # Drafts of killed runs may be filling the disk.
                self._write(verified, source)
        if cached := self.read_if_intact():
            return cached
        raise IntegrityError(f"{self.folder}: cannot be read back.", USE_ANOTHER_FOLDER)

    def is_filled(self) -> bool:
        return self.read_if_intact() is not None

    def _is_writable(self) -> bool:
        return all(os.access(folder, os.W_OK) for folder in (self.folder, self.folder.parent))

    def _verify(self, file: ArrayFile, opened: OpenArray, recorded: Manifest) -> None:
        """Raises `IntegrityError` unless the file has its official SHA-256."""
        if not file.is_intact(opened, rehash=True):
            if recorded.matches(file):  # Forget the stamps, so that the next load hashes again.
                self._update_manifest(Manifest.of(recorded.source, []))
            raise file.damage_error()

    def _files(self, folder: Path, crcs: Mapping[str, int]) -> dict[str, ArrayFile]:
        """Returns each file's shape and hash from the catalog, its current stamp, and any CRC."""
        files = {}
        for split, info in self._entry.splits.items():
            for name, shape, digest in (
                (f"{split}-images", (info.image_count, *IMAGE_SHAPE), info.images),
                (f"{split}-labels", (info.image_count,), info.labels),
            ):
                path = folder / f"{name}.npy"
                files[name] = ArrayFile(path, shape, digest, stamp(path), crcs.get(digest))
        return files

    def _write(self, verified: Mapping[str, list[LabelledImages]], source: Provenance) -> None:
        with self.workspace.draft() as draft:
            crcs = {}
            for split, pieces in verified.items():
                crc = _save_array(draft / f"{split}-images.npy", [piece.images for piece in pieces])
                crcs[self._entry.splits[split].images] = crc
                _save_array(draft / f"{split}-labels.npy", [piece.labels for piece in pieces])
            content = Manifest.of(source, self._files(draft, crcs).values())
            with open_durable(draft / manifest.NAME) as out:
                out.write(content.encode(self._entry.name))
            try:
                renames.rename(draft, self.folder)
            except OSError:
                if self.read_if_intact(rehash=True):
                    return  # Another process was quicker.
                # Replace only the damaged files. The others may be in use, or not be ours.
                for name in _FILE_NAMES:
                    if not _have_same_content(draft / name, self.folder / name):
                        allow_removal(self.folder / name)
                        renames.replace(draft / name, self.folder / name)

    def _update_manifest(self, content: Manifest) -> None:
        """Rewrites the manifest if it can. A read-only cache repeats the hashing next time."""
        path = self.folder / manifest.NAME
        allow_removal(path)
        with suppress(OSError), self.workspace.draft() as draft, open_atomic(path, draft) as out:
            out.write(content.encode(self._entry.name))


def _have_same_content(file: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(file, other, shallow=False)
    except OSError:
        return False


def _save_array(path: Path, pieces: list[Array]) -> int:
    """Writes the pieces as np.save would write one uint8 array, and returns that array's CRC-32."""
    shape, crc = (sum(map(len, pieces)), *pieces[0].shape[1:]), 0
    with open_durable(path) as out:
        npy.write_array_header_1_0(out, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for piece in pieces:
            content = np.ascontiguousarray(piece, np.uint8)
            out.write(content.data)
            crc = crc32(content, crc)
    make_read_only(path)
    return crc
