"""Replaces one library function with a native version, which may decline any call.

It is for functions that take no tensors and draw no random numbers. So the native version can run
first, and its result can be dropped if a self-check or a guard then fails.
"""

from collections.abc import Callable, Iterable
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

from cifarkit._speedup.core import self_check, switch
from cifarkit._speedup.core.fallback import FallBack, require
from cifarkit._speedup.core.guards import Check, Guards
from cifarkit._speedup.core.patching import Function
from cifarkit._speedup.core.stats import SegmentKey, cpu_seconds, stats
from cifarkit._speedup.core.switch import is_being_traced, is_surely_on_outside_torch

UNKNOWN_ARGUMENTS = "it gets arguments that only the original takes"
# In every 8,192 native calls, eight return the original's result, which is timed for the report.
# They are consecutive, since a lone call would find the processor's caches cold.
_TIMING_PERIOD, _TIMED_CALLS = 8192, range(64, 72)

Arguments = tuple[Any, ...]


class NativeCall(NamedTuple):
    """Describes the native version of a function.

    Attributes:
        name: the function's name in the report.
        accepts: is a quick test of one argument, usually the image. If it fails, the call goes
            straight to the original and is not counted, so that it costs next to nothing.
        position: the index of that argument among the positional ones.
        native: has the original's first parameters. It returns the result, or else the reason for
            leaving this call to the original, as a `str`.
        examples: returns the arguments for the self-check.
        observe: takes either function, arguments and keywords, and makes the call. It returns all
            that a script could observe, in a form that `==` compares.
        callees: (owner, name) of each function that the original calls. A user's patch of one of
            them has to take effect, so then the original runs.
    """

    name: str
    accepts: Callable[[Any], object]
    position: int
    native: Function
    examples: Callable[[], Iterable[Arguments]]
    observe: Callable[[Function, Arguments, dict[str, Any]], object]
    callees: Iterable[tuple[object, str]] = ()

    def replacement_for(self, original: Function) -> Function:
        native, slots, verdict = self.native, Slots(self.name), _Verdict(self, original)
        # These are local variables, because the replacement runs several times for each image.
        accepts, position = self.accepts, self.position
        checks_every_input = self_check.checks_every_input()

        def replacement(*arguments: Any, **keywords: Any) -> Any:
            if is_being_traced() or len(arguments) <= position or not accepts(arguments[position]):
                return original(*arguments, **keywords)
            if not (is_surely_on_outside_torch() or switch.is_on()):
                if not switch.is_bypassed():
                    stats.counts[slots[switch.reason_to_be_off()]] += 1
                return original(*arguments, **keywords)
            is_current = verdict.is_current()
            try:
                result = (is_current and verdict.reason) or native(*arguments, **keywords)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:
                    raise  # It comes from inside the function, and not from its parameters.
                result = UNKNOWN_ARGUMENTS
            if type(result) is not str and not is_current:
                result = verdict.renew() or result
            if type(result) is str:
                if not stats.count_and_sample(slots[result]):
                    return original(*arguments, **keywords)
                return run_timed(self.name, 0, partial(original, *arguments, **keywords))
            if checks_every_input and not verdict.agrees([arguments].copy, keywords):
                self_check.stop_at_difference(self.name, f"called with {arguments} and {keywords}")
            slot = slots[""]
            count = stats.counts[slot] = stats.counts[slot] + 1
            if count % _TIMING_PERIOD in _TIMED_CALLS:
                with switch.unpatched():
                    return run_timed(self.name, None, partial(original, *arguments, **keywords))
            return result

        return replacement


def run_timed(name: str, position: int | None, call: Callable[[], Any]) -> Any:
    """Returns the call's result, and records its time for the report. See `CostKey`."""
    began = cpu_seconds()
    result = call()
    stats.add_sample((name,), position, cpu_seconds() - began)
    return result


class _Verdict:
    """Whether a native version may be used. That is first decided when it has taken a call.

    Attributes:
        reason: why it may not, or "".
        is_current: tells whether `reason` still holds.
    """

    __slots__ = ("_call", "_original", "is_current", "reason")

    def __init__(self, call: NativeCall, original: Function) -> None:
        self._call, self._original, self.reason = call, original, ""
        self.is_current: Check = lambda: False

    def renew(self) -> str:
        """Decides again, and returns the reason."""
        guards, reason = Guards(), ""
        try:
            for owner, name in self._call.callees:
                require(name in vars(owner), "cifarkit does not know this version of it")
                guards.add_function(owner, name)
            passes = self_check.passes_once(("call", self._call.name), self._passes_self_check)
            require(passes, "it failed its self-check")
        except FallBack as error:
            reason = str(error)
        self.reason, self.is_current = reason, guards.compile()
        return reason

    def agrees(self, calls: Callable[[], Iterable[Arguments]], keywords: dict[str, Any]) -> bool:
        """Returns whether both functions agree in each call that the native one accepts."""
        observe, native = self._call.observe, self._call.native

        def is_same(arguments: Arguments) -> bool:
            ours = observe(native, arguments, keywords)
            return type(ours) is str or ours == observe(self._original, arguments, keywords)

        return self_check.passes(lambda: all(map(is_same, calls())))

    def _passes_self_check(self) -> bool:
        ours, theirs = (list(signature(f).parameters) for f in (self._call.native, self._original))
        return ours == theirs[: len(ours)] and self.agrees(self._call.examples, {})


class Slots(dict[str, int]):
    """One function's slots in the statistics, by the reason for falling back. "" is for native."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __missing__(self, reason: str) -> int:
        slot = self[reason] = stats.slot(SegmentKey((self._name,), 0, 1, reason, is_call=True))
        return slot
