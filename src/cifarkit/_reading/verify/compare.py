"""Compares images and labels with the official splits, for `verify`. See index.py for how."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from cifarkit._core.arrays import Array, BoolArray, Int64Array, LabelledImages, Uint8Array, sha256
from cifarkit._core.hashing import Uint64Array
from cifarkit._core.known_sets import catalog, class_names
from cifarkit._core.known_sets.catalog import CatalogEntry
from cifarkit._reading.verify import causes, index
from cifarkit._reading.verify.report import Report, Verdict

_EXAMPLES = 5
_SAMPLE = 60
_NO_LABEL = 255  # No official set has it.


def origins() -> dict[str, tuple[CatalogEntry, str]]:
    return {f"{e.name}/{split}": (e, split) for e in catalog.ENTRIES.values() for split in e.splits}


def as_numbered_in(
    official: Collection[str], labels: Int64Array, names: Collection[str]
) -> Int64Array:
    """Returns the labels in the official numbering if most names are official, or else as given."""
    positions = class_names.match_indices(official, names)
    return np.minimum(np.array(positions)[labels] if positions else labels, _NO_LABEL)


def is_official(pieces: Sequence[LabelledImages], entry: CatalogEntry, split: str) -> bool:
    """Returns whether the data has the published hashes. A copy may lack its coarse labels."""
    # That is safe, because they follow from the fine ones.
    facts = entry.splits[split]
    if sum(map(len, pieces)) != facts.image_count:
        return False
    labels = (as_numbered_in(entry.classes, p.labels, p.classes) for p in pieces)
    if sha256(*labels) != facts.labels:
        return False
    has_coarse = facts.coarse and all(piece.coarse is not None for piece in pieces)
    if has_coarse and sha256(_coarse(pieces, entry)) != facts.coarse:
        return False
    return sha256(*(piece.images for piece in pieces)) == facts.images


def are_first_batches(pieces: Sequence[LabelledImages]) -> bool:
    """Returns whether each piece is one of CIFAR-10's five training batches, from the first on."""
    found = (index.entries(index.short_hashes(piece.images), piece.labels) for piece in pieces)
    return all(map(np.array_equal, found, np.split(index.for_split("cifar10/train"), 5)))


def compare(pieces: Sequence[LabelledImages], *, fine_only: bool = False) -> Report:
    count = sum(map(len, pieces))
    for origin, (entry, split) in origins().items():
        if is_official(pieces, entry, split):
            return Report("official", origin, count)

    hashes = index.short_hashes(*(piece.images for piece in pieces))
    official = {origin: index.image_keys(index.for_split(origin)) for origin in origins()}
    known = {o: index.locate(index.image_keys(hashes), keys) >= 0 for o, keys in official.items()}
    cause = undone_to = None
    if (foreign := np.flatnonzero(~np.any(list(known.values()), axis=0))).size:
        lossy = next((piece.lossy for piece in pieces if piece.lossy), None)
        sample = _images_at(pieces, _even_sample(foreign))
        cause, undone_to = causes.explain(sample, lossy, official)

    match = _split_by_pixels(pieces, hashes, known, undone_to) or _split_by_labels(pieces, cause)
    if match is None:
        tests = np.any([mask for origin, mask in known.items() if origin.endswith("test")], axis=0)
        return _report("unknown", None, count, cause, altered=foreign, leaked=np.flatnonzero(tests))

    entry, split = origins()[match]
    ids, found = _match_images(pieces, hashes, match, fine_only)
    other = known[f"{entry.name}/{'test' if split == 'train' else 'train'}"]
    found["altered"] = np.flatnonzero(~known[match] & ~other)
    found["leaked"] = np.flatnonzero(~known[match] & other)
    verdict: Verdict = "modified"
    if not any(indices.size for kind, indices in found.items() if kind != "missing"):
        if found["missing"].size:
            verdict = "subset"
        elif sha256(*_in_order(pieces, ids)) == entry.splits[split].images:
            verdict = "official" if np.array_equal(ids, np.arange(count)) else "reordered"
    return _report(verdict, match, count, cause, **found)


def official_class_names(
    pieces: Sequence[LabelledImages], labels: Int64Array
) -> tuple[str, ...] | None:
    """Returns the official names for unnamed labels, if most of a sample agrees with them."""
    sample = _even_sample(np.arange(len(labels)))
    hashes = index.short_hashes(_images_at(pieces, sample))
    for entry in catalog.ENTRIES.values():
        entries = index.for_set(entry)
        at = index.locate(index.image_keys(hashes), index.image_keys(entries))
        fine = index.labels_in(entries[at], hashes)[at >= 0]
        coarse = _superclasses(entry)[fine]
        for names, expected in ((entry.classes, fine), (entry.superclasses, coarse)):
            agreeing = (labels[sample][at >= 0] == expected).sum()
            if agreeing * 2 > len(sample) and labels.max() < len(names):
                return tuple(names)
    return None


def _match_images(
    pieces: Sequence[LabelledImages], hashes: Uint64Array, origin: str, fine_only: bool
) -> tuple[Int64Array, dict[str, Int64Array]]:
    """Returns each image's official index or -1, and the missing, relabelled and repeated ones."""
    entry, entries = origins()[origin][0], index.for_split(origin)
    mine, theirs = index.image_keys(hashes), index.image_keys(entries)
    # These labels are right for each official image that the copy has. The others go unused.
    fine = index.labels_in(entries, hashes[index.locate(theirs, mine)])
    coarse = _superclasses(entry)[fine]
    by_superclass = not fine_only and class_names.indices_in(entry.superclasses, pieces[0].classes)
    names, expected = (entry.superclasses, coarse) if by_superclass else (entry.classes, fine)
    labels = np.concatenate([as_numbered_in(names, p.labels, p.classes) for p in pieces])

    # CIFAR-100 has images that appear twice, mostly under two labels. So first pair those that
    # agree in their label too, and then the rest.
    labelled = mine | labels.astype(np.uint64), theirs | expected.astype(np.uint64)
    ids = index.pair(*labelled)
    rest, free = np.flatnonzero(ids < 0), np.setdiff1d(np.arange(len(theirs)), ids)
    second = index.pair(mine[rest], theirs[free])
    ids[rest[second >= 0]] = free[second[second >= 0]]

    # Compare a duplicate with an official image that has its label too, if there is one.
    like = ids
    for keys in (labelled, (mine, theirs)):
        like = np.where(like >= 0, like, index.locate(*keys))
    wrong = labels != expected[like]
    if entry.superclasses and all(piece.coarse is not None for piece in pieces):
        wrong |= _coarse(pieces, entry) != coarse[like]
    return ids, {
        "missing": np.setdiff1d(np.arange(len(theirs)), ids),
        "relabelled": np.flatnonzero((like >= 0) & wrong),
        "duplicated": np.flatnonzero((like >= 0) & (ids < 0)),
    }


def _split_by_pixels(
    pieces: Sequence[LabelledImages],
    hashes: Uint64Array,
    known: Mapping[str, BoolArray],
    undone_to: str | None,
) -> str | None:
    """Returns the split that has enough of the images, or would once a usual mistake is undone."""
    count = len(hashes)
    # A few images are in two splits, so the labels break a tie.
    best = max(known, key=lambda o: (known[o].sum(), _count_agreeing(pieces, hashes, o)))
    hits, size = known[best].sum(), len(index.for_split(best))
    is_foreign = np.any(list(known.values()), axis=0).sum() * 2 < count
    if best.endswith("train"):
        is_like = hits * 10 >= count > 0 or hits * 2 >= size
    else:  # Among many others, test images are a leak, and not a changed test split.
        is_like = hits * 10 >= count > 0 and not (is_foreign and count > 1.5 * size)
    return best if is_like and not (is_foreign and undone_to) else undone_to


def _count_agreeing(pieces: Sequence[LabelledImages], hashes: Uint64Array, origin: str) -> int:
    first = pieces[0][:_SAMPLE]
    labels = as_numbered_in(origins()[origin][0].classes, first.labels, first.classes)
    return int(np.isin(index.entries(hashes[: len(first)], labels), index.for_split(origin)).sum())


def _split_by_labels(pieces: Sequence[LabelledImages], cause: str | None) -> str | None:
    """Returns the split with the same labels in order or, given a cause, that size and classes."""
    for origin, (entry, split) in origins().items():
        labels = [as_numbered_in(entry.classes, piece.labels, piece.classes) for piece in pieces]
        facts = entry.splits[split]
        is_alike = sum(map(len, labels)) == facts.image_count and pieces[0].classes == entry.classes
        if (cause and is_alike) or sha256(*labels) == facts.labels:
            return origin
    return None


def _report(
    verdict: Verdict, match: str | None, count: int, cause: str | None, **found: Int64Array
) -> Report:
    order = ["missing", "altered", "relabelled", "duplicated", "leaked"]
    kinds = [kind for kind in order if kind in found]
    examples = {kind: tuple(found[kind][:_EXAMPLES].tolist()) for kind in kinds if found[kind].size}
    counts = {kind: len(found[kind]) for kind in kinds}
    return Report(verdict, match, count, **counts, cause=cause, examples=examples)


def _coarse(pieces: Sequence[LabelledImages], entry: CatalogEntry) -> Int64Array:
    columns = [(p.coarse, p.coarse_classes) for p in pieces if p.coarse is not None]
    return np.concatenate([as_numbered_in(entry.superclasses, *column) for column in columns])


def _superclasses(entry: CatalogEntry) -> Int64Array:
    """Returns a table of the coarse label for each of the 256 possible fine labels."""
    table = np.full(256, _NO_LABEL)
    for number, members in enumerate(entry.superclasses.values()):
        table[[entry.classes.index(name) for name in members]] = number
    return table


def _even_sample(indices: Int64Array) -> Int64Array:
    return indices[:: -(-len(indices) // _SAMPLE) or 1]


def _images_at(pieces: Sequence[LabelledImages], at: Int64Array) -> Uint8Array:
    """Returns the images at these ascending indices, which count through all the pieces."""
    starts = np.cumsum([0, *map(len, pieces)])
    spans = zip(pieces, starts, starts[1:], strict=False)
    return np.concatenate([p.images[at[(at >= a) & (at < b)] - a] for p, a, b in spans])


def _in_order(pieces: Sequence[LabelledImages], ids: Int64Array) -> list[Array]:
    images = [image for piece in pieces for image in piece.images]
    return [images[position] for position in np.argsort(ids)]
