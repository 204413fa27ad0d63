"""Reads Parquet, and Arrow's own files and streams, as in the cache of Hugging Face `datasets`."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, IMAGE_SHAPE, Array, Uint8Array
from cifarkit._core.errors import REPLACE_IT, FormatError
from cifarkit._core.known_sets.class_names import Names
from cifarkit._core.system.files import File, seekable
from cifarkit._core.system.imports import require_pyarrow
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import damage, images, naming, pixels, roles
from cifarkit._reading.formats.parsing.labels import DecodedImages, LabelColumn, read_label_columns

SPLIT_KEY = b"cifarkit.split"  # The key in a file's metadata under which `write` names its split.
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


@dataclass(frozen=True)
class _Table:
    """Describes a table whose columns can be read on their own, some rows at a time."""

    where: str
    schema: Any
    rows: int
    batches: Callable[[list[str]], Iterable[Any]]

    def values(self, key: str) -> list[Any]:
        # Go through a list, since pyarrow's `to_numpy` imports pandas where that is installed.
        return [cell for batch in self.batches([key]) for cell in batch[key].to_pylist()]


def decode_arrow(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedImages]:
    require_pyarrow()
    import pyarrow as pa

    content = stream.read()
    with damage.as_format_error(file.where, "readable Arrow"):
        source = pa.BufferReader(content)
        if content.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(source)
            stored = map(reader.get_batch, range(reader.num_record_batches))
        elif content.endswith(_END_OF_STREAM):
            stored = reader = pa.ipc.open_stream(source)
        else:  # pyarrow would not notice truncation between two batches.
            raise EOFError
        batches = []
        for batch in stored:
            batch.validate(full=True)  # Damaged offsets would crash the process.
            budget.spend(batch.get_total_buffer_size(), file.where)
            batches.append(batch)
        if stored is reader and source.tell() != len(content):
            raise ValueError("its batches end before it does")
        whole = pa.Table.from_batches(batches, reader.schema)

        def in_chunks(keys: list[str]) -> Any:
            return whole.select(keys).to_batches(pixels.CHUNK_IMAGES)

        return _decode_table(_Table(file.where, whole.schema, len(whole), in_chunks), {}, budget)


def decode_parquet(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedImages]:
    require_pyarrow()
    import pyarrow.parquet as pq

    with damage.as_format_error(file.where, "readable Parquet"):
        stored = pq.ParquetFile(seekable(stream), pre_buffer=False, page_checksum_verification=True)
        # Check row groups only: asking pyarrow for a damaged column's size aborts the process.
        for group in map(stored.metadata.row_group, range(stored.num_row_groups)):
            budget.check(group.total_byte_size, file.where)
        rows, schema = stored.metadata.num_rows, stored.schema_arrow
        budget.check(rows * 8, file.where)
        batches = partial(stored.iter_batches, pixels.CHUNK_IMAGES, None, use_threads=False)
        has_labels = roles.choose(roles.LABELS, schema.names)
        partition = {} if has_labels else _partition_labels(file, rows)
        return _decode_table(_Table(file.where, schema, rows, batches), partition, budget)


def _partition_labels(file: File, rows: int) -> dict[str, LabelColumn]:
    """Returns the column of labels that a path such as label=3/0.parquet stands for, if any."""
    partitions: dict[str, str] = {}
    for folder in reversed(re.split(r"[/\\]", file.folder)):
        if not (partition := re.fullmatch(r"(\w+)=(.+)", folder)):
            break
        partitions.setdefault(partition[1], partition[2])
    if naming.split_in(file.name) or not (key := roles.choose(roles.LABELS, partitions)):
        return {}
    if partitions[key] == "__HIVE_DEFAULT_PARTITION__":
        raise FormatError(f"{file.where}: its rows have no {key}.", "Label them, or move it away.")
    return {key: LabelColumn.of_names(file.where, [naming.percent_decode(partitions[key])] * rows)}


def _decode_table(
    table: _Table, partition: dict[str, LabelColumn], budget: Budget
) -> list[DecodedImages]:
    """Returns the data of each split. `partition` has the labels if the table itself has none."""
    names, where = table.schema.names, table.where
    image_keys = _image_keys(table)
    others = roles.without_coordinates(sorted(set(names) - set(image_keys)))
    budget.spend(table.rows * IMAGE_BYTES, where)
    if not partition and names == ["data"] and table.schema.field(0).type == "binary":
        problem = f"{where}: has only a column of records, as TFDS writes Parquet."
        raise FormatError(problem, damage.TFDS_ADVICE)
    labels, coarse = read_label_columns(
        [*others, *partition], lambda key: partition.get(key) or _labels(table, key), where
    )
    decoded, lossy = _images(table, image_keys)
    split = naming.split_in((table.schema.metadata or {}).get(SPLIT_KEY, b"").decode())
    piece = DecodedImages(decoded, labels, coarse, split, lossy)
    split_key = roles.choose(roles.SPLIT, others)
    return piece.by_split(map(str, table.values(split_key))) if split_key else [piece]


def _image_keys(table: _Table) -> list[str]:
    """Returns the name of the column of images, or those of 3,072 columns of pixels."""
    names = table.schema.names
    if positions := roles.pixel_columns(names):
        return [names[position] for position in positions]
    types = {field.name: str(field.type) for field in table.schema}
    nested = [n for n, kind in types.items() if re.match(r"(?!dictionary).*(<|binary)", kind)]
    nested = [name for name in nested if not roles.choose(roles.LABELS + roles.COARSE, [name])]
    key = roles.choose(roles.IMAGES, nested) or roles.choose(roles.IMAGES[:-1], names)
    if not key and len(nested) != 1:
        raise damage.no_images(table.where, roles.IMAGES, names)
    return [key or nested[0]]


def _labels(table: _Table, key: str) -> LabelColumn:
    if None in (values := table.values(key)):
        problem = f"{table.where}: row {values.index(None)} has no {key}."
        raise FormatError(problem, "Label that row, or leave it out.")
    return LabelColumn.of_array(table.where, key, values, table.rows, _class_names(table, key))


def _class_names(table: _Table, key: str) -> Names | None:
    with suppress(LookupError, TypeError):
        features = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]
        return tuple(map(str, features[key]["names"]))
    return None


def _images(table: _Table, keys: list[str]) -> tuple[Uint8Array, str | None]:
    """Returns the images as CHW, and their type if it is lossy."""
    key, where = keys[0], table.where
    batches = table.batches(keys)
    if len(keys) > 1:
        return _from_arrays(table, (_from_columns(batch, keys, where) for batch in batches)), None
    cells = (batch[key] for batch in batches)
    if not re.match(r"struct|\w*(binary|string)", str(table.schema.field(key).type)):
        return _from_arrays(table, (_from_lists(some, key, where) for some in cells)), None
    files = (_file_in(cell, key, where) for some in cells for cell in some.to_pylist())
    return images.decode_cells(files, table.rows, where)


def _file_in(cell: Any, key: str, where: str) -> bytes | None:
    """Returns the image file in a cell, where it is bare or in the Hub's struct."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path") or cell.get("bytes", cell)
    if isinstance(cell, str):
        advice = "Give the folder of those files. In `datasets`, save_to_disk embeds the images."
        raise FormatError(f"{where}: {key!r} has the path {cell[:200]!r}, not an image.", advice)
    if not isinstance(cell, bytes | None):
        raise damage.malformed(where, f"{key!r} has no 'bytes' with the image files")
    return cell


def _from_arrays(table: _Table, chunks: Iterator[Array]) -> Uint8Array:
    chunks = (chunk for chunk in chunks if len(chunk))
    first = next(chunks, np.empty((0, *IMAGE_SHAPE), np.uint8))
    out = np.empty((table.rows, *first.shape[1:]), np.uint8)
    if pixels.fill(out, chain([first], chunks), table.where) != table.rows:
        raise FormatError(f"{table.where}: has fewer images than labels.", REPLACE_IT)
    return pixels.to_chw(out, table.where)


def _from_columns(batch: Any, keys: list[str], where: str) -> Array:
    columns = batch.select(keys).columns
    for key, cells in zip(keys, columns, strict=True):
        if not _are_numbers(cells):
            raise damage.malformed(where, f"{key!r} does not have a number in every row")
    return np.stack([cells.to_numpy() for cells in columns], axis=1)


def _from_lists(cells: Any, key: str, where: str) -> Array:
    """Returns the images in a column of flat or nested lists of numbers, or of Arrow's tensors."""
    import pyarrow.compute as pc

    shape = [len(cells)]
    tensor = cells.type if hasattr(cells.type, "permutation") else None
    while not cells.null_count and "list" in str((cells := getattr(cells, "storage", cells)).type):
        lengths = pc.unique(pc.list_value_length(cells)).to_pylist()
        shape.append(lengths[0] if len(lengths) == 1 else 0)
        cells = cells.flatten()
    if tensor:
        if (axes := tensor.permutation or []) != sorted(axes):  # Writers differ on what it means.
            raise damage.malformed(where, f"{key!r} is a tensor with permuted axes")
        shape[1:] = tensor.shape
    if shape[0] and not (_are_numbers(cells) and tuple(shape[1:]) in pixels.SHAPES):
        cause = f"{key!r} holds neither image files nor 32 x 32 x 3 numbers"
        raise damage.malformed(where, cause, damage.NotADatasetError)
    array: Array = cells.to_numpy().reshape(shape) if shape[0] else np.empty(0)
    return array


def _are_numbers(cells: Any) -> bool:
    import pyarrow as pa

    is_numeric = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    return is_numeric and not cells.null_count
