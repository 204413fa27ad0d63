"""Replaces `keras.datasets.cifar100`."""

from cifarkit._core.arguments import one_of
from cifarkit._fetching.load import load_checked
from cifarkit.compat.keras._arrays import Pair, to_arrays

__all__ = ["load_data"]


def load_data(label_mode: str = "fine") -> tuple[Pair, Pair]:
    """Returns `(x_train, y_train), (x_test, y_test)`: uint8 images, and int64 (N, 1) labels.

    `label_mode` is "fine" for the 100 classes, or "coarse" for the 20 superclasses.

    >>> (x_train, y_train), (x_test, y_test) = load_data("coarse")
    """
    one_of("label_mode", label_mode, ("fine", "coarse"))
    train, test = load_checked("cifar100")
    if label_mode == "coarse":
        train, test = train.coarse(), test.coarse()
    return to_arrays(train, "int64"), to_arrays(test, "int64")
