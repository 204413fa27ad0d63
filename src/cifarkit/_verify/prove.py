"""Checks one split against its published hashes, after putting its batches in order."""

from collections.abc import Sequence

import numpy as np

from cifarkit._core.catalog import Entry, Split
from cifarkit._core.errors import REPLACE_IT, FormatError, IntegrityError
from cifarkit._core.rows import Array, Rows, sha256

_COLUMNS = {"labels": "labels", "images": "pixels", "coarse": "coarse labels"}


def prove(parts: list[Rows], entry: Entry, split: str) -> list[Rows]:
    """The official split as consecutive pieces of `parts`, which it may reorder in place."""
    facts, title = entry.splits[split], f"the {split} split of {entry.title}"
    _check_counts(parts, facts, title)
    for part in parts:
        _check_range(part, part.labels, "label", len(entry.classes))
        if part.coarse is not None:
            _check_range(part, part.coarse, "coarse label", len(entry.superclasses))

    pieces = _in_official_order(parts, facts)
    for column, what in _COLUMNS.items():
        expected = getattr(facts, column)
        if expected and (found := _hash(pieces, column)) != expected:
            raise IntegrityError(
                f"{_suspects(pieces, facts, column)}: the {what} are not those of {title} "
                f"(SHA-256 {found[:12]}..., not {expected[:12]}...).",
                "This copy is damaged, edited or reordered. " + REPLACE_IT,
            )
    return pieces


def _check_counts(parts: list[Rows], facts: Split, title: str) -> None:
    total = sum(map(len, parts))
    if total != facts.rows:
        odd = [part for part in parts if len(part) * len(parts) != facts.rows]
        counts = "; ".join(f"{part.where}: holds {len(part):,} rows" for part in odd)
        raise IntegrityError(
            f"{counts}. That makes {total:,} in all, but {title} has {facts.rows:,}.", REPLACE_IT
        )


def _check_range(part: Rows, labels: Array, what: str, classes: int) -> None:
    if (wrong := np.flatnonzero((labels < 0) | (labels >= classes))).size:
        raise FormatError(
            f"{part.where}: row {wrong[0]} has the {what} {labels[wrong[0]]}, "
            f"which is outside 0 to {classes - 1}.",
            REPLACE_IT,
        )


def _in_official_order(parts: list[Rows], facts: Split) -> list[Rows]:
    """The Hub stores CIFAR-10's batches as 4, 3, 2, 5, 1. The labels tell which is which."""
    batches = _batches(parts, facts)
    held = [_digest(batch, "labels") for batch in batches]
    wanted = [labels for _, labels in facts.batches]
    if sorted(held) != sorted(wanted):
        return parts
    if len(parts) > 1:
        return [piece for digest in wanted for piece in batches[held.index(digest)]]
    # One file stays one piece, so that a load with no cache need not hold its pixels twice.
    for place, digest in enumerate(wanted):
        if (at := held.index(digest)) != place:
            held[place], held[at] = held[at], held[place]
            (a,), (b,) = batches[place], batches[at]
            for x, y in ((a.images, b.images), (a.labels, b.labels)):
                x[:], y[:] = y, x.copy()
    return parts


def _batches(parts: list[Rows], facts: Split) -> list[list[Rows]]:
    """The rows, cut where the official batches end. A batch can span several files."""
    size = facts.rows // (len(facts.batches) or 1)
    batches: list[list[Rows]] = [[] for _ in range(facts.rows // size)]
    row = 0
    for rest in parts:
        while len(rest):
            piece = rest[: size - row % size]
            batches[row // size].append(piece)
            row, rest = row + len(piece), rest[len(piece) :]
    return batches


def _hash(pieces: Sequence[Rows], column: str) -> str:
    return sha256(*(getattr(piece, column) for piece in pieces))


def _digest(batch: Sequence[Rows], column: str) -> str:
    return _hash(batch, column)[:16]


def _suspects(pieces: list[Rows], facts: Split, column: str) -> str:
    """The files of each batch that is not an official one, or else all files."""
    batches = _batches(pieces, facts)
    official = {digest for batch in facts.batches for digest in batch}
    odd = [batch for batch in batches if _digest(batch, column) not in official] or batches
    return ", ".join(sorted({piece.where for batch in odd for piece in batch}))
