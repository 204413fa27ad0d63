"""Formats the tables of `--report` and of `explain`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cifarkit._speedup.core.stats import SegmentKey

OWN_CODE = "it is not torchvision's code"

_MAX_TABLES = 12  # A script that samples its transforms has hundreds of pipelines.
# Words that are common in the names of users' transforms, and what does their job in a `Loader`.
_IN_A_LOADER = {
    "cutout": "Cutout",
    "erasing": "RandomErasing",
    "augment": "Policy",
    "policy": "Policy",
}


def format_run(counts: Counter[SegmentKey]) -> str:
    """Returns a table for each pipeline. Pipelines whose transforms have equal names share one."""
    pipelines: dict[tuple[str, ...], Counter[SegmentKey]] = defaultdict(Counter)
    for key, count in counts.items():
        if not key.is_call:
            pipelines[key.names][key] = count
    busiest = sorted(pipelines, key=lambda names: -pipelines[names].total())[:_MAX_TABLES]
    parts = [_format_counts(names, pipelines[names]) for names in pipelines if names in busiest]
    if left_out := len(pipelines) - len(busiest):
        parts.append(f"Pipelines that were used less, and are not shown: {left_out:,}")
    if called := tuple(sorted({key.names[0] for key in counts if key.is_call})):
        parts.append(_format_calls(called, counts))
    return "\n\n".join(["cifarkit: the images that went through each transform", *parts])


def format_pipeline(keys: Sequence[SegmentKey]) -> str:
    """Returns the table of `explain` for one pipeline."""
    rows = [("transform", "native", "why not")]
    for names, start, end, reason, _ in keys:
        answer = "no" if reason else "yes"
        rows += [(name, answer, _add_advice(name, reason)) for name in names[start:end]]
    return _format_table(rows)


def _format_calls(names: tuple[str, ...], counts: Counter[SegmentKey]) -> str:
    """Returns one table for all single calls, with a row for each function."""
    rows: Counter[SegmentKey] = Counter()
    for key, count in counts.items():
        if key.is_call:
            row = names.index(key.names[0])
            rows[SegmentKey(names, row, row + 1, key.reason)] = count
    return _format_counts(names, rows, "single call")


def _format_counts(
    names: tuple[str, ...], counts: Counter[SegmentKey], title: str = "transform"
) -> str:
    rows = [(title, "native", "not native", "why not")]
    for position, name in enumerate(names):
        reasons: Counter[str] = Counter()
        for key, count in counts.items():
            if key.start <= position < key.end:
                reasons[key.reason] += count
        native = reasons.pop("", 0)
        why = "; ".join(_add_advice(name, reason) for reason, _ in reasons.most_common(2))
        rows.append((name, f"{native:,}", f"{reasons.total():,}", why))
    return _format_table(rows, right_aligned=(1, 2))


def _add_advice(name: str, reason: str) -> str:
    ours = next((ours for word, ours in _IN_A_LOADER.items() if word in name.lower()), None)
    return f"{reason} (in a Loader, use {ours})" if ours and reason == OWN_CODE else reason


def _format_table(rows: Sequence[tuple[str, ...]], right_aligned: tuple[int, ...] = ()) -> str:
    columns = []
    for number, cells in enumerate(zip(*rows, strict=True)):
        align = str.rjust if number in right_aligned else str.ljust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
