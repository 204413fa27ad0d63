"""Renames files, and retries while another program has them open for a moment.

Windows refuses to rename or replace an open file, or the folder that holds one, and virus scanners
open each new file. Network drives can refuse in the same way on any system.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from time import sleep
from typing import TypeVar

T = TypeVar("T")

_PAUSES = 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7  # In seconds.


def retry_while_in_use(call: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return call()
        except PermissionError:
            sleep(pause)
    return call()


def rename(source: Path, target: Path) -> Path:
    return retry_while_in_use(lambda: source.rename(target))


def replace(source: Path, target: Path) -> Path:
    return retry_while_in_use(lambda: source.replace(target))


def rename_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Renames each source to its target. If one fails, the earlier ones are undone."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            rename(source, target)
    except BaseException:
        for source, target in reversed(begun):
            # Ctrl-C can land just before a rename, or just after.
            if os.path.lexists(target) and not os.path.lexists(source):
                rename(target, source)
        raise
