"""Reads and writes Parquet: a column of image files or pixels, and one for each kind of label."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

from cifarkit._core.errors import FormatError
from cifarkit._core.rows import Rows
from cifarkit._core.system.files import CreateFile, File, seekable
from cifarkit._core.system.imports import require_pyarrow
from cifarkit._reading.formats.file_types.record import FileType, FolderWriter
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import columns, damage, images, naming, pixels, roles
from cifarkit._reading.formats.parsing.labels import DecodedRows, LabelColumn


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
    require_pyarrow()
    import pyarrow.parquet as pq

    with damage.reported(file.where, "readable Parquet"):
        stored = pq.ParquetFile(seekable(stream), pre_buffer=False, page_checksum_verification=True)
        # Check row groups only: asking pyarrow for a damaged column's size aborts the process.
        for group in map(stored.metadata.row_group, range(stored.num_row_groups)):
            budget.check(group.total_byte_size, file.where)
        rows, schema = stored.metadata.num_rows, stored.schema_arrow
        budget.check(rows * 8, file.where)

        def some(keys: list[str]) -> Iterator[Any]:
            yield from stored.iter_batches(pixels.STEP, columns=keys, use_threads=False)

        has_labels = roles.choose(roles.LABELS, schema.names)
        labels = None if has_labels else _partition_labels(file, rows)
        return columns.decode(columns.Columns(file.where, schema, rows, some), budget, labels)


def _partition_labels(file: File, rows: int) -> LabelColumn | None:
    """Returns the labels that a path such as label=3/0.parquet gives to all of a file's rows."""
    partitions: dict[str, str] = {}
    for folder in reversed(re.split(r"[/\\]", file.folder)):
        if not (partition := re.fullmatch(r"(\w+)=(.+)", folder)):
            break
        partitions.setdefault(partition[1], partition[2])
    if naming.split_in(file.name) or not (key := roles.choose(roles.LABELS, partitions)):
        return None
    if partitions[key] == "__HIVE_DEFAULT_PARTITION__":
        raise FormatError(f"{file.where}: its rows have no {key}.", "Label them, or move it away.")
    return LabelColumn.of_names(file.where, [naming.unescaped(partitions[key])] * rows)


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
    types = {"img": cell, **dict.fromkeys(labels, pa.int64())}
    schema = pa.schema(types, {b"huggingface": info, columns.SPLIT_KEY: split})
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    with pq.ParquetWriter(out, schema, write_statistics=list(labels), **options) as writer:
        for start in range(0, len(rows), pixels.STEP):
            span = slice(start, start + pixels.STEP)
            group = {key: numbers[span] for key, (numbers, _) in labels.items()}
            cells = [{"bytes": file, "path": None} for file in images.encode(rows.images[span])]
            writer.write_table(pa.table({"img": cells, **group}, schema))


FILE_TYPE = FileType(rb"PAR1", r".*\.(parquet|pq)", decode, write_file, FolderWriter(write))
