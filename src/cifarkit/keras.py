"""A loader's batches for `model.fit`, `evaluate` and `predict`, on any of Keras's backends."""

from typing import Any

import numpy as np

try:
    import keras
except ModuleNotFoundError as error:
    error.add_note("cifarkit.keras needs Keras 3, and a backend that KERAS_BACKEND names")
    raise

from cifarkit._batching.loader import Loader
from cifarkit._batching.plan import PAD_LABEL

__all__ = ["dataset"]


def dataset(loader: Loader) -> keras.utils.PyDataset:
    """Each of Keras's epochs is one of the loader's. Most models need `layout="NHWC"`.

    With `pad_last`, batches have sample weights, which are 0 for the padding. Keras applies them
    to `weighted_metrics`, and not to `metrics`.
    """
    if not isinstance(loader, Loader):
        raise ValueError(
            f"loader must be a cifarkit.Loader, not {type(loader).__name__}: "
            "use cifarkit.Loader(dataset, batch_size, layout='NHWC')"
        )
    return _Batches(loader)


class _Batches(keras.utils.PyDataset):  # type: ignore[misc]
    def __init__(self, loader: Loader) -> None:
        super().__init__()
        self._loader = loader
        self._passes = 0
        self._fetched: set[int] | None = None  # The steps of the pass under way, if there is one.

    def __len__(self) -> int:
        return len(self._loader)

    def __getitem__(self, step: int) -> tuple[Any, ...]:
        step = range(len(self))[step]
        if self._fetched is not None:
            self._fetched.add(step)
        images, labels, *_ = self._loader.batch(self._loader._next_pass.epoch, step)
        if not self._loader._given.pad_last:
            return images, labels
        # Label -100 can make a loss NaN, which a weight of 0 would not undo.
        real = labels != PAD_LABEL
        return images, labels * real, np.asarray(real, np.float32)

    def on_epoch_begin(self) -> None:
        self._passes += 1
        self._fetched = set()

    def on_epoch_end(self) -> None:
        # Keras calls this outside any pass too, and first peeks at a batch to build the model.
        if self._fetched is not None and (self._passes > 1 or len(self._fetched) == len(self)):
            self._loader.set_epoch(self._loader._next_pass.epoch + 1)
        self._fetched = None
