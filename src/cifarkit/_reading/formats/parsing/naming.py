"""Interprets file names: their split, their shard number, and whether they can be ignored."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

SPLITS = ("train", "validation", "test")
UNSPLIT = "images"  # The name for images that are in no split.

_SPLIT = (
    r"(?P<train>train(?:ing)?|data_batch)|(?P<test>test(?:ing)?)"
    r"|(?P<validation>val(?:id(?:ation)?)?)"
)
_IN_A_NAME = re.compile(rf"(?<![a-z])[xy]?(?:{_SPLIT})(?:set|data|labels|images|[xy])?(?![a-z])")
_A_FOLDER = re.compile(
    rf"(?:cifar(?:.?100?)?.?|split=)?(?:{_SPLIT})(?:.?(?:set|data|images|imgs|valid|val))?"
    r"(?: \(\d+\))?(?:\.\w+)*"
)
_SHARD = re.compile(
    r"(|.*?(?:train|test|val|valid|validation|batch|part|shard|chunk|data"
    r"|(?<=\D)(?=[-_. ]?\d+-of-)))"
    r"[-_. ]?(\d{1,9})(?:-of-(\d{1,9}))?(?:-[0-9a-f]{8}.*)?"
)
_SUFFIXES = re.compile(r"(\.(snappy|zstd|gz))?\.[a-z]+$")
_COPY = re.compile(r" ?\(\d+\)")
_CLASS_LIST = re.compile(
    r"(?P<ten>batches\.meta(?:\.txt|\.mat)?)|(?P<meta>meta(?:\.mat)?)"
    r"|(?P<hundred>(?:fine|coarse)_label_names\.txt)"
    r"|(?P<any>(?:coarse_)?(?:classes|class_names|label_names)\.(?:txt|csv|tsv))"
    r"|(?P<tfrecord>(?:coarse_|fine_)?label\.labels\.txt)|(?P<webdataset>classnames\.txt)"
)
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "_metadata", "_common_metadata"}
_DERIVED = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")  # What `datasets` keeps of a map or shuffle.


def is_clutter(name: str) -> bool:
    """Returns whether a file is to be ignored: it is hidden, a backup, or a tool's own."""
    is_hidden = name.startswith(".") or name.endswith("~")
    return is_hidden or name.lower() in _CLUTTER or bool(_DERIVED.fullmatch(name))


def is_in_clutter(member: str) -> bool:
    """Returns whether a member's path has clutter. Its top folder may be hidden, as .keras is."""
    top, *below = member.split("/")
    is_top_hidden = below and top.startswith(".") and top not in (".git", ".ipynb_checkpoints")
    return any(map(is_clutter, below if is_top_hidden else [top, *below]))


def without_copy_mark(name: str) -> str:
    """Removes the mark that a browser adds to a second download, as in "a (1).bin"."""
    return _COPY.sub("", name)


def percent_decode(name: str) -> str:
    """Undoes a name's percent-encoding. A name whose escapes are not UTF-8 stays as it is."""
    try:
        return unquote(name, errors="strict")
    except UnicodeDecodeError:
        return name


def split_in(name: str) -> str | None:
    """Returns the split that a name mentions, or None unless it mentions exactly one."""
    found = {word.lastgroup for word in _IN_A_NAME.finditer(name.lower())}
    return found.pop() if len(found) == 1 else None


def is_plain_split(name: str) -> bool:
    """Returns whether the name is a split's name and no more, unlike train_extra."""
    return bool(re.fullmatch(r"data_batch|(train|test|val|valid|validation)(_batch)?", name))


def split_of_folder(folder: str) -> str | None:
    named = _A_FOLDER.fullmatch(os.path.split(folder)[1].lower())
    return named.lastgroup if named else None


def home_of(folder: str, root: str) -> str:
    """Returns the folder itself or, if it is a split's, the one that holds all the splits."""
    if not (split := split_of_folder(folder)):
        return folder
    parent = os.path.split(folder)[0]
    is_doubled = root not in (folder, parent) and split_of_folder(parent) == split  # train/train
    return home_of(parent, root) if is_doubled else parent


def set_in(name: str) -> str | None:
    """Returns the last set that a name mentions: "cifar10", "cifar100" or None."""
    found = re.findall(r"cifar.?(100|10)(?!\d)", name.lower())
    return f"cifar{found[-1]}" if found else None


class Shard(NamedTuple):
    series: str  # "data_batch" for data_batch_3.bin, and "mine" for mine.npz.
    suffix: str
    number: int | None = None
    of: int | None = None


def shard(name: str) -> Shard:
    stem = _SUFFIXES.sub("", name.lower()) or name.lower()
    suffix = name.lower().removeprefix(stem)
    if numbered := _SHARD.fullmatch(stem):
        return Shard(numbered[1], suffix, int(numbered[2]), int(numbered[3] or 0) or None)
    return Shard(stem, suffix)


def packed_shard(name: str) -> Shard:
    """Returns the series and the number of an archive such as train-000003.tar.gz."""
    stem = re.sub(r"\.(tar|tar\.gz|tgz)$", "", name.lower())
    usual = shard(f"{stem}.tar")
    numbered = re.fullmatch(r"(.*)[-_.](\d{1,3}|0\d{3,8})", stem)
    if usual.number is None and numbered and not re.search(r"cifar.100?$", stem):
        return Shard(numbered[1], ".tar", int(numbered[2]))
    return usual


def is_packed_part(name: str) -> bool:
    """Returns whether an archive is named like one of several: a numbered tar, or a .gz."""
    name = without_copy_mark(name.lower())
    is_tar = name.endswith((".tar", ".tar.gz", ".tgz"))
    return packed_shard(name).number is not None if is_tar else name.endswith(".gz")


def path_below(folder: str, path: str) -> list[str] | None:
    """Returns the names that lead from a folder down to a path, or None if it lies elsewhere."""
    top, below = (each.replace(os.sep, "/").rstrip("/") + "/" for each in (folder, path))
    return below[len(top) :].split("/")[:-1] if below.startswith(top) else None


def natural_key(name: str) -> list[object]:
    """Returns a sort key that puts 2.png before 10.png."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]+)", name))]


def is_class_list(name: str) -> bool:
    return bool(_CLASS_LIST.fullmatch(without_copy_mark(name.lower())))


def class_list_applies(name: str, format_: str, is_official: bool, has_coarse: bool) -> bool:
    """Returns whether a class list applies. Some names belong to one format."""
    listed = _CLASS_LIST.fullmatch(without_copy_mark(name.lower()))
    owner = listed.lastgroup if listed else None
    official = ("meta", "hundred" if has_coarse else "ten") if is_official else ()
    return owner in ("any", format_, *official)
