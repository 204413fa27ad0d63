"""Batches as a pure function of dataset, settings, seed, epoch and step."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import fields
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn

from numpy.typing import DTypeLike

from cifarkit._batching import pickles, state
from cifarkit._batching.host import HostBuilder
from cifarkit._batching.plan import Augment, Plan, Schedule
from cifarkit._batching.state import Position
from cifarkit._core.arguments import check_bool, check_int
from cifarkit._core.dataset import Dataset, check_dataset
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.pixels import DTYPES, Conversion, Layout, Normalize, Preset

Batch = tuple[Any, ...]  # Arrays, or tensors, or what `transform` returns.


class Loader:
    """Iterates over `(images, labels)` batches, each of which is the caller's own.

    Every pass is a new epoch, even after a `break`. A pass begins with its first batch.

    Args:
        dataset: the rows to draw from.
        batch_size: rows in a batch, on each rank. The last one may be shorter.
        shuffle: a new order in each epoch.
        seed: decides the order and the augmentation, together with the epoch.
        augment: random shifts, flips and cutouts.
        normalize, layout, dtype: as for `Dataset.arrays`.
        drop_last: leave out a short last batch.
        pad_last: fill it up with black images, whose label is -100 and whose id is -1.
        with_ids: batches are `(images, labels, ids)`.
        rank, world_size: this loader takes every `world_size`-th row of each global batch.
        threads: how many build batches, yours included. With more than 1 they work ahead of you.
            None chooses. The batches are the same either way.
        transform: takes each batch's images and returns new ones. It runs in your thread.
            A random one from torchvision draws once a call, so apply that to each image.
    """

    _DTYPES: ClassVar[tuple[str, ...]] = DTYPES
    # The attributes that `_set_up` derives from the arguments. A pickle leaves them out.
    _DERIVED: ClassVar[set[str]] = {"_dataset", "_given", "_conversion", "_host", "_last_plan"}
    _reached = _next_pass = Position(0, 0)

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        augment: Augment | None = None,
        normalize: Preset | Normalize | None = None,
        layout: Layout = "NCHW",
        dtype: DTypeLike = "float32",
        drop_last: bool = False,
        pad_last: bool = False,
        with_ids: bool = False,
        rank: int = 0,
        world_size: int = 1,
        threads: int | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        self._set_up({name: value for name, value in locals().items() if name != "self"})

    def _set_up(self, arguments: dict[str, Any]) -> None:
        """Checks the constructor's arguments, and builds the loader's inside from them."""
        given = SimpleNamespace(**arguments)
        if not isinstance(given.augment, Augment | None):
            raise ValueError(f"augment must be None or a cifarkit.Augment, not {given.augment!r}")
        if not (given.transform is None or callable(given.transform)):
            raise ValueError(f"transform must be None or a function, not {given.transform!r}")
        self._arguments, self._dataset = arguments, check_dataset(given.dataset)
        vars(given).update(rows=len(self._dataset), augment=given.augment or Augment())
        self._given = Schedule(*(getattr(given, field.name) for field in fields(Schedule)))
        self._conversion = Conversion(
            given.layout, given.dtype, given.normalize, self._dataset._block.entry, self._DTYPES
        )
        check_bool("with_ids", given.with_ids)
        threads = None if given.threads is None else check_int("threads", given.threads, 1)
        self._host = HostBuilder(self._dataset, self._given.augment, self._conversion, threads)
        self._last_plan: tuple[Schedule, int, Plan] | None = None

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._given.batch_size

    def __len__(self) -> int:
        """The number of batches in an epoch, which is the same on every rank."""
        return self._schedule().steps

    def __iter__(self) -> Iterator[Batch]:
        # A generator, so a bare iter() uses up no epoch. Trainers call it to see if they can.
        epoch, first, counted_in = self._next_pass
        size = self._schedule().global_batch_size
        if first:
            state.refuse_other({"global_batch_size": counted_in}, {"global_batch_size": size})
        self._reached = Position(epoch, first, size)
        self._next_pass = Position(epoch + 1, 0, size)
        with closing(self._batches(self._plan(epoch)[first * self.batch_size :])) as batches:
            for step, batch in enumerate(batches, first + 1):
                batch = self._finish(batch)
                self._reached = Position(epoch, step, size)
                yield batch
        self._reached = self._next_pass

    def batch(self, epoch: int, step: int) -> Batch:
        """The batch that a pass gives at that step of that epoch. Passes are not affected."""
        if not len(self):
            raise ValueError(f"there is no batch of {self.batch_size:,} in {self._dataset!r}")
        start = check_int("step", step, 0, len(self) - 1) * self.batch_size
        plan = self._plan(check_int("epoch", epoch, 0, MAX_FIELD))
        (batch,) = self._batches(plan[start : start + self.batch_size])
        return self._finish(batch)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. If it is that of a loaded state, the step is kept."""
        if check_int("epoch", epoch, 0, MAX_FIELD) != self._next_pass.epoch:
            self._next_pass = Position(int(epoch), 0)
        self._reached = self._next_pass

    def state_dict(self) -> state.State:
        """The place after the last batch that you were given, and the settings, as plain JSON."""
        known = {key: value for key, value in self._reached._asdict().items() if value is not None}
        return self._settings() | known

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next pass continue from there. Other data or settings are a ValueError."""
        self._reached = self._next_pass = state.position(state_dict, self._settings(), len(self))

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "a cifarkit loader takes the place of a DataLoader, and does not go inside one: "
            "iterate over it, or call batch(epoch, step)"
        )

    def __repr__(self) -> str:
        return f"<Loader: {len(self):,} batches of {self.batch_size:,} from {self._dataset!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._DERIVED}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled if "_arguments" in pickled else pickles.upgraded(pickled))
        self._set_up(self._arguments)

    def _settings(self) -> state.State:
        return state.settings(self._dataset, self._schedule(), self._conversion)

    def _plan(self, epoch: int) -> Plan:
        schedule, last = self._schedule(), self._last_plan
        if last is None or last[:2] != (schedule, epoch):
            last = self._last_plan = schedule, epoch, schedule.plan(epoch)
        return last[2]

    def _finish(self, batch: Batch) -> Batch:
        images, labels, ids = batch
        if (transform := self._arguments["transform"]) is not None:
            images = transform(images)
        return (images, labels, ids) if self._arguments["with_ids"] else (images, labels)

    # cifarkit.torch overrides these two methods, as well as `_set_up` and `_settings`.

    def _schedule(self) -> Schedule:
        return self._given

    def _batches(self, plan: Plan) -> Generator[Batch, None, None]:
        """(images, labels, ids) for each `batch_size` lines."""
        return self._host.batches(plan, self.batch_size)
