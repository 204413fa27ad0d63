"""Provides drop-ins with other libraries' own signatures, and speeds up unchanged scripts."""

import os

__all__ = ["install", "uninstall"]


def install() -> None:
    """Does what `cifarkit run` does, from now on, in this process and in those that it starts.

    torchvision's pipelines then run natively where that gives the very same results, and its CIFAR
    datasets and Keras's get cifarkit's data. It works before or after those are imported, and
    imports neither.

    >>> cifarkit.compat.install()
    """
    from _cifarkit_startup import hooks

    hooks.enable_in_children(os.environ)
    hooks.enable()


def uninstall() -> None:
    """Undoes `install`.

    >>> cifarkit.compat.uninstall()
    """
    from _cifarkit_startup import hooks

    hooks.disable_in_children(os.environ)
    hooks.disable()
