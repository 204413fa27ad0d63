"""Detects a file's kind: by its first bytes or, where they do not decide, by its name."""

import re

from cifarkit._core.errors import REPLACE_IT, FormatError
from cifarkit._core.system.files import is_web_page
from cifarkit._reading.formats.file_types import binary, csv
from cifarkit._reading.formats.parsing import damage, naming, text

HEAD = 8192  # This many bytes are enough to detect the kind.

_FOREIGN = {
    rb"\x89HDF\r\n\x1a\n": (
        "is an HDF5 file, which cifarkit does not read",
        "Open it with h5py, and save its arrays with numpy.savez(PATH, x=images, y=labels).",
    ),
    rb"(?:\s*+%[^\n]*+)*+\s*+@(?i:relation)\s": (
        "is an ARFF file, which cifarkit does not read",
        "Open it with scipy.io.arff.loadarff, and save pandas.DataFrame(rows) as Parquet.",
    ),
    rb"\x83\xafp\xd1\r\x88J\?": (
        "is an ArrayRecord or Riegeli file, which cifarkit does not read",
        damage.TFDS_ADVICE,
    ),
}
# What torch wrote before 1.6 starts with this number. Its zip has a field that it marks FB.
_LEGACY_TORCH = rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
# A pattern for the first bytes of each kind of file that has a header. The first match counts.
_MAGIC = {
    "tar": rb"\x1f\x8b\x08|.{257}ustar",
    "python": rb"\x80[\x02-\x05][}\x95\](c]|\(dp\d|\}q[\x00\x01]",
    "matlab": rb"MATLAB 5\.0",
    "parquet": rb"PAR1",
    "npz": rb"PK\x03\x04.{26}[\w .-]*\.npy",
    "npy": rb"\x93NUMPY",
    "arrow": rb"ARROW1|\xff{4}.{3}\0",
    "tfrecord": rb".{3}\0{5}.{4}\n[\x80-\xff]{0,2}[\0-\x7f]\n",
    "torch": rb"PK\x03\x04.{26}[^/]{1,255}/data\.pklFB|" + _LEGACY_TORCH,
    "zip": rb"PK\x03\x04|PK\x05\x06",  # After npz and torch, which are zips too.
    "image": rb"\x89PNG|\xff\xd8\xff|BM.{4}\0{4}|RIFF.{4}WEBP|GIF8[79]a|II\*\0|MM\0\*|P6\s",
    "table": rb'\s*\{\s*"labels"\s*:\s*\[\s*\[',
    "unsupported": rb"|".join(_FOREIGN),
}
# A pattern for the whole name, in lower case. Only its content makes a .csv a table of pixels.
_NAMED = {
    "tar": r".*\.(tar|gz|tgz|7z|rar|tar\.bz2|tar\.xz)",
    "zip": r".*\.zip",
    "binary": r".*\.bin",
    "python": r".*\.(pkl|pickle)|data_batch_\d+|test_batch|train|test",
    "matlab": r".*\.mat",
    "parquet": r".*\.(parquet|pq)",
    "npz": r".*\.npz",
    "npy": r".*\.npy",
    "arrow": r".*\.(arrow|feather)",
    "tfrecord": r".*\.(tfrecords?|tfrec)(-\d+-of-\d+)?",
    "torch": r".*\.pth?",
    "image": r".*\.(png|jpe?g|jfif|bmp|webp|gif|tiff?|p[pgbn]m|tga|avif|heic|jxl|jp2)",
    "table": r".*\.(csv|tsv)|.*label.*\.txt|dataset\.json",
    "label": r".*\.(cls|cls\.txt|label)",
    "json": r".*\.json",
}
_UNPACK = "Unpack it with `{}`, and give the folder."
_PACKED = {
    rb"7z\xbc\xaf\x27\x1c": ("is a .7z archive", _UNPACK.format("7z x FILE")),
    rb"Rar!\x1a\x07": ("is a .rar archive", _UNPACK.format("unrar x FILE")),
    rb"BZh\d1AY|\xfd7zXZ\0": ("is packed with bzip2 or xz", _UNPACK.format("tar xf FILE")),
}
_UNUSABLE = {
    rb"version https://git-lfs": (
        "is a Git LFS pointer, not the file itself",
        "Run `git lfs install && git lfs pull` in its repository.",
    ),
    rb"MATLAB 7\.3": ("is in MATLAB's v7.3 format", "Save it again with `save -v7`."),
    **_PACKED,
    **_FOREIGN,
}
_PAGE_TAG = re.compile(rb"(?i)<(!doctype|\?xml|html|head|body|script|meta)\b")
_BY_NAME = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _NAMED.items()))


def by_name(name: str) -> str | None:
    if naming.is_class_list(name):
        return "classes"
    named = _BY_NAME.fullmatch(naming.without_copy_mark(name.lower()))
    return named.lastgroup if named else None


def by_content(head: bytes, size: int, name: str, named_by_user: bool) -> str | None:
    """Returns the file's kind. A file that the user has named may have any name."""
    claimed = by_name(name)
    magic = next((k for k, pattern in _MAGIC.items() if re.match(pattern, head, re.DOTALL)), None)
    may_be_csv = not magic and claimed != "json"
    if may_be_csv and csv.starts_like_pixels(text.decode_head(head), claimed == "table"):
        magic = "csv"
    # The binary format has no header, and any file can have a fitting size, so the name counts.
    may_be_records = claimed == "binary" or (not magic and (named_by_user or claimed == "python"))
    if binary.fits(size) and may_be_records:
        return "binary" if size or claimed == "binary" else claimed
    return magic or claimed


def refuse_unusable(head: bytes, size: int, where: str, kind: str | None) -> None:
    if kind == "binary" and binary.fits(size):
        return
    for pattern, (problem, advice) in _UNUSABLE.items():
        if re.match(pattern, head):
            error = damage.UnusableImagesError if pattern in _PACKED else FormatError
            raise error(f"{where}: {problem}.", advice)
    may_be_names = kind in ("classes", "table") and not _PAGE_TAG.search(head)  # Such as "<unk>".
    if is_web_page(head) and not may_be_names:
        advice = "Download it again, from the page's direct link to the file."
        raise FormatError(f"{where}: is a saved web page, not the data.", advice)
    if not head:
        raise FormatError(f"{where}: is empty.", REPLACE_IT)
    if kind is None or (kind in ("tar", "zip") and not re.match(_MAGIC[kind], head, re.DOTALL)):
        problem = f"{where}: is not a .tar.gz, a .zip or a file in any CIFAR format"
        advice = "If it should be one, fetch it again. If it is another kind of archive, unpack it."
        raise FormatError(f"{problem}: it starts with {head[:16]!r}.", advice)
