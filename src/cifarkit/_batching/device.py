"""From a plan to tensors, built where the model is. reference.py defines the result.

Only indexing happens here. Each output value is a byte's entry in the conversion's table, so no
device's arithmetic can change a bit. No shape depends on a tensor's content, so the host never
waits for a batch.
"""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor

from cifarkit._batching.plan import (
    BOTTOM,
    DX,
    DY,
    FLIP,
    LEFT,
    RIGHT,
    ROW,
    TOP,
    Augment,
    Plan,
    labels_and_ids,
)
from cifarkit._core.dataset import Dataset
from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import SIDE, Array

# The stored images have one more line and column, which are black. Index SIDE leads there.
_WIDE = SIDE + 1


def as_tensor(array: Array) -> Tensor:
    """The same memory. uint16 is how NumPy holds bfloat16."""
    if array.dtype == np.uint16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class DeviceBuilder:
    def __init__(
        self, dataset: Dataset, augment: Augment, conversion: Conversion, device: torch.device
    ) -> None:
        pixels = np.zeros((len(dataset) + 1, 3, _WIDE, _WIDE), np.uint8)  # The last is PAD_ROW's.
        pixels[:-1, :, :SIDE, :SIDE] = dataset._block.images[dataset.ids]
        self._pixels = torch.from_numpy(pixels).to(device).view(-1)
        self._labels, self._ids = (as_tensor(each).to(device) for each in labels_and_ids(dataset))
        self._table = as_tensor(conversion.table).to(device).view(-1)
        self._augment = augment
        self._conversion = conversion
        self._device = self._pixels.device  # With its index: "cuda" can come to mean another.
        # An index for each output value is most of the memory traffic, so it is kept narrow.
        self._index_type = torch.int32 if pixels.size < 2**31 else torch.int64

    def batches(self, plan: Plan, size: int) -> Generator[tuple[Tensor, ...], None, None]:
        """One upload and the small tensors for the whole plan, then four operations a batch."""
        draws = torch.from_numpy(plan).to(self._device, self._index_type)
        rows = draws[:, ROW] % len(self._ids)
        labels, ids = self._labels[rows], self._ids[rows]

        y, x, channel = self._axes()
        draw = draws.T.reshape(draws.shape[1], -1, 1, 1, 1)
        planes = rows.view(-1, 1, 1, 1) * 3 + channel
        lines = (planes * _WIDE + self._source(y + draw[DY])) * _WIDE
        columns = self._source(torch.where(draw[FLIP] == 1, SIDE - 1 - x, x) + draw[DX])
        cut_lines = (draw[TOP] <= y) & (y < draw[BOTTOM])
        cut_columns = (draw[LEFT] <= x) & (x < draw[RIGHT])
        table_starts = (channel * 256).int()

        for start in range(0, len(plan), size):
            part = slice(start, start + size)
            images = _take(self._pixels, lines[part] + columns[part])
            if self._conversion.type_name != "uint8":
                images = _take(self._table, images + table_starts)
            if self._augment.cutout:
                images.masked_fill_(cut_lines[part] & cut_columns[part], 0)
            # Clones, or saving one batch's labels would save the whole epoch's.
            yield images.view(-1, *self._conversion.shape), labels[part].clone(), ids[part].clone()

    def _axes(self) -> list[Tensor]:
        """The numbers of the lines, columns and channels, each along its axis of the output."""
        axes = (1, 2, 3) if self._conversion.channels_last else (2, 3, 1)
        return [
            torch.arange(count, dtype=self._index_type, device=self._device).view(
                [count if k == axis else 1 for k in range(4)]
            )
            for axis, count in zip(axes, (SIDE, SIDE, 3), strict=True)
        ]

    def _source(self, i: Tensor) -> Tensor:
        """The line or column that shows at position i."""
        if self._augment.pad == "reflect":
            return SIDE - 1 - (SIDE - 1 - i.abs()).abs()
        return i.masked_fill((i < 0) | (i >= SIDE), SIDE)


def _take(values: Tensor, index: Tensor) -> Tensor:
    """`torch.take`, which itself accepts only int64."""
    return values.index_select(0, index.reshape(-1)).view(index.shape)
