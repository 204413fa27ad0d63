"""Formats the report of a run, the verdict of `--check`, and the table of `explain`."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cifarkit._speedup.core.stats import (
    COST_UNITS,
    WAIT_UNITS,
    CostKey,
    LoaderKey,
    SegmentKey,
    WaitKey,
)

OWN_CODE = "it is not torchvision's code"

_WIDTH = 80
_MAX_SHOWN = 12  # A script that samples its transforms has hundreds of pipelines.
_SMALL_SHARE = 0.05  # A loop that waits for less of its time has little left to gain.
# Words that are common in the names of users' transforms, and what does their job in a `Loader`.
_IN_A_LOADER = {
    "cutout": "Cutout",
    "erasing": "RandomErasing",
    "augment": "Policy",
    "policy": "Policy",
}


class Text(str):
    """A string that a notebook or a prompt shows as `print` does."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class _Loader(NamedTuple):
    name: str
    workers: int
    batches: int
    waited: float  # Seconds.
    looped: float  # Seconds, with those of waiting.


class _Row(NamedTuple):
    """One transform of a pipeline, or one function."""

    name: str
    native: int
    reasons: Counter[str]  # How often it was not native, for each reason.
    cost: float  # The seconds that it then took, or 0 if it was never timed.

    def seconds(self) -> float:
        return self.cost * self.reasons.total()


def format_run(counts: Counter[Any], *, is_checked: bool = False) -> str:
    """Returns the report for counts of all kinds, or "" if they show no image and no batch."""
    loaders, pipelines, calls = _loaders(counts), _tables(counts), _tables(counts, is_call=True)
    if not (loaders or pipelines or calls):
        return ""
    parts = ["cifarkit report"]
    if loaders:
        parts.append(_format_loaders(loaders, counts))
    for number, rows in enumerate(pipelines[:_MAX_SHOWN], 1):
        parts.append(_format_rows(f"Images through pipeline {number}", "transform", "image", rows))
    if left_out := pipelines[_MAX_SHOWN:]:
        parts.append(f"Pipelines that were used less, and are not shown: {len(left_out):,}")
    if calls:
        rows = sorted((row for [row] in calls), key=lambda row: row.name)
        parts.append(_format_rows("Single calls", "function", "call", rows))
    # A nested Compose has a table of its own.
    transforms = [row for rows in pipelines for row in rows if row.name != "Compose"]
    advice = "Run without --check, which slows loading down." if is_checked else ""
    parts.append(_wrap(f"Without cifarkit: {_estimate(counts, transforms)}"))
    parts.append(_wrap(f"Advice: {advice or _advise(loaders, transforms)}"))
    return "\n\n".join(parts)


def format_check(counts: Counter[Any]) -> str:
    """Returns the verdict of a `--check` that has passed. It compares all that is native."""
    images = sum(max(row.native for row in rows) for rows in _tables(counts))
    calls = sum(row.native for [row] in _tables(counts, is_call=True))
    if not (images or calls):
        return "cifarkit: --check compared nothing, because nothing ran natively."
    compared = f"{images:,} images" + (f" and {calls:,} single calls" if calls else "")
    return _wrap(f"cifarkit: --check compared {compared}, and found no difference.")


def format_pipeline(keys: Sequence[SegmentKey]) -> str:
    """Returns the table of `explain` for one pipeline."""
    rows = [("transform", "native", "why not")]
    for names, start, end, reason, _ in keys:
        answer = "no" if reason else "yes"
        rows += [(name, answer, _add_advice(name, reason)) for name in names[start:end]]
    width = max(len(name) for name, *_ in rows)
    return "\n".join(f"{name:{width}}  {answer:6}  {why}".rstrip() for name, answer, why in rows)


def _of_kind(counts: Counter[Any], kind: type) -> Iterator[tuple[Any, int]]:
    return ((key, count) for key, count in counts.items() if type(key) is kind)


def _loaders(counts: Counter[Any]) -> list[_Loader]:
    """Returns the loaders, starting with the one that was waited for longest."""
    loaders = []
    for name, workers in dict.fromkeys(key[:2] for key, _ in _of_kind(counts, WaitKey)):
        batches, waited, between = (counts[WaitKey(name, workers, each)] for each in WAIT_UNITS)
        loaders.append(_Loader(name, workers, batches, waited / 1e9, (waited + between) / 1e9))
    return sorted(loaders, key=lambda loader: -loader.waited)


def _tables(counts: Counter[Any], *, is_call: bool = False) -> list[list[_Row]]:
    """Returns the rows of each pipeline, busiest first. Those with equal names share their rows."""
    tables: dict[tuple[str, ...], dict[int, Counter[str]]] = {}
    for key, count in _of_kind(counts, SegmentKey):
        if key.is_call == is_call:
            for position in range(key.start, key.end):
                tables.setdefault(key.names, defaultdict(Counter))[position][key.reason] += count
    return [
        [
            _Row(name, table[position].pop("", 0), table[position], _cost(counts, names, position))
            for position, name in enumerate(names)
        ]
        for names, table in sorted(tables.items(), key=lambda item: -item[1][0].total())
    ]


def _cost(counts: Counter[Any], names: tuple[str, ...], position: int | None) -> float:
    """Returns the mean of the timed samples in seconds, or 0 if there is none."""
    samples, nanoseconds = (counts[CostKey(names, position, unit)] for unit in COST_UNITS)
    return nanoseconds / samples / 1e9 if samples else 0


def _estimate(counts: Counter[Any], transforms: list[_Row]) -> str:
    native = [(key, count) for key, count in _of_kind(counts, SegmentKey) if not key.reason]
    if not native:
        return "the transforms would take as long, since none ran natively."
    replaced = sum(n * _cost(counts, key.names[key.start : key.end], None) for key, n in native)
    if not replaced:
        return "too few images were timed for an estimate."
    seconds = float(f"{replaced + sum(row.seconds() for row in transforms):.2g}")
    return (
        f"the transforms alone would have taken about {seconds:,g} s of CPU time, shared "
        "among any workers. This is an estimate from timed samples."
    )


def _advise(loaders: list[_Loader], transforms: list[_Row]) -> str:
    waited = sum(loader.waited for loader in loaders)
    if loaders and waited < _SMALL_SHARE * max(loader.looped for loader in loaders):
        return "Loading is not the bottleneck, so there is nothing to change."
    worst = max(transforms, key=_Row.seconds, default=None)
    if worst and worst.seconds() > waited / 10:
        reason = worst.reasons.most_common(1)[0][0]
        remedy = "make it quicker"
        if reason != OWN_CODE:
            remedy = "see above why it is not native"
        elif ours := _stand_in_for(worst.name):
            remedy += f", or use {ours} in a cifarkit Loader, which changes seeded results"
        return f"{worst.name} costs most, about {worst.seconds():,.2f} s in all: {remedy}."
    if not loaders:
        return "No DataLoader was used, so there is no waiting time to judge by."
    workers = "more workers, if you have idle cores" if loaders[0].workers else "num_workers=2"
    return (
        f'The longest wait was for "{loaders[0].name}": try {workers}, which changes seeded '
        "results if its transforms are random."
    )


def _format_loaders(loaders: list[_Loader], counts: Counter[Any]) -> str:
    shown, cells = loaders[:_MAX_SHOWN], [("loader", "workers", "batches", "waited", "of the loop")]
    for name, workers, batches, waited, looped in shown:
        share = f"{waited / looped if looped else 0:.1%}"
        cells.append((name, str(workers), f"{batches:,}", f"{waited:,.2f} s", share))
    header, *rows = _align(cells)
    lines = ["Waiting for data, added up over all processes", header]
    for loader, row in zip(shown, rows, strict=True):
        makers = [
            f"{key.maker}, because {key.reason}" if key.reason else key.maker
            for key, _ in _of_kind(counts, LoaderKey)
            if key[:2] == loader[:2]
        ]
        lines += [row, _wrap(f"  Batches made by {'; also by '.join(makers) or 'torch'}.")]
    if left_out := loaders[_MAX_SHOWN:]:
        lines.append(f"Loaders with less waiting, which are not shown: {len(left_out):,}")
    return "\n".join(lines)


def _format_rows(title: str, kind: str, unit: str, rows: list[_Row]) -> str:
    cells = [(kind, "native", "not native", f"ms per {unit} if not")]
    names_by_reason: dict[str, dict[str, None]] = defaultdict(dict)
    for name, native, reasons, cost in rows:
        milliseconds = f"~{cost * 1e3:,.3f}" if cost else ""
        cells.append((name, f"{native:,}", f"{reasons.total():,}", milliseconds))
        for reason, _ in reasons.most_common(2):
            names_by_reason[_add_advice(name, reason)][name] = None
    notes = (_wrap(f"  {', '.join(names)}: {why}.") for why, names in names_by_reason.items())
    return "\n".join([title, *_align(cells), *notes])


def _stand_in_for(name: str) -> str | None:
    return next((ours for word, ours in _IN_A_LOADER.items() if word in name.lower()), None)


def _add_advice(name: str, reason: str) -> str:
    ours = _stand_in_for(name)
    return f"{reason} (in a Loader, use {ours})" if ours and reason == OWN_CODE else reason


def _align(cells: Sequence[tuple[str, ...]]) -> list[str]:
    """Returns a line for each row of a name and numbers. A name that does not fit is cut."""
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    first = min(first, _WIDTH - sum(width + 2 for width in widths))
    lines = []
    for name, *numbers in cells:
        shown = name.ljust(first) if len(name) <= first else f"{name[: first - 3]}..."
        lines.append("  ".join([shown, *map(str.rjust, numbers, widths)]).rstrip())
    return lines


def _wrap(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
