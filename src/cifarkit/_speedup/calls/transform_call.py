"""Runs one of torchvision's transforms on its own, as a pipeline of one.

So it has the segments, guards, self-checks and timings of the front end for pipelines.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from cifarkit._speedup.calls.call import Slots
from cifarkit._speedup.core import switch
from cifarkit._speedup.core.stats import stats
from cifarkit._speedup.native.images import kernel_input, key_of
from cifarkit._speedup.native.segment import FELL_BACK
from cifarkit._speedup.pipelines import cache, comparison, payoff
from cifarkit._speedup.pipelines.fingerprint import READERS, fingerprint

NEW_ARGUMENTS = "cifarkit waits until the same arguments come again"

# Scripts often sample a transform's arguments for each image. Finding a route for each of those
# would cost more than the call, and empty the cache. So a fingerprint has to come several times.
_sightings: dict[int, int] = {}
_SIGHTINGS_NEEDED, _MAX_FINGERPRINTS = 4, 1024


def run(
    transform: Any, image: Any, slots: Slots, original: Callable[..., Any], *arguments: Any
) -> Any:
    """Returns `transform(image)` natively, or else `original(*arguments)`, which is the same."""
    if not switch.is_on():
        if not switch.is_bypassed():
            stats.counts[slots[switch.reason_to_be_off()]] += 1
        return original(*arguments)
    if isinstance(key := key_of(image), str):
        stats.counts[slots[key]] += 1
        return original(*arguments)

    transforms = (transform,)
    route = cache.routes.get(call := fingerprint(transforms, 0, READERS, key))
    if route is None or not route.check():
        if route is None and not _comes_again(call):
            stats.counts[slots[NEW_ARGUMENTS]] += 1
            return original(*arguments)
        route = cache.find_route(transforms, 0, key)

    choice = route.choice
    if choice.segment:
        if choice.is_checked:
            comparison.check_image(choice.segment, transforms, image)
        if (result := choice.segment.apply(kernel_input(image), image)) is not None:
            stats.counts[slots[""]] += 1
            if payoff.account.debt > 0:
                payoff.account.debt -= choice.seconds_saved
            return result
    stats.counts[slots[FELL_BACK if choice.segment else choice.reason]] += 1
    if not choice.timings:
        return original(*arguments)
    began = perf_counter()
    result = original(*arguments)
    choice.timings.record([perf_counter() - began], image, result)
    return result


def _comes_again(call: int) -> bool:
    if len(_sightings) >= _MAX_FINGERPRINTS:
        _sightings.clear()
    sightings = _sightings[call] = _sightings.get(call, 0) + 1
    return sightings >= _SIGHTINGS_NEEDED or payoff.IS_IGNORED
