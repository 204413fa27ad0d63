"""Runs the functions of `PerImage` steps, which no kernel can."""

import numpy as np

from cifarkit._batching.kernels import Kernel, bytes_after
from cifarkit._core.rows import Bytes
from cifarkit._transforms.instructions import Call, Draws


def past_the_calls(kernel: Kernel, images: Bytes, draws: Draws) -> tuple[Bytes, Draws]:
    """Returns the images after the last `PerImage`, and the draws that remain for them."""
    while calls := [(k, slot.call) for k, slot in enumerate(draws.byte_slots) if slot.call]:
        at, call = calls[0]
        before = draws._replace(byte_slots=draws.byte_slots[:at])
        images = bytes_after(kernel, images, before, call.size_before)
        same_size = call.size_after == call.size_before
        results = images if same_size else np.empty((len(images), 3, *call.size_after), np.uint8)
        applies, seeds = draws.byte_slots[at].lines.T
        for line in np.flatnonzero(applies):
            results[line] = _called(call, images[line], int(seeds[line]))
        images, draws = results, draws.from_bytes(at + 1)
    return images, draws


def _called(call: Call, planes: Bytes, seed: int) -> Bytes:
    rng = np.random.Generator(np.random.PCG64(seed))
    result = np.asarray(call.function(planes.transpose(1, 2, 0).copy(), rng))
    if result.dtype != np.uint8 or result.shape != (*call.size_after, 3):
        raise ValueError(
            f"PerImage's function must return uint8 of shape {(*call.size_after, 3)}, "
            f"not {result.dtype} of shape {result.shape}: for another size, pass size="
        )
    return result.transpose(2, 0, 1)
