"""Cuts an epoch's order into batches, and picks this rank's samples from each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cifarkit._batches.loader.order import Order
from cifarkit._batches.transforms.program import Samples
from cifarkit._core.arguments import check_bool, check_int
from cifarkit._core.arrays import Int64Array

PAD_ID = -1  # The id of a black image that fills the last batch.
MAX_STEPS = 2**32


@dataclass(frozen=True)
class Schedule:
    """The settings that decide which samples go into which batch, on which rank."""

    pass_length: int  # The length of the dataset, unless a sampler gives another.
    batch_size: int
    shuffle: bool = False
    seed: int = 0
    drop_last: bool = False
    pad_last: bool = False
    rank: int = 0
    world_size: int = 1
    chained_steps: int | None = None  # This is `steps=`.

    def __post_init__(self) -> None:
        world_size = check_int("world_size", self.world_size, 1)
        vars(self).update(
            batch_size=check_int("batch_size", self.batch_size, 1),
            drop_last=check_bool("drop_last", self.drop_last),
            pad_last=check_bool("pad_last", self.pad_last),
            rank=check_int("rank", self.rank, 0, world_size - 1),
            world_size=world_size,
        )
        if self.drop_last and self.pad_last:
            raise ValueError("choose drop_last (for training) or pad_last (to evaluate), not both")
        if self.chained_steps is not None:
            vars(self)["chained_steps"] = check_int("steps", self.chained_steps, 1, MAX_STEPS)
            if not self.pass_length:
                raise ValueError("steps= needs at least one image to fill its batches from")
        rest = self.length % self.global_batch_size
        if 0 < rest < world_size and not (self.drop_last or self.pad_last):
            raise ValueError(
                f"the last batch has only {rest} of the {self.pass_length:,} images for "
                f"{world_size} ranks: pass drop_last=True to train, or pad_last=True to evaluate"
            )

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * self.world_size

    @property
    def length(self) -> int:
        """Returns the number of samples in an epoch, for all ranks together."""
        if self.chained_steps:
            return self.chained_steps * self.global_batch_size
        return self.pass_length

    @property
    def steps(self) -> int:
        full, rest = divmod(self.length, self.global_batch_size)
        return full + (rest > 0 and not self.drop_last)

    @property
    def passes_per_epoch(self) -> float:
        """Returns how often an epoch goes through the dataset, which without `steps=` is once."""
        return self.length / self.pass_length if self.chained_steps else 1

    def starts_behind(self, old: "Schedule") -> bool:
        """Returns whether its epochs after the first start at passes that `old` has used."""
        return self.seed == old.seed and self.passes_per_epoch < old.passes_per_epoch

    def refuse_dropping_everything(self) -> None:
        if self.pass_length and not self.steps:
            raise ValueError(
                f"drop_last=True would drop all {self.pass_length:,} images, since they do not "
                f"fill a batch of {self.global_batch_size:,}. Leave it out, or pass steps= to fill "
                "batches by going through the images several times"
            )

    def plan(self, epoch: int, order: Order) -> "Plan":
        """Returns the plan for the whole epoch."""
        if self.chained_steps:
            return Plan(self, epoch, order, range(self.steps))
        schedule, indices = self, order.of_pass(self.seed, epoch)
        if len(indices) != self.pass_length:
            schedule = replace(self, pass_length=len(indices))
        return Plan(schedule, epoch, indices, range(schedule.steps))


class Plan(NamedTuple):
    """Some consecutive batches of one epoch."""

    schedule: Schedule
    epoch: int
    order: Int64Array | Order  # The epoch's indices for all ranks, or with `steps=` their source.
    steps: range

    def parts(self, steps: int) -> Iterator["Plan"]:
        """Yields plans of `steps` batches each, which together make up this one."""
        for first in range(0, len(self.steps), steps):
            yield self._replace(steps=self.steps[first : first + steps])

    def samples(self, *, with_partners: bool = False) -> Samples:
        """Returns this rank's samples in these batches, without any padding.

        `with_partners` puts its MixUp or CutMix partner before each sample. That is the previous
        sample of the global batch, or for the first sample the last.
        """
        schedule, length = self.schedule, self.schedule.length
        size = min(schedule.global_batch_size, length)
        first, end = self.steps.start * size, min(self.steps.stop * size, length)
        places = np.arange(first + schedule.rank, end, schedule.world_size)
        if with_partners:
            partners = np.where(places % size, places, np.minimum(places + size, length)) - 1
            places = np.stack([partners, places], axis=1).ravel()
        if isinstance(self.order, Order):
            indices, passes = self.order.chained(schedule.seed, self.epoch * length, places)
            return Samples.of(schedule.seed, self.epoch, places, indices, passes)
        return Samples.of(schedule.seed, self.epoch, places, self.order.take(places))
