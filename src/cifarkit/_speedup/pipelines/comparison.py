"""Compares a segment with the torchvision transforms that it replaces.

Both sides draw from generators of their own, so the script's RNG does not advance.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from cifarkit._batches.transforms.forked_rng import ForkedRng
from cifarkit._speedup.core import self_check
from cifarkit._speedup.native.images import ResultLayout, to_chw
from cifarkit._speedup.native.segment import Segment
from cifarkit._speedup.native.torch_generator import TorchGenerator


def agrees_on_example(
    segment: Segment, transforms: Sequence[Any], example: Any, states: Iterable[torch.Tensor]
) -> bool:
    """Returns whether there is no difference from any RNG state, and not every image falls back."""
    try:
        differences = [find_difference(segment, transforms, example, state) for state in states]
    except Exception:  # torchvision rejects the example. It will raise this for the script too.
        return False
    return "" in differences and not any(differences)


def check_image(segment: Segment, transforms: Sequence[Any], image: Any) -> None:
    """Does what `--check` asks for: compares on a real image, and stops at a difference."""
    state = torch.get_rng_state()
    if found := self_check.run_isolated(lambda: find_difference(segment, transforms, image, state)):
        self_check.stop_at_difference(str(list(transforms)), found)


def find_difference(
    segment: Segment, transforms: Sequence[Any], image: Any, state: torch.Tensor
) -> str | None:
    """Says what differs from torchvision. Returns "" if nothing does, or None on falling back."""
    ours, theirs = TorchGenerator(torch.Generator().set_state(state)), ForkedRng(state)
    pixels_before = to_chw(image).tobytes()
    result = segment.apply(image, ours)
    if result is None:
        return None
    expected = theirs.apply(transforms, image)
    layout, expected_layout = ResultLayout.of(result, image), ResultLayout.of(expected, image)
    if layout != expected_layout:
        return f"{layout} is not {expected_layout}"
    if (result is image) != (expected is image) or to_chw(image).tobytes() != pixels_before:
        return "only one of the two works in place"
    if to_chw(result).tobytes() != to_chw(expected).tobytes():
        return "the values differ"
    if not torch.equal(ours.generator.get_state(), theirs.generator.get_state()):
        return "the RNG states differ"
    return ""
