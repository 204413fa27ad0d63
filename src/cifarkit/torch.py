"""Gives batches as PyTorch tensors: from a `Loader`, or from a dataset for a `DataLoader`."""

import operator
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("cifarkit.torch needs PyTorch: pip install torch")
    raise

from cifarkit._batches.loader import loader, ranks, state
from cifarkit._batches.loader.arguments import refusing_dataloader_arguments
from cifarkit._batches.loader.device import check_device
from cifarkit._batches.loader.items import ItemBuilder
from cifarkit._batches.loader.order import AnySampler
from cifarkit._batches.loader.plan import Plan, Schedule
from cifarkit._batches.loader.tensors import Route, TensorBuilder
from cifarkit._batches.transforms.builtin.augment import Augment
from cifarkit._core.arguments import check_bool
from cifarkit._core.dataset import TORCHVISION_FIELDS, Dataset
from cifarkit._core.pixels import DTYPES, Layout, Normalization

__all__ = ["AugmentedDataset", "Loader"]

_ITEM_SETTINGS = {"augment", "normalize", "layout", "dtype", "with_ids", "keys", "labels"}
_ITEM_SETTINGS |= {*TORCHVISION_FIELDS}

try:
    torch.from_numpy(np.empty(0))
except RuntimeError as error:
    raise ImportError(
        f"torch {torch.__version__} cannot work with NumPy {np.__version__}. Run "
        "`pip install 'torch>=2.3'`, or keep this torch and run `pip install 'numpy<2'`."
    ) from error


class Loader(loader.Loader):
    """Gives `cifarkit.Loader`'s batches as tensors. It takes the place of a `DataLoader`.

    >>> images, labels = next(iter(cifarkit.torch.Loader(train, 128, dtype=torch.bfloat16)))
    >>> images.dtype
    torch.bfloat16

    Args:
        dataset, batch_size, shuffle, sampler, steps, augment, normalize, layout, drop_last,
            pad_last, with_ids, threads: as for `cifarkit.Loader`.
        seed: by default drawn from torch's global RNG, so `torch.manual_seed` decides it. In a
            `torch.distributed` group, all ranks take rank 0's.
        dtype: also "bfloat16", or a `torch.dtype`.
        rank, world_size: by default those of `torch.distributed`. They are looked up for each
            epoch, so the loader may be older than the process group.
        device: where the tensors are. An NVIDIA GPU gets the uint8 images once, and builds the
            batches itself, unless CIFARKIT_GPU_KERNEL is 0. `route` tells whether it does.
        channels_last: (N, 3, H, W) in `torch.channels_last` memory format.
        transform: takes and returns tensors on that device.
    """

    _DTYPES = (*DTYPES, "bfloat16")
    _DERIVED = loader.Loader._DERIVED | {"_channels_last", "_tensors"}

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
        dtype: DTypeLike | torch.dtype | None = None,
        drop_last: bool = False,
        pad_last: bool = False,
        with_ids: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        transform: Callable[[Any], Any] | None = None,
        device: str | int | torch.device | None = "cpu",
        channels_last: bool = False,
        sampler: AnySampler | None = None,
        steps: int | None = None,
    ) -> None:
        self._create({name: value for name, value in locals().items() if name != "self"})

    def _create(self, arguments: dict[str, Any], kept: Collection[str] = ()) -> None:
        device = "cpu" if arguments["device"] is None else arguments["device"]
        super()._create(arguments | {"device": check_device(device, arguments["dtype"])}, kept)

    def _set_up(self, arguments: dict[str, Any]) -> None:
        layout, dtype = arguments["layout"], arguments["dtype"]
        self._channels_last = check_bool("channels_last", arguments["channels_last"])
        if self._channels_last and layout not in (None, "NCHW"):
            raise ValueError(
                f"channels_last keeps the shape of layout='NCHW': leave out layout={layout!r}"
            )
        dtype = str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else dtype
        layout = "NHWC" if self._channels_last else layout
        super()._set_up(arguments | {"layout": layout, "dtype": dtype})
        self._tensors = TensorBuilder(self._host, arguments["device"])

    @property
    def route(self) -> Route:
        """Tells where the batches are built, as `built_on` ("host" or "device") and `reason`."""
        return self._tensors.route()

    batch_sampler = None  # Lightning expects one wherever there is a `sampler`.
    num_workers = 0  # It starts no processes.

    @property
    def drop_last(self) -> bool:
        return self._latest_schedule.drop_last

    @property
    def sampler(self) -> "_SamplerFacade":
        """Returns an object with `set_epoch(n)`. Its length is this rank's images in an epoch."""
        return _SamplerFacade(self)

    def _settings(self) -> state.State:
        # The memory format changes no value, so a run may resume in another.
        return super()._settings() | ({"layout": "NCHW"} if self._channels_last else {})

    def _ranks(self) -> dict[str, Any]:
        """Fills in what was not given. `world_size=1` alone is enough to get all of the images."""
        rank, world_size = self._arguments["rank"], self._arguments["world_size"]
        dist = ranks.torch_distributed()
        if world_size is None:
            world_size = dist.get_world_size() if dist else 1
        if rank is None:
            rank = dist.get_rank() if dist and world_size != 1 else 0
        return {"rank": rank, "world_size": world_size}

    def _random_below(self, limit: int) -> int:
        return int(torch.randint(limit, (), device="cpu"))

    def _check_ranks(self) -> None:
        rank, world_size = self._arguments["rank"], self._arguments["world_size"]
        if world_size is not None:
            if rank is None and world_size > 1 and not ranks.torch_distributed():
                raise ValueError(
                    f"world_size={world_size} needs rank=, or a torch.distributed group"
                )
        elif ranks.torch_distributed():
            self._check_default_sharing(self._schedule())
        else:
            super()._check_ranks()

    def _check_default_sharing(self, schedule: Schedule) -> None:
        """Refuses the cases in which dividing the images among the group would be a surprise."""
        if (count := schedule.world_size) == 1:
            return
        if ranks.uses_accelerate():
            raise ValueError(
                f"Accelerate cannot tell that this loader divides its images among the {count} "
                f"ranks, so a prepared scheduler would run {count} times too fast. Prepare a "
                "DataLoader over a cifarkit.torch.AugmentedDataset instead. Or pass "
                f"world_size={count}, and prepare neither the loader nor the scheduler"
            )
        is_for_training = self._order.is_random or schedule.drop_last or schedule.chained_steps
        if not (is_for_training or schedule.pad_last):
            raise ValueError(
                f"this process is one of {count} ranks, so say which images it is to get. Pass "
                "world_size=1 for all of them, as from a DataLoader. Or pass pad_last=True for "
                "this rank's share, and add up the results of all ranks"
            )

    def _batches(self, plan: Plan) -> Iterator[loader.Batch]:
        batches = self._tensors.batches(plan)
        return map(_with_channels_first, batches) if self._channels_last else batches


def _with_channels_first(batch: loader.Batch) -> loader.Batch:
    """Gives NHWC images the shape NCHW, and leaves their memory as it is."""
    views, labels, ids = batch
    return [view.permute(0, 3, 1, 2) for view in views], labels, ids


class _SamplerFacade:
    """Offers what Lightning and most distributed scripts use of a `DataLoader`'s sampler."""

    def __init__(self, of: Loader) -> None:
        self._loader = of

    def set_epoch(self, epoch: int) -> None:
        before = len(self._loader)
        self._loader.set_epoch(epoch)
        uses_lightning = "lightning.pytorch" in sys.modules or "pytorch_lightning" in sys.modules
        if uses_lightning and len(self._loader) > before:
            raise ValueError(
                f"epoch {epoch} has {len(self._loader):,} batches, and Lightning would stop after "
                f"{before:,}. Give all epochs one length. Or pass the Trainer "
                "reload_dataloaders_every_n_epochs=1, and call loader.set_epoch(self.current_epoch)"
                " in train_dataloader(). In a loop of your own, call loader.set_epoch"
            )

    def __len__(self) -> int:
        schedule = self._loader._schedule_of(self._loader._cursor.current_epoch)
        return len(range(schedule.rank, schedule.length, schedule.world_size))


class AugmentedDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """A map-style dataset, for trainers that need a real `DataLoader`.

    Items are `(image, label)`. Each owns its memory, and takes a few microseconds even if it is
    asked for alone. The random numbers come from torch's RNG, so `manual_seed` and worker seeds
    decide them. With MixUp or CutMix, an image's partner is the previous one of its batch. An item
    that is fetched alone, as it is inside a `ConcatDataset`, gets a random partner.

    >>> items = AugmentedDataset(train, augment=cifarkit.Augment(shift=4, flip=True))
    >>> images, labels = next(iter(torch.utils.data.DataLoader(items, 128)))

    Args:
        dataset, augment, normalize, layout, dtype, with_ids: as for `Loader`.
        keys: makes items dicts with these keys, such as ("pixel_values", "labels").
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        augment: object = None,
        normalize: Normalization = None,
        layout: Layout = "NCHW",
        dtype: DTypeLike | torch.dtype | None = None,
        with_ids: bool = False,
        keys: Sequence[str] | None = None,
    ) -> None:
        if isinstance(augment, Augment) and augment != Augment():
            augment = [augment]  # In a list, it augments each copy of a repeated image anew.
        options = {"normalize": normalize, "layout": layout, "dtype": dtype, "with_ids": with_ids}
        options |= {"seed": 0, "world_size": 1, "threads": 1}  # Each request brings its own seed.
        self._loader = Loader(dataset, 1, augment=augment, **options)  # type: ignore[arg-type]
        if self._loader._pipeline.alternates:
            raise ValueError("flip='alternate' needs the epochs of a Loader: use flip=True here")
        names = tuple(keys) if isinstance(keys, tuple | list) else ()
        if keys is not None and not len(names) == len(set(names)) == 2 + with_ids:
            wanted = "the image, the label and the id" if with_ids else "the image and the label"
            raise ValueError(f"keys must be different names for {wanted}, not {keys!r}")
        self._keys = names

    @property
    def dataset(self) -> Dataset:
        return self._loader.dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: SupportsIndex) -> Any:
        if isinstance(index, slice | list):
            raise TypeError(
                "an AugmentedDataset takes one index: give a DataLoader batch_size= or "
                "batch_sampler=, and choose images with Subset"
            )
        item = self._builder.one(operator.index(index), self)
        return dict(zip(self._keys, item, strict=True)) if self._keys else item

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        if type(self).__getitem__ is not AugmentedDataset.__getitem__:  # A subclass has its own.
            return [self[index] for index in indices]
        items = self._builder.several([*map(operator.index, indices)])
        return [dict(zip(self._keys, item, strict=True)) for item in items] if self._keys else items

    @cached_property
    def _builder(self) -> ItemBuilder:
        return ItemBuilder(self._loader)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_builder"}

    def __setattr__(self, name: str, value: object) -> None:
        # A subclass may use these names in a __getitem__ of its own.
        is_plain = type(self).__getitem__ is AugmentedDataset.__getitem__
        if is_plain and name in _ITEM_SETTINGS and "_loader" in vars(self):
            raise AttributeError(
                f"assigning to an AugmentedDataset's {name} would have no effect: make a new "
                "AugmentedDataset with other arguments, or from dataset.with_labels(labels)"
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<AugmentedDataset of {self.dataset!r}>"
