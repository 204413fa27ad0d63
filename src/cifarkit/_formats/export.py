"""Writes splits in a format, so that the whole result appears or nothing does."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from cifarkit._core.errors import CifarError, cause
from cifarkit._core.files import Create, durable
from cifarkit._core.rows import Rows
from cifarkit._formats import binary, folder, names, npz, parquet, python


class Layout(NamedTuple):
    """A format that is a folder of files."""

    write: Callable[[Rows, str, Create], None]
    encode_classes: Callable[[Rows], dict[str, bytes]]
    entries: str  # Matches the names that hold a split's rows.
    lists: str  # Matches those that hold the classes.


_BATCH = r"(data_batch_\d+|{split}(_batch)?)"
_LAYOUTS = {
    "binary": Layout(
        binary.write,
        binary.encode_classes,
        _BATCH + r"\.bin",
        r"(batches\.meta|(fine|coarse)_label_names)\.txt",
    ),
    "python": Layout(python.write, python.encode_classes, _BATCH, r"(batches\.)?meta"),
    "parquet": Layout(parquet.write, lambda _: {}, r"{split}-\d+-of-\d+\.parquet", ""),
    "folder": Layout(
        folder.write,
        folder.encode_classes,
        r"{split}(_coarse_labels\.csv)?",
        r"(coarse_)?classes\.txt",
    ),
}
FORMATS = (*_LAYOUTS, "npz")


class ExistsError(CifarError, FileExistsError):
    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(
            problem, advice or "Pass overwrite=True (--overwrite), or choose another path."
        )


def export(splits: Mapping[str, Rows], path: Path, format_: str, overwrite: bool) -> None:
    path = Path(os.path.realpath(path))  # Through a link, as any program would write.
    is_one_file = format_ == "parquet" and path.suffix == ".parquet" and len(splits) == 1
    try:
        if format_ == "npz" or is_one_file:
            _export_file(splits, path, format_, overwrite)
        else:
            _export_folder(splits, path, _LAYOUTS[format_], overwrite)
    except ExistsError:
        raise
    except OSError as error:
        problem = f"{path}: cannot be written: {cause(error)}."
        raise CifarError(problem, "Choose a writable place with room for it.") from error


def _export_file(splits: Mapping[str, Rows], path: Path, format_: str, overwrite: bool) -> None:
    if path.is_dir():
        raise ExistsError(f"{path}: is a folder.", f"Give the path of a new .{format_} file.")
    _refuse([path] if path.exists() else [], overwrite)
    with _draft(path.parent) as draft:
        if format_ == "npz":
            with durable(draft / path.name) as out:
                npz.write(out, splits)
        else:
            ((split, rows),) = splits.items()
            parquet.write(rows, split, lambda _: durable(draft / path.name))
        _refuse([path] if path.exists() else [], overwrite)
        (draft / path.name).replace(path)


def _export_folder(splits: Mapping[str, Rows], path: Path, layout: Layout, overwrite: bool) -> None:
    """Other splits in the folder stay, and so does any file that is no part of this format."""
    if path.exists() and not path.is_dir():
        raise ExistsError(f"{path}: is a file.", "Remove it, or give the path of a folder.")
    lists = layout.encode_classes(next(iter(splits.values())))
    _refuse(_in_the_way(path, splits, lists, layout), overwrite)
    with _draft(path if path.exists() else path.parent) as draft:
        (new := draft / "new").mkdir()
        for name, content in lists.items():
            with _create(new, name) as out:
                out.write(content)
        for split, rows in splits.items():
            layout.write(rows, split, partial(_create, new))
        if not path.exists():
            new.rename(path)
            return
        old = _in_the_way(path, splits, lists, layout)
        _refuse(old, overwrite)
        # In name order, data_batch_1 and a folder of images go first and come last. So whatever a
        # kill leaves between two moves is refused as incomplete, and not read as a smaller set.
        fresh = sorted(
            new.iterdir(), key=lambda entry: (entry.name in lists, entry.name), reverse=True
        )
        same = [path / name for name in lists if path / name not in old and (path / name).exists()]
        _move_all([(e, draft / e.name) for e in old + same] + [(e, path / e.name) for e in fresh])


def _in_the_way(
    path: Path, splits: Iterable[str], lists: dict[str, bytes], layout: Layout
) -> list[Path]:
    entries = sorted(path.iterdir()) if path.exists() else []
    by_split = {
        split: [
            entry
            for entry in entries
            if re.fullmatch(layout.entries.format(split=split), entry.name)
            and names.split_in(entry.name) == split
        ]
        for split in names.SPLITS
    }
    replaced = [entry for split in splits for entry in by_split.pop(split)]
    present = {e.name: e.read_bytes() for e in entries if re.fullmatch(layout.lists, e.name)}
    if present not in ({}, lists) and (
        staying := [split for split, found in by_split.items() if found]
    ):
        raise ExistsError(
            f"{path}: holds a {staying[0]} split with other classes.", "Choose another folder."
        )
    return replaced + [
        path / name for name, content in present.items() if content != lists.get(name)
    ]


def _refuse(present: list[Path], overwrite: bool) -> None:
    if present and not overwrite:
        raise ExistsError(f"{present[0]}: already exists.")


def _create(top: Path, name: str) -> AbstractContextManager[IO[bytes]]:
    path = top / name
    path.parent.mkdir(parents=True, exist_ok=True)
    # Flushing each of 60,000 images would take minutes, and a damaged PNG is never misread.
    return path.open("xb") if name.endswith(".png") else durable(path)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise


@contextmanager
def _draft(parent: Path) -> Iterator[Path]:
    draft = parent / f".cifarkit.{os.urandom(8).hex()}.draft"
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
