"""Saves and checks where a loader stands, as JSON. docs/repeating.md specifies it."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cifarkit._batches.loader.order import Order
from cifarkit._batches.loader.plan import Schedule
from cifarkit._batches.transforms.base import Transform, as_json
from cifarkit._batches.transforms.builtin.augment import Augment
from cifarkit._core.arguments import check_int
from cifarkit._core.dataset import Dataset
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.pixels import Conversion

FORMATS = (1, 2)
# These are fixed, so that a field that `Augment` gains later cannot make a saved state incomplete.
_AUGMENT_KEYS = ("shift", "pad", "flip", "cutout")
_FORMAT_2_KEYS = ("augment", "sampler", "steps")

State = dict[str, Any]

_log = logging.getLogger("cifarkit")


class Position(NamedTuple):
    epoch: int
    step: int  # How many of its batches the caller has had.
    global_batch_size: int | None = None  # Of those batches: ranks can come and go.


def settings(
    dataset: Dataset,
    schedule: Schedule,
    order: Order,
    augment: Augment | tuple[Transform, ...],
    conversion: Conversion,
) -> State:
    """Returns all that decides a global batch. How ranks and threads share the work does not."""
    is_plain = isinstance(augment, Augment)
    later = {
        "augment": None if is_plain else as_json(augment),
        "sampler": order.described,
        "steps": schedule.chained_steps,
    }
    needs_format_2 = any(value is not None for value in later.values())
    return {
        "format": 2 if needs_format_2 else 1,
        # This goes up if the same settings ever give other batches.
        "scheme": 1 if is_plain and order.sampler is None else 2,
        **dataset._fingerprint,
        "global_batch_size": schedule.global_batch_size,
        "shuffle": schedule.shuffle,
        "seed": schedule.seed,
        **({key: getattr(augment, key) for key in _AUGMENT_KEYS} if is_plain else {}),
        **(later if needs_format_2 else {}),
        "drop_last": schedule.drop_last,
        "pad_last": schedule.pad_last,
        "layout": conversion.layout,
        "dtype": conversion.type_name,
        "normalize": [list(conversion.normalize.mean), list(conversion.normalize.std)],
    }


def position(state: Mapping[str, Any], expected: State, steps: Callable[[int], int]) -> Position:
    """Returns where the state was taken, provided that it was taken under these settings.

    `steps` gives the number of batches in an epoch.
    """
    if not isinstance(state, Mapping) or "format" not in state:
        raise ValueError(f"state must be a dict from Loader.state_dict(), not {state!r:.80}")
    if state["format"] not in FORMATS:
        raise ValueError(
            f"the state has format {state['format']!r}, and this cifarkit reads formats up to "
            f"{FORMATS[-1]}: upgrade cifarkit"
        )
    # These come first, since they decide which other keys there are. Format 1 has none of them.
    theirs = state if state["format"] > 1 else {}
    refuse_other(*({key: each.get(key) for key in _FORMAT_2_KEYS} for each in (theirs, expected)))
    if missing := [name for name in (*expected, "epoch", "step") if name not in state]:
        raise ValueError(f"the state lacks {', '.join(missing)}: save all of state_dict()")
    refuse_other(state, expected)
    if unknown := ", ".join(str(key) for key in state if key not in (*expected, "epoch", "step")):
        problem = f"the state has {unknown}, which this loader does not know"
        if state["format"] > 1:
            raise ValueError(f"{problem}: upgrade cifarkit, or keep your own keys beside the state")
        _log.warning("cifarkit: %s, and ignores.", problem)  # Released programs may add keys.
    epoch = check_int("epoch", state["epoch"], 0, MAX_FIELD)
    step = check_int("step", state["step"], 0, steps(epoch) if state["step"] else 0)
    return Position(epoch, step, expected["global_batch_size"])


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
