"""Finds the cache folders, in which an unpickled dataset looks for its pixels."""

import os
from pathlib import Path

from cifarkit._core.system.files import full_path

_loaded_from: dict[Path, None] = {}  # A set that keeps its order.


def default_root() -> Path:
    if chosen := os.environ.get("CIFARKIT_CACHE"):
        return full_path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("cifarkit", appauthor=False)


def remember(root: Path) -> None:
    """Records a cache from which this process has loaded a set."""
    _loaded_from[root] = None


def known_roots() -> list[Path]:
    """Returns the default cache, and then those from which this process has loaded a set."""
    return [default_root(), *_loaded_from]
