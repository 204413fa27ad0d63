"""Calls the user's functions of `PerImage` transforms, and lets a kernel do the work in between."""

from collections.abc import Callable, Sequence

import numpy as np

from cifarkit._batches.transforms.instructions import Draws, Op, Operand
from cifarkit._batches.transforms.program import Call
from cifarkit._core.arrays import BoolArray, Int64Array, Uint8Array

Size = tuple[int, int]


def render_with_calls(
    render_uint8: Callable[[Uint8Array, Draws, Size], Uint8Array],
    images: Uint8Array,
    draws: Draws,
    calls: Sequence[Call],
    size: Size,
) -> Uint8Array:
    """Returns each sample's image after its uint8 instructions and its calls, in their order."""
    pending = draws.acting_on(Operand.UINT8)
    if not calls:
        return render_uint8(images, draws.only(pending)._replace(paired=False), size)
    current = list(images[draws.indices])

    def advance(samples: Int64Array, due: BoolArray, size: Size) -> None:
        instructions = draws.only(due).instructions
        by_shape: dict[tuple[int, ...], list[int]] = {}
        for sample in samples.tolist():
            by_shape.setdefault(current[sample].shape, []).append(sample)
        for group in by_shape.values():
            group_draws = Draws(np.arange(len(group)), instructions[group])
            stacked = np.array([current[sample] for sample in group])
            results = render_uint8(stacked, group_draws, size)
            for sample, image in zip(group, results, strict=True):
                current[sample] = image
        pending[due] = False

    for number, call in enumerate(calls):
        is_call = (draws.ops == Op.CALL) & (draws.instructions[..., 1] == number)
        samples, is_before = np.nonzero(is_call)[0], is_call[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        advance(samples, pending & is_before, call.size_before)
        for sample, seed in zip(samples, draws.instructions[is_call, 2], strict=True):
            current[sample] = _call_function(call, current[sample], int(seed))
    advance(np.arange(len(current)), pending.copy(), size)
    return np.array(current)


def _call_function(call: Call, chw: Uint8Array, seed: int) -> Uint8Array:
    rng = np.random.Generator(np.random.PCG64(seed))
    result = np.asarray(call.function(chw.transpose(1, 2, 0).copy(), rng))
    if result.dtype != np.uint8 or result.shape != (*call.size_after, 3):
        raise ValueError(
            f"PerImage's function must return uint8 of shape {(*call.size_after, 3)}, "
            f"not {result.dtype} of shape {result.shape}: for another size, pass size="
        )
    return result.transpose(2, 0, 1).copy()  # The function may use its array again.
