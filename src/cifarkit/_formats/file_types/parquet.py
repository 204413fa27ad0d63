"""Reads and writes Parquet: a column of image files or pixels, and one for each kind of label."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any
from urllib.parse import unquote

import numpy as np

from cifarkit._core.errors import REPLACE_IT, CifarError, FormatError, cause_of
from cifarkit._core.known_sets.class_names import Names
from cifarkit._core.rows import IMAGE_BYTES, IMAGE_SHAPE, Bytes, Rows
from cifarkit._core.system.files import CreateFile, File, seekable
from cifarkit._core.system.imports import require_pyarrow
from cifarkit._formats.file_types.record import FileType, FolderWriter
from cifarkit._formats.limits import Budget
from cifarkit._formats.parsing import fields, images, naming
from cifarkit._formats.parsing.labels import DecodedRows, LabelColumn

_STEP = 500  # Rows handled at once.
_PARTITION = re.compile(r"[/\\](\w+)=([^/\\]+)(?=[/\\])")  # As in label=3/0.parquet.
_SPLIT_KEY = b"cifarkit.split"


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
    require_pyarrow()
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(seekable(stream), pre_buffer=False, page_checksum_verification=True)
        return _by_split(_decode_table(table, file.where, budget), table)
    except CifarError:
        raise
    except Exception as error:  # pyarrow reports damage as OSError, ValueError, KeyError and more.
        problem = f"{file.where}: is not readable Parquet: {cause_of(error)}."
        raise FormatError(problem, REPLACE_IT) from error


def _decode_table(table: Any, where: str, budget: Budget) -> DecodedRows:
    schema = table.schema_arrow
    if not (image_key := fields.choose(fields.IMAGES, schema.names)):
        raise fields.missing(where, "images", fields.IMAGES, schema.names)
    partitions = dict(_PARTITION.findall(where))
    if not (label_key := fields.choose(fields.LABELS, [*partitions, *schema.names])):
        raise fields.missing(where, "labels", fields.LABELS, schema.names)
    count = table.metadata.num_rows
    # Check row groups, not columns: asking pyarrow for a damaged column's size aborts the process.
    for group in map(table.metadata.row_group, range(table.num_row_groups)):
        budget.check(group.total_byte_size, where)
    budget.spend(count * IMAGE_BYTES, where)

    coarse_key = fields.choose(fields.COARSE, schema.names)
    if label_key in schema.names:
        labels = _labels(table, label_key, where)
    elif partitions[label_key] == "__HIVE_DEFAULT_PARTITION__":
        raise FormatError(f"{where}: its rows have no {label_key}.", "Label them, or move it away.")
    else:
        labels = LabelColumn.of_names(where, [unquote(partitions[label_key])] * count)
    coarse = _labels(table, coarse_key, where) if coarse_key else None
    pixels = np.empty((count, *IMAGE_SHAPE), np.uint8)
    batches = table.iter_batches(_STEP, columns=[image_key], use_threads=False)
    cells = (batch[image_key] for batch in batches)
    filled, lossy = _fill(pixels, cells, schema.field(image_key), where)
    if filled != count:
        raise FormatError(f"{where}: has {filled:,} images but {count:,} labels.", REPLACE_IT)
    split = naming.split_in((schema.metadata or {}).get(_SPLIT_KEY, b"").decode())
    return DecodedRows(pixels, labels, coarse, split, lossy)


def _by_split(piece: DecodedRows, table: Any) -> list[DecodedRows]:
    if not (key := fields.choose(("split",), table.schema_arrow.names)):
        return [piece]
    cells = table.read([key], use_threads=False)[key].to_pylist()
    splits = LabelColumn.of_names("", map(str, cells))
    return [
        replace(piece.select(splits.numbers == k), split=naming.split_in(name) or name)
        for k, name in enumerate(splits.names or ())
    ] or [piece]


def _labels(table: Any, key: str, where: str) -> LabelColumn:
    # Go through a list, since pyarrow's `to_numpy` imports pandas where that is installed.
    values = table.read([key], use_threads=False)[key].to_pylist()
    if None in values:
        raise FormatError(f"{where}: row {values.index(None)} has no {key}.", REPLACE_IT)
    return fields.column(values, key, table.metadata.num_rows, where, _class_names(table, key))


def _class_names(table: Any, key: str) -> Names | None:
    with suppress(LookupError, TypeError):
        features = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return tuple(map(str, features[key]["names"]))
    return None


def _fill(out: Bytes, batches: Iterator[Any], field: Any, where: str) -> tuple[int, str | None]:
    """Decodes the images into `out`. Returns their number, and their type if it is lossy."""
    import pyarrow as pa

    if pa.types.is_struct(field.type):
        if field.type.get_field_index("bytes") < 0:
            raise fields.malformed(where, f"{field.name!r} has no 'bytes' with the image files")
        batches = (batch.field("bytes") for batch in batches)
    elif "binary" not in str(field.type) or str(field.type).startswith(("list", "large_list")):
        filled = 0
        for batch in batches:
            out[filled : filled + len(batch)] = _pixels(batch, field.name, where)
            filled += len(batch)
        return filled, None
    files = (cell for batch in batches for cell in batch.to_pylist())
    try:
        return images.decode(files, out, raw=True)
    except images.UndecodableError as error:
        problem = f"{where}: the image in row {error.row} {error.problem}."
        raise FormatError(problem, REPLACE_IT) from error


def _pixels(cells: Any, key: str, where: str) -> Bytes:
    """Returns the images in a column of flat or nested lists of numbers, or of Arrow's tensors."""
    import pyarrow.compute as pc

    shape = [len(cells)]
    tensor = cells.type if hasattr(cells.type, "permutation") else None
    while not cells.null_count and "list" in str((cells := getattr(cells, "storage", cells)).type):
        lengths = pc.unique(pc.list_value_length(cells)).to_pylist()
        shape.append(lengths[0] if len(lengths) == 1 else 0)
        cells = cells.flatten()
    if cells.null_count or "int" not in str(cells.type) or 0 in shape:
        raise fields.malformed(where, f"{key!r} holds neither image files nor 32 x 32 x 3 bytes")
    pixels = cells.to_numpy().reshape(shape)
    if not 0 <= pixels.min(initial=0) <= pixels.max(initial=0) <= 255:
        raise fields.malformed(where, f"{key!r} has values outside 0 to 255")
    pixels = pixels.astype(np.uint8, copy=False)
    if tensor:
        if (axes := tensor.permutation or []) != sorted(axes):  # Writers differ on what it means.
            raise fields.malformed(where, f"{key!r} is a tensor with permuted axes")
        pixels = pixels.reshape(-1, *tensor.shape)
    return fields.images(pixels, key, where)


def write(rows: Rows, split: str, create: CreateFile) -> None:
    with create(f"{split}-00000-of-00001.parquet") as out:
        write_file({split: rows}, out)


def write_file(splits: Mapping[str, Rows], out: IO[bytes]) -> None:
    """Writes a split with the Hub's columns and metadata, so `datasets` shows images and names."""
    require_pyarrow()
    import pyarrow as pa
    import pyarrow.parquet as pq

    ((split, rows),) = splits.items()
    labels = {"label": (rows.labels, rows.classes)}
    if rows.coarse is not None:
        labels = {"fine_label": labels["label"], "coarse_label": (rows.coarse, rows.coarse_classes)}
    features = {key: {"names": names, "_type": "ClassLabel"} for key, (_, names) in labels.items()}
    info = json.dumps({"info": {"features": {"img": {"_type": "Image"}, **features}}})
    cell = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    columns = {"img": cell, **dict.fromkeys(labels, pa.int64())}
    schema = pa.schema(columns, {b"huggingface": info, _SPLIT_KEY: split})
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    with pq.ParquetWriter(out, schema, write_statistics=list(labels), **options) as writer:
        for start in range(0, len(rows), _STEP):
            span = slice(start, start + _STEP)
            group = {key: numbers[span] for key, (numbers, _) in labels.items()}
            cells = [{"bytes": file, "path": None} for file in images.encode(rows.images[span])]
            writer.write_table(pa.table({"img": cells, **group}, schema))


FILE_TYPE = FileType(rb"PAR1", r".*\.(parquet|pq)", decode, write_file, FolderWriter(write))
