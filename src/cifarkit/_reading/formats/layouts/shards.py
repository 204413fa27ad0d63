"""Reads copies made of shards: files that each hold many images, such as data_batch_1.bin."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from cifarkit._core.arrays import LabelledImages
from cifarkit._core.errors import REPLACE_IT, CifarError, FormatError, IntegrityError, NotFoundError
from cifarkit._reading.formats import log
from cifarkit._reading.formats.file_types import FILE_TYPES
from cifarkit._reading.formats.layouts import sniff
from cifarkit._reading.formats.layouts.candidate import Candidate, in_folders
from cifarkit._reading.formats.layouts.dataset_copy import DatasetCopy, SplitPaths
from cifarkit._reading.formats.parsing import naming
from cifarkit._reading.formats.parsing.class_list import ClassList
from cifarkit._reading.formats.parsing.labels import DecodedImages
from cifarkit._stored import class_lists


class Series(NamedTuple):
    """Identifies a series of shards, such as data_batch_1.bin to data_batch_5.bin."""

    home: str  # The folder that holds the whole copy.
    stem: str  # "data_batch", or the name of the split's folder.
    rest: str  # What sets it apart from another with that stem, such as ".bak" or "-of-2.parquet".


class SplitLocation(NamedTuple):
    """Says which series of shards holds a split."""

    series: Series
    inner: str | None = None  # Its name in those files, if they hold several splits.


FilesBySeries = dict[Series, list[Candidate]]


def copies(items: list[Candidate], root: str) -> list["Shards"]:
    placed: dict[Candidate, Series] = {}
    for folder, inside in in_folders(items, FILE_TYPES).items():
        placed |= _series_in(folder, inside, root)
    sets = {(series.home, naming.set_in(series.stem)) for series in placed.values()}
    groups: dict[object, FilesBySeries] = defaultdict(lambda: defaultdict(list))
    for item, series in placed.items():
        # Both sets can share a folder: under their own names, or as test_batch and test.
        has_both = sets >= {(series.home, "cifar10"), (series.home, "cifar100")}
        family = naming.set_in(series.stem) if has_both else None, "_batch" in series.stem
        groups[series.home, item.kind, family][series].append(item)
    beside = [item for item in items if item.kind == "classes" or item.file.name == "readme.html"]
    return [Shards(files, beside, root) for files in groups.values()]


def _series_in(folder: str, items: list[Candidate], root: str) -> dict[Candidate, Series]:
    """Returns the series of each shard in a folder, by its own name and by the folder's."""
    names = {item.file.name for item in items}
    named, top = set(filter(None, map(naming.split_in, names))), folder
    # A folder such as label=3 is a partition, unless it has a whole split, as seed=1 may.
    while not named and top != root and re.match(r"(?!split=)\w+=", os.path.split(top)[1]):
        top = os.path.split(top)[0]
    is_split_folder = (split := naming.split_of_folder(top)) and named <= {split}
    home, own = naming.home_of(top, root), os.path.split(top)[1].lower()

    def series_of(name: str) -> Series:
        plain = naming.without_copy_mark(name)
        is_second_copy = name != plain and plain in names
        stem, suffix, _, count = naming.shard(name if is_second_copy else plain)
        rest = f"-of-{count}{suffix}" if count else suffix
        if not is_split_folder:
            return Series(top, stem if top == folder else "data", rest)
        is_part = not is_second_copy and (len(names) == 1 or re.search(r"\d", name))
        return Series(home, own if is_part else f"{own}/{stem}", f"/{rest}")

    return {item: series_of(item.file.name) for item in items}


class Shards(DatasetCopy):
    def __init__(self, series: FilesBySeries, beside: list[Candidate], root: str) -> None:
        for some in series.values():
            some.sort(key=lambda item: naming.natural_key(item.file.where))
        self._series = series
        items = [item for some in self._series.values() for item in some]
        files, kind, first = [item.file for item in items], str(items[0].kind), next(iter(series))
        self._named_by_user = root in (files[0].where, f"{files[0].where}.gz")
        self._names = {naming.without_copy_mark(file.name) for file in files}
        self._suffix = naming.shard(files[0].name).suffix
        folders = {first.home, *(file.folder for file in files)}
        beside = [item for item in beside if item.file.folder in folders]
        self._lists = [item for item in beside if item.kind == "classes"]
        self._has_readme = any(item.file.name == "readme.html" for item in beside)
        self._unlabelled: list[str] = []
        self.where, self.format = files[0].where if len(files) == 1 else first.home, kind
        self.paths = list(dict.fromkeys(path for item in items for path in item.paths))
        self.looks_like_data = any(naming.split_in(s.stem) or naming.set_in(s.stem) for s in series)
        self.is_fallback = FILE_TYPES[kind].is_fallback
        self.set_name = naming.set_in(files[0].where)
        if FILE_TYPES[kind].is_official and naming.is_plain_split(first.stem):
            self.set_name = "cifar10" if "batch" in files[0].name else "cifar100"

    def parts(self) -> SplitPaths:
        return {s: [i.file.where for i in self._series[c.series]] for s, c in self._splits.items()}

    def labelled_splits(self) -> list[str]:
        files = {split: self._series[series] for split, (series, _) in self._splits.items()}
        return [split for split in files if any(item.has_labels() for item in files[split])]

    def probe(self) -> None:
        items = [some[0] for some in self._series.values()]
        next((item for item in items if item.has_labels()), items[0]).decode()

    def read_split(self, split: str, *, listed: bool = True) -> list[LabelledImages]:
        series = self._splits[split].series
        for name, (other, _) in self._splits.items():
            if other != series and naming.split_in(other.stem) == split:
                log.warning(
                    "cifarkit does not count %r in %s as part of %r.", name, self.where, split
                )
        for piece in self._decode(split):
            where = piece.labels.where
            self._unlabelled += [f"{where}: {key!r} has no labels." for key in piece.unlabelled]
        return super().read_split(split, listed=listed)

    def left_out(self) -> list[str]:
        return list(dict.fromkeys(self._unlabelled))

    def refuse_missing_batches(self, split: str, are_official: Callable[[], bool]) -> None:
        if self._named_by_user or self._splits[split].series.stem != "data_batch":
            return
        pieces = self._decode(split)
        count, advice = pieces[0].batches, f"{REPLACE_IT} To read one batch, give its own path."
        # A binary batch does not say how many there are, and `write` makes the very same files of
        # the first 20,000 official images. But it adds no readme, and never makes four full ones.
        lacks_only_last = len(pieces) == 4 and set(self._splits) == {"train", "test"}
        is_download = self.format == "binary" and (self._has_readme or lacks_only_last)
        if is_download and len(pieces) < 5 and are_official():
            count = 5
            advice += " If you saved only these images, join the batches into data_batch_1.bin."
        if len(pieces) < count:
            problem = f"{self.where}: has only {len(pieces)} of the {count} training batches."
            raise FormatError(problem, advice)

    def missing_parts(self) -> list[str]:
        if not {series.stem for series in self._series} & {"data_batch", "test_batch"}:
            return super().missing_parts()
        stems = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
        return [stem + self._suffix for stem in stems if stem + self._suffix not in self._names]

    def _decode(self, split: str) -> list[DecodedImages]:
        series, inner = self._splits[split]
        items = self._series[series]
        if not self._named_by_user:
            _refuse_incomplete(items)
        for item in items:
            if inner is None and len(item.decode()) > 1:
                problem = f"{item.file.where}: holds several splits, though it is named for one."
                raise FormatError(problem, "Give that file's path, and choose one with split=.")
        return [p for item in items for p in item.decode() if inner in (None, p.split)]

    def _is_export(self, name: str, listed: ClassList) -> bool:
        is_binary = self.format == "binary"
        return is_binary and class_lists.is_binary_export(name, listed.final_line_breaks)

    @cached_property
    def _splits(self) -> dict[str, SplitLocation]:
        locations: dict[str, list[SplitLocation]] = defaultdict(list)
        for series in self._series:
            for split, location in self._locate_splits(series).items():
                locations[split].append(location)
        splits: dict[str, SplitLocation] = {}
        for split, found in locations.items():
            # Beside train.parquet, train_extra.parquet and train.bak are not part of that split.
            plain = list(filter(self._is_plain, found))
            splits |= {split if [c] in (found, plain) else self._own_name(c): c for c in found}
        return splits

    def _locate_splits(self, series: Series) -> dict[str, SplitLocation]:
        if len(stated := self._stated_splits(series)) > 1:
            return {split: SplitLocation(series, split) for split in stated}
        split = naming.split_in(series.stem) or "".join(stated) or series.stem or "data"
        return {split: SplitLocation(series)}

    def _stated_splits(self, series: Series) -> list[str]:
        """Returns the splits named inside the files. Files named for a split are not opened."""
        kind = FILE_TYPES[self.format]
        may_hold_more = self._named_by_user or kind.holds_splits
        is_plain = naming.is_plain_split(series.stem) and not may_hold_more
        if kind.can_name_splits and not is_plain:
            with suppress(CifarError):  # It is raised again if that split is asked for.
                stated = [piece.split for item in self._series[series] for piece in item.decode()]
                return list(dict.fromkeys(map(str, stated))) if all(stated) else []
        return []

    def _is_plain(self, location: SplitLocation) -> bool:
        name = self._series[location.series][0].file.name
        return naming.is_plain_split(location.series.stem) and sniff.by_name(name) == self.format

    def _own_name(self, location: SplitLocation) -> str:
        path = self._series[location.series][0].file.where.removeprefix(self.where)[1:]
        return f"{path}/{location.inner}" if location.inner else path


def _refuse_incomplete(items: list[Candidate]) -> None:
    if items[1:] and (empty := next((item for item in items if not item.file.size), None)):
        empty.raise_if_failed()
        raise IntegrityError(f"{empty.file.where}: holds 0 images.", REPLACE_IT)
    names = (naming.without_copy_mark(item.file.name) for item in items)
    refuse_gaps(items[0].file.folder, list(map(naming.shard, names)))


def refuse_gaps(folder: str, shards: list[naming.Shard]) -> None:
    """Raises if the numbers in the names of one split's files show that one is missing."""
    series, suffix, _, count = shards[0]
    numbers = {shard.number for shard in shards if shard.number is not None}
    missing = None
    if len(numbers) < (count or 0):
        missing = f"at least one of the {count} files of {series or 'the split'}"
    elif numbers and series != "part":  # Spark leaves out a part that is empty.
        first = 1 if series == "data_batch" else min(numbers)
        gaps = (n for n in range(first, max(numbers)) if n not in numbers)
        missing = next((f"{series}_{n}{suffix}".lstrip("_") for n in gaps), None)
    if missing:
        raise NotFoundError(f"{folder}: {missing} is missing.", REPLACE_IT)
