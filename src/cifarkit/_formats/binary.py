"""The binary edition: records of label bytes and then pixels, with no header."""

from typing import IO

import numpy as np

from cifarkit._core.errors import REPLACE_IT, FormatError
from cifarkit._core.files import in_memory
from cifarkit._core.rows import IMAGE_BYTES, IMAGE_SHAPE, Rows

_LABEL_BYTES = {"cifar10": 1, "cifar100": 2}  # Of two, the coarse label comes first.


def decode(stream: IO[bytes], where: str, layout: str) -> Rows:
    data = np.frombuffer(in_memory(stream).getbuffer(), np.uint8)
    head = _LABEL_BYTES[layout]
    size = head + IMAGE_BYTES
    if data.size % size:
        raise FormatError(
            f"{where}: is cut short or is not in this format: its {data.size:,} bytes are "
            f"{data.size // size:,} records of {size:,} bytes with {data.size % size:,} left over.",
            REPLACE_IT,
        )
    records = data.reshape(-1, size)
    *coarse, labels = records[:, :head].T.astype(np.int64, order="C")
    return Rows(where, records[:, head:].copy().reshape(-1, *IMAGE_SHAPE), labels, *coarse)


def encode(rows: Rows) -> bytes:
    labels = [rows.labels] if rows.coarse is None else [rows.coarse, rows.labels]
    pixels = rows.images.reshape(-1, IMAGE_BYTES)
    return np.hstack([np.column_stack(labels).astype(np.uint8), pixels]).tobytes()
