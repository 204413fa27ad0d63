"""The loader, whose batches are a pure function of dataset, settings, seed, epoch and step."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import fields
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn

from numpy.typing import DTypeLike

from cifarkit._batching import pickles, state, transform_check
from cifarkit._batching.host import HostBuilder
from cifarkit._batching.plan import Plan, Schedule
from cifarkit._batching.state import Position
from cifarkit._core.arguments import check_bool, check_int
from cifarkit._core.dataset import Dataset, check_dataset
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.pixels import DTYPES, Conversion, Layout, Normalize, Preset
from cifarkit._transforms.program import Program
from cifarkit._transforms.steps.augment import Augment, as_steps
from cifarkit._transforms.translate import translated

Batch = tuple[Any, ...]  # Arrays, or tensors, or what `transform` returns.


class Loader:
    """Iterates over `(images, labels)` batches, each of which is the caller's own.

    Every pass is a new epoch, even after a `break`. A pass begins with its first batch.

    Args:
        dataset: the rows to draw from.
        batch_size: rows in a batch, on each rank. The last one may be shorter.
        shuffle: a new order in each epoch.
        seed: decides the order and the augmentation, together with the epoch.
        augment: an `Augment`, or one or more steps from `cifarkit.transforms` or torchvision.
            With `Views` the images are a tuple, and with mixing the labels are soft.
        normalize, layout, dtype: as for `Dataset.arrays`.
        drop_last: leave out a short last batch.
        pad_last: fill it up with black images, whose label is -100 and whose id is -1.
        with_ids: batches are `(images, labels, ids)`.
        rank, world_size: this loader takes every `world_size`-th row of each global batch.
        threads: how many build batches, yours included. With more than 1 they work ahead of you.
            None chooses. The batches are the same either way.
        transform: takes each batch's images and returns new ones. It runs in your thread, **after
            normalising**. torchvision's transforms belong in `augment`.
    """

    _DTYPES: ClassVar[tuple[str, ...]] = DTYPES
    # The attributes that `_set_up` derives from the arguments. A pickle leaves them out.
    _DERIVED: ClassVar[set[str]] = {
        *("_dataset", "_given", "_conversion", "_program", "_host"),
        *("_last_plan", "_has_checked_transform"),
    }
    _reached = _next_pass = Position(0, 0)

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        augment: object = None,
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
        augment = Augment() if given.augment is None else given.augment
        augment = augment if isinstance(augment, Augment) else translated(augment)
        if not (given.transform is None or callable(given.transform)):
            raise ValueError(f"transform must be None or a function, not {given.transform!r}")
        # These keep the translated steps, which no later edit of the caller's list can reach.
        self._arguments: dict[str, Any] = arguments | {"augment": augment}
        self._dataset = check_dataset(given.dataset)
        given.rows = len(self._dataset)
        self._given = Schedule(*(getattr(given, field.name) for field in fields(Schedule)))
        self._conversion = Conversion(
            given.layout, given.dtype, given.normalize, self._dataset._block.entry, self._DTYPES
        )
        check_bool("with_ids", given.with_ids)
        threads = None if given.threads is None else check_int("threads", given.threads, 1)
        steps = as_steps(augment, scheme_1=True) if isinstance(augment, Augment) else augment
        self._program = Program(steps, self._conversion, normalizes=given.normalize is not None)
        self._host = HostBuilder(self._dataset, self._program, threads)
        self._last_plan: Plan | None = None
        self._has_checked_transform = False

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._given.batch_size

    def __len__(self) -> int:
        """Returns the number of batches in an epoch, which is the same on every rank."""
        return self._schedule().steps

    def __iter__(self) -> Iterator[Batch]:
        # A generator, so a bare iter() uses up no epoch. Trainers call it to see if they can.
        epoch, first, counted_in = self._next_pass
        size = self._schedule().global_batch_size
        if first:
            state.refuse_other({"global_batch_size": counted_in}, {"global_batch_size": size})
        self._reached = Position(epoch, first, size)
        self._next_pass = Position(epoch + 1, 0, size)
        with closing(self._batches(self._plan(epoch, slice(first, None)))) as batches:
            for step, batch in enumerate(batches, first + 1):
                batch = self._finish(batch)
                self._reached = Position(epoch, step, size)
                yield batch
        self._reached = self._next_pass

    def batch(self, epoch: int, step: int) -> Batch:
        """Returns the batch that a pass gives at that step of that epoch, and disturbs no pass."""
        if not len(self):
            raise ValueError(f"there is no batch of {self.batch_size:,} in {self._dataset!r}")
        step = check_int("step", step, 0, len(self) - 1)
        epoch = check_int("epoch", epoch, 0, MAX_FIELD)
        (batch,) = self._batches(self._plan(epoch, slice(step, step + 1)))
        return self._finish(batch)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. If it is that of a loaded state, the step is kept."""
        if check_int("epoch", epoch, 0, MAX_FIELD) != self._next_pass.epoch:
            self._next_pass = Position(int(epoch), 0)
        self._reached = self._next_pass

    def state_dict(self) -> state.State:
        """Returns the place after the last batch that you were given, and the settings, as JSON."""
        known = {key: value for key, value in self._reached._asdict().items() if value is not None}
        return self._settings() | known

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass continue from there. Other data or settings are a ValueError."""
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
        augment = self._arguments["augment"]
        return state.settings(self._dataset, self._schedule(), augment, self._conversion)

    def _plan(self, epoch: int, steps: slice) -> Plan:
        schedule, plan = self._schedule(), self._last_plan
        if plan is None or (plan.schedule, plan.epoch) != (schedule, epoch):
            plan = self._last_plan = schedule.plan(epoch)
        return plan._replace(steps=plan.steps[steps])

    def _finish(self, batch: Batch) -> Batch:
        views, labels, ids = batch
        images = tuple(views) if self._program.gives_tuples else views[0]
        if (transform := self._arguments["transform"]) is not None:
            is_first, self._has_checked_transform = not self._has_checked_transform, True
            images = (
                transform_check.checked_call(transform, images) if is_first else transform(images)
            )
        return (images, labels, ids) if self._arguments["with_ids"] else (images, labels)

    # cifarkit.torch overrides these two methods, as well as `_set_up` and `_settings`.

    def _schedule(self) -> Schedule:
        return self._given

    def _batches(self, plan: Plan) -> Generator[Batch, None, None]:
        """Yields the list of views, the labels and the ids of each of the plan's steps."""
        return self._host.batches(plan)
