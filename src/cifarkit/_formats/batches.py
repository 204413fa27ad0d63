"""Editions whose files each hold many rows: which files go together, and in what order."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from cifarkit._core.errors import REPLACE_IT, CifarError, NotFoundError
from cifarkit._formats import names
from cifarkit._formats.edition import Edition
from cifarkit._formats.item import DECODERS, Item
from cifarkit._formats.labels import Piece


def editions(items: list[Item], root: str) -> list["Batches"]:
    by_folder: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        if item.kind in DECODERS:
            by_folder[item.file.folder].append(item)
    groups: dict[tuple[str, str, str | None, bool], dict[str, list[Item]]] = {}
    for folder, inside in by_folder.items():
        present = {item.file.name for item in inside}
        split = names.split_of_folder(folder)
        if any(names.split_in(name) not in (None, split) for name in present):
            split = None
        home = names.above_split(folder, root) if split else folder
        for item in inside:
            name = item.file.name
            plain = names.without_copy_mark(name)
            series = names.shard(name if plain in present else plain).series
            if split and not names.split_in(series):
                series = split
            key = home, str(item.kind), names.set_in(name), "batch" in series
            groups.setdefault(key, defaultdict(list))[series].append(item)
    lists = [item for item in items if item.kind == "classes"]
    return [Batches(home, kind, series, lists, root) for (home, kind, *_), series in groups.items()]


class Batches(Edition):
    def __init__(
        self, home: str, kind: str, series: dict[str, list[Item]], lists: list[Item], root: str
    ) -> None:
        self._series = {
            name: sorted(items, key=lambda item: names.natural(item.file.where))
            for name, items in series.items()
        }
        files = [item.file for items in self._series.values() for item in items]
        self._alone = files[0].where == root
        self._names = {names.without_copy_mark(file.name) for file in files}
        self._suffix = os.path.splitext(files[0].name)[1]  # noqa: PTH122
        folders = {home, *(file.folder for file in files)}
        self._lists = [item for item in lists if item.file.folder in folders]
        self.where, self.format = files[0].where if len(files) == 1 else home, kind
        self.paths = [file.path for file in files if file.path]
        self.is_likely = any(names.split_in(name) or names.set_in(name) for name in series)
        self.set_name = names.set_in(files[0].where)
        if kind in ("binary", "python", "matlab") and not names.set_in(files[0].name):
            self.set_name = "cifar10" if "batch" in files[0].name else "cifar100"

    def splits(self) -> list[str]:
        return list(self._splits)

    def probe(self) -> None:
        next(iter(self._series.values()))[0].pieces()

    def lacks(self) -> list[str]:
        if not self._series.keys() & {"data_batch", "test_batch"}:
            return super().lacks()
        stems = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
        return [stem + self._suffix for stem in stems if stem + self._suffix not in self._names]

    def _pieces(self, split: str) -> list[Piece]:
        series, inner = self._splits[split]
        items = self._series[series]
        if not self._alone:
            self._refuse_gaps(series, items)
        pieces = [item.pieces() for item in items]
        return [p for some in pieces for p in some if inner is None or p.split == inner]

    @cached_property
    def _splits(self) -> dict[str, tuple[str, str | None]]:
        """For each: its series of files, and its name inside them if they hold several."""
        claims: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
        for series, items in self._series.items():
            named, inner = names.split_in(series), []
            if not named or self.format == "npz":
                with suppress(CifarError):  # It is raised again if that split is asked for.
                    inner = list(dict.fromkeys(p.split for item in items for p in item.pieces()))
            if len(inner) > 1 and all(inner):
                for split in inner:
                    claims[str(split)].append((series, split))
            else:
                stated = inner[0] if len(inner) == 1 else None
                claims[named or stated or series or "data"].append((series, None))
        splits = {}
        for split, claimants in claims.items():
            for series, inner_name in claimants:
                # Beside train.parquet, train_extra.parquet is no part of the training split.
                is_own = len(claimants) == 1 or series in (split, "data_batch", f"{split}_batch")
                own_name = f"{series}/{inner_name}" if inner_name else series
                splits[split if is_own else own_name] = series, inner_name
        return splits

    def _refuse_gaps(self, series: str, items: list[Item]) -> None:
        shards = [names.shard(names.without_copy_mark(item.file.name)) for item in items]
        numbers = {shard.number for shard in shards if shard.number is not None}
        missing = None
        if series == "data_batch":
            gaps = (n for n in range(1, max(numbers, default=0)) if n not in numbers)
            missing = next((f"data_batch_{n}{self._suffix}" for n in gaps), None)
        elif len(numbers) < (count := max(shard.of or 0 for shard in shards)):
            missing = f"at least one of the {count} files of {series}"
        if missing:
            raise NotFoundError(f"{items[0].file.folder}: {missing} is missing.", REPLACE_IT)
