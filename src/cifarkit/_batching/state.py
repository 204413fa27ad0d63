"""Where a loader stands, as JSON. docs/formats.md specifies it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from cifarkit._batching.plan import SCHEME, Schedule
from cifarkit._core.arguments import check_int
from cifarkit._core.dataset import Dataset
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.pixels import Conversion

FORMAT = 1

State = dict[str, Any]


class Position(NamedTuple):
    epoch: int
    step: int  # How many of its batches the caller has had.
    global_batch_size: int | None = None  # Of those batches: ranks can come and go.


def settings(dataset: Dataset, schedule: Schedule, conversion: Conversion) -> State:
    """All that decides a global batch. How ranks and threads share the work does not."""
    return {
        "format": FORMAT,
        "scheme": SCHEME,
        **dataset._fingerprint,
        "global_batch_size": schedule.global_batch_size,
        "shuffle": schedule.shuffle,
        "seed": schedule.seed,
        **asdict(schedule.augment),
        "drop_last": schedule.drop_last,
        "pad_last": schedule.pad_last,
        "layout": conversion.layout,
        "dtype": conversion.type_name,
        "normalize": [list(conversion.normalize.mean), list(conversion.normalize.std)],
    }


def position(state: Mapping[str, Any], expected: State, steps: int) -> Position:
    """Where the state was taken, provided that it was taken under these settings."""
    if not isinstance(state, Mapping) or "format" not in state:
        raise ValueError(f"state must be a dict from Loader.state_dict(), not {state!r:.80}")
    if state["format"] != FORMAT:
        raise ValueError(
            f"the state has format {state['format']!r}, and this cifarkit reads format {FORMAT}: "
            "upgrade cifarkit"
        )
    if missing := [name for name in (*expected, "epoch", "step") if name not in state]:
        raise ValueError(f"the state lacks {', '.join(missing)}: save all of state_dict()")
    refuse_other(state, expected)
    epoch = check_int("epoch", state["epoch"], 0, MAX_FIELD)
    return Position(
        epoch, check_int("step", state["step"], 0, steps), expected["global_batch_size"]
    )


def refuse_other(state: Mapping[str, Any], expected: State) -> None:
    differences = [
        f"{name} is {state[name]!r} in the state and {value!r} here"
        for name, value in expected.items()
        if state[name] != value
    ]
    if differences:
        raise ValueError(
            f"the state is from other data or settings: {'; '.join(differences)}. "
            "Build the loader as it was, or start another epoch with set_epoch()"
        )
