"""The loader, whose batches are a pure function of dataset, settings, seed, epoch and step."""

from collections.abc import Callable, Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, Self

from numpy.typing import DTypeLike

from cifarkit._batching import habits, pickles, state
from cifarkit._batching.arguments import answering, check_seed, refuse_foreign
from cifarkit._batching.cursor import Cursor
from cifarkit._batching.host import HostBuilder
from cifarkit._batching.mistakes import Warner
from cifarkit._batching.order import AnySampler, Order
from cifarkit._batching.plan import Plan, Schedule
from cifarkit._batching.state import Position
from cifarkit._core.arguments import check_bool, check_int
from cifarkit._core.dataset import Dataset, check_dataset, same_rows
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.pixels import DTYPES, Conversion, Layout, Normalize, Preset
from cifarkit._transforms.pipeline import Pipeline, UnclearScaleError
from cifarkit._transforms.steps.augment import Augment, as_steps
from cifarkit._transforms.stored_erasing import upgraded_state, upgraded_steps
from cifarkit._transforms.translate import translated

Batch = tuple[Any, ...]  # Arrays, or tensors, or what `transform` returns.


class Loader:
    """Iterates over `(images, labels)` batches, each of which is the caller's own.

    Every pass is a new epoch, even after a `break`. A pass begins with its first batch.

    >>> loader = cifarkit.Loader(train, 128, shuffle=True, normalize="standard")
    >>> images, labels = next(iter(loader))
    >>> images.shape, labels.shape
    ((128, 3, 32, 32), (128,))

    Args:
        dataset: the rows to draw from.
        batch_size: rows in a batch, on each rank. The last one may be shorter.
        shuffle: a new order in each epoch.
        sampler: decides the order instead. It is one of `cifarkit.samplers`, or a function from the
            epoch to positions in the dataset.
        steps: makes an epoch this many full batches. They are cut from one endless chain of passes
            over the rows, which goes on across epochs.
        seed: decides the order and the augmentation, together with the epoch. Ranks must share it.
        augment: an `Augment`, or one or more steps from `cifarkit.transforms` or torchvision.
            With `Views` the images are a tuple, and with mixing the labels are soft.
        normalize, layout, dtype: as for `Dataset.arrays`.
        drop_last: leave out a short last batch.
        pad_last: fill it up with black images, whose label is -100 and whose id is -1.
        with_ids: batches are `(images, labels, ids)`. `Dataset.select_ids` takes those ids.
        rank, world_size: this loader takes every `world_size`-th row of each global batch.
        threads: how many build batches, yours included. With more than 1 they work ahead of you.
            None chooses. The batches are the same either way.
        transform: takes each batch's images and returns new ones. It runs in your thread, **after
            normalising**. torchvision's transforms belong in `augment`.
    """

    _DTYPES: ClassVar[tuple[str, ...]] = DTYPES
    # The attributes that `_set_up` derives from the arguments, and the cursor. No pickle has them.
    _DERIVED: ClassVar[set[str]] = {
        *("_dataset", "_order", "_base_schedule", "_conversion", "_pipeline", "_host", "_warner"),
        "_cursor",
    }

    @answering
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
        world_size: int | None = None,
        threads: int | None = None,
        transform: Callable[[Any], Any] | None = None,
        sampler: AnySampler | None = None,
        steps: int | None = None,
    ) -> None:
        self._create({name: value for name, value in locals().items() if name != "self"})

    def _create(self, arguments: dict[str, Any], kept: Collection[str] = ()) -> None:
        """Sets up a loader that is no pickle's. The one that it replaces has warned of `kept`."""
        self._cursor = Cursor()
        self._set_up(arguments)
        if len(self._dataset):  # An empty one is warned of only if it is used.
            self._warner.check_length(self._schedule())
        if "augment" not in kept:
            is_plain = arguments["normalize"] is None and self._conversion.type_name == "float32"
            habits.check_augment(self._warner, arguments["augment"], has_default_values=is_plain)
        if "transform" not in kept and self.batch_size > 1:
            habits.check_transform(self._warner, arguments["transform"])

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
        shuffle = check_bool("shuffle", given.shuffle)
        seed = check_seed(given.seed)
        self._conversion = Conversion(
            given.layout, given.dtype, given.normalize, self._dataset._block.entry, self._DTYPES
        )
        check_bool("with_ids", given.with_ids)
        threads = None if given.threads is None else check_int("threads", given.threads, 1)
        if isinstance(augment, Augment):
            augment = as_steps(augment, scheme_1=given.sampler is None)
        self._pipeline = Pipeline(augment, self._conversion, normalizes=given.normalize is not None)
        self._order = Order(
            self._dataset, shuffle, given.sampler, seed, bool(self._pipeline.mixers)
        )
        self._base_schedule = Schedule(
            *(self._order.rows, given.batch_size, shuffle, seed, given.drop_last, given.pad_last),
            *(given.rank, 1 if given.world_size is None else given.world_size, given.steps),
        )
        self._host = HostBuilder(self._dataset, self._pipeline, threads)
        self._warner = Warner()

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._base_schedule.batch_size

    def __len__(self) -> int:
        """Returns the number of batches in an epoch, which is the same on every rank.

        If a function gives epochs of several lengths, it is that of the latest begun or chosen.
        """
        return self._schedule_of(self._cursor.current_epoch).steps

    def __iter__(self) -> Iterator[Batch]:
        # A generator, so a bare iter() uses up no epoch. Trainers call it to see if they can.
        epoch, first, counted_in = self._cursor.next_pass
        size = self._schedule().global_batch_size
        if first:
            state.refuse_other({"global_batch_size": counted_in}, {"global_batch_size": size})
        self._warner.check_taken(self._cursor.given.step)
        if self._order.may_vary:
            self._order.forget()
        plan = self._plan(epoch, slice(first, None))
        self._warn_before_pass(plan)
        this_pass = self._cursor.begin(size)
        for step, batch in enumerate(self._batches(plan), first + 1):
            batch = self._finish(batch)
            self._cursor.give(Position(epoch, step, size), plan.steps, this_pass)
            yield batch
        self._cursor.end(plan.steps)

    def batch(self, epoch: int, step: int) -> Batch:
        """Returns the batch that a pass gives at that step of that epoch, and disturbs no pass."""
        plan = self._plan(check_int("epoch", epoch, 0, MAX_FIELD), slice(None))
        if not plan.steps:
            raise ValueError(f"there is no batch of {self.batch_size:,} in {self._dataset!r}")
        step = check_int("step", step, 0, len(plan.steps) - 1)
        (batch,) = self._batches(plan._replace(steps=range(step, step + 1)))
        return self._finish(batch)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. If it is that of a loaded state, the step is kept."""
        epoch = check_int("epoch", epoch, 0, MAX_FIELD)
        cursor, is_random = self._cursor, self._order.is_random or self._pipeline.is_random
        if is_random and cursor.chosen_epoch == epoch - 1 and cursor.next_pass.epoch > epoch:
            self._warner.rewound(epoch, cursor.next_pass.epoch)
        self._warner.check_taken(cursor.given.step)
        cursor.choose(epoch)

    def state_dict(self) -> state.State:
        """Returns the place after the last batch that you were given, and the settings, as JSON."""
        position = self._cursor.reached._asdict()
        return self._settings() | {key: each for key, each in position.items() if each is not None}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass continue from there. Other data or settings are a ValueError."""
        state_dict = upgraded_state(state_dict, self._arguments["augment"], self._conversion)
        loaded = state.position(state_dict, self._settings(), lambda e: self._schedule_of(e).steps)
        self._cursor.load(loaded)

    def replace(self, **changes: Any) -> Self:
        """Returns a loader with these arguments changed, at the position that `state_dict` gives.

        In mid-epoch, it goes on after as many rows of its own order as this one has given. With a
        dataset of other rows, it starts that epoch.
        """
        refuse_foreign(changes, self._arguments)
        if unknown := [name for name in changes if name not in self._arguments]:
            raise TypeError(f"replace() takes the loader's arguments, and not {unknown[0]!r}")
        other = object.__new__(type(self))
        vars(other).update(self._own_attributes())
        other._create(self._arguments | changes, kept=self._arguments.keys() - changes)
        place = self._same_place_in(other)
        is_last = place.step > 0 and place.step == other._schedule_of(place.epoch).steps
        is_alike = other._schedule() == self._schedule()
        other._cursor = self._cursor.carried_to(place, is_last=is_last, is_alike=is_alike)
        if place.epoch:
            other._warner.check_chain(self._schedule(), other._schedule())
        return other

    def __setattr__(self, name: str, value: object) -> None:
        if name[0] != "_" and "_warner" in vars(self):
            member = getattr(type(self), name, None)
            if name in self._arguments and isinstance(member, property) and not member.fset:
                raise AttributeError(f"use loader = loader.replace({name}=...) to change {name}")
            given = self._arguments | {"batch_sampler": None}
            if name in given and value is not given[name]:
                self._warner.assigned(name)
        super().__setattr__(name, value)

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "a cifarkit loader takes the place of a DataLoader, and does not go inside one: "
            "iterate over it, or call batch(epoch, step)"
        )

    def __repr__(self) -> str:
        return f"<Loader: {len(self):,} batches of {self.batch_size:,} from {self._dataset!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return self._own_attributes() | self._cursor.pickled()

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled if "_arguments" in pickled else pickles.upgraded(pickled))
        self._cursor = Cursor.taken_from(vars(self))
        try:
            self._set_up(arguments := self._arguments)
        except UnclearScaleError:
            # Commit 495462c pickled only the parts of the position that it had assigned.
            is_earlier = not Cursor.is_at_end_of(pickled)
            steps = upgraded_steps(
                arguments["augment"], self._conversion, is_earlier_release=is_earlier
            )
            self._set_up(arguments | {"augment": steps})

    def _own_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._DERIVED}

    def _same_place_in(self, other: "Loader") -> Position:
        """Returns this loader's position, counted in the other's batches."""
        epoch, step, size = self._cursor.reached
        if not (step and size and same_rows(self._dataset, other._dataset)):
            return Position(epoch, 0)
        old, new = self._schedule_of(epoch), other._schedule_of(epoch)
        steps, rest = divmod(step * size, new.global_batch_size)
        if (step, size) == (old.steps, old.global_batch_size):
            steps = new.steps
        elif rest or steps > new.steps:
            raise ValueError(
                f"this loader has given {step * size:,} rows of epoch {epoch}, and no batch of "
                "the new one starts there: call set_epoch() first, to begin an epoch"
            )
        return Position(epoch, steps, new.global_batch_size)

    def _settings(self) -> state.State:
        decisive = self._schedule(), self._order, self._arguments["augment"], self._conversion
        return state.settings(self._dataset, *decisive)

    def _schedule_of(self, epoch: int) -> Schedule:
        return self._plan(epoch, slice(0)).schedule if self._order.may_vary else self._schedule()

    def _plan(self, epoch: int, steps: slice) -> Plan:
        plan = self._schedule().plan(epoch, self._order)
        return plan._replace(steps=plan.steps[steps])

    def _warn_before_pass(self, plan: Plan) -> None:
        self._warner.check_length(plan.schedule)
        if self._arguments["world_size"] is None and plan.schedule.world_size == 1:
            self._warner.check_alone()
        if plan.schedule.world_size > 1 and self._order.is_seeded:
            self._warner.check_seed(plan.schedule, self._settings)

    def _finish(self, batch: Batch) -> Batch:
        views, labels, ids = batch
        images = tuple(views) if self._pipeline.gives_tuples else views[0]
        if (transform := self._arguments["transform"]) is not None:
            images = self._warner.transformed(transform, images)
        return (images, labels, ids) if self._arguments["with_ids"] else (images, labels)

    # cifarkit.torch overrides these two methods, as well as `_create`, `_set_up` and `_settings`.

    def _schedule(self) -> Schedule:
        return self._base_schedule

    def _batches(self, plan: Plan) -> Iterator[Batch]:
        """Yields the list of views, the labels and the ids of each of the plan's steps."""
        return self._host.batches(plan)
