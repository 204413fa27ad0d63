"""Takes an image through a list of transforms: by segments where it can, or else one by one.

It reads the script's own list as it goes, as torchvision does, so a transform may edit later ones.
This is the code that runs for each image, so it avoids needless calls.
"""

from collections.abc import Sequence
from itertools import islice
from time import perf_counter
from typing import Any

from cifarkit._core.arrays import Uint8Array
from cifarkit._speedup.core import switch
from cifarkit._speedup.core.fallback import FallBack
from cifarkit._speedup.core.guards import Check
from cifarkit._speedup.core.stats import SegmentKey, stats
from cifarkit._speedup.native.images import PilImage, key_of, pil_from_array
from cifarkit._speedup.native.pil_memory import native
from cifarkit._speedup.native.segment import FELL_BACK
from cifarkit._speedup.pipelines import comparison, costs, payoff
from cifarkit._speedup.pipelines.cache import Route, find_route, routes
from cifarkit._speedup.pipelines.code_guards import CodeGuards
from cifarkit._speedup.pipelines.fingerprint import (
    READERS,
    fingerprint,
    is_torchvision_class,
    name_of,
)
from cifarkit._speedup.pipelines.payoff import MANY_SPANS, NO_GAIN, Timings, account

# For a cheap pipeline that gains nothing, even finding that out costs a fifth of its time. So its
# next images skip that. A few do so too while it is timed, if the script keeps changing pipelines.
_SKIPPED_IMAGES, _SKIPPED_WHILE_TIMING = 255, 7
# If the cause is the input, such as a greyscale image, the next one may well be native. So then
# images skip only after this many in a row have run no native code.
_PLAIN_IMAGES_BEFORE_SKIPPING = 8
_plain_images_in_a_row = 0
count_if_skipped = native.count_if_skipped if native else lambda transforms, counts: False
# For each class whose `__call__` cifarkit has replaced: the replacement, and an object whose
# `__call__` is the original. Skipped and timed images go straight to that.
replaced_calls: dict[type, tuple[object, object]] = {}
_compose_checks: dict[type, Check] = {}  # For each class, whether its call is still unpatched.


def run_pipeline(pipeline: Any, image: Any) -> Any:
    """Returns `pipeline(image)`, and needs no patch to be fast."""
    transforms = transforms_of(pipeline) if switch.is_on() else None
    if transforms is None:
        return pipeline(image)
    if count_if_skipped(transforms, stats.counts):
        return native.run_plainly(transforms, image, replaced_calls)
    return run(transforms, image)


def run(transforms: Sequence[Any], image: Any, start: int = 0, known: Route | None = None) -> Any:
    """Applies a list or tuple of transforms, from `start` on. The switch must be on.

    `known` is the route at `start`, if that needs no lookup.
    """
    global _plain_images_in_a_row
    plain_routes: tuple[Route, ...] | None = None if start else ()  # While nothing is native.
    while start < len(transforms):
        if known is None:
            key = key_of(image)
            route = routes.get(fingerprint(transforms, start, READERS, key))
            if route is None or not route.check():
                route = find_route(transforms, start, key)
        else:
            route, known = known, None
        if route.native:
            plain_routes, _plain_images_in_a_row = None, 0
            result, taken = run_natively(route, transforms, start, image)
            if taken is not None:
                stats.counts[taken.slot] += 1
                image, start, known = result, taken.end, taken.after
                continue
            if route.choice.segment:
                stats.counts[route.span[start, start + 1, FELL_BACK]] += 1
                image, start = transforms[start](image), start + 1
                continue

        choice, end = route.choice, route.end
        is_sampled = stats.count_and_sample(route.slot)
        if plain_routes is not None:
            plain_routes += (route,)
        if choice.timings:
            image = _run_timed(transforms[start:end], image, choice.timings)
            if is_sampled:
                costs.record_typical(transforms, start, choice.timings.recent)
        elif route.is_nested:
            image = run_pipeline(transforms[start], image)
        elif is_sampled:
            image = costs.run_and_record(transforms, image, start, end)
        elif end == start + 1:
            image = transforms[start](image)
        else:
            for transform in islice(transforms, start, end):
                image = transform(image)
        start = end
        if start < len(transforms) and not switch.is_on():  # The user's code has turned it off.
            count_all(transforms, switch.reason_to_be_off(), start)
            return _run_from(transforms, image, start)
    if plain_routes:
        _plain_images_in_a_row += 1
        _skip_next_images(transforms, plain_routes)
    return image


def run_natively(
    route: Route, transforms: Sequence[Any], start: int, image: Any
) -> tuple[Any, Route | None]:
    """Tries the route's segments. Returns the result and the route that made it, or two Nones."""
    for each in route.native:
        choice: Any = each.choice
        if choice.is_checked:
            comparison.check_image(choice.segment, transforms[start : each.end], image)
        if (result := choice.segment.apply(image)) is not None:
            if account.debt > 0:
                account.debt -= choice.seconds_saved
            return result, each
    return None, None


def run_on_array(transforms: Sequence[Any], pixels: Uint8Array, size: tuple[int, int]) -> Any:
    """Returns `run(transforms, Image.fromarray(pixels))`, if possible without the PIL image."""
    route = routes.get(fingerprint(transforms, 0, READERS, (PilImage, size, False)))
    if route is None or not route.check():
        return run(transforms, pil_from_array(pixels))
    if route.native and not route.native[0].choice.is_checked:
        result, taken = run_natively(route, transforms, 0, pixels)
        if taken is not None:
            stats.counts[taken.slot] += 1
            is_done = taken.end == len(transforms)
            return result if is_done else run(transforms, result, taken.end, taken.after)
    return run(transforms, pil_from_array(pixels), 0, route)


def _skip_next_images(transforms: Sequence[Any], taken: Sequence[Route]) -> None:
    images = _SKIPPED_IMAGES
    for route in taken:
        if route.choice.timings and account.new_spans > MANY_SPANS:
            images = _SKIPPED_WHILE_TIMING
        elif not (route.span.reason or route.choice.reason is NO_GAIN):
            is_lasting = _plain_images_in_a_row >= _PLAIN_IMAGES_BEFORE_SKIPPING
            if route.choice.timings or not is_lasting or payoff.IS_IGNORED:
                return
    native.skip_next(transforms, images, [route.slot for route in taken])


def _run_from(transforms: Sequence[Any], image: Any, start: int) -> Any:
    """Calls each remaining transform itself."""
    for transform in islice(transforms, start, None):
        image = transform(image)
    return image


def _run_timed(transforms: Sequence[Any], image: Any, timings: Timings) -> Any:
    result, seconds, began = image, [], perf_counter()
    for transform in transforms:
        result = native.run_plainly((transform,), result, replaced_calls)
        seconds.append(perf_counter() - began)
    timings.record(seconds, image, result)
    return result


def count_all(transforms: Any, reason: str, start: int = 0) -> None:
    """Counts an image for which all the transforms from `start` on fall back."""
    if type(transforms) in (list, tuple):
        names = tuple(map(name_of, transforms))
        stats.counts[stats.slot(SegmentKey(names, start, len(names), reason))] += 1


def transforms_of(pipeline: Any) -> Sequence[Any] | None:
    """Returns the list that a call of the pipeline goes through, or None if it does other things.

    One of torchvision's transforms on its own counts as a list of one.
    """
    check = _compose_checks.get(kind := type(pipeline))
    if not (check and check()):
        if not is_compose(pipeline):
            return (pipeline,) if is_torchvision_class(kind) else None
        if not _guard_compose(kind):
            return None
    attributes = pipeline.__dict__
    if len(attributes) > 1 and (
        attributes.get("_forward_hooks")
        or attributes.get("_forward_pre_hooks")
        or "forward" in attributes
        or "_compiled_call_impl" in attributes
    ):
        return None
    transforms = attributes.get("transforms")
    return transforms if type(transforms) in (list, tuple) and transforms else None


def is_compose(value: object) -> bool:
    return type(value).__name__ == "Compose" and is_torchvision_class(type(value))


def _guard_compose(kind: type) -> bool:
    guards = CodeGuards()
    try:
        guards.add_class(kind, only_the_call=True)
    except FallBack:
        return False
    _compose_checks[kind] = guards.compile()
    return True
