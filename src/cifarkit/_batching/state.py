"""Saves and checks where a loader stands, as JSON. docs/formats.md specifies it."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from cifarkit._batching.plan import Schedule
from cifarkit._core.arguments import check_int
from cifarkit._core.dataset import Dataset
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.pixels import Conversion
from cifarkit._transforms.step import Step, as_json
from cifarkit._transforms.steps.augment import Augment

FORMATS = (1, 2)
# These are fixed, so that a field that `Augment` gains later cannot make a saved state incomplete.
_AUGMENT_KEYS = ("shift", "pad", "flip", "cutout")

State = dict[str, Any]

_log = logging.getLogger("cifarkit")


class Position(NamedTuple):
    epoch: int
    step: int  # How many of its batches the caller has had.
    global_batch_size: int | None = None  # Of those batches: ranks can come and go.


def settings(
    dataset: Dataset,
    schedule: Schedule,
    augment: Augment | tuple[Step, ...],
    conversion: Conversion,
) -> State:
    """Returns all that decides a global batch. How ranks and threads share the work does not."""
    if isinstance(augment, Augment):
        version, changes = 1, {key: getattr(augment, key) for key in _AUGMENT_KEYS}
    else:
        version, changes = 2, {"steps": as_json(augment)}
    return {
        "format": version,
        "scheme": version,  # This goes up if the same settings ever give other batches.
        **dataset._fingerprint,
        "global_batch_size": schedule.global_batch_size,
        "shuffle": schedule.shuffle,
        "seed": schedule.seed,
        **changes,
        "drop_last": schedule.drop_last,
        "pad_last": schedule.pad_last,
        "layout": conversion.layout,
        "dtype": conversion.type_name,
        "normalize": [list(conversion.normalize.mean), list(conversion.normalize.std)],
    }


def position(state: Mapping[str, Any], expected: State, steps: int) -> Position:
    """Returns where the state was taken, provided that it was taken under these settings."""
    if not isinstance(state, Mapping) or "format" not in state:
        raise ValueError(f"state must be a dict from Loader.state_dict(), not {state!r:.80}")
    if state["format"] not in FORMATS:
        raise ValueError(
            f"the state has format {state['format']!r}, and this cifarkit reads formats up to "
            f"{FORMATS[-1]}: upgrade cifarkit"
        )
    if state["format"] != expected["format"]:
        kinds = {1: "an Augment or None", 2: "a pipeline of steps"}
        refuse_other({"augment": kinds[state["format"]]}, {"augment": kinds[expected["format"]]})
    if missing := [name for name in (*expected, "epoch", "step") if name not in state]:
        raise ValueError(f"the state lacks {', '.join(missing)}: save all of state_dict()")
    refuse_other(state, expected)
    if unknown := ", ".join(str(key) for key in state if key not in (*expected, "epoch", "step")):
        problem = f"the state has {unknown}, which this loader does not know"
        if state["format"] > 1:
            raise ValueError(f"{problem}: upgrade cifarkit, or keep your own keys beside the state")
        _log.warning("cifarkit: %s, and ignores.", problem)  # Released programs may add keys.
    epoch = check_int("epoch", state["epoch"], 0, MAX_FIELD)
    return Position(
        epoch, check_int("step", state["step"], 0, steps), expected["global_batch_size"]
    )


def refuse_other(state: Mapping[str, Any], expected: State) -> None:
    differences = [
        f"{name} is {state[name]!r:.300} in the state and {value!r:.300} here"
        for name, value in expected.items()
        if state[name] != value
    ]
    if differences:
        raise ValueError(
            f"the state is from other data or settings: {'; '.join(differences)}. "
            "Build the loader as it was, or start another epoch with set_epoch()"
        )
