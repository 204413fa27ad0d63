"""Builds the content of each published file, and checks it against the published hash."""

import gzip
import hashlib
from collections.abc import Iterator, Mapping
from importlib import resources
from itertools import islice

from cifarkit._core.arrays import IMAGE_BYTES, LabelledImages
from cifarkit._core.errors import IntegrityError
from cifarkit._core.known_sets import catalog
from cifarkit._reading import pickler
from cifarkit._reading.published.editions import Edition


def content(edition: Edition, file: str, splits: Mapping[str, LabelledImages]) -> Iterator[bytes]:
    """Yields a file's bytes. If they are wrong it raises at the end, so use a temporary file."""
    digest = hashlib.sha256()
    for piece in pickler.encode(fields(edition, file, splits), as_published=True):
        digest.update(piece)
        yield piece
    if digest.hexdigest() != edition.sha256[file]:
        raise IntegrityError(
            f"{edition.folder}/{file}: cannot be made from this data: its hash would differ.",
            f"Load the set again. `cifarkit cache check {edition.name}` verifies the cached copy.",
        )


def fields(
    edition: Edition, file: str, splits: Mapping[str, LabelledImages]
) -> dict[str, pickler.PickleValue]:
    """Returns the dict that a file holds, with its keys in the published order."""
    if file == edition.meta:
        return _meta(catalog.ENTRIES[edition.name])
    split, files = next(pair for pair in edition.batches.items() if file in pair[1])
    number, size = files.index(file) + 1, len(splits[split]) // len(files)
    span = slice((number - 1) * size, number * size)
    batch, names = splits[split][span], _file_names(f"{edition.name}/{split}", span)
    title, labels = f"{split}ing batch {number} of {len(files)}", batch.labels.tolist()
    if batch.coarse is None:
        return {"batch_label": title, "labels": labels, "data": batch.images, "filenames": names}
    return {
        "filenames": names,
        "batch_label": title,
        "fine_labels": labels,
        "coarse_labels": batch.coarse.tolist(),
        "data": batch.images,
    }


def _meta(entry: catalog.CatalogEntry) -> dict[str, pickler.PickleValue]:
    if entry.superclasses:
        return {"fine_label_names": entry.classes, "coarse_label_names": tuple(entry.superclasses)}
    return {"num_cases_per_batch": 10_000, "label_names": entry.classes, "num_vis": IMAGE_BYTES}


def _file_names(origin: str, span: slice) -> list[str]:
    """Returns the official file names of a range of images in a split such as "cifar10/test".

    tools/make_file_names.py writes the lists, in gzip because some Pythons lack bz2 and lzma.
    """
    path = resources.files(__package__) / name_list_file(origin)
    with path.open("rb") as packed, gzip.open(packed, "rt", encoding="ascii") as lines:
        return [line.rstrip() for line in islice(lines, span.start, span.stop)]


def name_list_file(origin: str) -> str:
    return f"{origin.replace('/', '-')}.names.gz"
