"""Provides drop-ins with other libraries' own signatures, and speeds up unchanged scripts."""

import os

__all__ = ["install", "report", "uninstall"]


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


def report() -> str:
    """Returns what `cifarkit run --report` prints, so far, for this process and its workers.

    It says how long loops waited for data, what the transforms that are not native cost, about how
    long they would all take without cifarkit, and what to do. A notebook shows it as it is.

    >>> text = cifarkit.compat.report()
    """
    from cifarkit._speedup.core.report import Text, format_run
    from cifarkit._speedup.core.stats import stats

    text = format_run(stats.with_workers(), is_checked=os.environ.get("CIFARKIT_CHECK") == "1")
    return Text(text or "cifarkit has seen no image yet. Call cifarkit.compat.install() first.")


def uninstall() -> None:
    """Undoes `install`.

    >>> cifarkit.compat.uninstall()
    """
    from _cifarkit_startup import hooks

    hooks.disable_in_children(os.environ)
    hooks.disable()
