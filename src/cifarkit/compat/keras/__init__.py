"""Replaces `keras.datasets.cifar10` and `cifar100`. Keras need not be installed."""

from cifarkit.compat.keras import cifar10, cifar100

__all__ = ["cifar10", "cifar100"]
