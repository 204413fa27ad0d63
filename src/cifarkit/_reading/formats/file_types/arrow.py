"""Reads Parquet, and Arrow's own files and streams, as in the cache of Hugging Face `datasets`."""

import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from cifarkit._core.errors import FormatError
from cifarkit._core.system.files import File, seekable
from cifarkit._core.system.imports import require_pyarrow
from cifarkit._reading.formats.file_types.record import FileType
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import columns, damage, naming, pixels, roles
from cifarkit._reading.formats.parsing.labels import DecodedRows, LabelColumn

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def decode_arrow(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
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
        else:  # pyarrow would take a cut between two batches for the end.
            raise EOFError
        batches = []
        for batch in stored:
            batch.validate(full=True)  # Damaged offsets would crash the process.
            budget.spend(batch.get_total_buffer_size(), file.where)
            batches.append(batch)
        if stored is reader and source.tell() != len(content):
            raise ValueError("its batches end before it does")

        def some(keys: list[str]) -> Iterator[Any]:
            for batch in batches:
                for start in range(0, len(batch), pixels.CHUNK_IMAGES):
                    yield batch.select(keys).slice(start, pixels.CHUNK_IMAGES)

        table = columns.ArrowTable(file.where, reader.schema, sum(map(len, batches)), some)
        return columns.decode(table, budget)


def decode_parquet(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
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
        labels = None if has_labels else _partition_labels(file, rows)
        return columns.decode(columns.ArrowTable(file.where, schema, rows, batches), budget, labels)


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
    return LabelColumn.of_names(file.where, [naming.percent_decode(partitions[key])] * rows)


ARROW = FileType(rb"ARROW1|\xff{4}.{3}\0", r".*\.(arrow|feather)", decode_arrow, is_fallback=True)
PARQUET = FileType(rb"PAR1", r".*\.(parquet|pq)", decode_parquet)
