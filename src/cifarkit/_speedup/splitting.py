"""Finds the longest run at the start of some steps, by watching what torchvision makes of them.

What a step returns for which input, and with which strides, differs from version to version. So
that is observed on examples, and the values of a conversion are read from torchvision's result.
Every refusal here is a ValueError, whose message is the reason in a report.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from cifarkit._batches.transforms import forked_rng
from cifarkit._batches.transforms.arguments import check_colour
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.forked_rng import ForkedRng
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.translate import check_size_and_depth, from_torchvision
from cifarkit._core.pixels import Normalize
from cifarkit._speedup import images, self_check, torch_generator
from cifarkit._speedup.guards import Watch
from cifarkit._speedup.images import Key, Layout, Picture, planes_of
from cifarkit._speedup.probes import GuardedBuilder
from cifarkit._speedup.segment import Run
from cifarkit._speedup.torch_generator import engine_of
from cifarkit._speedup.torch_rng import TorchRng

# Each value that these give depends only on the byte and on its channel.
_CONVERSIONS = {
    *("ToTensor", "PILToTensor", "ToImage", "ToPILImage", "ToPureTensor", "Identity"),
    *("ToDtype", "ConvertImageDtype", "Normalize"),
}
# torchvision's code for tensors gives Pillow's bytes for these.
_ON_TENSORS = {
    *("RandomHorizontalFlip", "RandomVerticalFlip", "RandomCrop", "CenterCrop", "Pad"),
    *("RandomErasing", "RandomInvert", "RandomPosterize", "RandomSolarize", "RandomEqualize"),
}
_INEXACT = {
    "GaussianBlur": "its bytes vary with the processor",
    "AugMix": "its bytes vary with the processor",
    **dict.fromkeys(("MixUp", "CutMix"), "it mixes a batch"),
}
_LARGE = 128 * 128  # A trial on more pixels than this takes fewer images.
# These choose each of a policy's 14 operations or 25 pairs, and never the lowest of 31 magnitudes.
_POLICY_WORDS = range(4, 29)


class _Prefix(NamedTuple):
    """What some steps make of one kind of input."""

    steps: tuple[Any, ...]
    results: list[Any]  # One for each layout that can come out.
    every_byte: Any  # What the conversions among the steps make of every byte.
    spec: ImageSpec
    drawing: tuple[tuple[Transform, ImageSpec], ...] = ()  # Our steps, each with its input.
    numbers: Normalize = Normalize(0, 1)
    keeps_source: bool = True


def longest_run(steps: Sequence[Any], key: Key) -> tuple[Run, Callable[[], bool]]:
    """Returns a run that has passed its trial, and a function that tells whether it still holds."""
    if not images.shortcuts_work():
        raise ValueError("this Pillow is built in another way")
    engine_of(torch.default_generator)
    source = images.example_of(key)
    spec = ImageSpec(*planes_of(source).shape[1:])
    prefixes, reason = [_Prefix((), [source], images.every_byte(key[0]), spec)], None
    try:
        for step in steps:
            Watch().add_step(step)
            prefixes.append(_extended(prefixes[-1], step, source))
    except ValueError as error:
        reason = error
    for prefix in prefixes[:0:-1]:
        try:
            run, watch = _tried(prefix, key, source)
        except ValueError as error:
            reason = error
            continue
        with suppress(IndexError, ValueError):  # If a hook ends the run, it may be gone later.
            watch.add_calling(steps[len(run.steps)])
        return run, watch.finished()
    raise ValueError(reason)


def _tried(prefix: _Prefix, key: Key, source: Any) -> tuple[Run, Watch]:
    layout, *others = (Layout.of(result, source) for result in prefix.results)
    if others or layout.is_view:
        raise ValueError("it can give a view, or strides that vary")
    if layout.kind is Picture and key[0] is Picture and key[2]:
        raise ValueError("its picture has a file's details, which it may pass on")
    out, watch = GuardedBuilder(), Watch()
    for step, spec in prefix.drawing:
        step._draw(out, TorchRng(out), spec)
    table = np.ascontiguousarray(planes_of(prefix.every_byte)).reshape(3, 256)
    keeps_source = prefix.keeps_source and key[0] is Picture
    run = Run(prefix.steps, out.build(), table, prefix.numbers, layout, keeps_source=keeps_source)

    watch.add_settings()
    for step in prefix.steps:
        watch.add_step(step)
    states = _trial_states(prefix, run.draws)
    if not self_check.remembered(
        (watch.values, key, run.digest), lambda: self_check.passes(run, source, states)
    ):
        raise ValueError("it differed from torchvision's on this machine, in a trial")
    return run, watch


def _trial_states(prefix: _Prefix, draws: bool) -> Iterator[torch.Tensor]:
    yield torch_generator.constant_state(torch_generator.LOWEST)
    specs = prefix.spec, *(spec for _, spec in prefix.drawing)
    is_large = max(spec.height * spec.width for spec in specs) > _LARGE
    yield from map(forked_rng.seeded_state, range((6 if is_large else 16) * draws))
    if any("Augment" in type(step).__name__ for step in prefix.steps):
        yield from map(torch_generator.constant_state, _POLICY_WORDS)


def _extended(prefix: _Prefix, step: Any, source: Any) -> _Prefix:
    check_size_and_depth(step)
    is_conversion = type(step).__name__ in _CONVERSIONS
    prefix = _converted(prefix, step) if is_conversion else _drawn(prefix, step)
    before = planes_of(source).tobytes()
    results = [each for given in prefix.results for each in _outcomes(step, given)]
    if planes_of(source).tobytes() != before:
        raise ValueError("it works in place")
    by_layout = {Layout.of(result, source): result for result in results}
    if {layout.size for layout in by_layout} != {prefix.spec.size}:
        raise ValueError("it gives another size than cifarkit's step")
    return prefix._replace(steps=(*prefix.steps, step), results=[*by_layout.values()])


def _converted(prefix: _Prefix, step: Any) -> _Prefix:
    spec, is_normalize = prefix.spec, type(step).__name__ == "Normalize"
    if spec.is_overwritten and is_normalize:
        return prefix._replace(drawing=(*prefix.drawing, (from_torchvision(step), spec)))
    every_byte = _converted_table(prefix, step)
    dtype = Layout.of(every_byte).dtype
    if dtype not in ("RGB", torch.uint8, torch.float32):
        raise ValueError(f"it gives {dtype}")
    if dtype is not torch.float32:
        if spec.stage > Stage.UINT8:
            raise ValueError("it turns floats into bytes")
    elif not spec.is_overwritten:  # A border of zeros is black only while black is 0.
        is_black_zero = not planes_of(every_byte)[:, 0, 0].any()
        spec = spec._replace(stage=Stage.FLOAT if is_black_zero else Stage.NORMALIZED)
    numbers = prefix.numbers
    with suppress(ValueError):
        numbers = from_torchvision(step)._numbers if is_normalize else numbers  # type: ignore[attr-defined]
    keeps_source = prefix.keeps_source and isinstance(every_byte, Picture)
    return prefix._replace(
        every_byte=every_byte, spec=spec, numbers=numbers, keeps_source=keeps_source
    )


def _converted_table(prefix: _Prefix, step: Any) -> Any:
    """Returns what a conversion makes of `prefix.every_byte`.

    That can depend on the class of its input, as for `ToDtype` with a dict, and an earlier
    transform can change the class: v1's turn a `tv_tensors.Image` into a plain tensor, a flip only
    if it flips. So the conversion is tried on each class that can arrive, and all must agree.
    """
    tables = []
    for kind in dict.fromkeys(map(type, prefix.results)):
        table = copy.deepcopy(prefix.every_byte)  # The conversion may work in place.
        if isinstance(table, torch.Tensor):
            table = table.as_subclass(kind)
        tables += _outcomes(step, table, (torch_generator.LOWEST,))
    if len({(Layout.of(each).dtype, planes_of(each).tobytes()) for each in tables}) > 1:
        raise ValueError("its result depends on the class of its input, which varies")
    return tables[0]


def _drawn(prefix: _Prefix, step: Any) -> _Prefix:
    given, spec = prefix.results[0], prefix.spec
    for leaf in _leaves(step):
        _check_leaf(leaf)
    ours = from_torchvision(step)
    if not isinstance(given, Picture) and (
        isinstance(given, np.ndarray) or type(step).__name__ not in _ON_TENSORS
    ):
        raise ValueError("on a tensor or an array, torchvision has other arithmetic")
    for inner in getattr(step, "transforms", ()):
        _try_branch(inner, spec)
    try:
        after = ours._output_spec(spec)
    except ValueError:
        raise ValueError("cifarkit's step cannot take this input") from None
    return prefix._replace(spec=after, drawing=(*prefix.drawing, (ours, spec)))


def _try_branch(step: Any, spec: ImageSpec) -> None:
    """Tries a step that is inside another, since the trial of the whole may never come to it."""
    key = Picture, spec.size[::-1], False
    source = images.example_of(key)
    alone = _extended(_Prefix((), [source], images.every_byte(Picture), spec), step, source)
    if alone.spec.size != spec.size:
        raise ValueError("a step inside it changes the size")
    _tried(alone, key, source)


def _leaves(step: Any) -> Iterator[Any]:
    if not hasattr(step, "transforms"):
        yield step
    for each in getattr(step, "transforms", ()):
        yield from _leaves(each)


def _check_leaf(step: Any) -> None:
    name, held = type(step).__name__, vars(step)
    if name in _INEXACT or name in _CONVERSIONS:
        raise ValueError(_INEXACT.get(name, f"it holds {name}"))
    if name == "RandomErasing" and held["value"] in (None, "random"):
        raise ValueError("its noise is torch's own")
    # v2 works these out once, and does not see a later edit of `ratio` or `fill`.
    is_stale = "_log_ratio" in held and not held["_log_ratio"].equal(
        torch.tensor(held["ratio"]).log()
    )
    if "_fill" in held:
        colours = held["fill"], held["_fill"].get("others")
        is_stale |= len({check_colour("fill", each) for each in colours}) > 1
    if is_stale:
        raise ValueError("an edit of its ratio or its fill has not reached torchvision")


def _outcomes(
    step: Any,
    image: Any,
    words: tuple[int, ...] = (torch_generator.LOWEST, torch_generator.HIGHEST),
) -> list[Any]:
    """Returns torchvision's results when it takes every chance, and when it takes none."""
    states = [*map(torch_generator.constant_state, words)]
    try:
        return [ForkedRng(state).apply([step], image) for state in states]
    except Exception as error:
        raise ValueError(f"torchvision raises {type(error).__name__} for it") from None
