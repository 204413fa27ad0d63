"""Reads WebDataset's shards: tars in which each image, KEY.png, has its label in KEY.cls."""

import os
from collections import Counter, defaultdict

from cifarkit._core.errors import REPLACE_IT, FormatError
from cifarkit._reading.formats.layouts import shards
from cifarkit._reading.formats.layouts.candidate import Candidate
from cifarkit._reading.formats.layouts.dataset_copy import ImageFilesCopy, SplitPaths
from cifarkit._reading.formats.parsing import naming, roles, tables, text
from cifarkit._reading.formats.parsing.labels import LabelColumn

SampleFiles = tuple[Candidate, Candidate]  # An image, and the file with its label.
FilesByShard = dict[str, list[Candidate]]  # The images and labels in each tar or folder.
BySeries = dict[tuple[str, str], FilesByShard]  # By the split, and what the shards' names share.


def copies(items: list[Candidate], root: str) -> tuple[list["WebDataset"], list[Candidate]]:
    """Returns the copies, and the files in none of them."""
    by_shard: FilesByShard = defaultdict(list)
    for item in items:
        if item.kind in ("image", "label", "json"):
            by_shard[_shard_of(item)].append(item)
    by_series: dict[tuple[str, str, str], FilesByShard] = defaultdict(dict)
    for shard, inside in by_shard.items():
        by_series[_locate_shard(shard, inside[0].archive == shard, root)][shard] = inside
    homes: dict[str, BySeries] = defaultdict(dict)
    taken: set[Candidate] = set()
    for (home, split, series), some in by_series.items():
        if kind := next(filter(None, map(_label_kind, some.values())), None):
            kinds = ("image", kind)
            homes[home][split, series] = {s: [i for i in some[s] if i.kind in kinds] for s in some}
            taken.update(*some.values())
    found = [WebDataset(home, series, items, root) for home, series in homes.items()]
    return found, [item for item in items if item not in taken]


def _shard_of(item: Candidate) -> str:
    """Returns the archive that is a file's shard, or else its folder. A key may have folders."""
    name = os.path.split(item.archive or "")[1]
    is_shard = naming.is_packed_part(name) or naming.split_of_folder(name)
    return item.archive if item.archive and is_shard else item.file.folder


def _label_kind(items: list[Candidate]) -> str | None:
    """Returns the kind of file that has a shard's labels: .cls or, only in a tar, .json."""
    images = {_key(item) for item in items if item.kind == "image"}
    beside = [item for item in items if item.kind != "image" and _key(item) in images]
    if any(item.kind == "label" for item in beside):
        return "label"
    is_in_tar = beside and beside[0].archive == _shard_of(beside[0])
    return "json" if is_in_tar and _label_in(beside[0]) else None


def _locate_shard(shard: str, is_archive: bool, root: str) -> tuple[str, str, str]:
    """Returns the folder that holds the whole copy, and the shard's split and series."""
    folder, name = os.path.split(shard) if is_archive else (shard, "")
    split = naming.split_in(name) or naming.split_of_folder(folder) or naming.UNSPLIT
    return naming.home_of(folder, root), split, naming.packed_shard(name).series if name else ""


class WebDataset(ImageFilesCopy):
    format = "webdataset"

    def __init__(self, home: str, series: BySeries, items: list[Candidate], root: str) -> None:
        # Beside train-000.tar, train_extra-000.tar is not part of that split.
        series_counts = Counter(split for split, _ in series)
        self._splits = {
            split if series_counts[split] == 1 or own in ("", split) else own: some
            for (split, own), some in series.items()
        }
        every = [shard for some in series.values() for shard in some]
        self._named_by_user = every == [root]
        self._lists = [i for i in items if i.kind == "classes" and i.file.folder in (home, *every)]
        self.where = root if self._named_by_user else home
        firsts = (i for some in series.values() for inside in some.values() for i in inside[:1])
        self.paths = [path.parent for item in firsts for path in item.paths]
        self.looks_like_data, self.set_name = True, naming.set_in(every[0])

    def parts(self) -> SplitPaths:
        return dict(sorted(self._splits.items()))

    def _image_files(self, split: str) -> list[Candidate]:
        return [image for image, _ in self._samples(split)]

    def _columns(self, split: str) -> list[tuple[LabelColumn, LabelColumn | None]]:
        cells = []
        for _, item in self._samples(split):
            if not (cell := _label_in(item)):
                raise FormatError(f"{item.file.where}: does not hold one label.", REPLACE_IT)
            cells.append(cell)
        return [(LabelColumn.of_cells(self.where, cells), None)]

    def _samples(self, split: str) -> list[SampleFiles]:
        names = sorted(self._splits[split], key=naming.natural_key)
        if not self._named_by_user:
            numbered = [naming.packed_shard(os.path.split(name)[1]) for name in names]
            shards.refuse_gaps(os.path.split(names[0])[0], numbered)
        return [sample for name in names for sample in _pair_files(self._splits[split][name])]


def _pair_files(items: list[Candidate]) -> list[SampleFiles]:
    """Returns a shard's samples, in stored order or, from a folder, in the order of their names."""
    if not any(item.archive for item in items):
        items = sorted(items, key=lambda item: naming.natural_key(item.file.name))
    by_key: dict[str, list[Candidate]] = defaultdict(list)
    for item in items:
        by_key[_key(item)].append(item)
    samples = []
    for key, files in by_key.items():
        images = [item for item in files if item.kind == "image"]
        labels = [item for item in files if item.kind != "image"]
        if (len(images), len(labels)) == (1, 1):
            samples.append((images[0], labels[0]))
        elif images or labels[0].kind == "label":
            problem = f"{key}: has {len(images)} images and {len(labels)} labels, not one of each."
            raise FormatError(problem, REPLACE_IT)
    return samples


def _label_in(item: Candidate) -> str | None:
    content, where = item.content(), item.file.where
    if item.kind == "label":
        lines = [line.strip() for line in text.lines([content], where) if line.strip()]
        return lines[0] if len(lines) == 1 else None
    note = tables.parse_json(content, where)
    values = note if isinstance(note, dict) else {}
    keys = roles.without_coordinates(list(values))
    label = values.get(roles.choose((*roles.LABELS, "cls"), keys))
    return str(label) if isinstance(label, int | float | str) else None


def _key(item: Candidate) -> str:
    return f"{item.file.folder}/{item.file.name.partition('.')[0]}"
