"""Passes a prepared segment from one worker process to later ones, as a recipe.

Fingerprints and guards hold addresses, which mean nothing in a spawned process. So a recipe has a
copy of the transforms, and a description of their code. Its reader compares both with its own.
"""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from cifarkit._speedup.core import recipes
from cifarkit._speedup.core.fallback import FallBack
from cifarkit._speedup.core.guards import Check
from cifarkit._speedup.core.self_check import run_isolated
from cifarkit._speedup.native.images import InputKey
from cifarkit._speedup.native.segment import Segment
from cifarkit._speedup.pipelines.code_guards import CodeGuards
from cifarkit._speedup.pipelines.fingerprint import READERS, fingerprint


class _Recipe(NamedTuple):
    transforms: list[Any]  # The transforms that it replaces. They hold nothing of the user's.
    code: object
    segment: Segment
    seconds_saved: float


def record(
    transforms: Sequence[Any], key: InputKey, segment: Segment, length: int, seconds_saved: float
) -> None:
    """Offers the segment for the first `length` transforms. Call it inside `run_isolated`."""
    if recipes.is_worker:
        with suppress(Exception):  # Later workers then prepare their own.
            replaced = list(transforms[:length])
            recipe = _Recipe(replaced, CodeGuards(replaced).describe(), segment, seconds_saved)
            recipes.new[_purpose(transforms, key), repr(segment.digest)] = pickle.dumps(recipe)


def recall(transforms: Sequence[Any], key: InputKey) -> tuple[Segment, int, Check, float] | None:
    """Returns an earlier worker's segment, its length, its check and the seconds that it saves."""
    wanted = recipes.known and _purpose(transforms, key)
    for (purpose, _), pickled in recipes.known.items():
        if purpose == wanted and (recipe := _load(pickled)):
            replaced = transforms[: len(recipe.transforms)]
            ours, theirs = (fingerprint(x, 0, READERS, key) for x in (replaced, recipe.transforms))
            if ours == theirs:
                with suppress(FallBack):
                    if (guards := CodeGuards(replaced)).describe() == recipe.code:
                        return recipe.segment, len(replaced), guards.compile(), recipe.seconds_saved
    return None


@cache
def _load(pickled: bytes) -> _Recipe | None:
    def load() -> Any:
        with suppress(Exception):
            return pickle.loads(pickled)

    return run_isolated(load)  # type: ignore[no-any-return]


def _purpose(transforms: Sequence[Any], key: InputKey) -> str:
    return repr((*map(type, transforms), key))
