"""Runs one of torchvision's transforms on its own, as a pipeline of one.

So it has the segments, guards, self-checks and timings of the front end for pipelines.
"""

from time import perf_counter
from typing import Any

from cifarkit._speedup.calls.call import Slots
from cifarkit._speedup.core import switch
from cifarkit._speedup.core.patching import Function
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
# Finding out that a cheap call falls back can take a third of its time. So after several such calls
# in a row, the next ones go straight to the original.
_FALLBACKS_IN_A_ROW, _SKIPPED_CALLS = 8, 63


class TransformCall:
    """The calls of one function, or of all the transforms of one class."""

    __slots__ = ("_calls_to_skip", "_fallbacks", "_last_slot", "_original", "_slots")

    def __init__(self, name: str, original: Function) -> None:
        self._slots, self._original = Slots(name), original
        self._fallbacks = self._calls_to_skip = self._last_slot = 0

    def run(self, transform: Any, image: Any, *arguments: Any) -> Any:
        """Returns `transform(image)` natively, or else the original's result for the arguments."""
        if self._calls_to_skip > 0:
            self._calls_to_skip -= 1
            stats.counts[self._last_slot] += 1
            return self._original(*arguments)
        if not switch.is_on():
            if switch.is_bypassed():
                return self._original(*arguments)
            return self._fall_back(switch.reason_to_be_off(), arguments)
        if isinstance(key := key_of(image), str):
            return self._fall_back(key, arguments)

        transforms = (transform,)
        route = cache.routes.get(identity := fingerprint(transforms, 0, READERS, key))
        if route is None or not route.check():
            if route is None and not _comes_again(identity):
                return self._fall_back(NEW_ARGUMENTS, arguments)
            route = cache.find_route(transforms, 0, key)
        choice = route.choice
        if choice.timings:
            return self._run_timed(choice.timings, image, arguments)
        if not choice.segment:
            return self._fall_back(choice.reason, arguments)

        if choice.is_checked:
            comparison.check_image(choice.segment, transforms, image)
        if (result := choice.segment.apply(kernel_input(image), image)) is None:
            return self._fall_back(FELL_BACK, arguments)
        self._fallbacks = 0
        stats.counts[self._slots[""]] += 1
        if payoff.account.debt > 0:
            payoff.account.debt -= choice.seconds_saved
        return result

    def _fall_back(self, reason: str, arguments: tuple[Any, ...]) -> Any:
        self._last_slot, self._fallbacks = self._slots[reason], self._fallbacks + 1
        if self._fallbacks >= _FALLBACKS_IN_A_ROW and not payoff.IS_IGNORED:
            self._calls_to_skip = _SKIPPED_CALLS
        stats.counts[self._last_slot] += 1
        return self._original(*arguments)

    def _run_timed(self, timings: payoff.Timings, image: Any, arguments: tuple[Any, ...]) -> Any:
        self._fallbacks = 0
        stats.counts[self._slots[payoff.STILL_TIMING]] += 1
        began = perf_counter()
        result = self._original(*arguments)
        timings.record([perf_counter() - began], image, result)
        return result


def _comes_again(identity: int) -> bool:
    if len(_sightings) >= _MAX_FINGERPRINTS:
        _sightings.clear()
    sightings = _sightings[identity] = _sightings.get(identity, 0) + 1
    return sightings >= _SIGHTINGS_NEEDED or payoff.IS_IGNORED
