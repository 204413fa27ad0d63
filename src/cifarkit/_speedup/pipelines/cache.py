"""Keeps what is known about pipelines, under their fingerprints. It holds none of their objects."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cifarkit._batches.transforms.torchvision_table import facts_of
from cifarkit._speedup.core import self_check
from cifarkit._speedup.core.guards import ALWAYS, Check
from cifarkit._speedup.core.report import OWN_CODE
from cifarkit._speedup.core.stats import SegmentKey, stats
from cifarkit._speedup.native.images import InputKey
from cifarkit._speedup.native.segment import Segment
from cifarkit._speedup.pipelines import costs, payoff, reuse, splitting
from cifarkit._speedup.pipelines.fingerprint import (
    READERS,
    can_be_native,
    fingerprint,
    is_torchvision_class,
    name_of,
    register_classes,
)

NESTED = "it is not native as a whole, and has a table of its own"

# At these limits the caches are emptied. Segments have a lower one, since each holds memory.
_MAX_ENTRIES, _MAX_SEGMENTS = 4096, 256


class Span(dict[tuple[int, int, str], int]):
    """The transforms from `start` to `end` of a pipeline, judged by their classes alone.

    Either all of them can be native, or none can, for the same reason. As a dict, it gives the
    slot in `stats.counts` for (start, end, reason).

    Attributes:
        names: those of all the pipeline's transforms.
        reason: why these are never native, or "".
    """

    __slots__ = ("end", "names", "reason")

    def __init__(self, transforms: Sequence[Any], start: int) -> None:
        register_classes()
        self.names = tuple(map(name_of, transforms))
        self.reason, self.end = _why_never_native(transforms[start]), start + 1
        while self.end < len(transforms) and _why_never_native(transforms[self.end]) == self.reason:
            self.end += 1

    def __missing__(self, part: tuple[int, int, str]) -> int:
        self[part] = stats.slot(SegmentKey(self.names, *part))
        return self[part]


def _why_never_native(transform: object) -> str:
    if can_be_native(transform):
        return ""
    if not is_torchvision_class(type(transform)) or type(transform).__name__ == "Lambda":
        return OWN_CODE
    return facts_of(transform).inexact_because or "cifarkit has no native code for it"


@dataclass(slots=True)
class Choice:
    """How a span with certain arguments runs on one kind of input. Equal spans share this.

    Its first `length` transforms either run as `segment`, or fall back for `reason`.

    Attributes:
        check: tells whether the code that this was decided for is still the same.
        seconds_saved: what the segment saves on each image.
        is_checked: whether each image is also compared with torchvision's, for `--check`.
        timings: is set only until the choice has been decided.
        shortcut: a longer segment to try first, as `branches.py` describes.
    """

    segment: Segment | None = None
    length: int = 1
    reason: str = ""
    check: Check = ALWAYS
    seconds_saved: float = 0.0
    is_checked: bool = False
    timings: payoff.Timings | None = None
    shortcut: "Choice | None" = None


class Route:
    """What happens next to one kind of input, at one position of one pipeline.

    It joins a span with its choice, so that each image needs only one lookup.

    Attributes:
        end: the image's position afterwards.
        is_nested: whether the one transform is a `Compose`, of which parts may be native.
        slot: where the image is counted.
        native: the routes with a segment, to try in turn: that of a shortcut, and this one.
        after: if this has a segment, the route of any never native transforms right after it.
    """

    __slots__ = ("after", "check", "choice", "end", "is_nested", "native", "slot", "span")

    def __init__(self, transforms: Sequence[Any], span: Span, start: int, choice: Choice) -> None:
        self.span, self.choice, self.check = span, choice, choice.check
        self.end = end = start + choice.length
        runs_whole = choice.segment or choice.timings or span.reason
        self.is_nested = span.names[start] == "Compose" and not runs_whole
        self.slot = span[start, end, NESTED if self.is_nested else choice.reason]
        self.native: list[Route] = [self] if choice.segment else []
        if choice.shortcut:
            self.native.insert(0, Route(transforms, span, start, choice.shortcut))
        self.after: Route | None = None
        if choice.segment and end == span.end < len(transforms):
            later = _find_span(transforms, end)
            self.after = Route(transforms, later, end, Choice(None, later.end - end, later.reason))


# All three are keyed by fingerprints.
routes: dict[int, Route] = {}
spans: dict[int, Span] = {}
choices: dict[int, Choice] = {}


def find_route(
    transforms: Sequence[Any], start: int, key: InputKey | str, *, at_once: bool = False
) -> Route:
    """Returns the route for an input with that key, and keeps it for the next image.

    With `at_once`, a segment is prepared without first timing torchvision.
    """
    if max(len(routes), len(spans), len(choices)) >= _MAX_ENTRIES:
        clear()
    span = _find_span(transforms, start)
    route_fingerprint = fingerprint(transforms, start, READERS, key)
    if span.reason:
        choice = Choice(length=span.end - start, reason=span.reason)
    elif isinstance(key, str):
        choice = Choice(length=1, reason=key)
    else:
        choice = _find_choice(transforms[start : span.end], key, at_once or payoff.IS_IGNORED)
    route = Route(transforms, span, start, choice)
    for each in route.native:
        assert not isinstance(key, str)  # Such an input has no segment.
        costs.time_torchvision(transforms[start : each.end], key, span.names[start : each.end])
    if route_fingerprint == fingerprint(transforms, start, READERS, key):
        routes[route_fingerprint] = route
    return route


def _find_span(transforms: Sequence[Any], start: int) -> Span:
    classes = fingerprint(transforms, start, {}, None)
    if (span := spans.get(classes)) is None:
        span = spans[classes] = Span(transforms, start)
    return span


def clear() -> None:
    for cache in (routes, spans, choices):
        cache.clear()


def _forget_undecided() -> None:
    """Runs in a forked worker, which may know an earlier worker's decision."""
    routes.clear()
    for arguments, choice in list(choices.items()):
        if choice.timings:
            del choices[arguments]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_undecided)


def _find_choice(transforms: Sequence[Any], key: InputKey, at_once: bool) -> Choice:
    """Returns the choice for a span's transforms, and decides it if the time has come."""
    arguments = fingerprint(transforms, 0, READERS, key)
    choice = choices.get(arguments)
    if choice is None or not (choice.timings or choice.check()):
        choice = choices[arguments] = _first_choice(transforms, key)
    if choice.timings and choice.timings.cannot_gain:
        choice = choices[arguments] = Choice(length=1, reason=payoff.NO_GAIN)
    elif choice.timings and (choice.timings.is_worth_preparing or at_once):
        with payoff.account.charge():
            decided = decide(transforms, key, None if at_once else choice.timings)
        # Another thread or a signal handler may have edited the transforms meanwhile.
        if fingerprint(transforms, 0, READERS, key) == arguments:
            if sum(each.segment is not None for each in list(choices.values())) >= _MAX_SEGMENTS:
                clear()
            choice = choices[arguments] = decided
    return choice


def _first_choice(transforms: Sequence[Any], key: InputKey) -> Choice:
    """Returns what an earlier worker has decided, or else a choice that starts with timing."""
    if recalled := reuse.recall(transforms, key):
        segment, length, check, saved = recalled
        return Choice(segment, length, "", check, saved, self_check.checks_every_input())
    timings = payoff.Timings()
    return Choice(None, len(transforms), payoff.STILL_TIMING, timings.is_undecided, timings=timings)


def decide(transforms: Sequence[Any], key: InputKey, timings: payoff.Timings | None) -> Choice:
    """Prepares the longest segment. With timings, it is used only if it is faster than those."""

    def choose(prepared: splitting.Prepared) -> Choice:
        segment, length, reason, check = prepared
        saved = 0.0
        if segment and timings:
            saved = payoff.seconds_saved(segment, key, timings.typical_seconds(length))
            if not saved:
                return Choice(length=1, reason=payoff.NO_GAIN)
        return Choice(segment, length, reason, check, saved, self_check.checks_every_input())

    def prepare() -> Choice:
        choice = choose(prepared := splitting.prepare(transforms, key))
        end = prepared.length if prepared.segment else 0
        longer = splitting.prepare_shortcut(transforms, key, end)
        if longer and (shortcut := choose(longer)).segment:
            choice.shortcut, choice.check = shortcut, shortcut.check  # Its guards cover both.
        elif choice.segment:
            reuse.record(transforms, key, choice.segment, choice.length, choice.seconds_saved)
        return choice

    return self_check.run_isolated(prepare)
