"""Encodes splits in each format that `write` offers. export.py puts the files in place."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, Array, LabelledImages
from cifarkit._core.errors import FormatError
from cifarkit._core.known_sets import catalog, class_names
from cifarkit._core.system.files import CreateFile
from cifarkit._core.system.imports import require_pyarrow
from cifarkit._reading import pickler
from cifarkit._reading.formats.file_types import arrow
from cifarkit._reading.formats.parsing import class_list, images, pixels
from cifarkit._reading.published import remake
from cifarkit._reading.published.editions import EDITIONS, Edition
from cifarkit._reading.verify.compare import is_official
from cifarkit._stored import class_lists

# The characters that are percent-encoded in the name of a class's folder.
_UNSAFE_IN_A_NAME = re.compile(
    r'(?i)[\0-\x1f\x7f%/\\:*?"<>|]|^[. _]|[. ~]$'
    r"|^(?=(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$))."  # Windows's devices.
    r"|~(?=\d)"  # There, AIRPLA~1 can be a second name of the folder "airplanes".
    r"|^(?=thumbs\.db$|desktop\.ini$)."
)


class FolderWriter(NamedTuple):
    """Writes a format that is a folder of files."""

    write: Callable[[LabelledImages, str, CreateFile], None]  # Writes the files of one split.
    encode_classes: Callable[[LabelledImages], dict[str, bytes]]  # The class lists, by file name.
    class_list_names: str = ""  # A pattern for the names of those lists.


def batch_files(split: str, count: int, suffix: str, coarse: bool) -> dict[str, slice]:
    """Maps file names to their images, as in CIFAR-100 if `coarse`, or else as in CIFAR-10."""
    if coarse or split != "train":
        return {f"{split}{'' if coarse else '_batch'}{suffix}": slice(None)}
    # Four full batches would look like the official five with the last one lost.
    size = 8_000 if count == 40_000 else 10_000
    starts = enumerate(range(0, max(count, 1), size), 1)
    return {f"data_batch_{k}{suffix}": slice(start, start + size) for k, start in starts}


def write_binary(data: LabelledImages, split: str, create: CreateFile) -> None:
    for labels in (data.labels, data.coarse):
        if labels is not None and labels.max(initial=0) > 255:
            problem = f"The binary format holds labels up to 255, not {labels.max()}."
            raise FormatError(problem, "Write Parquet, or any other format.")
    for name, span in batch_files(split, len(data), ".bin", data.coarse is not None).items():
        with create(name) as out:
            out.writelines(_binary_records(data[span]))


def encode_binary_classes(data: LabelledImages) -> dict[str, bytes]:
    if data.coarse is None:
        return {"batches.meta.txt": class_list.encode(data.classes) + b"\n"}
    lists = {"fine": data.classes, "coarse": data.coarse_classes}
    return {f"{level}_label_names.txt": class_list.encode(names) for level, names in lists.items()}


def _binary_records(data: LabelledImages) -> Iterator[bytes]:
    for start in range(0, len(data), pixels.CHUNK_IMAGES):
        chunk = data[start : start + pixels.CHUNK_IMAGES]
        labels = [chunk.labels] if chunk.coarse is None else [chunk.coarse, chunk.labels]
        flat = chunk.images.reshape(-1, IMAGE_BYTES)
        yield np.hstack([np.column_stack(labels).astype(np.uint8), flat]).tobytes()


def write_python(data: LabelledImages, split: str, create: CreateFile) -> None:
    for name, span in batch_files(split, len(data), "", data.coarse is not None).items():
        chunk = data[span]
        if chunk.images.nbytes >= 2**32:
            raise FormatError("One pickled batch holds at most 4 GB.", "Write Parquet instead.")
        labels = {"labels": chunk.labels.tolist()}
        if chunk.coarse is not None:
            labels = {"fine_labels": chunk.labels.tolist(), "coarse_labels": chunk.coarse.tolist()}
        files = [f"{index}.png" for index in range(len(data))[span]]
        batch: dict[str, Any] = {"batch_label": split, **labels}
        batch |= {"data": chunk.images, "filenames": files}
        with create(name) as out:
            out.writelines(pickler.encode(batch))


def encode_python_classes(data: LabelledImages) -> dict[str, bytes]:
    if data.coarse is None:
        meta: dict[str, Any] = {"label_names": data.classes, "num_cases_per_batch": 10_000}
        meta["num_vis"] = IMAGE_BYTES
        return {"batches.meta": b"".join(pickler.encode(meta))}
    lists = {"fine_label_names": data.classes, "coarse_label_names": data.coarse_classes}
    return {"meta": b"".join(pickler.encode(lists))}


def write_parquet(data: LabelledImages, split: str, create: CreateFile) -> None:
    with create(f"{split}-00000-of-00001.parquet") as out:
        write_parquet_file({split: data}, out)


def write_parquet_file(splits: Mapping[str, LabelledImages], out: IO[bytes]) -> None:
    """Writes a split with the Hub's columns and metadata, so `datasets` shows images and names."""
    require_pyarrow()
    import pyarrow as pa
    import pyarrow.parquet as pq

    ((split, data),) = splits.items()
    labels = {"label": (data.labels, data.classes)}
    if data.coarse is not None:
        labels = {"fine_label": labels["label"], "coarse_label": (data.coarse, data.coarse_classes)}
    features = {key: {"names": names, "_type": "ClassLabel"} for key, (_, names) in labels.items()}
    info = json.dumps({"info": {"features": {"img": {"_type": "Image"}, **features}}})
    cell = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    types = {"img": cell, **dict.fromkeys(labels, pa.int64())}
    schema = pa.schema(types, {b"huggingface": info, arrow.SPLIT_KEY: split})
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    with pq.ParquetWriter(out, schema, write_statistics=list(labels), **options) as writer:
        for start in range(0, len(data), pixels.CHUNK_IMAGES):
            span = slice(start, start + pixels.CHUNK_IMAGES)
            group = {key: numbers[span] for key, (numbers, _) in labels.items()}
            cells = [{"bytes": file, "path": None} for file in images.encode(data.images[span])]
            writer.write_table(pa.table({"img": cells, **group}, schema))


def write_npz(splits: Mapping[str, LabelledImages], out: IO[bytes]) -> None:
    arrays: dict[str, Array] = {}
    for split, data in splits.items():
        arrays[f"x_{split}"] = data.images.transpose(0, 2, 3, 1)
        arrays[f"y_{split}"] = data.labels
        arrays["classes"] = np.array(data.classes)
        if data.coarse is not None:
            arrays[f"coarse_y_{split}"] = data.coarse
            arrays["coarse_classes"] = np.array(data.coarse_classes)
    np.savez(out, **arrays)  # type: ignore[arg-type]


def write_folder(data: LabelledImages, split: str, create: CreateFile) -> None:
    """Writes one split. An empty class gets no folder: torchvision's ImageFolder refuses one."""
    folders = [
        _UNSAFE_IN_A_NAME.sub(lambda mark: f"%{ord(mark[0]):02X}", name) for name in data.classes
    ]
    fit = all(0 < len(name.encode()) < 256 for name in folders)
    if not (fit and len(set(map(class_names.normalize, folders))) == len(folders) and len(data)):
        need = "names of 1 to 255 bytes that differ in more than letter case and spacing"
        problem = f"A folder for each class needs at least one image, and {need}."
        raise FormatError(problem, "Write Parquet, python or npz.")
    files = class_lists.image_file_names(len(data))
    for name, label, content in zip(files, data.labels, images.encode(data.images), strict=True):
        with create(f"{split}/{folders[label]}/{name}") as out:
            out.write(content)
    if data.coarse is not None:
        # Write numbers, so that no class name can be taken for a spreadsheet's formula.
        cells = zip(files, data.labels, data.coarse, strict=True)
        with create(f"{split}_labels.csv") as out:
            out.write(b"file,label,coarse_label\n")
            out.writelines(f"{name},{label},{coarse}\n".encode() for name, label, coarse in cells)


def encode_folder_classes(data: LabelledImages) -> dict[str, bytes]:
    lists = {"classes.txt": data.classes, "coarse_classes.txt": data.coarse_classes}
    return {name: class_list.encode(listed) for name, listed in lists.items() if listed}


FOLDER_WRITERS = {
    "binary": FolderWriter(
        write_binary, encode_binary_classes, r"(batches\.meta|(fine|coarse)_label_names)\.txt"
    ),
    "python": FolderWriter(write_python, encode_python_classes, r"(batches\.)?meta"),
    "parquet": FolderWriter(write_parquet, lambda _: {}),
    "folder": FolderWriter(write_folder, encode_folder_classes, r"(coarse_)?classes\.txt"),
}
FILE_WRITERS = {"parquet": write_parquet_file, "npz": write_npz}


def folder_writer(
    format_: str, splits: Mapping[str, LabelledImages], folder: Path, overwrite: bool
) -> FolderWriter:
    """Returns the format's writer. For python, it writes official splits as the published files."""
    edition = _edition_with_classes_of(splits)
    if format_ != "python" or edition is None:
        return FOLDER_WRITERS[format_]
    entry = catalog.ENTRIES[edition.name]
    official = [s for s in entry.splits if s in splits and is_official([splits[s]], entry, s)]

    def write(data: LabelledImages, split: str, create: CreateFile) -> None:
        if split not in official:
            write_python(data, split, create)
            return
        for file in edition.batches[split]:
            with create(file) as out:
                out.writelines(remake.content(edition, file, splits))

    def encode_classes(data: LabelledImages) -> dict[str, bytes]:
        """Keeps the class list that the folder has, unless official data may overwrite it."""
        ours = encode_python_classes(data)[edition.meta]
        published = b"".join(remake.content(edition, edition.meta, splits))
        with suppress(OSError):
            present = (folder / edition.meta).read_bytes()
            if present == published or (present == ours and not overwrite):
                return {edition.meta: present}
        return {edition.meta: published if official else ours}

    return FolderWriter(write, encode_classes)


def _edition_with_classes_of(splits: Mapping[str, LabelledImages]) -> Edition | None:
    lists = {(data.classes, data.coarse_classes) for data in splits.values()}
    for name, edition in EDITIONS.items():
        entry = catalog.ENTRIES[name]
        if lists == {(entry.classes, tuple(entry.superclasses))}:
            return edition
    return None
