"""Reads the binary edition: records of label bytes and then pixels, with no header."""

from typing import IO

import numpy as np

from cifarkit._core.arrays import IMAGE_BYTES, IMAGE_SHAPE
from cifarkit._core.errors import REPLACE_IT, FormatError
from cifarkit._core.system.files import File
from cifarkit._reading.formats.limits import Budget
from cifarkit._reading.formats.parsing import damage, naming, pixels
from cifarkit._reading.formats.parsing.labels import DecodedImages, LabelColumn


def fits(size: int) -> bool:
    return any(size % (IMAGE_BYTES + labels) == 0 for labels in (1, 2))


def is_raw_image(file: File) -> bool:
    """Returns whether the file has the pixels of one image and no label, as in MLPerf Tiny."""
    return file.size == IMAGE_BYTES and not naming.is_plain_split(naming.shard(file.name).series)


def decode(stream: IO[bytes], file: File, budget: Budget) -> list[DecodedImages]:
    if is_raw_image(file):
        raise damage.UnusableImagesError(
            f"{file.where}: has the size of one image's raw pixels, with no label.",
            "Read such files with numpy.fromfile, stack them as (N, 32, 32, 3) or (N, 3, 32, 32), "
            "and save them with numpy.savez(PATH, x=images, y=labels).",
        )
    label_bytes = _label_bytes(file)
    count = file.size // (label_bytes + IMAGE_BYTES)
    images = np.empty((count, IMAGE_BYTES), np.uint8)
    labels = np.empty((count, label_bytes), np.int64)
    for start in range(0, count, pixels.CHUNK_IMAGES):
        span = slice(start, start + pixels.CHUNK_IMAGES)
        size = len(images[span]) * (label_bytes + IMAGE_BYTES)
        if len(data := stream.read(size)) != size:
            raise FormatError(f"{file.where}: is cut short.", REPLACE_IT)
        records = np.frombuffer(data, np.uint8).reshape(-1, label_bytes + IMAGE_BYTES)
        labels[span], images[span] = records[:, :label_bytes], records[:, label_bytes:]
    # Of two labels, the coarse one comes first.
    columns = [LabelColumn(file.where, column.copy()) for column in labels.T[::-1]]
    return [DecodedImages(images.reshape(-1, *IMAGE_SHAPE), *columns)]  # type: ignore[arg-type]


def _label_bytes(file: File) -> int:
    """Returns how many labels a record has, by the file's size or else by its official name."""
    possible = [labels for labels in (1, 2) if file.size % (IMAGE_BYTES + labels) == 0]
    if len(possible) == 1:
        return possible[0]
    is_named_for_split = naming.shard(file.name).series in naming.SPLITS
    named = 1 if "batch" in file.name else 2 if is_named_for_split else 0
    if possible and (named or not file.size):
        return named or 1
    if possible:
        problem = f"{file.where}: its size fits both CIFAR-10's records and CIFAR-100's."
        raise FormatError(
            problem, "Name it test_batch.bin for CIFAR-10, or test.bin for CIFAR-100."
        )
    size = IMAGE_BYTES + (named or 1)
    parts = f"{file.size // size:,} records of {size:,} bytes with {file.size % size:,} left over"
    problem = f"is cut short or is not in this format: its {file.size:,} bytes are {parts}"
    # Other programs use the suffix too, as in pytorch_model.bin.
    is_named_for_data = naming.split_in(file.name) or naming.set_in(file.name)
    kind = FormatError if is_named_for_data else damage.NotADatasetError
    raise kind(f"{file.where}: {problem}.", REPLACE_IT)
