"""Defines `Loader`. A batch is a pure function of dataset, settings, seed, epoch and step."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from cifarkit._batches.loader import ranks, state
from cifarkit._batches.loader.arguments import (
    refuse_assignment,
    refuse_dataloader_arguments,
    refusing_dataloader_arguments,
)
from cifarkit._batches.loader.batch_transform import apply_unless_clipping, check_batch_transform
from cifarkit._batches.loader.cursor import Cursor
from cifarkit._batches.loader.host import HostBuilder
from cifarkit._batches.loader.order import AnySampler, Order
from cifarkit._batches.loader.peers import Peers
from cifarkit._batches.loader.plan import Plan, Schedule
from cifarkit._batches.loader.seed import DRAWN_SEED_LIMIT, Seed
from cifarkit._batches.loader.state import Position
from cifarkit._batches.transforms.builtin.augment import Augment, as_transforms
from cifarkit._batches.transforms.pipeline import Pipeline
from cifarkit._batches.transforms.translate import translate_augment
from cifarkit._core.arguments import check_bool, check_int
from cifarkit._core.building import have_same_images
from cifarkit._core.dataset import Dataset, check_dataset
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.pixels import DTYPES, Conversion, Layout, Normalization
from cifarkit._stored.erasing import upgrade_erasing_state
from cifarkit._stored.loaders import upgrade_pickle

Batch = tuple[Any, ...]  # Arrays, or tensors, or what `transform` returns.


class Loader:
    """Iterates over `(images, labels)` batches, which you may keep and write to.

    Every loop over it is a new epoch, even after a `break`. An epoch starts with its first batch.

    >>> loader = cifarkit.Loader(train, 128, shuffle=True, normalize="standard")
    >>> images, labels = next(iter(loader))
    >>> images.shape, labels.shape
    ((128, 3, 32, 32), (128,))

    Args:
        dataset: the images and labels.
        batch_size: images in a batch, on each rank. The last one may be shorter.
        shuffle: a new order in each epoch.
        sampler: decides the order instead. It is one of `cifarkit.samplers`, or a function from the
            epoch to indices into the dataset.
        steps: makes an epoch this many full batches. They are cut from one endless chain of passes
            over the dataset, which goes on across epochs.
        seed: decides the order and the augmentation, together with the epoch. By default a loader
            that needs one draws it from NumPy's global RNG. Ranks must share it.
        augment: an `Augment`, or one or more transforms from `cifarkit.transforms` or torchvision.
            With `Views` the images are a tuple, and with mixing the labels are soft.
        normalize: as for `Dataset.arrays`.
        layout: as for `Dataset.arrays`. By default "NCHW", or what Keras expects in
            `cifarkit.keras.dataset`.
        dtype: as for `Dataset.arrays`. By default "float32", or "uint8" if `augment` ends in uint8
            tensors, as it does with torchvision's `PILToTensor`.
        drop_last: leave out a short last batch.
        pad_last: fill it up with black images, whose label is -100 and whose id is -1.
        with_ids: batches are `(images, labels, ids)`. `Dataset.select_ids` takes those ids.
        rank, world_size: this loader takes every `world_size`-th image of each global batch.
        threads: how many threads build batches, yours included. With more than 1, they work ahead.
            By default one for each core, up to 4. The batches are the same either way.
        transform: takes each batch's images and returns new ones. It runs in your thread, **after
            normalising**. torchvision's transforms belong in `augment`.
    """

    _DTYPES: ClassVar[tuple[str, ...]] = DTYPES
    # The attributes that are not pickled as they are: those that `_set_up` derives from the
    # arguments, and the objects whose content `__getstate__` stores.
    _DERIVED: ClassVar[set[str]] = {
        *("_dataset", "_order", "_latest_schedule", "_conversion", "_pipeline", "_host"),
        *("_cursor", "_seed"),
    }
    _latest_schedule: Schedule
    _augment_ends_in_uint8 = False
    _must_check_transform = False  # Whether the next batch is the first for a new `transform`.

    @refusing_dataloader_arguments
    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        augment: object = None,
        normalize: Normalization = None,
        layout: Layout | None = None,
        dtype: DTypeLike | None = None,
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
        """Sets up a new loader. `kept` names the arguments that `replace` has not changed."""
        self._arguments, self._cursor = arguments, Cursor()
        if "seed" not in kept:
            self._seed = Seed()
        if "augment" not in kept:
            # Only the translation is kept, which no later edit of the caller's list can reach.
            augment, self._augment_ends_in_uint8 = translate_augment(arguments["augment"])
            self._arguments = arguments | {"augment": augment}
        self._set_up(self._arguments)
        # A new `Schedule` checks the ranks.
        self._latest_schedule = replace(self._latest_schedule, **self._ranks())
        if "transform" not in kept or "batch_size" not in kept:
            self._must_check_transform = True
            check_batch_transform(arguments["transform"], self.batch_size)
        if self._seed.value is None and self._needs_seed:
            self._draw_seed()

    def _set_up(self, arguments: dict[str, Any]) -> None:
        """Builds the loader's parts. It checks no device or rank, so a pickle opens anywhere."""
        given = SimpleNamespace(**arguments)
        dataset = self._dataset = check_dataset(given.dataset)
        shuffle = check_bool("shuffle", given.shuffle)
        if given.seed is not None:
            self._seed = Seed(check_int("seed", given.seed, 0, MAX_FIELD))
        normalizes = given.normalize is not None
        default_dtype = "uint8" if self._augment_ends_in_uint8 and not normalizes else "float32"
        dtype = default_dtype if given.dtype is None else given.dtype
        layout: Layout = "NCHW" if given.layout is None else given.layout
        entry = dataset._storage.entry
        self._conversion = Conversion(layout, dtype, given.normalize, entry, self._DTYPES)
        check_bool("with_ids", given.with_ids)
        threads = None if given.threads is None else check_int("threads", given.threads, 1)
        transforms = given.augment
        if isinstance(transforms, Augment):
            transforms = as_transforms(transforms, scheme_1=given.sampler is None)
        self._pipeline = Pipeline(transforms, self._conversion, normalizes)
        self._order = Order(dataset, shuffle, given.sampler, bool(self._pipeline.mixers))
        self._latest_schedule = Schedule(  # `_schedule` puts in the seed and the ranks.
            pass_length=self._order.pass_length,
            batch_size=given.batch_size,
            shuffle=shuffle,
            drop_last=given.drop_last,
            pad_last=given.pad_last,
            chained_steps=given.steps,
        )
        self._host = HostBuilder(dataset, self._pipeline, threads)

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._latest_schedule.batch_size

    @property
    def seed(self) -> int | None:
        """Returns the seed in use, or None if none was given and the loader needs none."""
        self._agree_on_seed()
        return self._seed.value if self._needs_seed else self._arguments["seed"]

    def __len__(self) -> int:
        """Returns the number of batches in an epoch, which is the same on every rank.

        If a function gives epochs of several lengths, it is that of the latest started or set.
        """
        return self._schedule_of(self._cursor.current_epoch).steps

    def __iter__(self) -> Iterator[Batch]:
        # A generator, so a bare iter() uses up no epoch. Trainers call it as a test.
        epoch, first, saved_batch_size = self._cursor.next_loop
        self._check_ranks()
        self._agree_on_seed()
        if self._order.may_vary:
            self._order.clear_cache()
        plan = self._plan(epoch, slice(first, None))
        schedule, size = plan.schedule, plan.schedule.global_batch_size
        if first:
            state.check_same({"global_batch_size": saved_batch_size}, {"global_batch_size": size})
        schedule.refuse_dropping_everything()
        peers = Peers(self._settings()) if ranks.can_reach(schedule.world_size) else None
        if peers:
            peers.announce_epoch()
        loop = self._cursor.start_loop(size)
        for step, batch in enumerate(self._batches(plan), first + 1):
            if peers and (self._order.is_random or schedule.chained_steps):
                seed = schedule.seed if self._order.is_seeded else 0
                peers.check_order(seed, epoch, step, is_last=step == plan.steps.stop)
            batch = self._finish(batch)
            self._cursor.give_batch(Position(epoch, step, size), plan.steps, loop)
            yield batch
        self._cursor.end_loop(plan.steps)
        if peers and self._arguments["world_size"] is None:
            peers.check_others_iterate()

    def batch(self, epoch: int, step: int) -> Batch:
        """Returns the batch at that step of that epoch. The position of the loader stays.

        Args:
            epoch: the number of the epoch, from 0.
            step: the number of the batch within that epoch, from 0.
        """
        self._check_ranks()
        self._agree_on_seed()
        plan = self._plan(check_int("epoch", epoch, 0, MAX_FIELD), slice(None))
        if not plan.steps:
            raise ValueError(
                f"too few images for a batch of {self.batch_size:,} from {self._dataset!r}"
            )
        step = check_int("step", step, 0, len(plan.steps) - 1)
        (batch,) = self._batches(plan._replace(steps=range(step, step + 1)))
        return self._finish(batch)

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next loop. If it is a loaded state's epoch, the step is kept.

        Args:
            epoch: the number of the epoch, from 0.
        """
        epoch = check_int("epoch", epoch, 0, MAX_FIELD)
        if self._is_random and self._cursor.would_repeat(epoch):
            raise ValueError(
                f"set_epoch({epoch}) would repeat batches: every loop over a loader is an epoch, "
                f"and this one has run several since set_epoch({epoch - 1}). To cycle a short "
                "loader, pass steps= with the number of batches that an epoch needs. For an extra "
                f"loop, such as an evaluation, call set_epoch({epoch - 1}) again before it"
            )
        self._cursor.set_epoch(epoch)

    def state_dict(self) -> state.State:
        """Returns the settings and the position after your last batch, as values for JSON."""
        self._agree_on_seed()
        position = self._cursor.reached._asdict()
        return self._settings() | {key: each for key, each in position.items() if each is not None}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next loop continue from the state. Other data or settings are a ValueError.

        A loader that was given no `seed` takes the state's.

        Args:
            state_dict: what `state_dict()` returned, perhaps after a trip through JSON.
        """
        saved, settings = state.in_current_format(state_dict), self._settings()
        saved = upgrade_erasing_state(saved, self._arguments["augment"], self._conversion)
        if self._arguments["seed"] is None:
            settings["seed"] = check_int("seed", saved.get("seed", 0), 0, MAX_FIELD)
        position = state.read_position(saved, settings, lambda n: self._schedule_of(n).steps)
        self._cursor.load(position)
        self._seed = Seed(settings["seed"])

    def replace(self, **changes: Any) -> Self:
        """Returns a loader with these arguments changed, at the position that `state_dict` gives.

        In mid-epoch, it skips as many images of its own order as this one has given. With a
        dataset of other images, it restarts that epoch. It keeps the seed, even one that was drawn.

        Args:
            **changes: new values for any of the loader's arguments, such as `batch_size=256`.
        """
        refuse_dataloader_arguments(changes, self._arguments)
        if unknown := [name for name in changes if name not in self._arguments]:
            raise TypeError(f"replace() takes the loader's arguments, and not {unknown[0]!r}")
        other = object.__new__(type(self))
        vars(other).update(self._own_attributes())
        if ranks.can_reach(self._schedule().world_size):
            self._agree_on_seed()
        other._seed = Seed(self._seed.value, self._seed.is_final) if self._needs_seed else Seed()
        other._create(self._arguments | changes, kept=self._arguments.keys() - changes)
        has_same_images = have_same_images(self._dataset, other._dataset)
        old, new = self._schedule(), other._schedule()
        other._cursor = self._cursor.for_replacement(
            self._schedule_of,
            other._schedule_of,
            has_same_images=has_same_images,
            has_same_schedule=new == old,
        )
        is_behind = other._cursor.reached.epoch > 0 and new.starts_behind(old)
        if is_behind and has_same_images and other._needs_seed:
            if other._arguments["seed"] is not None:
                raise ValueError(
                    "the new loader would repeat batches that this one has given, because with "
                    "steps= a shorter epoch starts earlier in the data: pass a new seed= as well"
                )
            other._draw_seed()
        return other

    def __setattr__(self, name: str, value: object) -> None:
        # A subclass may keep an argument under its own name, or use the name in its own __iter__.
        arguments = vars(self).get("_arguments")
        is_unchanged = arguments and name in arguments and value is arguments[name]
        if arguments and not is_unchanged and type(self).__iter__ is Loader.__iter__:
            refuse_assignment(name, arguments)
        super().__setattr__(name, value)

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "a cifarkit loader takes the place of a DataLoader, and does not go inside one: "
            "iterate over it, or call batch(epoch, step)"
        )

    def __repr__(self) -> str:
        return f"<Loader: {len(self):,} batches of {self.batch_size:,} from {self._dataset!r}>"

    def __getstate__(self) -> dict[str, Any]:
        seed = self._seed.value, self._seed.is_final
        return self._own_attributes() | {"_cursor": self._cursor.to_pickle(), "_seed": seed}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled := upgrade_pickle(pickled))
        self._cursor, self._seed = Cursor.from_pickle(pickled["_cursor"]), Seed(*pickled["_seed"])
        # A `Shift` in a pipeline is pickled as an `Augment`, which has to be translated again.
        augment, _ = translate_augment(self._arguments["augment"])
        self._arguments = self._arguments | {"augment": augment}
        self._set_up(self._arguments)

    def _own_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._DERIVED}

    @property
    def _needs_seed(self) -> bool:
        return self._order.is_seeded or self._pipeline.is_random

    @property
    def _is_random(self) -> bool:
        """Returns whether one epoch may differ from another."""
        return self._order.is_random or self._pipeline.is_random

    def _draw_seed(self) -> None:
        self._seed = Seed(self._random_below(DRAWN_SEED_LIMIT), is_final=False)
        self._seed.offer(self._schedule().world_size, self._settings)

    def _agree_on_seed(self) -> None:
        if not self._seed.is_final:
            self._seed.agree(self._schedule().world_size, self._settings)

    def _settings(self) -> state.State:
        decisive = self._schedule(), self._order, self._arguments["augment"], self._conversion
        return state.describe_settings(self._dataset, *decisive)

    def _schedule_of(self, epoch: int) -> Schedule:
        return self._plan(epoch, slice(0)).schedule if self._order.may_vary else self._schedule()

    def _plan(self, epoch: int, steps: slice) -> Plan:
        plan = self._schedule().plan(epoch, self._order)
        return plan._replace(steps=plan.steps[steps])

    def _schedule(self) -> Schedule:
        """Returns the schedule with the present seed and ranks, both of which can change."""
        present = {"seed": self._seed.value or 0, **self._ranks()}
        if not present.items() <= vars(self._latest_schedule).items():
            self._latest_schedule = replace(self._latest_schedule, **present)
        return self._latest_schedule

    def _finish(self, batch: Batch) -> Batch:
        views, labels, ids = batch
        images = tuple(views) if self._pipeline.gives_tuples else views[0]
        transform = self._arguments["transform"]
        if transform is not None and self._must_check_transform:
            images, self._must_check_transform = apply_unless_clipping(transform, images), False
        elif transform is not None:
            images = transform(images)
        return (images, labels, ids) if self._arguments["with_ids"] else (images, labels)

    # cifarkit.torch replaces the rest, and extends `_create`, `_set_up` and `_settings`.

    def _ranks(self) -> dict[str, Any]:
        """Returns `rank` and `world_size`, with defaults for what was not given."""
        rank, world_size = self._arguments["rank"], self._arguments["world_size"]
        return {"rank": rank, "world_size": 1 if world_size is None else world_size}

    def _random_below(self, limit: int) -> int:
        return int(np.random.randint(limit, dtype=np.int64))

    def _check_ranks(self) -> None:
        """Raises ValueError unless it is clear how the ranks, if any, are to share the images."""
        if self._arguments["world_size"] is None and (count := ranks.count()) > 1:
            raise ValueError(
                f"each of the {count} ranks would get the same images from this loader. Pass rank= "
                "and world_size= to divide them, or world_size=1 if every rank is to get them all"
            )

    def _batches(self, plan: Plan) -> Iterator[Batch]:
        """Yields the list of views, the labels and the ids of each of the plan's steps."""
        return self._host.batches(plan)
