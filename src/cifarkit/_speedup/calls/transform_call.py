"""Runs one of torchvision's transforms on its own, as a pipeline of one.

So it has the segments, guards, self-checks and timings of the front end for pipelines.
"""

import sys
from functools import partial
from time import perf_counter
from typing import Any

from cifarkit._speedup.calls.call import Slots, run_timed
from cifarkit._speedup.core import switch
from cifarkit._speedup.core.patching import Function
from cifarkit._speedup.core.stats import SAMPLE_EVERY, stats
from cifarkit._speedup.native.images import key_of
from cifarkit._speedup.native.segment import FELL_BACK
from cifarkit._speedup.pipelines import cache, costs, executor, payoff
from cifarkit._speedup.pipelines.fingerprint import READERS, fingerprint

NEW_ARGUMENTS = "cifarkit waits until the same arguments come again"
_PIPELINE_PACKAGES = (
    "torchvision.transforms",
    "cifarkit._speedup.pipelines",
    "torchvision.transforms.v2",
    "torchvision.transforms.v2.functional",
    "cifarkit._batches.transforms",
)
# These two of v1 draw from Python's RNG. Each transform that they call can be native on its own.
_NEVER_NATIVE_CONTAINERS = "RandomChoice.__call__", "RandomOrder.__call__"

# Scripts often sample a transform's arguments for each image. Finding a route for each of those
# would cost more than the call, and empty the cache. So a fingerprint has to come several times.
_sightings: dict[int, int] = {}
_SIGHTINGS_NEEDED, _MAX_FINGERPRINTS = 4, 1024
# Finding out that a cheap call falls back can take a third of its time. So after several such calls
# in a row, the next ones go straight to the original.
_FALLBACKS_IN_A_ROW, _SKIPPED_CALLS = 8, 63


class TransformCall:
    """The calls of one function, or of all the transforms of one class.

    Args:
        name: that in the report.
        plain: takes a transform and an image, and runs torchvision's own code.
    """

    __slots__ = ("_calls_to_skip", "_fallbacks", "_last_slot", "_name", "_plain", "_slots")

    def __init__(self, name: str, plain: Function) -> None:
        self._name, self._slots, self._plain = name, Slots(name), plain
        self._fallbacks = self._calls_to_skip = self._last_slot = 0

    def is_skipped(self) -> bool:
        """Tells a replacement whether its current call has to go straight to the original.

        That is so if a pipeline makes it, which has already timed and counted its transforms.
        """
        try:
            caller = sys._getframe(2)
        except ValueError:  # The replacement is the first function of its thread.
            return True
        is_in_pipeline = caller.f_globals.get("__package__") in _PIPELINE_PACKAGES
        if is_in_pipeline and caller.f_code.co_qualname not in _NEVER_NATIVE_CONTAINERS:
            return True
        if self._calls_to_skip <= 0:
            return False
        self._calls_to_skip -= 1
        stats.counts[self._last_slot] += 1
        return True

    def run(self, transform: Any, image: Any) -> Any:
        """Returns what the transform makes of the image, natively if that is faster."""
        if not switch.is_on():
            if switch.is_bypassed():
                return self._plain(transform, image)
            return self._fall_back(switch.reason_to_be_off(), transform, image)
        if isinstance(key := key_of(image), str):
            return self._fall_back(key, transform, image)

        transforms = (transform,)
        route = cache.routes.get(identity := fingerprint(transforms, 0, READERS, key))
        if route is None or not route.check():
            if route is None and not _comes_again(identity):
                return self._fall_back(NEW_ARGUMENTS, transform, image)
            route = cache.find_route(transforms, 0, key)
        choice = route.choice
        if choice.timings:
            return self._run_timed(choice.timings, transform, image)
        result, taken = executor.run_natively(route, transforms, 0, image)
        if taken is None:
            return self._fall_back(FELL_BACK if choice.segment else choice.reason, transform, image)
        self._fallbacks = 0
        slot = self._slots[""]
        count = stats.counts[slot] = stats.counts[slot] + 1
        if count == SAMPLE_EVERY:
            costs.time_torchvision(transforms, key, (self._name,))
        return result

    def _fall_back(self, reason: str, transform: Any, image: Any) -> Any:
        self._last_slot, self._fallbacks = self._slots[reason], self._fallbacks + 1
        if self._fallbacks >= _FALLBACKS_IN_A_ROW and not payoff.IS_IGNORED:
            self._calls_to_skip = _SKIPPED_CALLS
        if not stats.count_and_sample(self._last_slot):
            return self._plain(transform, image)
        return run_timed(self._name, 0, partial(self._plain, transform, image))

    def _run_timed(self, timings: payoff.Timings, transform: Any, image: Any) -> Any:
        self._fallbacks = 0
        stats.counts[self._slots[payoff.STILL_TIMING]] += 1
        began = perf_counter()
        result = self._plain(transform, image)
        timings.record([perf_counter() - began], image, result)
        return result


def _comes_again(identity: int) -> bool:
    if len(_sightings) >= _MAX_FINGERPRINTS:
        _sightings.clear()
    sightings = _sightings[identity] = _sightings.get(identity, 0) + 1
    return sightings >= _SIGHTINGS_NEEDED or payoff.IS_IGNORED
