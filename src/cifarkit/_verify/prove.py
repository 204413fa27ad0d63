"""Checks one split against its published hashes, after putting its batches in order."""

import numpy as np

from cifarkit._core.catalog import Entry, Split
from cifarkit._core.errors import REPLACE_IT, FormatError, IntegrityError
from cifarkit._core.rows import Array, Rows, sha256


def prove(parts: list[Rows], entry: Entry, split: str) -> Rows:
    """The official split, made from the rows of its files. May reorder `parts` in place."""
    facts, title = entry.splits[split], f"the {split} split of {entry.title}"
    _check_counts(parts, facts, title)
    for part in parts:
        _check_range(part, part.labels, "label", len(entry.classes))
        if part.coarse is not None:
            _check_range(part, part.coarse, "coarse label", len(entry.superclasses))

    images = _join([part.images for part in parts])
    labels = _join([part.labels for part in parts])
    coarse = [part.coarse for part in parts if part.coarse is not None]
    files = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    _restore_batch_order(facts, labels, images, files)

    checks = [("labels", labels, facts.labels), ("pixels", images, facts.images)]
    if facts.coarse:
        checks.append(("coarse labels", _join(coarse), facts.coarse))
    for what, values, expected in checks:
        if (found := sha256(values)) != expected:
            suspects = np.unique(files[_suspect_rows(values, facts)])
            raise IntegrityError(
                f"{', '.join(parts[k].where for k in suspects)}: the {what} are not those of "
                f"{title} (SHA-256 {found[:12]}..., not {expected[:12]}...).",
                "This copy is damaged, edited or reordered. " + REPLACE_IT,
            )
    return Rows(f"{entry.name}/{split}", images, labels)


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


def _join(pieces: list[Array]) -> Array:
    """One contiguous, writable array. A single piece that is already so is not copied."""
    return np.require(pieces[0], None, ["C", "W"]) if len(pieces) == 1 else np.concatenate(pieces)


def _batch_digests(values: Array, facts: Split) -> list[str]:
    return [sha256(batch)[:16] for batch in np.split(values, len(facts.batches) or 1)]


def _restore_batch_order(facts: Split, labels: Array, *others: Array) -> None:
    """The Hub stores CIFAR-10's batches as 4, 3, 2, 5, 1. The labels tell which is which."""
    held, wanted = _batch_digests(labels, facts), [digest for _, digest in facts.batches]
    if sorted(held) != sorted(wanted):
        return
    for place, digest in enumerate(wanted):
        if (at := held.index(digest, place)) != place:
            held[place], held[at] = held[at], held[place]
            for array in (labels, *others):  # Swaps need far less memory than a sorted copy.
                batches = array.reshape(len(held), -1)
                batches[[place, at]] = batches[[at, place]]


def _suspect_rows(values: Array, facts: Split) -> Array:
    """A mask over the rows of each batch that is not an official one, or else over all rows."""
    official = {digest for batch in facts.batches for digest in batch}
    unknown = np.array([digest not in official for digest in _batch_digests(values, facts)])
    return np.repeat(unknown | ~unknown.any(), len(values) // len(unknown))
