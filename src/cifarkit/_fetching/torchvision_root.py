"""Writes the published python batches into a folder, as torchvision's `download=True` does.

Files are written in a draft folder and checked before they get their names. As in the cache, the
lock only saves work: each process succeeds without it.
"""

import hashlib
import itertools
import logging
import os
from contextlib import suppress
from pathlib import Path

from cifarkit._core.building import to_labelled
from cifarkit._core.dataset import Splits
from cifarkit._core.errors import explain_write_failure, raise_if_shortage
from cifarkit._core.system import renames
from cifarkit._core.system.files import full_path, open_durable
from cifarkit._fetching.cache.workspace import Workspace
from cifarkit._reading.published import remake
from cifarkit._reading.published.editions import EDITIONS


class PublishedFolder:
    """Stands for the folder in `root` that a set's python archive unpacks to."""

    def __init__(self, name: str, root: str | os.PathLike[str]) -> None:
        if name not in EDITIONS:
            raise ValueError(
                f"{name} has no published python edition: only {' and '.join(EDITIONS)} do"
            )
        self._edition = edition = EDITIONS[name]
        self.path = full_path(root) / edition.folder
        names = [*edition.sha256, *edition.strays]
        # Temporary files go inside the folder if it exists, since it may be a mount point.
        self._beside = Workspace(self.path, names)
        self._inside = Workspace(self.path / self.path.name, names)

    def missing_files(self) -> list[str]:
        return [name for name in self._edition.sha256 if not os.path.lexists(self.path / name)]

    def present_files(self) -> dict[Path, str]:
        """Maps the path of each file that is there to the SHA-256 that it should have."""
        hashes = {self.path / name: sha256 for name, sha256 in self._edition.sha256.items()}
        return {path: sha256 for path, sha256 in hashes.items() if os.path.lexists(path)}

    def changed_files(self) -> list[Path]:
        return [path for path, sha256 in self.present_files().items() if _sha256(path) != sha256]

    def set_aside_changed_files(self) -> None:
        """Renames each file that differs from the published one, so that it can be replaced.

        torchvision would overwrite such a file, but it may be someone's work.
        """
        if not self.changed_files():
            return
        with explain_write_failure(self.path), self._inside.locked(self._inside.wait_timeouts()):
            for path in self.changed_files():  # Another process may have been quicker.
                names = (path.with_name(f"{path.name}.changed-{k}") for k in itertools.count(1))
                kept = next(each for each in names if not os.path.lexists(each))
                with suppress(FileNotFoundError):
                    renames.rename(path, kept)
                    logging.getLogger("cifarkit").warning(
                        "cifarkit replaces %s, which is not the published file, and keeps it as %s",
                        path,
                        kept.name,
                    )

    def fill(self, splits: Splits) -> None:
        """Adds the missing files. A file that is there already is neither read nor replaced.

        Raises:
            CifarError: the files cannot be written, or `splits` is not the official data.
        """
        if self.missing_files():
            workspace = self._inside if os.path.lexists(self.path) else self._beside
            with explain_write_failure(self.path), workspace.locked(workspace.wait_timeouts()):
                try:
                    self._add_missing(splits, workspace)
                except OSError:
                    # A quicker process deleted our draft, or those of killed ones fill the disk.
                    workspace.sweep_drafts()
                    self._add_missing(splits, workspace)
                self._beside.sweep_drafts()
                self._inside.sweep_drafts()
        self.remove_leftovers()

    def remove_leftovers(self) -> None:
        self._beside.sweep_after_killed_writer()
        self._inside.sweep_after_killed_writer()

    def _add_missing(self, splits: Splits, workspace: Workspace) -> None:
        if not (missing := self.missing_files()):
            return
        data = {split: to_labelled(dataset) for split, dataset in splits._asdict().items()}
        with workspace.draft() as draft:
            for name, content in self._edition.strays.items():
                (draft / name).write_bytes(content)
            for name in missing:
                with open_durable(draft / name) as out:
                    out.writelines(remake.content(self._edition, name, data))
                workspace.touch_lock()
            if not os.path.lexists(self.path):  # Scripts take the folder to mean all files exist.
                with suppress(OSError):
                    renames.rename(draft, self.path)
            for name in (*self._edition.strays, *missing):
                _move_unless_taken(draft / name, self.path / name)


def _sha256(path: Path) -> str | None:
    """Returns None for what cannot be read, such as a folder or a broken link."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise_if_shortage(error)
        return None


def _move_unless_taken(draft: Path, target: Path) -> None:
    """Gives a file its name, unless that is taken. Unlike a rename, a link never replaces."""
    try:
        target.hardlink_to(draft)
    except OSError:
        if not os.path.lexists(target):  # Some file systems have no hard links.
            renames.rename(draft, target)
