"""Defines the `Report` that `verify` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["official", "reordered", "subset", "modified", "unknown"]

_MEANINGS = {
    "official": "{matches}, exactly",
    "reordered": "all of {matches}, in another order",
    "subset": "{rows:,} unchanged images of {matches}",
    "modified": "{rows:,} images that differ from {matches}",
    "unknown": "{rows:,} images that match no official split",
}


@dataclass(frozen=True)
class Report:
    """Says how a dataset compares with the official split that it is most like.

    >>> report = cifarkit.verify(test.select(slice(500)))
    >>> report.verdict, report.rows
    ('subset', 500)

    Attributes:
        verdict: "official", "reordered", "subset", "modified" or "unknown".
        matches: that split, such as "cifar10/test"; None for "unknown".
        rows: how many images were compared.
        missing: how many official images the data lacks.
        altered: how many images have pixels that match no official image.
        relabelled: how many have official pixels, but another label or coarse label.
        duplicated: how many repeat an official image that the data already has.
        leaked: how many are from the set's other split, such as test images in a training set.
            For "unknown", how many are from any official test split.
        cause: why pixels differ, if it is one of the usual reasons.
        examples: for each count that is not 0, the indices of its first few images. Those of
            `missing` are indices in the official split, and the others are indices in the data.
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
        for kind, indices in self.examples.items():
            count = getattr(self, kind)
            if kind == "leaked":
                is_test = (self.matches or "").endswith("test")
                kind = f"from the {'training' if is_test else 'test'} split"
            some = ", ".join(map(str, indices)) + (", ..." if count > len(indices) else "")
            parts.append(f"{count:,} {kind} ({'indices' if count > 1 else 'index'} {some})")
        return "; ".join([*parts, f"likely cause: {self.cause}"] if self.cause else parts)
