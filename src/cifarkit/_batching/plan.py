"""All of a loader's randomness: which image comes when, and what is done to it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cifarkit._core import hashing
from cifarkit._core.arguments import check_bool, check_int, one_of
from cifarkit._core.dataset import Dataset
from cifarkit._core.hashing import MAX_FIELD, Purpose
from cifarkit._core.rows import SIDE, Ints

SCHEME = 1  # Goes up if the same settings ever give other batches. Saved state records it.

# A plan has one line for each image of the output. kernel.c has it as `Draw`.
#   out[y, x] = image[y + DY, (31 - x if FLIP else x) + DX], black or reflected outside the image;
#   then, after normalising, out[TOP:BOTTOM, LEFT:RIGHT] = 0.
Plan = NDArray[np.int32]
ROW, DY, DX, FLIP, TOP, BOTTOM, LEFT, RIGHT = COLUMNS = range(8)

PAD_ROW = -1  # The row and the id of a black image that fills the last batch.
PAD_LABEL = -100  # PyTorch's `ignore_index`.

_PIECE = 8192  # Rows drawn at a time: the temporaries stay in the processor's cache.


def labels_and_ids(dataset: Dataset) -> tuple[Ints, Ints]:
    """To index with a plan's rows. PAD_ROW is -1, so it picks the last element."""
    return np.append(dataset.labels, PAD_LABEL), np.append(dataset.ids, PAD_ROW)


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Random changes, drawn anew for each image in each epoch, and applied in this order.

    Args:
        shift: move by up to this many pixels on each axis. This is torchvision's
            `RandomCrop(32, padding=shift)`.
        pad: what a shift uncovers: "zeros", which is black before normalising, or "reflect".
        flip: True mirrors left to right, half of the time. "alternate" does so in the first
            epoch, and then swaps each image's flip in every epoch (arXiv 2404.00498).
        cutout: the side of a square that is set to 0 after normalising. It is centred on any
            pixel, and clipped at the edge (arXiv 1708.04552).
    """

    shift: int = 0
    pad: Literal["zeros", "reflect"] = "zeros"
    flip: bool | Literal["alternate"] = False
    cutout: int = 0

    def __post_init__(self) -> None:
        pad = one_of("pad", self.pad, ("zeros", "reflect"))
        flip = one_of("flip", self.flip, (False, True, "alternate"))
        checked = {
            # A reflection leaves out the edge itself, so it is one pixel narrower than the image.
            "shift": check_int("shift", self.shift, 0, SIDE - (pad == "reflect")),
            "flip": flip if flip == "alternate" else bool(flip),
            "cutout": check_int("cutout", self.cutout, 0, SIDE),
        }
        vars(self).update(checked)


@dataclass(frozen=True)
class Schedule:
    """Every setting that decides a plan."""

    rows: int
    batch_size: int
    shuffle: bool
    seed: int
    augment: Augment
    drop_last: bool
    pad_last: bool
    rank: int
    world_size: int

    def __post_init__(self) -> None:
        world_size = check_int("world_size", self.world_size, 1)
        vars(self).update(
            batch_size=check_int("batch_size", self.batch_size, 1),
            shuffle=check_bool("shuffle", self.shuffle),
            seed=check_int("seed", self.seed, 0, MAX_FIELD),
            drop_last=check_bool("drop_last", self.drop_last),
            pad_last=check_bool("pad_last", self.pad_last),
            rank=check_int("rank", self.rank, 0, world_size - 1),
            world_size=world_size,
        )
        if self.drop_last and self.pad_last:
            raise ValueError("choose drop_last (for training) or pad_last (to evaluate), not both")
        rest = self.rows % self.global_batch_size
        if 0 < rest < world_size and not (self.drop_last or self.pad_last):
            raise ValueError(
                f"the last batch has only {rest} of the {self.rows:,} rows for {world_size} ranks: "
                "pass drop_last=True (for training) or pad_last=True (to evaluate)"
            )

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * self.world_size

    @property
    def steps(self) -> int:
        full, rest = divmod(self.rows, self.global_batch_size)
        return full + (rest > 0 and not self.drop_last)

    def plan(self, epoch: int) -> Plan:
        """This rank's whole epoch, in order. A batch is a slice of it."""
        if self.shuffle:
            order = hashing.permutation(self.rows, self.seed, epoch, Purpose.SHUFFLE)
        else:
            order = np.arange(self.rows)
        rows = order[self.rank : self.steps * self.global_batch_size : self.world_size]
        lines = self.steps * self.batch_size if self.pad_last else len(rows)
        plan = np.zeros((lines, len(COLUMNS)), np.int32)
        plan[len(rows) :, ROW] = PAD_ROW
        for start in range(0, len(rows), _PIECE):
            piece = rows[start : start + _PIECE]
            self._draw(plan[start : start + len(piece)], piece, epoch)
        return plan

    def _draw(self, plan: Plan, rows: Ints, epoch: int) -> None:
        """Draws belong to a row's position in the dataset, not to its batch, rank or pixels."""

        def below(limit: int, purpose: Purpose, epoch: int = epoch) -> Ints:
            return hashing.below(limit, rows, self.seed, epoch, purpose)

        plan[:, ROW] = rows
        if shift := self.augment.shift:
            plan[:, DY] = below(2 * shift + 1, Purpose.SHIFT_Y) - shift
            plan[:, DX] = below(2 * shift + 1, Purpose.SHIFT_X) - shift
        if self.augment.flip == "alternate":
            plan[:, FLIP] = below(2, Purpose.FLIP, epoch=0) ^ (epoch % 2)
        elif self.augment.flip:
            plan[:, FLIP] = below(2, Purpose.FLIP)
        if side := self.augment.cutout:
            top = below(SIDE, Purpose.CUTOUT_Y) - side // 2
            left = below(SIDE, Purpose.CUTOUT_X) - side // 2
            plan[:, TOP], plan[:, BOTTOM] = top.clip(0, SIDE), (top + side).clip(0, SIDE)
            plan[:, LEFT], plan[:, RIGHT] = left.clip(0, SIDE), (left + side).clip(0, SIDE)
