"""Reads Arrow's own files and streams, as in the cache of Hugging Face `datasets`."""

from collections.abc import Iterator
from typing import IO, Any

from cifarkit._core.system.files import File
from cifarkit._core.system.imports import require_pyarrow
from cifarkit._reading.formats.file_types.record import FileType
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import columns, damage, pixels
from cifarkit._reading.formats.parsing.labels import DecodedRows

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows]:
    require_pyarrow()
    import pyarrow as pa

    content = stream.read()
    with damage.reported(file.where, "readable Arrow"):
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
                for start in range(0, len(batch), pixels.STEP):
                    yield batch.select(keys).slice(start, pixels.STEP)

        table = columns.Columns(file.where, reader.schema, sum(map(len, batches)), some)
        return columns.decode(table, budget)


FILE_TYPE = FileType(rb"ARROW1|\xff{4}.{3}\0", r".*\.(arrow|feather)", decode, is_fallback=True)
