"""Builds the batches of an `Augment` as tensors, on the device where the model is.

Only indexing happens here. Each output value is a byte's entry in the conversion's table, so no
device's arithmetic can change a bit. No shape depends on a tensor's content, so the host never
waits for a batch.
"""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor

from cifarkit._batching.plan import PAD_ID, PAD_LABEL, Plan
from cifarkit._core.dataset import Dataset
from cifarkit._core.rows import SIDE, Array
from cifarkit._transforms.instructions import Op
from cifarkit._transforms.program import View
from cifarkit._transforms.steps.augment import Augment

# The stored images have one more line and column, which are black. Index SIDE leads there.
_WIDE = SIDE + 1

# The columns of the draws, as the device gets them.
ROW, DY, DX, FLIP, TOP, LEFT, BOTTOM, RIGHT = _COLUMNS = range(8)


def as_tensor(array: Array) -> Tensor:
    """Returns a tensor over the same memory. uint16 is how NumPy holds bfloat16."""
    if array.dtype == np.uint16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class DeviceBuilder:
    def __init__(
        self, dataset: Dataset, augment: Augment, view: View, device: torch.device
    ) -> None:
        pixels = np.zeros((len(dataset) + 1, 3, _WIDE, _WIDE), np.uint8)  # The last is for padding.
        pixels[:-1, :, :SIDE, :SIDE] = dataset._block.images[dataset.ids]
        self._pixels = torch.from_numpy(pixels).to(device).view(-1)
        labels, ids = np.append(dataset.labels, PAD_LABEL), np.append(dataset.ids, PAD_ID)
        self._labels, self._ids = (as_tensor(each).to(device) for each in (labels, ids))
        self._table = as_tensor(view.conversion.table).to(device).view(-1)
        self._augment = augment
        self._view, self._conversion = view, view.conversion
        self._device = self._pixels.device  # With its index: "cuda" can come to mean another.
        # An index for each output value is most of the memory traffic, so it is kept narrow.
        self._index_type = torch.int32 if pixels.size < 2**31 else torch.int64

    def batches(self, plan: Plan) -> Generator[tuple[list[Tensor], Tensor, Tensor], None, None]:
        """Yields each batch by four operations, after one upload for the whole plan."""
        draws = torch.from_numpy(self._draws(plan)).to(self._device, self._index_type)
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

        size = plan.schedule.batch_size
        for start in range(0, len(draws), size):
            part = slice(start, start + size)
            images = _take(self._pixels, lines[part] + columns[part])
            if self._conversion.type_name != "uint8":
                images = _take(self._table, images + table_starts)
            if self._augment.cutout:
                images.masked_fill_(cut_lines[part] & cut_columns[part], 0)
            # Clones, or saving one batch's labels would save the whole epoch's.
            yield (
                [images.view(-1, *self._conversion.shape)],
                labels[part].clone(),
                ids[part].clone(),
            )

    def _draws(self, plan: Plan) -> Array:
        """Returns a line of the columns above for each image. Padding has the row -1."""
        samples, schedule = plan.samples(), plan.schedule
        real = len(samples.rows)
        count = len(plan.steps) * schedule.batch_size if schedule.pad_last else real
        table = np.zeros((count, len(_COLUMNS)), np.int32)
        table[:real, ROW], table[real:, ROW] = samples.rows, -1
        draws = self._view.draw(samples, samples.rows, None)
        for lines, _ in (*draws.byte_slots, *draws.value_slots):
            if Op.PLACE in lines[:, 0]:
                table[:real, [DY, DX]] = lines[:, 3:5]
            elif Op.MIRROR in lines[:, 0]:
                table[:real, FLIP] = lines[:, 0] == Op.MIRROR
            elif lines[:, 0].any():
                table[:real, TOP:] = lines[:, 1:5]
        return table

    def _axes(self) -> list[Tensor]:
        """Returns the numbers of the lines, columns and channels, each along its output axis."""
        axes = (1, 2, 3) if self._conversion.channels_last else (2, 3, 1)
        return [
            torch.arange(count, dtype=self._index_type, device=self._device).view(
                [count if k == axis else 1 for k in range(4)]
            )
            for axis, count in zip(axes, (SIDE, SIDE, 3), strict=True)
        ]

    def _source(self, i: Tensor) -> Tensor:
        """Returns the line or column that shows at position i."""
        if self._augment.pad == "reflect":
            return SIDE - 1 - (SIDE - 1 - i.abs()).abs()
        return i.masked_fill((i < 0) | (i >= SIDE), SIDE)


def _take(values: Tensor, index: Tensor) -> Tensor:
    """Does what `torch.take` does, which itself accepts only int64."""
    return values.index_select(0, index.reshape(-1)).view(index.shape)
