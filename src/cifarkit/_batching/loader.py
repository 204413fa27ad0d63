"""Batches as a pure function of dataset, settings, seed, epoch and step."""

from collections.abc import Iterator
from functools import partial

from numpy.typing import DTypeLike

from cifarkit._batching import kernels
from cifarkit._batching.plan import ROW, Augment, epoch_plan
from cifarkit._core.arguments import whole
from cifarkit._core.dataset import Dataset
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.pixels import Conversion, Layout, Normalize, Preset
from cifarkit._core.rows import Array, Ints
from cifarkit._core.threads import default_threads, map_ahead

Batch = tuple[Array, ...]


class Loader:
    """Iterates over `(images, labels)` batches, each of which is the caller's own.

    Every pass is a new epoch, even after a `break`.

    Args:
        dataset: the rows to draw from.
        batch_size: rows in a batch. The last one is shorter, unless `drop_last` leaves it out.
        shuffle: a new order in each epoch.
        seed: decides the order and the augmentation, together with the epoch.
        augment: random shifts and flips.
        normalize, layout, dtype: as for `Dataset.arrays`.
        with_ids: batches are `(images, labels, ids)`.
        threads: how many build batches. With 1, each is built when you ask for it; with more,
            ahead of you. None chooses. The batches are the same either way.
    """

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
        with_ids: bool = False,
        threads: int | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise ValueError(
                f"dataset must be a cifarkit.Dataset, not {type(dataset).__name__}: "
                "use one split of cifarkit.load(), or cifarkit.Dataset(images, labels, classes)"
            )
        if not isinstance(augment, Augment | None):
            raise ValueError(f"augment must be None or a cifarkit.Augment, not {augment!r}")
        self._dataset = dataset
        self._batch_size = whole("batch_size", batch_size, 1)
        self._shuffle = shuffle
        self._seed = whole("seed", seed, 0, MAX_FIELD)
        self._augment = augment or Augment()
        self._conversion = Conversion(layout, dtype, normalize, dataset._block.entry)
        self._drop_last = drop_last
        self._with_ids = with_ids
        self._threads = None if threads is None else whole("threads", threads, 1)
        self._next_epoch = 0
        self._last_plan: tuple[int, Ints] | None = None

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._batch_size

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        full, rest = divmod(len(self._dataset), self._batch_size)
        return full + (rest > 0 and not self._drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. Later passes count on from it."""
        self._next_epoch = whole("epoch", epoch, 0, MAX_FIELD)

    def __iter__(self) -> Iterator[Batch]:
        plan = self._plan(self._next_epoch)
        self._next_epoch += 1
        threads = self._threads or default_threads()
        return map_ahead(partial(self._build, plan), range(len(self)), threads)

    def batch(self, epoch: int, step: int) -> Batch:
        """The batch that a pass gives at that step of that epoch. Passes are not affected."""
        plan = self._plan(whole("epoch", epoch, 0, MAX_FIELD))
        return self._build(plan, whole("step", step, 0, len(self) - 1))

    def _plan(self, epoch: int) -> Ints:
        last = self._last_plan
        if last is None or last[0] != epoch:
            plan = epoch_plan(len(self._dataset), self._shuffle, self._augment, self._seed, epoch)
            last = self._last_plan = epoch, plan
        return last[1]

    def _build(self, plan: Ints, step: int) -> Batch:
        dataset = self._dataset
        draws = plan[step * self._batch_size : (step + 1) * self._batch_size].copy()
        labels, ids = dataset.labels[draws[:, ROW]], dataset.ids[draws[:, ROW]]
        draws[:, ROW] = ids  # From positions in the selection to rows of the shared pixels.
        images = kernels.KERNELS[kernels.IN_USE](dataset._block.images, draws, self._conversion)
        return (images, labels, ids) if self._with_ids else (images, labels)
