"""`read`, `write` and `verify`: any data in a CIFAR format, official or not."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from cifarkit._core import classes
from cifarkit._core.arguments import a_path, one_of
from cifarkit._core.dataset import Dataset, Splits, as_rows, from_rows
from cifarkit._core.errors import CifarError, FormatError, NotFoundError
from cifarkit._core.progress import wanted
from cifarkit._core.rows import Ints, Rows
from cifarkit._formats import export, names
from cifarkit._formats.edition import Edition
from cifarkit._formats.find import find
from cifarkit._verify.compare import class_names, compare
from cifarkit._verify.report import Report

_log = logging.getLogger("cifarkit")


def read(path: str | os.PathLike[str], split: str | None = None) -> Dataset:
    """One split of any data in a CIFAR format, in its stored order, unverified and uncached.

    Args:
        path: a file, a folder or an archive. docs/reading.md lists the formats.
        split: such as "train" or "test". It may be left out where the path holds only one.

    Raises:
        CifarError: the data is not there, is ambiguous, or has a row that cannot be read.
    """
    edition, splits = _chosen(a_path("path", path), split)
    if len(splits) > 1:
        raise FormatError(
            f"{edition.where}: holds the splits {', '.join(map(repr, splits))}.",
            "Choose one with split= (--split).",
        )
    return _dataset(edition.rows(splits[0]))


def read_all(
    path: str | os.PathLike[str], split: str | None, *, or_unnamed: bool = False
) -> Iterator[tuple[str, Dataset]]:
    """`or_unnamed`: a path with one part, which is named for no split, may pass for `split`."""
    edition, splits = _chosen(a_path("path", path), split, or_unnamed)
    return ((each, _dataset(edition.rows(each))) for each in splits)


def verify(dataset: Dataset) -> Report:
    """Whether this is an official split, and if not, how it differs. Needs no official copy."""
    if not isinstance(dataset, Dataset):
        raise ValueError(
            f"verify takes one Dataset, such as read(path), not a {type(dataset).__name__}"
        )
    return compare([as_rows(dataset)])


def write(
    data: Dataset | Splits,
    path: str | os.PathLike[str],
    format: str = "parquet",  # noqa: A002
    split: str = "train",
    overwrite: bool = False,
) -> None:
    """Saves images, labels, coarse labels and class names. All of it appears, or nothing does.

    Args:
        data: one `Dataset`, or both splits.
        path: a folder; or a file, for "npz" and for one dataset's Parquet if it ends in .parquet.
        format: "binary", "python", "parquet", "folder" or "npz".
        split: what to save one `Dataset` as: "train", "validation" or "test".
        overwrite: whether to replace that file, or that split in that folder.

    Raises:
        CifarError: it exists, cannot be written, or has a label that the format cannot hold.
    """
    one_of("split", split, names.SPLITS)
    splits = {split: data} if isinstance(data, Dataset) else None
    if isinstance(data, tuple) and len(data) == 2 and all(isinstance(d, Dataset) for d in data):
        splits = dict(zip(Splits._fields, data, strict=True))
    if splits is None:
        raise ValueError(f"data must be a Dataset or Splits, not a {type(data).__name__}")
    write_all(splits, path, format, overwrite)


def write_all(
    splits: Mapping[str, Dataset], path: str | os.PathLike[str], format_: str, overwrite: bool
) -> None:
    target = a_path("path", path)
    one_of("format", format_, export.FORMATS)
    if target.suffix in (".npz", ".parquet") and target.suffix != f".{format_}":
        raise ValueError(f"a path that ends in {target.suffix} needs that format, not {format_!r}")
    rows = {split: as_rows(dataset) for split, dataset in splits.items()}
    fine = _shared([each.classes for each in rows.values()])
    coarse = _shared([each.coarse_classes for each in rows.values()])
    rows = {
        split: replace(each, classes=fine, coarse_classes=coarse) for split, each in rows.items()
    }
    export.export(rows, target, format_, overwrite)


def _shared(lists: list[tuple[str, ...]]) -> tuple[str, ...]:
    """Classes that are only numbered end at a split's highest label, so one list may be shorter."""
    longest = max(lists, key=len)
    if any(each != longest[: len(each)] or bool(each) != bool(longest) for each in lists):
        raise ValueError("the splits must have the same classes, and coarse labels in all or none")
    if odd := [
        name for name in longest if "\0" in name or name != name.encode(errors="ignore").decode()
    ]:
        raise FormatError(
            f"The class name {odd[0]!r} is not text that a file can hold.", "Rename it."
        )
    return longest


def _chosen(path: Path, split: str | None, or_unnamed: bool = False) -> tuple[Edition, list[str]]:
    if not isinstance(split, str | None):
        raise ValueError(f"split must be None or a name, such as 'train', not {split!r}")
    edition = _only_edition(path, split)
    is_unnamed = len(edition.splits()) == 1 and edition.splits()[0] not in names.SPLITS
    if split is not None and not (or_unnamed and is_unnamed):
        if split not in edition.splits():
            held = ", ".join(map(repr, edition.splits()))
            problem = f"{edition.where}: has no split {split!r}, only {held}."
            raise NotFoundError(problem, "Choose one of those, or leave split out.")
        return edition, [split]
    splits = edition.labelled_splits() or edition.splits()[:1]
    for other in edition.splits():
        if other not in splits:
            _log.warning("cifarkit passed over %s: %r has no labels.", edition.where, other)
    return edition, splits


def _only_edition(path: Path, split: str | None) -> Edition:
    finds = list(find(path, wanted(None)))
    unpacked = {each.set_name for each in finds if not each.is_packed} - {None}
    editions: list[Edition] = []
    errors: list[CifarError] = []
    for each in finds:
        if not (each.is_packed and each.set_name in unpacked):  # As in torchvision's root.
            try:
                editions += each.editions()
            except CifarError as error:
                errors.append(error)
    if split and (having := [e for e in editions if split in e.splits()]):
        problem = f"has no split {split!r}."
        errors += [
            NotFoundError(f"{e.where}: {problem}")
            for e in editions
            if e not in having and not e.is_likely and e.labelled_splits()
        ]
        editions = having
    if len(editions) > 1:
        editions = [e for e in editions if _holds_data(e, errors)]
    if len(editions) > 1:
        found = [f"{edition.where} ({edition.format})" for edition in editions]
        both = {edition.set_name for edition in editions} >= {"cifar10", "cifar100"}
        what = "both CIFAR-10 and CIFAR-100" if both else "several datasets"
        raise FormatError(
            "\n  ".join([f"{path}: holds {what}:", *found[:10]]), "Give the path of one."
        )
    if not editions:
        raise errors[0]
    for passed in errors:
        _log.warning("cifarkit passed over %s", passed.problem)
    return editions[0]


def _holds_data(edition: Edition, errors: list[CifarError]) -> bool:
    try:
        if not edition.is_likely:
            edition.probe()
    except CifarError as error:
        errors.append(error)
        return False
    return True


def _dataset(pieces: list[Rows]) -> Dataset:
    def named(labels: Ints, listed: tuple[str, ...]) -> tuple[str, ...]:
        return listed or class_names(pieces, labels) or classes.numbered(labels.max(initial=0) + 1)

    first = pieces[0]
    labels = np.concatenate([piece.labels for piece in pieces])
    images = np.concatenate([piece.images for piece in pieces]) if len(pieces) > 1 else first.images
    lossy = next((piece.lossy for piece in pieces if piece.lossy), None)
    rows = Rows(first.where, images, labels, classes=named(labels, first.classes), lossy=lossy)
    if columns := [piece.coarse for piece in pieces if piece.coarse is not None]:
        coarse = np.concatenate(columns)
        rows = replace(rows, coarse=coarse, coarse_classes=named(coarse, first.coarse_classes))
    return from_rows(rows)
