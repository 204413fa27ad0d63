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
from cifarkit._core.errors import IntegrityError, explain_write_failure, raise_if_shortage
from cifarkit._core.system import renames
from cifarkit._core.system.files import full_path, open_durable
from cifarkit._fetching.cache.workspace import Workspace
from cifarkit._fetching.load import load_checked
from cifarkit._reading.published import remake
from cifarkit._reading.published.editions import EDITIONS, Edition


def fill_root(name: str, root: str | os.PathLike[str], splits: Splits) -> Path:
    """Adds the published files that `root` lacks, and returns their folder.

    A file that is there already is neither read nor replaced.

    Raises:
        CifarError: the files cannot be written, or `splits` is not the official data.
    """
    edition = _edition(name)
    folder = full_path(root) / edition.folder
    if _missing_files(edition, folder):
        with explain_write_failure(folder):
            _fill(edition, folder, splits)
    _remove_leftovers(edition, folder)
    return folder


def set_aside_changed_files(name: str, root: Path) -> None:
    """Renames each file that differs from the published one, so that it can be replaced.

    torchvision would overwrite such a file, but it may be someone's work.
    """
    edition = _edition(name)
    folder = full_path(root) / edition.folder
    if not _changed_files(edition, folder):
        return
    _, workspace = _workspaces(edition, folder)
    with (
        explain_write_failure(folder),
        workspace.locked(workspace.wait_timeouts(await_download=True, warn=False)),
    ):
        for path in _changed_files(edition, folder):  # Another process may have been quicker.
            names = (folder / f"{path.name}.changed-{number}" for number in itertools.count(1))
            kept = next(each for each in names if not os.path.lexists(each))
            with suppress(FileNotFoundError):
                renames.rename(path, kept)
                logging.getLogger("cifarkit").warning(
                    "cifarkit replaces %s, which is not the published file, and keeps it as %s",
                    path,
                    kept.name,
                )


def _describe_change(path: Path) -> str:
    if not path.exists():
        return f"{path}: cannot be read: it is a dangling link."
    return f"{path}: is not the published file: its hash differs."


def download_to(name: str, root: Path, source: str | None) -> Path:
    """Fills `root` for `cifarkit download --to`. A changed file there is an error."""
    edition = _edition(name)
    folder = root / edition.folder
    if changed := _changed_files(edition, folder):
        raise IntegrityError(
            "\n".join(map(_describe_change, changed)),
            "Nothing was changed. Move or delete what differs, or choose another folder.",
        )
    if source is not None or _missing_files(edition, folder):
        return fill_root(name, root, load_checked(name, source=source))
    _remove_leftovers(edition, folder)
    return folder


def _edition(name: str) -> Edition:
    if name not in EDITIONS:
        raise ValueError(
            f"{name} has no published python edition: only {' and '.join(EDITIONS)} do"
        )
    return EDITIONS[name]


def _missing_files(edition: Edition, folder: Path) -> list[str]:
    return [file for file in edition.sha256 if not os.path.lexists(folder / file)]


def _changed_files(edition: Edition, folder: Path) -> list[Path]:
    present = (folder / file for file in edition.sha256 if os.path.lexists(folder / file))
    return [path for path in present if _sha256(path) != edition.sha256[path.name]]


def _sha256(path: Path) -> str | None:
    """Returns None for what cannot be read, such as a folder or a broken link."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise_if_shortage(error)
        return None


def _workspaces(edition: Edition, folder: Path) -> tuple[Workspace, Workspace]:
    """Returns the workspace beside the folder, and the one inside it."""
    names = [*edition.sha256, *edition.strays]
    return Workspace(folder, names), Workspace(folder / folder.name, names)


def _fill(edition: Edition, folder: Path, splits: Splits) -> None:
    with suppress(FileExistsError):
        folder.parent.mkdir(parents=True)
    beside, inside = _workspaces(edition, folder)
    workspace = inside if os.path.lexists(folder) else beside  # The folder may be a mount.
    with workspace.locked(workspace.wait_timeouts(await_download=True, warn=False)):
        try:
            _add_missing(edition, folder, splits, workspace)
        except OSError:
            # A quicker process deleted our draft, or the drafts of killed ones fill the disk.
            workspace.sweep_drafts()
            _add_missing(edition, folder, splits, workspace)
        beside.sweep_drafts()
        inside.sweep_drafts()


def _add_missing(edition: Edition, folder: Path, splits: Splits, workspace: Workspace) -> None:
    if not (missing := _missing_files(edition, folder)):
        return
    rows = {split: to_labelled(dataset) for split, dataset in splits._asdict().items()}
    with workspace.draft() as draft:
        for file, content in edition.strays.items():
            (draft / file).write_bytes(content)
        for file in missing:
            with open_durable(draft / file) as out:
                out.writelines(remake.content(edition, file, rows))
            workspace.touch_lock()
        if not os.path.lexists(folder):  # Scripts take the folder to mean that all files exist.
            with suppress(OSError):
                renames.rename(draft, folder)
        for file in (*edition.strays, *missing):
            _move_unless_taken(draft / file, folder / file)


def _move_unless_taken(draft: Path, target: Path) -> None:
    """Gives a file its name, unless that is taken. Unlike a rename, a link never replaces."""
    try:
        target.hardlink_to(draft)
    except OSError:
        if not os.path.lexists(target):  # Some file systems have no hard links.
            renames.rename(draft, target)


def _remove_leftovers(edition: Edition, folder: Path) -> None:
    for workspace in _workspaces(edition, folder):
        workspace.sweep_after_killed_writer()
