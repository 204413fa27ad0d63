"""Turns an earlier release's `Loader` state or pickle into today's."""

from collections.abc import Mapping
from typing import Any

from cifarkit._stored.erasing import upgrade_erasing_arguments

_FORMAT_1_KEYS = {
    *("scheme", "origin", "rows", "images", "labels", "global_batch_size", "shuffle", "seed"),
    *("shift", "pad", "flip", "cutout", "drop_last", "pad_last", "layout", "dtype", "normalize"),
    *("epoch", "step"),
}
_START = (0, 0)
# The attributes that held the position, in the order of `Cursor`'s fields, with their defaults.
_POSITION = {
    "_reached": _START,
    "_next_pass": _START,
    "_loaded": None,
    "_chosen_epoch": None,
    "_current_epoch": 0,
}


def upgrade_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the state in format 2. Keys that a program added to one of format 1 are left out."""
    if state["format"] != 1:
        return state
    known = {key: value for key, value in state.items() if key in _FORMAT_1_KEYS}
    return known | {"format": 2, "augment": None, "sampler": None, "steps": None}


def upgrade_pickle(pickled: dict[str, Any]) -> dict[str, Any]:
    """Returns the attributes as `Loader.__getstate__` gives them."""
    if "_cursor" in pickled:
        return pickled
    # Only the third release always stored the whole position, and stored it last.
    is_third_release = tuple(pickled)[-len(_POSITION) :] == tuple(_POSITION)
    attributes = dict(pickled) if "_arguments" in pickled else _from_first_release(pickled)
    cursor = [attributes.pop(name, default) for name, default in _POSITION.items()]
    arguments = upgrade_erasing_arguments(attributes["_arguments"], is_third_release)
    return attributes | {"_arguments": arguments, "_cursor": cursor, "_seed": ()}


def _from_first_release(pickled: dict[str, Any]) -> dict[str, Any]:
    """Recovers the constructor's arguments from the objects that a loader had built from them."""
    rest, conversion = dict(pickled), vars(pickled["_conversion"])
    arguments = {name: value for name, value in vars(rest["_given"]).items() if name != "rows"}
    arguments |= {name: rest.pop(f"_{name}") for name in ("dataset", "with_ids", "transform")}
    arguments |= {"layout": conversion["layout"], "dtype": conversion["type_name"]}
    arguments["normalize"] = None if arguments["dtype"] == "uint8" else conversion["normalize"]
    arguments["threads"] = rest["_host"]._threads
    if "_ranks" in rest:  # It is a cifarkit.torch.Loader.
        arguments["rank"], arguments["world_size"] = rest.pop("_ranks")
        arguments |= {name: rest.pop(f"_{name}") for name in ("device", "channels_last")}
        arguments["layout"] = "NCHW" if arguments["channels_last"] else arguments["layout"]
    for name in ("_given", "_conversion", "_host", "_last_plan", "_on_device"):
        rest.pop(name, None)
    rest["_loaded"] = rest.get("_next_pass")  # Its step is above 0 only after loading a state.
    return rest | {"_arguments": arguments | {"sampler": None, "steps": None}}
