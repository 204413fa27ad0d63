"""Defines the `Report` that `verify` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["official", "reordered", "subset", "modified", "unknown"]

_MEANINGS = {
    "official": "{matches}, exactly",
    "reordered": "all of {matches}, in another order",
    "subset": "{rows:,} unchanged rows of {matches}",
    "modified": "{rows:,} rows that differ from {matches}",
    "unknown": "{rows:,} rows that are no official split",
}


@dataclass(frozen=True)
class Report:
    """Says how some rows compare with the official split that they are most like.

    >>> report = cifarkit.verify(test.select(slice(500)))
    >>> report.verdict, report.rows
    ('subset', 500)

    Attributes:
        verdict: "official", "reordered", "subset", "modified" or "unknown".
        matches: that split, such as "cifar10/test"; None for "unknown".
        rows: how many rows were compared.
        missing: official rows that no row matches.
        altered: rows whose pixels match no official row.
        relabelled: rows with official pixels and another label or coarse label.
        duplicated: rows that repeat an official row which an earlier one has matched.
        leaked: rows of the set's other split, such as test rows in a training set. For "unknown",
            rows of any official test split.
        cause: why pixels differ, if it is one of the usual reasons.
        examples: for each count that is not 0, its first few rows. Those of `missing` are official
            row numbers, and the others are places in the data.
    """

    verdict: Verdict
    matches: str | None
    rows: int
    missing: int = 0
    altered: int = 0
    relabelled: int = 0
    duplicated: int = 0
    leaked: int = 0
    cause: str | None = None
    examples: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def __str__(self) -> str:
        parts = [f"{self.verdict}: {_MEANINGS[self.verdict].format_map(vars(self))}"]
        for kind, rows in self.examples.items():
            count = getattr(self, kind)
            if kind == "leaked":
                is_test = (self.matches or "").endswith("test")
                kind = f"from the {'training' if is_test else 'test'} split"
            some = ", ".join(map(str, rows)) + (", ..." if count > len(rows) else "")
            parts.append(f"{count:,} {kind} ({'rows' if count > 1 else 'row'} {some})")
        return "; ".join([*parts, f"likely cause: {self.cause}"] if self.cause else parts)
