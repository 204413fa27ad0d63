"""Runs one pipeline natively with no patch, and says how it would."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cifarkit._batches.transforms import forked_rng
from cifarkit._batches.transforms.translate import torchvision_version
from cifarkit._speedup import calls, images, report
from cifarkit._speedup.guards import Watch
from cifarkit._speedup.plan import Plan
from cifarkit._speedup.stats import Way


class Fast:
    """Is called as the pipeline is, and has its attributes. Pickles name this class."""

    def __init__(self, transform: Callable[..., Any]) -> None:
        vars(self)["_transform"] = transform._transform if type(transform) is Fast else transform

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if keywords or len(inputs) != 1:
            return self._transform(*inputs, **keywords)
        return calls.transformed(self._transform, *inputs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transform, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._transform, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fast, (self._transform,)

    def __repr__(self) -> str:
        return f"fast({self._transform!r})"


def explained(fast: Any) -> str:
    plan, ways = Plan(fast._transform), []
    if plan.refusal:
        return report.of_pipeline([Way(plan.names, 0, len(plan.steps), plan.refusal)])
    image, at = images.example_of((images.Picture, (32, 32), False)), 0
    while at < len(plan.steps):
        ways.append(way := plan.new_choice(at, images.key_of(image)).way)
        with suppress(Exception):
            for step in plan.steps[at : way.end]:
                # A container may hold the user's code, or draw from Python's generator.
                if torchvision_version(step) and not (way.reason and hasattr(step, "transforms")):
                    Watch().add_step(step)  # This refuses a hook, a patch and a Lambda.
                    image = forked_rng.ForkedRng(forked_rng.seeded_state(0)).apply([step], image)
        at = way.end
    return report.of_pipeline(ways)
