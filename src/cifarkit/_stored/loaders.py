"""Reads the first release's Loader pickles, which hold the loader's private attributes."""

from typing import Any


def upgraded(pickled: dict[str, Any]) -> dict[str, Any]:
    """Returns the same attributes with the derived ones replaced by the arguments."""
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
