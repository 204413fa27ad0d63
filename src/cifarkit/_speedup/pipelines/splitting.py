"""Finds the longest segment at the start of some transforms, by observing torchvision.

The class and strides of a transform's result differ between versions of torchvision. So they are
observed on an example image, once with every random transform applied and once with none.

Conversions, such as `ToTensor` and `Normalize`, become one lookup table. An image that has each
uint8 value once in each channel goes through them. If 255 comes out as 2.1 in the red channel,
then the kernel writes 2.1 for each red 255. A float input has no such table. It is either
normalised and erased by instructions, or turned into uint8 by a `ToPILImage`.

Everything here runs inside `self_check.run_isolated`.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from cifarkit._batches.transforms.arguments import check_colour
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.forked_rng import ForkedRng, seeded_state
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.torchvision_table import facts_of
from cifarkit._batches.transforms.translate import check_size_and_depth, from_torchvision
from cifarkit._core.pixels import Normalize
from cifarkit._speedup.core.fallback import FallBack, require
from cifarkit._speedup.core.guards import Check
from cifarkit._speedup.core.self_check import passes_once
from cifarkit._speedup.native import images
from cifarkit._speedup.native.images import InputKey, PilImage, ResultLayout, to_chw
from cifarkit._speedup.native.probes import GuardedBuilder
from cifarkit._speedup.native.segment import Segment
from cifarkit._speedup.native.torch_generator import HIGHEST_WORD, LOWEST_WORD, constant_state
from cifarkit._speedup.native.torch_rng import TorchRng
from cifarkit._speedup.pipelines import branches, fingerprint
from cifarkit._speedup.pipelines.code_guards import CodeGuards
from cifarkit._speedup.pipelines.comparison import agrees_on_example

_LARGE_IMAGE = 128 * 128  # A self-check on more pixels than this uses fewer RNG states.
# These RNG words choose each of a policy's 14 operations or 25 sub-policies, and never the lowest
# of its 31 magnitudes.
_POLICY_WORDS = range(4, 29)
_ALL_VALUES = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)


class Prepared(NamedTuple):
    """How the first `length` transforms run: as a segment, or in torchvision for a reason.

    Attributes:
        check: tells whether the code that this was decided for is still the same.
    """

    segment: Segment | None
    length: int
    reason: str
    check: Check


class _Observation(NamedTuple):
    """What the first few transforms do to one kind of input."""

    source: Any  # The example input.
    transforms: tuple[Any, ...]
    results: list[Any]  # One result for each layout that can come out.
    lookup_table: Any  # An image of all uint8 values, after the conversions so far, or None.
    spec: ImageSpec  # That of the results.
    translated: tuple[tuple[Transform, ImageSpec], ...] = ()  # Ours, each with its input's spec.
    normalize: Normalize = Normalize(0, 1)
    stays_pil: bool = True  # Whether no conversion has made a tensor.


def prepare(transforms: Sequence[Any], key: InputKey) -> Prepared:
    """Returns the longest segment that passes its self-check, or why the first one falls back."""
    guards = CodeGuards()
    try:
        check_size_and_depth(transforms[0])
        guards.add_transform(transforms[0])
        return _prepare_longest(transforms, key)
    except (FallBack, ValueError) as reason:  # Our transforms raise the latter for an argument.
        return Prepared(None, 1, str(reason), guards.compile())
    except Exception as error:  # Its attributes are not of the types that torchvision stores.
        return Prepared(None, 1, f"cifarkit cannot read it ({error!r})", guards.compile())


def prepare_shortcut(transforms: Sequence[Any], key: InputKey, length: int) -> Prepared | None:
    """Returns a segment that goes on past a container at `length`, as `branches.py` describes."""
    copies = [*map(branches.with_stand_ins, transforms)]
    if length == len(copies) or copies[length] is transforms[length]:
        return None
    shortcut = prepare(copies, key)
    return shortcut if shortcut.segment and shortcut.length > length else None


def _prepare_longest(transforms: Sequence[Any], key: InputKey) -> Prepared:
    observations, all_guards = [_observe_input(key)], CodeGuards()
    try:
        for transform in transforms:
            check_size_and_depth(transform)
            all_guards.add_transform(transform)
            observations.append(_observe(observations[-1], transform))
    except Exception:  # The segment ends here. The next one finds the reason again.
        if len(observations) == 1:
            raise
    for observed in reversed(observations[2:]):
        with suppress(FallBack, ValueError):
            return _build_and_check(observed, key, all_guards)
    return _build_and_check(observations[1], key, all_guards)


def _build_and_check(observed: _Observation, key: InputKey, guards: CodeGuards) -> Prepared:
    layout, *others = {ResultLayout.of(result, observed.source) for result in observed.results}
    require(not (others or layout.is_view), "its result can be a view, or have strides that vary")
    has_metadata = key[0] is PilImage and key[2]
    require(not (has_metadata and layout.kind is PilImage), "it may pass on its image's metadata")
    builder = GuardedBuilder()
    for transform, spec in observed.translated:
        transform._draw(builder, TorchRng(builder), spec)
    if observed.lookup_table is None:
        table, may_return_source = None, any(each is observed.source for each in observed.results)
    else:
        table = np.ascontiguousarray(to_chw(observed.lookup_table)).reshape(3, 256)
        may_return_source = observed.stays_pil and key[0] is PilImage
    segment = Segment(
        builder.build(), table, observed.normalize, layout, may_return_source=may_return_source
    )

    def self_check() -> bool:
        states = _states_to_check(observed, is_random=segment.is_random)
        return agrees_on_example(segment, observed.transforms, observed.source, states)

    arguments = fingerprint.fingerprint(observed.transforms, 0, fingerprint.READERS, key)
    require(arguments >= 0, "it holds too many objects to keep track of")
    passes = passes_once((arguments, guards.state(), segment.digest), self_check)
    require(passes, "it differed from the installed torchvision in a self-check")
    return Prepared(segment, len(observed.transforms), "", guards.compile())


def _states_to_check(observed: _Observation, *, is_random: bool) -> Iterator[torch.Tensor]:
    yield constant_state(LOWEST_WORD)
    specs = observed.spec, *(spec for _, spec in observed.translated)
    is_large = max(spec.height * spec.width for spec in specs) > _LARGE_IMAGE
    if is_random:
        yield from map(seeded_state, range(6 if is_large else 16))
    if any("Augment" in type(ours).__name__ for ours, _ in observed.translated):
        yield from map(constant_state, _POLICY_WORDS)


def _observe_input(key: InputKey) -> _Observation:
    source = images.example_of(key)
    spec = ImageSpec(*to_chw(source).shape[1:])
    if images.has_floats(key):
        spec = spec._replace(stage=Stage.FLOAT, is_overwritten=True)
        return _Observation(source, (), [source], None, spec)
    all_values: Any = _ALL_VALUES.copy()
    if key[0] is PilImage:
        all_values = Image.fromarray(all_values)
    elif key[0] is not np.ndarray:
        all_values = torch.from_numpy(to_chw(all_values)).as_subclass(key[0])
    return _Observation(source, (), [source], all_values, spec)


def _observe(before: _Observation, transform: Any) -> _Observation:
    """Extends an observation by one transform, or falls back."""
    transforms = (*before.transforms, transform)
    if type(transform).__name__ == "Compose":
        require(transform.transforms, "it is empty")
        for inner in transform.transforms:
            before = _observe(before, inner)
        return before._replace(transforms=transforms)

    if getattr(transform, "inplace", False):
        is_input = any(images.shares_memory(each, before.source) for each in before.results)
        require(not is_input, "it works in place on the image that it is given")
    extend = _add_conversion if facts_of(transform).is_conversion else _add_translation
    after = extend(before, transform)
    results = [each for given in before.results for each in _possible_results(transform, given)]
    source = before.source
    by_layout = {(ResultLayout.of(result, source), result is source): result for result in results}
    sizes = {layout.size for layout, _ in by_layout}
    require(sizes == {after.spec.size}, "its result has another size than cifarkit expects")
    return after._replace(transforms=transforms, results=[*by_layout.values()])


def _add_conversion(before: _Observation, transform: Any) -> _Observation:
    spec, is_normalize = before.spec, type(transform).__name__ == "Normalize"
    if spec.is_overwritten and is_normalize:  # Erased values are not in the lookup table.
        return before._replace(translated=(*before.translated, (from_torchvision(transform), spec)))
    if before.lookup_table is None:
        return _add_conversion_of_floats(before, transform)
    table = _convert_lookup_table(before, transform)
    dtype = ResultLayout.of(table).dtype
    require(dtype in ("RGB", torch.uint8, torch.float32), f"its result is {dtype}")
    if dtype is not torch.float32:
        require(spec.stage == Stage.UINT8, "it turns floats back into uint8")
    elif not spec.is_overwritten:  # Later padding with zeros is black only while black is 0.
        is_black_zero = not to_chw(table)[:, 0, 0].any()
        spec = spec._replace(stage=Stage.FLOAT if is_black_zero else Stage.NORMALIZED)
    normalize = before.normalize
    if is_normalize:
        with suppress(ValueError):  # These numbers only make the kernel quicker.
            normalize = from_torchvision(transform)._numbers  # type: ignore[attr-defined]
    stays_pil = before.stays_pil and isinstance(table, PilImage)
    return before._replace(lookup_table=table, spec=spec, normalize=normalize, stays_pil=stays_pil)


def _add_conversion_of_floats(before: _Observation, conversion: Any) -> _Observation:
    """Adds a `ToPILImage` of a float input, or a conversion that changes only its class."""
    given = before.results
    results = [_run(conversion, each, LOWEST_WORD) for each in given]
    if {ResultLayout.of(result).dtype for result in results} == {"RGB"}:
        require(not before.translated, "it turns floats back into uint8")
        spec = ImageSpec(*before.spec.size)
        return before._replace(lookup_table=Image.fromarray(_ALL_VALUES), spec=spec)
    is_same = [to_chw(each).tobytes() for each in given] == [to_chw(r).tobytes() for r in results]
    require(is_same, "cifarkit cannot do it on floats")
    return before


def _convert_lookup_table(before: _Observation, conversion: Any) -> Any:
    """Returns what a conversion makes of the lookup table.

    That can depend on the class of its input, as for `ToDtype` with a dict, and an earlier
    transform can change the class: v1's turn a `tv_tensors.Image` into a plain tensor, a flip only
    if it flips. So the conversion is tried on each class that can arrive, and all must agree.
    """
    tables = []
    for kind in dict.fromkeys(map(type, before.results)):
        table = copy.deepcopy(before.lookup_table)  # The conversion may work in place.
        if isinstance(table, torch.Tensor):
            table = table.as_subclass(kind)
        tables.append(_run(conversion, table, LOWEST_WORD))
    different = {(ResultLayout.of(table).dtype, to_chw(table).tobytes()) for table in tables}
    require(len(different) == 1, "its result depends on the class of its input, which varies")
    return tables[0]


def _add_translation(before: _Observation, transform: Any) -> _Observation:
    """Adds cifarkit's own transform of the same name, which draws the kernel's instructions."""
    given, spec = before.results[0], before.spec
    _check_arguments(transform)
    ours = from_torchvision(transform)
    branches.fall_back_at_stand_ins(ours)
    inside = [*getattr(transform, "transforms", ())]
    is_exact_on_tensors = facts_of(transform).exact_on_tensors or inside == [branches.STAND_IN]
    is_exact = isinstance(given, (PilImage, torch.Tensor) if is_exact_on_tensors else PilImage)
    require(is_exact, "torchvision computes it differently on a tensor or an array")
    for inner in inside:
        if inner is not branches.STAND_IN:
            _check_branch(inner, spec)
    try:
        spec_after = ours._output_spec(spec)
    except ValueError:
        raise FallBack("cifarkit cannot do it on an image of this size or dtype") from None
    return before._replace(spec=spec_after, translated=(*before.translated, (ours, spec)))


def _check_branch(transform: Any, spec: ImageSpec) -> None:
    """Self-checks a transform inside a random container, which the examples may never choose."""
    key = PilImage, spec.size[::-1], False
    alone = _observe(_observe_input(key), transform)
    require(alone.spec.size == spec.size, "a transform inside it changes the size")
    _build_and_check(alone, key, CodeGuards([transform]))


def _check_arguments(transform: Any) -> None:
    """Falls back if it, or a transform inside it, has arguments that cannot be reproduced."""
    name, attributes = type(transform).__name__, vars(transform)
    require(not facts_of(transform).is_conversion, f"it holds {name}")
    if name == "RandomErasing":
        require(attributes["value"] not in (None, "random"), "it erases with torch's normal noise")
    # v2 derives these in its constructor, and so ignores a later edit of `ratio` or `fill`.
    if "_log_ratio" in attributes:
        is_current = attributes["_log_ratio"].equal(torch.tensor(attributes["ratio"]).log())
        require(is_current, "its ratio has been edited, which torchvision ignores")
    if "_fill" in attributes:
        fills = attributes["fill"], attributes["_fill"].get("others")
        is_current = len({check_colour("fill", fill) for fill in fills}) == 1
        require(is_current, "its fill has been edited, which torchvision ignores")
    for inner in getattr(transform, "transforms", ()):
        _check_arguments(inner)


def _possible_results(transform: Any, image: Any) -> list[Any]:
    """Returns torchvision's results when all that is random is applied, and when nothing is."""
    results = [_run(transform, image, word) for word in (LOWEST_WORD, HIGHEST_WORD)]
    if type(transform).__name__ == "RandomErasing" and transform.p > 0:
        # It changes nothing if none of its boxes fits, as can happen with a constant word.
        height, width = ResultLayout.of(image).size
        aspect = height / width, height / width
        always_fits = type(transform)(1, (0.1, 0.1), aspect, inplace=transform.inplace)
        results.append(_run(always_fits, image, LOWEST_WORD))
    return results


def _run(transform: Any, image: Any, word: int) -> Any:
    try:
        return ForkedRng(constant_state(word)).apply([transform], image)
    except Exception as error:
        raise FallBack(f"torchvision raised {type(error).__name__} for it on an example") from None
