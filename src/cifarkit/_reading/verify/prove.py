"""Restores the official splits and order of a complete copy, and checks the published hashes."""

from dataclasses import replace

import numpy as np

from cifarkit._core.arrays import Int64Array, LabelledImages
from cifarkit._core.errors import (
    REPLACE_IT,
    CifarError,
    FormatError,
    IntegrityError,
    NotFoundError,
    OtherSetError,
)
from cifarkit._core.known_sets import catalog, class_names
from cifarkit._core.known_sets.catalog import CatalogEntry
from cifarkit._reading.verify import index
from cifarkit._reading.verify.compare import compare, is_official
from cifarkit._reading.verify.report import Report

ImagesBySplit = dict[str, list[LabelledImages]]  # For each split, consecutive runs of its images.

_USE_READ = "cifarkit.read() takes the data as it is, and `cifarkit verify` tells more."


def as_official(
    found: ImagesBySplit, entry: CatalogEntry, if_partial: str | None = None
) -> ImagesBySplit:
    """Returns the official splits, checked by the published hashes, or raises a `CifarError`.

    It empties `found`, and may reorder it in place. `if_partial` is the message for a partial copy.
    """
    found = {split: [_renumber(p, entry) for p in found.pop(split)] for split in list(found)}
    if not _are_official(found, entry):
        order = _official_order(found, entry)
        if order is None:
            raise _mismatch_error(found, entry, if_partial)
        found = _reorder_in_place(found, order, entry)
        if not _are_official(found, entry):
            raise _mismatch_error(found, entry, if_partial)
    return {split: found[split] for split in entry.splits}


def _renumber(piece: LabelledImages, entry: CatalogEntry) -> LabelledImages:
    """Gives official class names their official numbers. Other names keep their numbers."""
    if positions := class_names.match_indices(entry.classes, piece.classes):
        names = entry.classes if max(positions) < len(entry.classes) else ()
        piece = replace(piece, labels=np.array(positions)[piece.labels], classes=names)
    positions = class_names.match_indices(entry.superclasses, piece.coarse_classes)
    if positions and piece.coarse is not None:
        piece = replace(piece, coarse=np.array(positions)[piece.coarse], coarse_classes=())
    return piece


def _are_official(found: ImagesBySplit, entry: CatalogEntry) -> bool:
    return all(is_official(found.get(split, []), entry, split) for split in entry.splits)


def _official_order(found: ImagesBySplit, entry: CatalogEntry) -> Int64Array | None:
    """Returns each image's index in the whole official set, so a copy may be split in any way."""
    pieces = [piece for some in found.values() for piece in some]
    official = index.for_set(entry)
    if sum(map(len, pieces)) != len(official):
        return None
    labels = np.concatenate([piece.labels for piece in pieces])
    hashes = index.short_hashes(*(piece.images for piece in pieces))
    order = index.pair(index.entries(hashes, labels), official)
    return order if order.min() >= 0 else None


def _reorder_in_place(
    found: ImagesBySplit, order: Int64Array, entry: CatalogEntry
) -> ImagesBySplit:
    """Moves the images into the official order in place, so that pixels are never held twice."""
    pieces = [piece for split in list(found) for piece in found.pop(split)]
    for k, piece in enumerate(pieces):
        pieces[k] = replace(piece, images=np.require(piece.images, requirements=["C", "W"]))
    images, positions = [image for piece in pieces for image in piece.images], order.tolist()
    for start, image in enumerate(images):
        if (position := positions[start]) == start:
            continue
        carried = image.copy()
        while position != start:
            images[position][:], carried = carried, images[position].copy()
            positions[position], position = position, positions[position]
        image[:] = carried

    inverse = np.argsort(order)
    labels = np.concatenate([piece.labels for piece in pieces])[inverse]
    columns = [piece.coarse for piece in pieces if piece.coarse is not None]
    coarse = np.concatenate(columns)[inverse] if len(columns) == len(pieces) else None
    result: ImagesBySplit = {}
    offset = 0
    for split, facts in entry.splits.items():
        result[split], end = [], offset + facts.image_count
        while offset < end:
            piece, rest = pieces[0][: end - offset], pieces[0][end - offset :]
            pieces[:1] = [rest] if len(rest) else []
            span = slice(offset, offset := offset + len(piece))
            some = None if coarse is None else coarse[span]
            result[split].append(LabelledImages(piece.where, piece.images, labels[span], some))
    return result


def _mismatch_error(
    found: ImagesBySplit, entry: CatalogEntry, if_partial: str | None
) -> CifarError:
    reports = {split: compare(pieces, fine_only=True) for split, pieces in found.items()}
    sets = {report.matches.split("/")[0] for report in reports.values() if report.matches}
    first = next(iter(found.values()))[0].where
    if len(sets) == 1 and entry.name not in sets:
        other = catalog.ENTRIES[sets.pop()]
        return OtherSetError(
            f"{first}: looks like {other.title}, not {entry.title}.",
            f"Ask for {other.name!r} instead, or give a copy of {entry.title}.",
        )
    for piece in (piece for pieces in found.values() for piece in pieces) if sets else ():
        _check_range(piece.where, "label", piece.labels, len(entry.classes))
        if piece.coarse is not None and entry.superclasses:
            _check_range(piece.where, "coarse label", piece.coarse, len(entry.superclasses))
    count = sum(report.rows for report in reports.values())
    if if_partial and count < sum(facts.image_count for facts in entry.splits.values()):
        return NotFoundError(
            if_partial, f"Give the folder that holds all of the files. {_USE_READ}"
        )
    matching = ("official", "reordered")
    differing = [split for split, report in reports.items() if report.verdict not in matching]
    lines = [
        f"{_suspect_files(found[split], reports[split])}: {reports[split]}."
        for split in differing or reports
    ]
    return IntegrityError(
        "\n".join(lines), f"This is not the official {entry.title}. Use another source. {_USE_READ}"
    )


def _check_range(where: str, what: str, labels: Int64Array, count: int) -> None:
    if (wrong := np.flatnonzero(labels >= count)).size:
        raise FormatError(
            f"{where}: image {wrong[0]} has the {what} {labels[wrong[0]]}, "
            f"which is outside 0 to {count - 1}.",
            REPLACE_IT,
        )


def _suspect_files(pieces: list[LabelledImages], report: Report) -> str:
    """Names the files with the first images that differ, or else the short ones, or else all."""
    indices = [k for kind, some in report.examples.items() if kind != "missing" for k in some]
    numbers = np.searchsorted(np.cumsum(list(map(len, pieces))), indices, side="right")
    longest = max(map(len, pieces), default=0)
    short = [f"{p.where}: holds {len(p):,} images" for p in pieces if len(p) < longest]
    files = [pieces[k].where for k in numbers] or short or [piece.where for piece in pieces]
    files = list(dict.fromkeys(files))
    return ", ".join(files[:5]) + (", ..." if len(files) > 5 else "")
