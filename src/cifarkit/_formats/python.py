"""The python edition: each batch is a pickled dict of an array and lists of labels."""

from typing import IO, Any

import numpy as np

from cifarkit._core.errors import REPLACE_IT, FormatError, OtherSetError
from cifarkit._core.rows import IMAGE_BYTES, IMAGE_SHAPE, Ints, Rows
from cifarkit._formats.unpickle import unpickle

_LABEL_KEYS = {"cifar10": ("labels",), "cifar100": ("fine_labels", "coarse_labels")}


def decode(stream: IO[bytes], where: str, layout: str) -> Rows:
    batch = unpickle(stream, where)
    if not isinstance(batch, dict):
        raise _malformed(where, f"it holds a {type(batch).__name__}, not a dict")
    keys = _LABEL_KEYS[layout]
    if keys[0] not in batch and any(other[0] in batch for other in _LABEL_KEYS.values()):
        raise OtherSetError.at(where, layout)
    data = batch.get("data")
    if not isinstance(data, np.ndarray) or (data.dtype, data.shape[1:]) != ("u1", (IMAGE_BYTES,)):
        raise _malformed(where, "'data' is not a uint8 array of shape (N, 3072)")
    labels = [_labels(batch.get(key), key, len(data), where) for key in keys]
    return Rows(where, data.reshape(-1, *IMAGE_SHAPE), *labels)


def _labels(values: Any, key: str, count: int, where: str) -> Ints:
    # Only a flat list reaches NumPy: a small pickle can nest lists into an enormous array.
    if isinstance(values, list) and all(isinstance(v, int) for v in values):
        values = np.array(values)
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iu" or values.ndim != 1:
        raise _malformed(where, f"{key!r} is not a list of whole numbers")
    if len(values) != count:
        raise _malformed(where, f"it has {count:,} images but {len(values):,} {key!r}")
    return values.astype(np.int64)


def _malformed(where: str, cause: str) -> FormatError:
    return FormatError(f"{where}: is not a CIFAR batch: {cause}.", REPLACE_IT)
