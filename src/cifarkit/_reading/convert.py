"""Implements `read`, `write` and `verify`, for any data in a CIFAR format, official or not."""

import os
from collections.abc import Mapping

import numpy as np

from cifarkit._core.arguments import check_path, one_of
from cifarkit._core.arrays import Int64Array, LabelledImages, joined_images
from cifarkit._core.building import from_labelled, to_labelled
from cifarkit._core.dataset import Dataset, Splits
from cifarkit._core.errors import FormatError, explain_shortage
from cifarkit._core.known_sets import class_names
from cifarkit._reading import export, writers
from cifarkit._reading.formats import log, swap
from cifarkit._reading.formats.choose import for_read
from cifarkit._reading.formats.layouts.dataset_copy import DatasetCopy
from cifarkit._reading.formats.parsing import naming
from cifarkit._reading.verify.compare import are_first_batches, compare, official_class_names
from cifarkit._reading.verify.report import Report


def read(path: str | os.PathLike[str], split: str | None = None) -> Dataset:
    """Reads one split of any data in a CIFAR format, in stored order, unverified and uncached.

    >>> cifarkit.write(test, "copy.npz", "npz", split="test")
    >>> len(cifarkit.read("copy.npz"))
    2000

    Args:
        path: a file, a folder or an archive. docs/reading.md lists the formats.
        split: such as "train" or "test". It may be left out where the path holds only one.

    Raises:
        CifarError: the data is not there, is ambiguous, or has an image that cannot be read.
    """
    ((_, dataset),) = read_all(path, split, only_one=True)
    return dataset


def read_all(
    path: str | os.PathLike[str],
    split: str | None,
    *,
    only_one: bool = False,
    to_convert: bool = False,
) -> list[tuple[str, Dataset]]:
    """Returns `split` or else every split that has labels, each with its name.

    With `only_one`, it is an error if that would be several. With `to_convert`, `split` may name
    data that is in no split. If it is None, all images in the path are meant, and so it is an error
    that some cannot be read.
    """
    source, snapshot = check_path("path", path), swap.Snapshot()
    with explain_shortage(source), snapshot.report_changes_first():
        copy, splits, left_out = for_read(source, split, to_convert, snapshot)
        if only_one and len(splits) > 1:
            problem = f"{copy.where}: holds the splits {', '.join(map(repr, splits))}."
            raise FormatError(problem, "Choose one with split= (--split).")
        pieces = {name: _whole_split(copy, name) for name in splits}
        snapshot.refuse_changes(copy.where)
        _report_left_out(left_out + copy.left_out(), is_error=to_convert and split is None)
        del copy  # It holds the pieces too, which would keep them in memory.
        return [(name, _dataset(pieces[name])) for name in splits]


def _whole_split(copy: DatasetCopy, split: str) -> list[LabelledImages]:
    pieces = copy.read_split(split)
    copy.refuse_missing_batches(split, lambda: are_first_batches(pieces))
    return pieces


def _report_left_out(problems: list[str], *, is_error: bool) -> None:
    if problems and is_error:
        raise FormatError(
            f"The conversion would leave out {problems[0]}",
            "To convert the labelled images without them, name each split in turn with --split.",
        )
    for problem in problems:
        log.warning("cifarkit skipped %s", problem)


def verify(dataset: Dataset) -> Report:
    """Reports whether this is an official split, or how it differs. It needs no official copy.

    >>> cifarkit.verify(test.select(slice(None, None, -1))).verdict
    'reordered'

    Args:
        dataset: the `Dataset` to check, such as one from `read`.
    """
    if not isinstance(dataset, Dataset):
        given = type(dataset).__name__
        raise ValueError(f"verify takes one Dataset, such as read(path), not a {given}")
    with explain_shortage(repr(dataset)):
        return compare([to_labelled(dataset)])


def write(
    data: Dataset | Splits,
    path: str | os.PathLike[str],
    format: str = "parquet",  # noqa: A002
    split: str | None = None,
    overwrite: bool = False,
) -> None:
    """Saves images, labels, coarse labels and class names. All of it appears, or nothing does.

    >>> cifarkit.write(test.select(slice(100)), "images", format="folder")

    Args:
        data: one `Dataset`, or both splits.
        path: a folder; or a file, for "npz" and for one dataset's Parquet if it ends in .parquet.
        format: "binary", "python", "parquet", "folder" or "npz". In the first two, an official
            split comes out as the published files, byte for byte.
        split: what to save one `Dataset` as: "train", "validation" or "test". By default, it is the
            split of the data's `origin`. Data with no origin is saved as "train", and needs
            `split` to overwrite anything.
        overwrite: whether to replace that file, or that split in that folder.

    Raises:
        CifarError: it exists, cannot be written, or has a label that the format cannot hold.
    """
    if split is not None:
        one_of("split", split, naming.SPLITS)
    if isinstance(data, Dataset):
        write_all({split or _default_split(data, overwrite): data}, path, format, overwrite)
        return
    is_pair = isinstance(data, tuple) and len(data) == 2
    if not (is_pair and all(isinstance(dataset, Dataset) for dataset in data)):
        raise ValueError(f"data must be a Dataset or Splits, not a {type(data).__name__}")
    if list(map(_split_of_origin, data)) == ["test", "train"]:
        raise ValueError("the test split comes first in data: write (train, test)")
    write_all(dict(zip(Splits._fields, data, strict=True)), path, format, overwrite)


def _default_split(dataset: Dataset, overwrite: bool) -> str:
    if overwrite and dataset.origin is None:
        raise ValueError(
            f"{dataset!r} has no origin to tell which split it should overwrite: "
            'add split="train", split="validation" or split="test"'
        )
    return _split_of_origin(dataset) or "train"


def _split_of_origin(dataset: Dataset) -> str | None:
    if dataset.origin is None:
        return None
    # The companion sets, such as "cifar10.1/v6", are all test sets.
    return "train" if dataset.origin.endswith("/train") else "test"


def write_all(
    splits: Mapping[str, Dataset], path: str | os.PathLike[str], format_: str, overwrite: bool
) -> None:
    target = check_path("path", path)
    one_of("format", format_, export.FORMATS)
    if (suffix := target.suffix[1:]) in writers.FILE_WRITERS and suffix != format_:
        raise ValueError(f"a path that ends in .{suffix} needs format={suffix!r}, not {format_!r}")
    if target.name.endswith((".tar", ".tar.gz", ".tgz", ".zip")):
        raise ValueError(f"{target.name} would be a folder: write a folder, and pack it afterwards")
    with explain_shortage(target):
        arrays = {split: to_labelled(dataset) for split, dataset in splits.items()}
        export.export(arrays, target, format_, overwrite)


def _dataset(pieces: list[LabelledImages]) -> Dataset:
    def names_for(labels: Int64Array, listed: tuple[str, ...]) -> tuple[str, ...]:
        names = listed or official_class_names(pieces, labels)
        return names or class_names.numeric_names(labels.max(initial=0) + 1)

    labels = np.concatenate([piece.labels for piece in pieces])
    columns = [piece.coarse for piece in pieces if piece.coarse is not None]
    coarse = np.concatenate(columns) if columns else None
    names = names_for(labels, pieces[0].classes)
    coarse_names = () if coarse is None else names_for(coarse, pieces[0].coarse_classes)
    where, lossy = pieces[0].where, next((piece.lossy for piece in pieces if piece.lossy), None)
    return from_labelled(
        LabelledImages(where, joined_images(pieces), labels, coarse, names, coarse_names, lossy)
    )
