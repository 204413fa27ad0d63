"""Puts an export's files in place, so that the whole result appears or nothing does.

They are written to a draft folder and then renamed. formats/swap.py describes how several files
are replaced. A draft never holds the only copy of the data, so it is always safe to delete.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from cifarkit._core.arrays import LabelledImages
from cifarkit._core.errors import CifarError, FormatError, explain_write_failure
from cifarkit._core.known_sets.class_names import Names
from cifarkit._core.system import renames
from cifarkit._core.system.files import draft_folder, open_atomic, open_durable
from cifarkit._reading.formats import swap
from cifarkit._reading.formats.layouts import sniff
from cifarkit._reading.formats.parsing import naming
from cifarkit._reading.writers import FILE_WRITERS, FOLDER_WRITERS, folder_writer

FORMATS = tuple(FOLDER_WRITERS | FILE_WRITERS)
_DataBySplit = Mapping[str, LabelledImages]
_draft_folder = partial(draft_folder, prefix=".cifarkit.")


class ExistsError(CifarError, FileExistsError):
    """Means that something is in the way of an export."""


def export(splits: _DataBySplit, path: Path, format_: str, overwrite: bool) -> None:
    fine = _shared_classes([data.classes for data in splits.values()])
    coarse = _shared_classes([data.coarse_classes for data in splits.values()])
    splits = {s: replace(data, classes=fine, coarse_classes=coarse) for s, data in splits.items()}
    path = Path(os.path.realpath(path))  # Write through a link, as any program would.
    is_one_file = format_ in FILE_WRITERS and path.suffix == f".{format_}" and len(splits) == 1
    with explain_write_failure(path):
        if is_one_file or format_ not in FOLDER_WRITERS:
            _export_file(splits, path, format_, overwrite)
        else:
            _export_folder(splits, path, format_, overwrite)


def _shared_classes(lists: list[Names]) -> Names:
    """Returns the splits' one list of classes, or raises if they disagree."""
    # Classes that are only numbered end at a split's highest label, so one list may be shorter.
    longest = max(lists, key=len)
    if any(each != longest[: len(each)] or bool(each) != bool(longest) for each in lists):
        raise ValueError("the splits must have the same classes, and coarse labels in all or none")
    for name in longest:
        if "\0" in name or name != name.encode(errors="ignore").decode():
            raise FormatError(
                f"The class name {name!r} has a NUL or invalid Unicode.", "Rename it."
            )
    return longest


def _export_file(splits: _DataBySplit, path: Path, format_: str, overwrite: bool) -> None:
    if path.is_dir():
        raise ExistsError(f"{path}: is a folder.", f"Give the path of a new .{format_} file.")
    _refuse_overwrite([path] if path.exists() else [], overwrite)
    with _draft_folder(path.parent) as draft, open_atomic(path, draft) as out:
        FILE_WRITERS[format_](splits, out)
        _refuse_overwrite([path] if path.exists() else [], overwrite)  # It may exist by now.


def _export_folder(splits: _DataBySplit, path: Path, format_: str, overwrite: bool) -> None:
    """Writes splits to a folder. Its other splits, and files of other formats, are left alone."""
    if path.exists() and not path.is_dir():
        raise ExistsError(f"{path}: is a file.", "Remove it, or give the path of a folder.")
    if overwrite and (path / swap.NAME).exists():
        with _draft_folder(path) as draft:
            _recover_swap(path, draft)
    swap.refuse_unfinished(path)
    writer = folder_writer(format_, splits, path, overwrite)
    lists = writer.encode_classes(next(iter(splits.values())))
    _refuse_overwrite(_entries_to_replace(path, splits, lists, format_), overwrite)
    with _draft_folder(path if path.exists() else path.parent) as draft:
        (new := draft / "new").mkdir()
        for name, content in lists.items():
            with _create(new, name) as out:
                out.write(content)
        for split, data in splits.items():
            writer.write(data, split, partial(_create, new))
        if not path.exists():
            renames.rename(new, path)
            return
        with _lock_folder(path):
            swap.refuse_unfinished(path)
            old = _entries_to_replace(path, splits, lists, format_)
            _refuse_overwrite(old, overwrite)
            for name in lists:
                if path / name not in old and (path / name).exists():
                    renames.retry_while_in_use((new / name).unlink)  # The same list is there.
            for entry in new.iterdir():
                if os.path.lexists(other := path / entry.name) and other not in old:
                    problem = f"{other}: is in the way, and is not data in this format."
                    raise ExistsError(problem, "Move it.")
            _swap_in(path, old, draft)


def _entries_to_replace(
    path: Path, splits: _DataBySplit, lists: dict[str, bytes], format_: str
) -> list[Path]:
    entries = sorted(path.iterdir()) if path.exists() else []
    held = {entry: split for entry in entries if (split := _split_of_entry(entry, format_))}
    own = FOLDER_WRITERS[format_]
    listed = [entry for entry in entries if re.fullmatch(own.class_list_names, entry.name)]
    present = {entry.name: entry.read_bytes() for entry in listed}
    is_same = present in (lists, own.encode_classes(next(iter(splits.values()))))
    if not is_same and (staying := [split for split in held.values() if split not in splits]):
        problem = f"{path}: holds a {staying[0]} split with other classes, or with no list of them."
        raise ExistsError(problem, "Choose another folder.")
    changed = [path / name for name, content in present.items() if content != lists.get(name)]
    return [entry for entry, split in held.items() if split in splits] + changed


def _split_of_entry(entry: Path, format_: str) -> str | None:
    """Returns the split that `read` would take `entry` for, if it has only data in this format."""
    if format_ != "folder":
        series = naming.shard(entry.name).series
        is_ours = entry.is_file() and sniff.by_name(entry.name) == format_
        return naming.split_in(series) if is_ours and naming.is_plain_split(series) else None
    if not entry.is_dir():
        return next((s for s in naming.SPLITS if entry.name == f"{s}_labels.csv"), None)
    files = (n for _, _, names in os.walk(entry) for n in names if not naming.is_clutter(n))
    is_ours = naming.is_plain_split(entry.name) and all(sniff.by_name(n) == "image" for n in files)
    return naming.split_of_folder(entry.name) if is_ours else None


def _refuse_overwrite(present: list[Path], overwrite: bool) -> None:
    if present and not overwrite:
        advice = "Pass overwrite=True (--overwrite), or choose another path."
        raise ExistsError(f"{present[0]}: already exists.", advice)


def _create(top: Path, name: str) -> AbstractContextManager[IO[bytes]]:
    path = top / name
    path.parent.mkdir(parents=True, exist_ok=True)
    # Flushing each of 60,000 images would take minutes, and a damaged PNG is never misread.
    return path.open("xb") if name.endswith(".png") else open_durable(path)


def _swap_in(folder: Path, old: list[Path], draft: Path) -> None:
    """Replaces the `old` entries of a folder with those in `draft`/new, or changes nothing."""
    names = sorted(entry.name for entry in (draft / "new").iterdir())
    is_one_file = len(names) == 1 and (draft / "new" / names[0]).is_file()
    if is_one_file and old in ([], [folder / names[0]]):
        renames.replace(draft / "new" / names[0], folder / names[0])
        return
    marker = folder / swap.NAME
    (draft / "old").mkdir()
    out = [(entry, marker / "old" / entry.name) for entry in old]
    into = [(marker / "ready" / name, folder / name) for name in names]
    ready = marker / "new", marker / "ready"
    renames.rename_all([(draft, marker), *out, ready, *into, (marker, draft)])


@contextmanager
def _lock_folder(folder: Path) -> Iterator[bool]:
    """Waits until no other process is swapping. Yields False where folders cannot be locked."""
    import filelock

    path = folder / ".cifarkit.lock"
    lock = filelock.FileLock(path, fallback_to_soft=False)  # A soft lock outlives a killed holder.
    with suppress(OSError):  # Some network drives have no locks.
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        with suppress(OSError):
            if lock.is_locked:
                path.unlink()
        lock.release()


def _recover_swap(folder: Path, draft: Path) -> None:
    """Makes the folder's dataset whole after a killed swap, whose remains are moved to `draft`."""
    with _lock_folder(folder) as is_locked:
        if is_locked and (folder / swap.NAME).exists():
            for entry in sorted(swap.missing_part(folder).iterdir()):
                if os.path.lexists(folder / entry.name):
                    swap.refuse_unfinished(folder)
                renames.rename(entry, folder / entry.name)
            renames.rename(folder / swap.NAME, draft / swap.NAME)
