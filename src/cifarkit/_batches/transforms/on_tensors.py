"""Refuses a deterministic transform of torchvision's whose pixels a loader would not give.

A loader computes as Pillow does, but after `ToImage` or `PILToTensor` torchvision runs its tensor
code. Whether the two agree depends on the arguments, the image's size and the version, so the
installed torchvision is run both ways on test images.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.builtin.warps import RandomAffine
from cifarkit._batches.transforms.entry import Entry
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import MAX_SIDE
from cifarkit._batches.transforms.refusals import OR_USE_RUN
from cifarkit._batches.transforms.torchvision_table import Randomness, facts_of
from cifarkit._core.arrays import SIDE

ROUNDING = 2  # Out of 255. A resize rounds twice, once for each axis.


def check_transforms_on_tensors(
    entries: Sequence[Entry], size: tuple[int, int] = (SIDE, SIDE), made_by: str = ""
) -> tuple[tuple[int, int], str] | None:
    """Follows an image through a pipeline, and raises ValueError at a transform that differs.

    Args:
        size: the image's height and width.
        made_by: the transform that has made it a uint8 tensor, or "" for a PIL image.

    Returns:
        `size` and `made_by` after the pipeline, or None if the check has reached
        floats, where a loader takes only transforms that move pixels.
    """
    for entry in entries:
        if entry.gives_floats or not 1 <= min(size) <= max(size) <= MAX_SIDE:
            return None
        if facts_of(entry.theirs).gives_uint8_tensor:
            made_by = made_by or entry.name
        elif entry.name == "ToPILImage":
            made_by = ""
        elif entry.ours and (branches := entry.ours._branches()):
            ends = [check_transforms_on_tensors(branch, size, made_by) for branch in branches]
            if not (end := max(filter(None, ends), default=None)):
                return None
            size, made_by = end[0], end[1] or made_by  # The image may skip a ToPILImage in there.
        elif entry.ours:
            before, size = size, entry.ours._size_after(ImageSpec(*size))
            if entry.theirs is not None and max(size) <= MAX_SIDE and _is_deterministic(entry.ours):
                _check(entry.ours, entry.theirs, before, made_by)
    return size, made_by


def _is_deterministic(ours: Transform) -> bool:
    facts, arguments = facts_of(ours), ours._arguments()
    if facts.ranges:
        ranges = (arguments[key] for key in facts.ranges)  # A shear has two ranges in one.
        is_fixed = all(each[::2] == each[1::2] for each in ranges)
        return is_fixed and not any(arguments.get("translate", ()))
    if facts.randomness is Randomness.WHETHER_TO_APPLY:
        return arguments["p"] == 1
    return facts.randomness is Randomness.NONE


def _check(ours: Transform, theirs: Any, size: tuple[int, int], made_by: str) -> None:
    from torchvision import transforms as v1

    if made_by and (gap := _largest_difference(theirs, theirs, size, on_tensor=True)) > ROUNDING:
        raise ValueError(
            f"{ours} gives other pixels after {made_by} than on a PIL image, by up to {gap} of "
            f"255, and a loader gives the PIL image's: move it before {made_by}. {OR_USE_RUN}"
        )
    # v2 computes this one's matrix in another order, which can move a pixel across a border.
    if isinstance(ours, RandomAffine) and type(theirs) is not v1.RandomAffine:
        ranges = theirs.degrees, theirs.translate, theirs.scale, theirs.shear
        style = v1.InterpolationMode(ours.interpolation), ours.fill, ours.center
        reference = v1.RandomAffine(*ranges, *style)
        if _largest_difference(reference, theirs, size, on_tensor=bool(made_by)) > ROUNDING:
            raise ValueError(
                f"v2's {ours} gives other pixels than v1's, and a loader gives v1's: use "
                f"cifarkit.transforms.RandomAffine. {OR_USE_RUN}"
            )


def _largest_difference(
    reference: Any, transform: Any, size: tuple[int, int], *, on_tensor: bool
) -> int:
    """Returns how far the transform's result is from that of `reference` on a PIL image."""
    import torch
    from PIL import Image

    from cifarkit._batches.transforms.forked_rng import ForkedRng, seeded_state

    # Noise shows a misplaced pixel, and black and white squares show where a filter clips.
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    rows, columns = np.indices(size) // 5
    squares = (noise[rows, columns] > 127) * np.uint8(255)
    largest = 0
    for pixels in (noise, squares):
        pil_image = Image.fromarray(pixels)
        given = torch.from_numpy(pixels).permute(2, 0, 1) if on_tensor else pil_image
        try:
            expected = ForkedRng(seeded_state(0)).apply([reference], pil_image)
            found = ForkedRng(seeded_state(0)).apply([transform], given)
        except (ValueError, RuntimeError, TypeError, IndexError):
            return 0  # torchvision itself cannot run it, as for a tensor's bicubic rotation.
        found = np.asarray(found.permute(1, 2, 0) if on_tensor else found)
        largest = max(largest, int(np.abs(found - np.asarray(expected, np.int16)).max()))
    return largest
