"""Implements `explain`: makes the executor's decisions for an example image, and lists them.

It never calls the user's code, so it has to guess what that returns. It takes the first kind of
image that the following transforms of torchvision's accept.
"""

from collections.abc import Sequence
from itertools import takewhile
from time import perf_counter
from typing import Any

import torch

from cifarkit._batches.transforms.forked_rng import ForkedRng, seeded_state
from cifarkit._speedup.core import report, self_check, switch
from cifarkit._speedup.core.fallback import FallBack
from cifarkit._speedup.core.stats import SegmentKey
from cifarkit._speedup.native.images import InputKey, PilImage, example_of, key_of
from cifarkit._speedup.pipelines import cache, executor, payoff
from cifarkit._speedup.pipelines.code_guards import CodeGuards
from cifarkit._speedup.pipelines.fast import Fast
from cifarkit._speedup.pipelines.fingerprint import is_torchvision_class, name_of

_CIFAR_IMAGE = PilImage, (32, 32), False


def explain_pipeline(pipeline: Any) -> str:
    """Returns the pipeline's table, followed by that of each nested one that needs its own."""
    pipeline = pipeline._transform if type(pipeline) is Fast else pipeline
    transforms = executor.transforms_of(pipeline) or (pipeline,)
    if reason := switch.reason_to_be_off():
        names = tuple(map(name_of, transforms))
        return report.format_pipeline([SegmentKey(names, 0, len(names), reason)])
    tables: list[list[SegmentKey]] = []
    self_check.run_isolated(lambda: _explain(transforms, example_of(_CIFAR_IMAGE), tables))
    return "\n\n".join(map(report.format_pipeline, tables))


def _explain(transforms: Sequence[Any], image: Any, tables: list[list[SegmentKey]]) -> Any:
    """Adds a table for the transforms, and returns the image that they would give."""
    tables.append(table := [])
    start = 0
    while start < len(transforms):
        span = cache.Span(transforms, start)
        key = span.reason or key_of(image)
        if isinstance(key, str):
            end, reason = start + 1, key
        else:
            choice = _decide(transforms[start : span.end], image, key)
            end, reason = start + choice.length, choice.reason
        first = transforms[start]
        nested = executor.transforms_of(first) if executor.is_compose(first) else None
        if reason and nested and len(tables) < 100:  # A pipeline can contain itself.
            image, reason = _explain(nested, image, tables), cache.NESTED
        elif (result := _try_running(transforms[start:end], image)) is not None:
            image = result
        else:
            image = _guess_result(first, image, transforms[end:])
        table.append(SegmentKey(span.names, start, end, reason))
        start = end
    return image


def _decide(transforms: Sequence[Any], image: Any, key: InputKey) -> cache.Choice:
    choice = cache.decide(transforms, key, None)
    if choice.segment and not payoff.IS_IGNORED:
        timings, rng = payoff.Timings(), ForkedRng(seeded_state(0))
        for _ in range(payoff.TIMED_IMAGES):
            began = perf_counter()
            rng.apply(transforms[: choice.length], image)
            timings.recent.append([perf_counter() - began])
        choice = cache.decide(transforms, key, timings)
    return choice


def _guess_result(transform: Any, given: Any, later: Sequence[Any]) -> Any:
    pil_image, floats = example_of(_CIFAR_IMAGE), torch.zeros(3, 32, 32)
    names = [name_of(transform), *(base.__name__ for base in type(transform).__mro__)]
    guesses = [floats] if any("totensor" in name.lower().replace("_", "") for name in names) else []
    guesses += [given, floats, pil_image]
    following = list(takewhile(_is_safe_to_call, later))
    return next((each for each in guesses if _try_running(following, each) is not None), given)


def _try_running(transforms: Sequence[Any], image: Any) -> Any:
    """Returns torchvision's result, or None if it raises or if the user's code would run."""
    if not all(map(_is_safe_to_call, transforms)):
        return None
    try:
        return ForkedRng(seeded_state(0)).apply(transforms, image)
    except Exception:
        return None


def _is_safe_to_call(transform: Any) -> bool:
    """Returns whether it runs only torchvision's code, and draws only from torch's RNG."""
    if not is_torchvision_class(type(transform)):
        return False
    if name_of(transform) in ("RandomChoice", "RandomOrder"):  # v1's draw from Python's RNG.
        return False
    try:
        CodeGuards().add_call_of(transform)
        inside = getattr(transform, "transforms", ())
        has_function = any(
            callable(each) and each is not inside for each in vars(transform).values()
        )
        return not has_function and all(map(_is_safe_to_call, inside))
    except (FallBack, RecursionError, TypeError):
        return False
