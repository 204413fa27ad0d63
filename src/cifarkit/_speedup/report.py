"""Writes the tables of `--report` and of `explain`."""

from collections import Counter
from collections.abc import Sequence

from cifarkit._speedup.stats import Way

OWN_CODE = "it is not torchvision's code"

# Words that are common in the names of users' own steps, and what does their job in a `Loader`.
_IN_A_LOADER = {
    "cutout": "Cutout",
    "erasing": "RandomErasing",
    "augment": "Policy",
    "policy": "Policy",
}


def of_run(counts: Counter[Way]) -> str:
    """Returns a table for each pipeline. Those with steps of the same names share one."""
    tables = []
    for steps in dict.fromkeys(way.steps for way in counts):
        rows = [("step", "native", "not native", "why not")]
        for at, name in enumerate(steps):
            reasons: Counter[str] = Counter()
            for way, count in counts.items():
                reasons[way.reason] += count * (way.steps == steps and way.first <= at < way.end)
            native = reasons.pop("", 0)
            why = "; ".join(_with_advice(name, reason) for reason, _ in (+reasons).most_common(2))
            rows.append((name, f"{native:,}", f"{reasons.total():,}", why))
        tables.append(_table(rows, numbers=(1, 2)))
    if not tables:
        return "cifarkit: no image went through a torchvision Compose or CIFAR dataset."
    return "\n\n".join(["cifarkit: the images that went through each step", *tables])


def of_pipeline(ways: Sequence[Way]) -> str:
    rows = [("step", "native", "why not")]
    for steps, first, end, reason in ways:
        rows += [(s, "no" if reason else "yes", _with_advice(s, reason)) for s in steps[first:end]]
    return _table(rows)


def _with_advice(name: str, reason: str) -> str:
    ours = next((step for word, step in _IN_A_LOADER.items() if word in name.lower()), None)
    return f"{reason} (in a Loader, use {ours})" if ours and reason == OWN_CODE else reason


def _table(rows: Sequence[tuple[str, ...]], numbers: tuple[int, ...] = ()) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.rjust if k in numbers else str.ljust for k in range(len(widths))]
    lines = (map(lambda align, *cell: align(*cell), aligns, row, widths) for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)
