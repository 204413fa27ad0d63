"""Tries runs against torchvision on this machine, before their first use and under `--check`."""

import hashlib
import mmap
from collections.abc import Callable, Iterable
from typing import Any

import torch

from cifarkit._batches.transforms.forked_rng import ForkedRng
from cifarkit._speedup.images import Layout, pixels_of, planes_of
from cifarkit._speedup.segment import Run
from cifarkit._speedup.torch_generator import engine_of

_VALUE_BITS = 16
# Forked workers share this memory with their parent, and so with the workers of later epochs.
_verdicts = memoryview(mmap.mmap(-1, 2**16)).cast("Q")


def remembered(what: object, find_out: Callable[[], int]) -> int:
    """Returns a small number that depends only on `what`. A collision just costs another trial."""
    text = repr(what).encode(errors="replace")
    name = int.from_bytes(hashlib.sha256(text).digest()[:6])
    verdict: int = _verdicts[slot := name % len(_verdicts)]
    if verdict >> _VALUE_BITS != name:
        verdict = _verdicts[slot] = name << _VALUE_BITS | find_out()
    return verdict % (1 << _VALUE_BITS)


def passes(run: Run, example: Any, states: Iterable[torch.Tensor]) -> bool:
    """Tells whether the run does as its steps do from each state, and gives some images at all."""
    try:
        differences = [difference(run, example, state) for state in states]
    except Exception:  # torchvision rejects it, and will say so itself.
        return False
    return "" in differences and not any(differences)


def difference(run: Run, image: Any, state: torch.Tensor) -> str | None:
    """Returns what differs from torchvision's result, or "". It is None if the run gives up."""
    ours, theirs = ForkedRng(state), ForkedRng(state)
    pixels, before = pixels_of(image), planes_of(image).tobytes()
    with ours:
        made = run.apply(pixels, image, engine_of(ours.generator))
    if made is None:
        return None
    expected = theirs.apply(run.steps, image)
    if Layout.of(made, image) != Layout.of(expected, image):
        return f"{Layout.of(made, image)} is not {Layout.of(expected, image)}"
    if (made is image) != (expected is image) or planes_of(image).tobytes() != before:
        return "only one of the two works in place"
    if planes_of(made).tobytes() != planes_of(expected).tobytes():
        return "the values differ"
    if not torch.equal(ours.generator.get_state(), theirs.generator.get_state()):
        return "the states of the generator differ"
    return ""
