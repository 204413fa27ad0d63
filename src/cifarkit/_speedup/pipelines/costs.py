"""Times samples for the report: transforms that are not native, and what native code replaces.

The script's own transforms are only ever timed on calls that it makes anyway.
"""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from itertools import islice, pairwise
from statistics import median
from typing import Any

import torch

from cifarkit._batches.transforms.forked_rng import ForkedRng, seeded_state
from cifarkit._batches.transforms.torchvision_table import facts_of
from cifarkit._speedup.core import self_check
from cifarkit._speedup.core.stats import cpu_seconds, stats
from cifarkit._speedup.native.images import InputKey, example_of
from cifarkit._speedup.pipelines.branches import with_stand_ins
from cifarkit._speedup.pipelines.fingerprint import name_of

_EXAMPLES = 9  # The first of them only warms up.


def run_and_record(transforms: Sequence[Any], image: Any, start: int, end: int) -> Any:
    """Applies the transforms from `start` to `end`, and records the time of each."""
    seconds, began = [], cpu_seconds()
    for transform in islice(transforms, start, end):
        image = transform(image)
        seconds.append(cpu_seconds() - began)
    _record(transforms, start, seconds)
    return image


def record_typical(transforms: Sequence[Any], start: int, recent: list[list[float]]) -> None:
    """Records the median of some images that `payoff` has timed, on a wall clock."""
    _record(transforms, start, list(map(median, zip(*recent, strict=False))))


def _record(transforms: Sequence[Any], start: int, seconds: list[float]) -> None:
    """Records one image, by the seconds until each transform from `start` on had finished."""
    names = tuple(map(name_of, transforms))
    for position, (before, after) in enumerate(pairwise([0, *seconds]), start):
        stats.add_sample(names, position, after - before)


def time_torchvision(transforms: Sequence[Any], key: InputKey, names: tuple[str, ...]) -> None:
    """Records what a segment's transforms take on an example, once for a process and its forks.

    They are in a segment. So, with stand-ins for a shortcut's other branches, they run only
    torchvision's code, and draw only from torch's RNG.
    """

    def measure() -> bool:
        with suppress(Exception):  # A stand-in's result may not suit the next transform.
            _time_examples(list(map(with_stand_ins, transforms)), example_of(key), names)
        return True

    self_check.passes_once(("cost", names, key), lambda: self_check.run_isolated(measure))


class _CountingRng(ForkedRng):
    """Counts torch's calls, each of which takes longer because it is intercepted."""

    calls = 0

    def __torch_function__(self, *arguments: Any, **keywords: Any) -> Any:
        self.calls += 1
        return super().__torch_function__(*arguments, **keywords)


def _time_examples(transforms: list[Any], example: Any, names: tuple[str, ...]) -> None:
    rng = _CountingRng(seeded_state(0))
    for number in range(_EXAMPLES):
        plain = _time_a_draw(rng.generator)
        with rng:
            overhead = (_time_a_draw(rng.generator) - plain) / 2  # A draw is two calls.
        image, seconds, rng.calls = example, 0.0, 0
        for transform in transforms:
            with nullcontext() if facts_of(transform).is_conversion else rng:  # It draws nothing.
                began = cpu_seconds()
                image = transform(image)
                seconds += cpu_seconds() - began
        if number:
            stats.add_sample(names, None, max(seconds - rng.calls * max(overhead, 0), seconds / 2))


def _time_a_draw(generator: torch.Generator) -> float:
    for _ in range(2):  # The first one warms up.
        began = cpu_seconds()
        torch.rand(1, generator=generator).item()
    return cpu_seconds() - began
