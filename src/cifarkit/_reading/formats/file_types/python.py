"""Reads the python edition, whose batches are pickled dicts of pixels and labels."""

from typing import IO, Any

from cifarkit._core.system.files import File
from cifarkit._reading.formats.file_types.record import FileType
from cifarkit._reading.formats.file_types.torch import TensorUnpickler
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import nested
from cifarkit._reading.formats.parsing.labels import DecodedRows, SingleArray


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedRows] | SingleArray:
    value = TensorUnpickler(file, budget).unpickle(stream, has_storages=False)
    return nested.decode(value, file.where, budget)


def variables(stream: IO[bytes], file: File, budget: Budget) -> dict[str, Any]:
    value = TensorUnpickler(file, budget).unpickle(stream, has_storages=False)
    return nested.named_values(value, file.where, budget)[0]


_MAGIC = rb"\x80[\x02-\x05][}\x95\](c]|\(dp\d|\}q[\x00\x01]"
_NAME = r".*\.(pkl|pickle)|data_batch_\d+|test_batch|train|test"
FILE_TYPE = FileType(_MAGIC, _NAME, decode, variables, is_official=True)
