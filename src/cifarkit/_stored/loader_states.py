"""Turns a loader state of format 1 into one of format 2. docs/repeating.md specifies both."""

from collections.abc import Mapping
from typing import Any

_FORMAT_1_KEYS = {
    *("scheme", "origin", "rows", "images", "labels", "global_batch_size", "shuffle", "seed"),
    *("shift", "pad", "flip", "cutout", "drop_last", "pad_last", "layout", "dtype", "normalize"),
    *("epoch", "step"),
}


def upgrade_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the state in format 2. Keys that a program added to one of format 1 are left out."""
    if state["format"] != 1:
        return state
    known = {key: value for key, value in state.items() if key in _FORMAT_1_KEYS}
    return known | {"format": 2, "augment": None, "sampler": None, "steps": None}
