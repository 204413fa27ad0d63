"""Offers a loader's batches to `model.fit`, `evaluate` and `predict`, on any Keras backend."""

from typing import Any

import numpy as np

try:
    import keras
except ModuleNotFoundError as error:
    error.add_note("cifarkit.keras needs Keras 3, and a backend that KERAS_BACKEND names")
    raise

from cifarkit._batches.loader import ranks
from cifarkit._batches.loader.loader import Loader
from cifarkit._core.arrays import PAD_LABEL

__all__ = ["dataset"]


def dataset(loader: Loader) -> keras.utils.PyDataset:
    """Returns a `PyDataset`. Each pass through its batches is one epoch of the loader.

    Unless the loader was given a `layout`, the images have the one that Keras is set to. One
    process gets no padding. On several ranks, batches with `pad_last` have sample weights, which
    are 0 for the padding.

    >>> len(cifarkit.keras.dataset(cifarkit.Loader(train, 500)))
    20

    Args:
        loader: a `cifarkit.Loader`.
    """
    if not isinstance(loader, Loader):
        raise ValueError(
            f"loader must be a cifarkit.Loader, not {type(loader).__name__}: "
            "use cifarkit.Loader(dataset, batch_size)"
        )
    if ranks.count() > loader._schedule().world_size == 1 and not loader._seed.is_final:
        raise ValueError(
            "Keras divides a loader's batches among its processes, so they must all shuffle "
            "alike: pass the same seed= to the loader in every process"
        )
    return _Batches(loader, _changes_for_keras(loader))


def _changes_for_keras(loader: Loader) -> dict[str, Any]:
    """Returns the arguments for `replace` that give the loader's batches as Keras needs them."""
    arguments = loader._arguments
    changes: dict[str, Any] = {}
    if arguments["layout"] is None and keras.config.image_data_format() == "channels_last":
        if arguments["transform"] is not None:
            raise ValueError(
                'say which layout the loader\'s transform= takes: pass layout="NHWC", which Keras '
                'expects, or layout="NCHW" if the transform or the model moves the channels'
            )
        changes["layout"] = "NHWC"
        if arguments.get("channels_last"):
            changes["channels_last"] = False
    if arguments["pad_last"] and loader._schedule().world_size == 1:
        changes["pad_last"] = False  # Keras's metrics and `predict` would count the padding.
    return changes


class _Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Serves the loader's batches by step, and moves to its next epoch after each pass.

    Keras's hooks mark its own epochs, which `steps_per_epoch` can make shorter than a pass. So a
    pass ends when all of its steps have been fetched, or when Keras starts over.
    """

    _adapted: Loader | None = None  # Makes the batches, if they differ from the loader's own.

    def __init__(self, loader: Loader, changes: dict[str, Any]) -> None:
        super().__init__()
        self._loader = loader  # This keeps the epoch and the seed, which the user may still set.
        self._adapted = loader.replace(**changes) if changes else None
        self._keras_epochs = 0
        self._fetched: dict[int, int] = {}  # In this pass: each step, and in which Keras epoch.

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as a call of the public function. Earlier releases' pickles name this class."""
        return dataset, (self._loader,), vars(self) | {"_adapted": self._adapted}

    @property
    def use_multiprocessing(self) -> bool:
        """Returns False, and cannot be set: fetches in other processes would never end a pass."""
        return False

    def __len__(self) -> int:
        return len(self._loader)

    def __getitem__(self, step: int) -> tuple[Any, ...]:
        if len(self) != self._loader._schedule().steps:
            raise ValueError("Keras keeps the first epoch's length: the sampler must not change it")
        step = range(len(self))[step]
        # Keras fetches early batches twice, first to build the model. That starts no new pass.
        if 1 < self._fetched.get(step, 0) < self._keras_epochs:
            self._end_pass()
        self._fetched[step] = self._keras_epochs
        source = self._source()
        images, labels, *_ = source.batch(self._loader._cursor.next_loop.epoch, step)
        if not source._schedule().pad_last:
            return images, labels
        if labels.ndim > 1:  # Soft labels are all 0 for the padding.
            return images, labels, np.asarray(labels.any(1), np.float32)
        # Label -100 can make a loss NaN, which a weight of 0 would not undo.
        real = labels != PAD_LABEL
        return images, labels * real, np.asarray(real, np.float32)

    def on_epoch_begin(self) -> None:
        self._keras_epochs += 1

    def on_epoch_end(self) -> None:
        # A step that was fetched before any of Keras's epochs has 0, and does not count.
        if sum(epoch > 0 for epoch in self._fetched.values()) == len(self):
            self._end_pass()

    def _source(self) -> Loader:
        if self._adapted is None:
            return self._loader
        if self._adapted.seed != self._loader.seed:  # The loader has loaded a state.
            self._adapted = self._adapted.replace(seed=self._loader.seed)
        return self._adapted

    def _end_pass(self) -> None:
        self._loader.set_epoch(self._loader._cursor.next_loop.epoch + 1)
        self._fetched.clear()
