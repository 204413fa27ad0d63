"""Chooses which copy and splits in a path are meant. `read` must not guess; `load` tries all."""

import logging
from contextlib import suppress
from pathlib import Path

from cifarkit._core.errors import CifarError, FormatError, NotFoundError
from cifarkit._core.known_sets.catalog import SPLITS
from cifarkit._core.rows import Rows
from cifarkit._core.system.progress import shows_progress
from cifarkit._formats import swap
from cifarkit._formats.find import find
from cifarkit._formats.layouts.edition import Edition
from cifarkit._formats.parsing import naming

_log = logging.getLogger("cifarkit")


def for_load(edition: Edition, count: int) -> dict[str, list[Rows]]:
    """Returns the training and test rows, and adds other splits until there are `count` rows."""
    splits = edition.labelled_splits() or edition.splits()
    found = {split: _rows(edition, split) for split in SPLITS if split in splits}
    # If train and test are both there, another file that does not decode may well be a stray.
    strays = (FormatError,) if len(found) == len(SPLITS) else ()
    for split in splits:
        total = sum(len(rows) for some in found.values() for rows in some)
        if split not in found and total < count:
            with suppress(*strays):
                found[split] = _rows(edition, split)
    return found


def _rows(edition: Edition, split: str) -> list[Rows]:
    try:
        return edition.rows(split)
    except FormatError:  # A damaged list of classes is no reason to refuse sound data.
        return edition.rows(split, listed=False)


def for_read(
    path: Path, split: str | None, or_unnamed: bool, watch: swap.Watch
) -> tuple[Edition, list[str]]:
    """Returns the one dataset in a path, and the splits to read: `split`, or all with labels.

    With `or_unnamed`, a single part that is named for no split is accepted as `split`.
    """
    if not isinstance(split, str | None):
        raise ValueError(f"split must be None or a name, such as 'train', not {split!r}")
    edition = _only_edition(path, split, watch)
    is_unnamed = len(edition.splits()) == 1 and edition.splits()[0] not in naming.SPLITS
    if split is not None and not (or_unnamed and is_unnamed):
        if split not in edition.splits():
            if is_unnamed:
                edition.probe()  # A file that cannot be read has told no splits.
            held = ", ".join(map(repr, edition.splits()))
            problem = f"{edition.where}: has no split {split!r}, only {held}."
            raise NotFoundError(problem, "Choose one of those, or leave split out.")
        return edition, [split]
    splits = edition.labelled_splits() or edition.splits()[:1]
    for other in edition.splits():
        if other not in splits:
            _log.warning("cifarkit passed over %s: %r has no labels.", edition.where, other)
    return edition, splits


def _only_edition(path: Path, split: str | None, watch: swap.Watch) -> Edition:
    finds = list(find(path, shows_progress(None), watch))
    unpacked = {each.set_name for each in finds if not (each.is_packed or each.is_fallback)} - {
        None
    }
    editions: list[Edition] = []
    errors: list[CifarError] = []
    for each in finds:
        if not (each.is_packed and each.set_name in unpacked):  # As in torchvision's root.
            try:
                editions += each.editions()
            except CifarError as error:
                errors.append(error)
    editions = _without_fallbacks(editions, split)
    if split and (having := [e for e in editions if split in e.splits()]):
        problem = f"has no split {split!r}."
        unlikely = [e for e in editions if e not in having and not e.is_likely]
        errors += [NotFoundError(f"{e.where}: {problem}") for e in unlikely if e.labelled_splits()]
        editions = having
    if len(editions) > 1:
        editions = [e for e in editions if _holds_data(e, errors)]
    if len(editions) > 1:
        found = [f"{edition.where} ({edition.format})" for edition in editions]
        both = {edition.set_name for edition in editions} >= {"cifar10", "cifar100"}
        what = "both CIFAR-10 and CIFAR-100" if both else "several datasets"
        problem = "\n  ".join([f"{path}: holds {what}:", *found[:10]])
        raise FormatError(problem, "Give the path of one.")
    if not editions:
        raise errors[0]
    for passed in errors:
        _log.warning("cifarkit passed over %s", passed.problem)
    return editions[0]


def _without_fallbacks(editions: list[Edition], split: str | None) -> list[Edition]:
    """Drops the copies in torch, .npy and suchlike files, unread, if another copy will do."""
    usual = [edition for edition in editions if not edition.is_fallback]
    serving = (e for e in usual if (split is None or split in e.splits()) and _holds_data(e, []))
    if len(usual) == len(editions) or not (first := next(serving, None)):
        return editions
    for edition in editions:
        if edition.is_fallback and edition.is_likely:
            note = "cifarkit reads %s, and passed over %s (%s). Give that path to read it instead."
            _log.warning(note, first.where, edition.where, edition.format)
    return usual


def _holds_data(edition: Edition, errors: list[CifarError]) -> bool:
    try:
        if edition.is_fallback or not edition.is_likely:
            edition.probe()
    except CifarError as error:
        errors.append(error)
        return False
    return True
