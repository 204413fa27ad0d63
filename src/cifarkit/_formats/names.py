"""What a file's name says: its format, its split, and which set it belongs to."""

import os
import re
from typing import NamedTuple

from cifarkit._core.files import File

# For each layout, the files of each split in order. The binary edition adds ".bin".
BATCHES = {
    "cifar10": {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]},
    "cifar100": {"train": ["train"], "test": ["test"]},
}

_PARQUET = re.compile(r"(train|test)(-\d.*)?\.parquet")
_ARCHIVE = re.compile(r"cifar-?(100|10)-(python|binary|batches).*\.(tar|tar\.gz|tgz)")


class Role(NamedTuple):
    format: str
    home: str  # The folder that holds the whole copy.
    split: str
    layout: str | None  # None for Parquet, where only the columns tell.


def role(file: File) -> Role | None:
    """None for anything but rows: an archive, a list of class names, a stray."""
    if named := _PARQUET.fullmatch(file.name):
        return Role("parquet", file.folder, named[1], None)
    above, parent = os.path.split(file.folder)
    if parent in ("train", "test") and re.fullmatch(r"\d+\.parquet", file.name):
        return Role("parquet", above, parent, None)
    stem = file.name.removesuffix(".bin")
    for layout, splits in BATCHES.items():
        for split, stems in splits.items():
            if stem in stems:
                return Role("python" if stem == file.name else "binary", file.folder, split, layout)
    return None


def batch_names(edition: str, layout: str, split: str) -> list[str]:
    suffix = ".bin" if edition == "binary" else ""
    return [stem + suffix for stem in BATCHES[layout][split]]


def archive_layout(name: str) -> str | None:
    """The set that an archive is named after, or None for any other name."""
    named = _ARCHIVE.fullmatch(name)
    return f"cifar{named[1]}" if named else None
