"""Takes an image through a pipeline: by native runs where it can, and else by the steps' code."""

import os
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.translate import MAX_TRANSFORMS, torchvision_version
from cifarkit._core.rows import Uint8Array
from cifarkit._speedup import self_check
from cifarkit._speedup.guards import Watch, name_of
from cifarkit._speedup.images import (
    Key,
    Picture,
    key_of,
    picture_of_row,
    pixels_of,
    reason_to_be_off,
)
from cifarkit._speedup.report import OWN_CODE
from cifarkit._speedup.segment import Run
from cifarkit._speedup.splitting import longest_run
from cifarkit._speedup.stats import Way, tally

_MOST_RUNS = 24  # From one step on. Each holds a workspace.
_MOST_KEYS = 4096
_FREE_TRIES = 16
_GIVEN_UP = "a draw was near a tie, or an operation failed its trial"

# A run takes as long to make as a hundred images take in torchvision. That never pays in a script
# that builds or edits its pipeline for each image, so each try waits twice as long as the last.
_tries: Counter[tuple[tuple[str, ...], int]] = Counter()


def _always() -> bool:
    return True


class Difference(BaseException):
    """`--check` has found one. It is no `Exception`, so that the script's handlers let it pass."""


@dataclass(slots=True)
class _Choice:
    """What happens from one step on, to one kind of input."""

    run: Run | None
    holds: Callable[[], bool]
    way: Way
    end: int
    slot: int


class Plan:
    """Is made for one list of steps. It makes its runs as their inputs first come.

    Attributes:
        holds: tells whether the list is still the same. A run watches its own steps.
        refusal: why the list is left to the pipeline's own code, or "".
        is_plain: whether a call of the pipeline does nothing but take an image through the list.
    """

    def __init__(self, pipeline: Any) -> None:
        watch, self.steps, self.refusal = Watch(), [pipeline], reason_to_be_off()
        self.is_plain = not self.refusal
        if is_compose(pipeline, exactly=False):
            self.is_plain &= is_compose(pipeline) and _is_called_plainly(pipeline, watch)
            steps = watch.add_item(vars(pipeline), "transforms")
            if type(steps) in (list, tuple) and not hasattr(type(pipeline), "transforms"):
                self.steps = _flattened(steps, watch)
            else:
                self.refusal = self.refusal or "its steps are not in a list"
        self.holds = watch.finished() if cpu.IN_USE != "numpy" else _always
        self.names = tuple(map(name_of, self.steps))
        self._forget = weakref.ref(pipeline, partial(plans.pop, id(pipeline)))
        self._checks = os.environ.get("CIFARKIT_CHECK") == "1"
        self._choices: list[dict[Key | None, _Choice] | None] = [
            {} if torchvision_version(step) and not is_compose(step) else None
            for step in self.steps
        ]
        self._own = [self._leaving(at, OWN_CODE) for at in range(len(self.steps))]
        self._for_rows: dict[tuple[int, ...], _Choice] = {}
        self._waiting: Counter[tuple[int, Key]] = Counter()

    def apply(self, image: Any, at: int = 0) -> Any:
        while at < len(self.steps):
            if (choices := self._choices[at]) is None:
                choice = self._own[at]
            elif not (choice := choices.get(key := key_of(image))) or not choice.holds():  # type: ignore[assignment]
                choice = self._chosen_anew(choices, at, key)
            if run := choice.run:
                if self._checks:
                    self._check(run, image)
                if (made := run.apply(pixels_of(image), image)) is not None:
                    tally.counts[choice.slot] += 1
                    image, at = made, choice.end
                    continue
                choice = self._leaving(at, _GIVEN_UP)
            tally.counts[choice.slot] += 1
            image, at = self.steps[at](image), at + 1
        return image

    def apply_to_row(self, row: Uint8Array) -> Any:
        """Does the same for the picture of a (height, width, 3) array, which it may not need."""
        choice = self._for_rows.get(row.shape)
        if choice and choice.holds() and (made := choice.run.apply(row)) is not None:  # type: ignore[union-attr]
            tally.counts[choice.slot] += 1
            return made if choice.end == len(self.steps) else self.apply(made, choice.end)
        made = self.apply(picture_of_row(row))
        for choices in filter(None, self._choices[:1]):
            choice = choices.get((Picture, row.shape[1::-1], False))
            self._for_rows = (
                {row.shape: choice} if choice and choice.run and not self._checks else {}
            )
        return made

    def count_whole(self, reason: str) -> None:
        tally.counts[tally.slot(Way(self.names, 0, len(self.steps), reason))] += 1

    def _chosen_anew(self, choices: dict[Key | None, _Choice], at: int, key: Key | None) -> _Choice:
        choices.pop(key, None)
        if key and not (len(choices) < _MOST_RUNS and self._has_waited(at, key)):
            return self._leaving(at, "it keeps changing, or its input's size does")
        choice = choices[key] = self.new_choice(at, key)
        return choice

    def _has_waited(self, at: int, key: Key) -> bool:
        if len(self._waiting) > _MOST_KEYS:
            self._waiting.clear()
        self._waiting[at, key] += 1
        if self._waiting[at, key] < 2 ** min(_tries[self.names, at] - _FREE_TRIES, 11):
            return False
        del self._waiting[at, key]
        _tries[self.names, at] += 1
        return True

    def new_choice(self, at: int, key: Key | None) -> _Choice:
        if self._choices[at] is None:
            return self._own[at]
        if key is None:
            return self._leaving(at, "its input is neither an RGB picture nor bytes")
        end = next((k for k in range(at, len(self.steps)) if self._choices[k] is None), None)
        watch = Watch()
        try:
            watch.add_settings()
            watch.add_step(self.steps[at])
            run, holds = longest_run(self.steps[at:end], key)
        except ValueError as error:
            return self._leaving(at, str(error), watch.finished())
        except Exception as error:  # Its attributes are not of the types that torchvision stores.
            return self._leaving(at, f"cifarkit cannot read it ({error!r})", watch.finished())
        way = Way(self.names, at, at + len(run.steps), "")
        return _Choice(run, holds, way, way.end, tally.slot(way))

    def _leaving(self, at: int, reason: str, holds: Callable[[], bool] = _always) -> _Choice:
        way = Way(self.names, at, at + 1, reason)
        return _Choice(None, holds, way, way.end, tally.slot(way))

    def _check(self, run: Run, image: Any) -> None:
        if found := self_check.difference(run, image, torch.get_rng_state()):
            problem = f"cifarkit differs from torchvision in {list(run.steps)}: {found}"
            print(f"{problem}. CIFARKIT_NATIVE=0 leaves all to torchvision.", file=sys.stderr)
            raise Difference(problem)


plans: dict[int, Plan] = {}  # By the id of the pipeline, while that lives.


def new_plan(pipeline: Any) -> Plan:
    """Makes and keeps the plan of a `Compose`, or of one of torchvision's steps alone."""
    if len(plans) > _MOST_KEYS:  # A step that is alone lives on in its own plan.
        plans.clear()
    plan = plans[id(pipeline)] = Plan(pipeline)
    return plan


def is_compose(step: object, *, exactly: bool = True) -> bool:
    kinds = [type(step)] if exactly else type(step).__mro__
    return any(k.__name__ == "Compose" and k.__module__.startswith("torchvision.") for k in kinds)


def _is_called_plainly(compose: Any, watch: Watch) -> bool:
    try:
        watch.add_calling(compose)
    except ValueError:
        return False
    return type(watch.add_item(vars(compose), "transforms")) in (list, tuple)


def _flattened(steps: Any, watch: Watch) -> list[Any]:
    """Returns the steps, with those of a `Compose` among them in its place."""
    flat, pending, lists = [], [steps], 0

    def unpack(items: Any) -> None:
        if type(items) is list:
            watch.add_list(items)
        pending.extend(reversed(items))

    unpack(pending.pop())
    while pending:
        step = pending.pop()
        if (
            is_compose(step)
            and (lists := lists + 1) < MAX_TRANSFORMS
            and _is_called_plainly(step, watch)
        ):
            unpack(step.transforms)
        else:
            flat.append(step)
    return flat
