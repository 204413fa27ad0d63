"""Builds and checks a loader's `state_dict`. docs/repeating.md specifies its format."""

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
from cifarkit._stored.loaders import upgrade_state

FORMAT = 2
# These are listed here so that a field that `Augment` gains later cannot make a state incomplete.
_AUGMENT_KEYS = ("shift", "pad", "flip", "cutout")

State = dict[str, Any]


class Position(NamedTuple):
    """A point between two batches."""

    epoch: int
    step: int  # How many of the epoch's batches come before it.
    global_batch_size: int | None = None  # The size of those. It changes if ranks come or go.


def describe_settings(
    dataset: Dataset,
    schedule: Schedule,
    order: Order,
    augment: Augment | tuple[Transform, ...],
    conversion: Conversion,
) -> State:
    """Returns the settings that decide a global batch, which exclude the ranks and threads."""
    is_augment = isinstance(augment, Augment)
    return {
        "format": FORMAT,
        # The scheme gets a new number if the same settings ever give other batches.
        "scheme": 1 if is_augment and order.sampler is None else 2,
        **dataset._fingerprint,
        "global_batch_size": schedule.global_batch_size,
        "shuffle": schedule.shuffle,
        "seed": schedule.seed,
        **({key: getattr(augment, key) for key in _AUGMENT_KEYS} if is_augment else {}),
        "augment": None if is_augment else as_json(augment),
        "sampler": order.sampler_description,
        "steps": schedule.chained_steps,
        "drop_last": schedule.drop_last,
        "pad_last": schedule.pad_last,
        "layout": conversion.layout,
        "dtype": conversion.type_name,
        "normalize": [list(conversion.normalize.mean), list(conversion.normalize.std)],
    }


def in_current_format(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the state, upgraded if it is older. Anything else is a ValueError."""
    if not isinstance(state, Mapping) or "format" not in state:
        raise ValueError(f"state must be a dict from Loader.state_dict(), not {state!r:.80}")
    if (state := upgrade_state(state))["format"] != FORMAT:
        raise ValueError(
            f"the state has format {state['format']!r}, and this cifarkit reads formats up to "
            f"{FORMAT}: upgrade cifarkit"
        )
    return state


def read_position(
    state: Mapping[str, Any], settings: State, steps_in_epoch: Callable[[int], int]
) -> Position:
    """Returns where the state was saved, or raises ValueError if that was with other settings."""
    # These come first, since they decide which other keys there are.
    deciding = "augment", "sampler", "steps"
    check_same(*({key: each.get(key) for key in deciding} for each in (state, settings)))
    keys = (*settings, "epoch", "step")
    if missing := [key for key in keys if key not in state]:
        raise ValueError(f"the state lacks {', '.join(missing)}: save all of state_dict()")
    check_same(state, settings)
    if unknown := [str(key) for key in state if key not in keys]:
        raise ValueError(
            f"the state has {', '.join(unknown)}, which this loader does not know: upgrade "
            "cifarkit, or keep your own keys beside the state"
        )
    epoch = check_int("epoch", state["epoch"], 0, MAX_FIELD)
    step = check_int("step", state["step"], 0, steps_in_epoch(epoch) if state["step"] else 0)
    return Position(epoch, step, settings["global_batch_size"])


def check_same(state: Mapping[str, Any], settings: State) -> None:
    """Raises a ValueError that names each of the settings for which the state has another value."""
    differences = [
        f"{name} is {state[name]!r:.300} in the state and {value!r:.300} here"
        for name, value in settings.items()
        if state[name] != value
    ]
    if differences:
        raise ValueError(
            f"the state is from other data or settings: {'; '.join(differences)}. "
            "Build the loader as it was, or start another epoch with set_epoch()"
        )
