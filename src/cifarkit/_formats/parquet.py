"""The Hugging Face edition: a column of PNG files, and a column for each kind of label."""

from typing import IO, Any

import numpy as np

from cifarkit._core.errors import REPLACE_IT, CifarError, FormatError, OtherSetError, cause
from cifarkit._core.files import in_memory
from cifarkit._core.rows import IMAGE_SHAPE, Bytes, Ints, Rows
from cifarkit._formats import png

_LABEL_COLUMNS = {"cifar10": ["label"], "cifar100": ["fine_label", "coarse_label"]}


def decode(stream: IO[bytes], where: str, layout: str) -> Rows:
    import pyarrow.parquet as pq

    try:
        # The index is at the end of the file, so an archive's member has to be read whole.
        table = pq.ParquetFile(stream if stream.seekable() else in_memory(stream), pre_buffer=False)
        columns = _label_columns(table.schema_arrow.names, where, layout)
        labels = [_labels(table, column, where) for column in columns]
        return Rows(where, _images(table, len(labels[0]), where), *labels)
    except CifarError:
        raise
    except Exception as error:  # pyarrow reports damage as OSError, ValueError, KeyError and more.
        problem = f"{where}: is not readable Parquet: {cause(error)}."
        raise FormatError(problem, REPLACE_IT) from error


def _label_columns(present: list[str], where: str, layout: str) -> list[str]:
    fitting = [k for k, labels in _LABEL_COLUMNS.items() if {"img", *labels} <= set(present)]
    if layout in fitting:
        return _LABEL_COLUMNS[layout]
    if fitting:
        raise OtherSetError.at(where, layout)
    raise FormatError(
        f"{where}: has the columns {present}, not {['img', *_LABEL_COLUMNS[layout]]}.", REPLACE_IT
    )


def _labels(table: Any, column: str, where: str) -> Ints:
    # Through a list, since pyarrow's own way to NumPy imports pandas where that is installed.
    values = table.read([column], use_threads=False)[column].to_pylist()
    for row, value in enumerate(values):
        if not isinstance(value, int):
            raise FormatError(f"{where}: row {row} has the {column} {value!r}.", REPLACE_IT)
    return np.array(values, np.int64)


def _images(table: Any, count: int, where: str) -> Bytes:
    batches = table.iter_batches(500, columns=["img"], use_threads=False)
    cells = (cell for batch in batches for cell in batch["img"].field("bytes").to_pylist())
    images = np.empty((count, *IMAGE_SHAPE), np.uint8)
    try:
        filled = png.decode(cells, images)
    except png.UndecodableError as error:
        raise FormatError(f"{where}: {error}.", REPLACE_IT) from error
    if filled != count:
        raise FormatError(f"{where}: has {filled:,} images but {count:,} labels.", REPLACE_IT)
    return images
