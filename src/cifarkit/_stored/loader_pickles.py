"""Turns the attributes in an earlier release's `Loader` pickle into today's."""

from typing import Any

from cifarkit._batches.transforms.pipeline import Pipeline, UnclearScaleError
from cifarkit._core.pixels import Conversion
from cifarkit._stored.erasing import add_to_tensor

_START = (0, 0)
# The attributes that held the position, in the order of `Cursor`'s fields, with their defaults.
_POSITION = {
    "_reached": _START,
    "_next_pass": _START,
    "_loaded": None,
    "_chosen_epoch": None,
    "_current_epoch": 0,
}


def upgrade_pickle(pickled: dict[str, Any]) -> dict[str, Any]:
    """Returns the attributes as `Loader.__getstate__` gives them."""
    if "_cursor" in pickled:
        return pickled
    # Only the third release always stored the whole position, and stored it last.
    is_third_release = tuple(pickled)[-len(_POSITION) :] == tuple(_POSITION)
    attributes = dict(pickled) if "_arguments" in pickled else _from_first_release(pickled)
    cursor = [attributes.pop(name, default) for name, default in _POSITION.items()]
    arguments = _with_explicit_erasing(attributes["_arguments"], is_third_release)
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


def _with_explicit_erasing(arguments: dict[str, Any], is_third_release: bool) -> dict[str, Any]:
    """Adds `ToTensor` if the scale of a `RandomErasing` value is unclear. See erasing.py."""
    augment = arguments["augment"]
    if not isinstance(augment, tuple) or "uint8" in str(arguments["dtype"]):
        return arguments
    entry = arguments["dataset"]._storage.entry
    conversion = Conversion("NCHW", "float32", arguments["normalize"], entry)
    try:
        Pipeline(augment, conversion, normalizes=False)
    except UnclearScaleError:
        augment = add_to_tensor(augment, conversion, is_third_release)
    return arguments | {"augment": augment}
