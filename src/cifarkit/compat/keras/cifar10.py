"""Replaces `keras.datasets.cifar10`."""

from cifarkit._fetching.load import load_checked
from cifarkit.compat.keras._arrays import Pair, to_arrays

__all__ = ["load_data"]


def load_data() -> tuple[Pair, Pair]:
    """Returns `(x_train, y_train), (x_test, y_test)`, all uint8. Labels have the shape (N, 1).

    >>> (x_train, y_train), (x_test, y_test) = load_data()
    """
    train, test = load_checked("cifar10")
    return to_arrays(train, "uint8"), to_arrays(test, "uint8")
