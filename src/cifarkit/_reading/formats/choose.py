"""Chooses the copy and splits to read in a path. `read` refuses ambiguity; `load` tries all."""

from contextlib import suppress
from itertools import chain
from pathlib import Path

from cifarkit._core.arrays import LabelledImages
from cifarkit._core.errors import CifarError, FormatError, NotFoundError
from cifarkit._core.known_sets.catalog import SPLITS
from cifarkit._core.system.progress import shows_progress
from cifarkit._reading.formats import log, swap
from cifarkit._reading.formats.find import NoFilesError, find
from cifarkit._reading.formats.layouts.dataset_copy import DatasetCopy
from cifarkit._reading.formats.parsing import naming
from cifarkit._reading.formats.parsing.damage import NotADatasetError, UnusableImagesError
from cifarkit._reading.formats.walk import abridged_list

_MOVE_ADVICE = "If it is several files, or is in an archive, first move it to a folder of its own."


def for_load(copy: DatasetCopy, count: int) -> dict[str, list[LabelledImages]]:
    """Returns the training and test data, and adds other splits until it has `count` images."""
    splits = copy.labelled_splits() or copy.splits()
    found = {split: _read_split(copy, split) for split in SPLITS if split in splits}
    # If train and test are both there, another file that does not decode may well be unrelated.
    tolerated = (FormatError,) if len(found) == len(SPLITS) else ()
    for split in splits:
        total = sum(len(piece) for pieces in found.values() for piece in pieces)
        if split not in found and total < count:
            with suppress(*tolerated):
                found[split] = _read_split(copy, split)
    return found


def _read_split(copy: DatasetCopy, split: str) -> list[LabelledImages]:
    with suppress(FormatError):  # A damaged list of classes is no reason to refuse intact data.
        return copy.read_split(split)
    return copy.read_split(split, listed=False)


def for_read(
    path: Path, split: str | None, or_unnamed: bool, snapshot: swap.Snapshot
) -> tuple[DatasetCopy, list[str], list[str]]:
    """Returns the one dataset in a path, the splits to read, and why other images are left out.

    The splits are `split`, or else all that have labels. With `or_unnamed`, a single part that is
    named for no split is accepted as `split`.
    """
    if not isinstance(split, str | None):
        raise ValueError(f"split must be None or a name, such as 'train', not {split!r}")
    copy, left_out = _only_copy(path, split, snapshot)
    is_unnamed = len(copy.splits()) == 1 and copy.splits()[0] not in naming.SPLITS
    if split is not None and not (or_unnamed and is_unnamed):
        if split not in copy.splits():
            if is_unnamed or (copy.format == "binary" and not copy.labelled_splits()):
                copy.probe()  # If its files cannot be read, that is the error to report.
            held = abridged_list(map(repr, copy.splits()))
            problem = f"{copy.where}: has no split {split!r}, only {held}."
            raise NotFoundError(problem, "Choose one of those, or leave split out.")
        return copy, [split], left_out
    splits = copy.labelled_splits() or copy.splits()[:1]
    _refuse_unlabelled_training_split([copy], splits)
    left_out += [f"{copy.where}: {s!r} has no labels." for s in copy.splits() if s not in splits]
    return copy, splits, left_out


def _only_copy(
    path: Path, split: str | None, snapshot: swap.Snapshot
) -> tuple[DatasetCopy, list[str]]:
    results = list(find(path, shows_progress(None), snapshot))
    unpacked = {f.set_name for f in results if f.set_name and not (f.is_packed or f.is_fallback)}
    copies: list[DatasetCopy] = []
    errors: list[CifarError] = []
    for each in results:
        if not (each.is_packed and each.set_name in unpacked):  # As in torchvision's root.
            try:
                copies += each.copies()
            except CifarError as error:
                errors.append(error)
    copies = _without_fallbacks(copies, split)
    if split and (having := [c for c in copies if split in c.splits()]):
        for copy in copies:
            # A damaged file's splits are unknown, so it may be the one that has this split.
            is_unnamed = not set(copy.splits()) & set(naming.SPLITS)
            if copy not in having and is_unnamed and _opens(copy, errors):
                errors.append(NotADatasetError(f"{copy.where}: has no split {split!r}."))
        copies = having
    considered = copies
    if len(copies) > 1:
        copies = [c for c in copies if _holds_data(c, errors)]
    if len(copies) > 1:
        both = {copy.set_name for copy in copies} >= {"cifar10", "cifar100"}
        what = "both CIFAR-10 and CIFAR-100" if both else "several datasets"
        found = [_describe(copy, copies, split) for copy in copies[:10]]
        problem = "\n  ".join([f"{path}: holds {what}:", *found])
        raise FormatError(problem, f"Give the path of one. {_MOVE_ADVICE}")
    if not copies:
        raise errors[0]
    if damaged := [e for e in errors if not isinstance(e, NotADatasetError | NoFilesError)]:
        other = f"If you mean {_describe(copies[0], [], split)}, give its path"
        raise FormatError(damaged[0].problem, f"{damaged[0].advice} {other} or move this away.")
    if split is None:
        _refuse_unlabelled_training_split(considered, copies[0].splits())
    for skipped in errors:
        if not isinstance(skipped, UnusableImagesError):
            log.warning("cifarkit skipped %s", skipped.problem)
    return copies[0], [e.problem for e in errors if isinstance(e, UnusableImagesError)]


def _refuse_unlabelled_training_split(copies: list[DatasetCopy], splits: list[str]) -> None:
    """Raises if other `splits` would be read in the place of training images with no labels."""
    for copy in copies:
        if "train" in copy.splits() and "train" not in copy.labelled_splits() + splits:
            advice = "Restore them, or name another split with split= (--split)."
            raise FormatError(f"{copy.where}: the split 'train' has no labels.", advice)


def _without_fallbacks(copies: list[DatasetCopy], split: str | None) -> list[DatasetCopy]:
    """Drops the copies of fallback types, such as torch or .npy, if another copy will do."""
    usual = [copy for copy in copies if not copy.is_fallback]
    serving = (c for c in usual if (split is None or split in c.splits()) and _holds_data(c, []))
    if len(usual) == len(copies) or not (first := next(serving, None)):
        return copies
    for copy in copies:
        if copy.is_fallback and copy.looks_like_data:
            note = "cifarkit reads %s, and skipped %s. Give that path to read it instead."
            log.warning(note, first.where, _describe(copy, usual, split))
    return usual


def _describe(copy: DatasetCopy, others: list[DatasetCopy], split: str | None) -> str:
    """Returns its path and format. Where that path leads to another too, it names its parts."""
    if all(c is copy or naming.path_below(copy.where, c.where) is None for c in others):
        return f"{copy.where} ({copy.format})"
    parts = copy.parts()
    paths = dict.fromkeys(parts[split] if split in parts else chain(*parts.values()))
    return f"{abridged_list(paths)} ({copy.format})"


def _holds_data(copy: DatasetCopy, errors: list[CifarError]) -> bool:
    return (copy.looks_like_data and not copy.is_fallback) or _opens(copy, errors)


def _opens(copy: DatasetCopy, errors: list[CifarError]) -> bool:
    try:
        copy.probe()
    except CifarError as error:
        errors.append(error)
        return False
    return True
