"""Runs the functions of `PerImage` steps, which no kernel can."""

from collections.abc import Callable, Sequence

import numpy as np

from cifarkit._batches.transforms.instructions import Draws, Op, Operand
from cifarkit._batches.transforms.program import Call
from cifarkit._core.rows import BoolArray, Int64Array, Uint8Array

Size = tuple[int, int]


def render_with_calls(
    bytes_after: Callable[[Uint8Array, Draws, Size], Uint8Array],
    images: Uint8Array,
    draws: Draws,
    calls: Sequence[Call],
    size: Size,
) -> Uint8Array:
    """Returns each line's image after all of its instructions on bytes, the calls among them."""
    to_do = draws.acting_on(Operand.UINT8)
    if not calls:
        return bytes_after(images, draws.only(to_do)._replace(paired=False), size)
    present = list(images[draws.rows])

    def advance(lines: Int64Array, due: BoolArray, size: Size) -> None:
        instructions = draws.only(due).instructions
        by_shape: dict[tuple[int, ...], list[int]] = {}
        for line in lines.tolist():
            by_shape.setdefault(present[line].shape, []).append(line)
        for alike in by_shape.values():
            these = Draws(np.arange(len(alike)), instructions[alike])
            made = bytes_after(np.array([present[line] for line in alike]), these, size)
            for line, image in zip(alike, made, strict=True):
                present[line] = image
        to_do[due] = False

    for number, call in enumerate(calls):
        is_call = (draws.ops == Op.CALL) & (draws.instructions[..., 1] == number)
        lines, is_before = np.nonzero(is_call)[0], is_call[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        advance(lines, to_do & is_before, call.size_before)
        for line, seed in zip(lines, draws.instructions[is_call, 2], strict=True):
            present[line] = _called(call, present[line], int(seed))
    advance(np.arange(len(present)), to_do.copy(), size)
    return np.array(present)


def _called(call: Call, planes: Uint8Array, seed: int) -> Uint8Array:
    rng = np.random.Generator(np.random.PCG64(seed))
    result = np.asarray(call.function(planes.transpose(1, 2, 0).copy(), rng))
    if result.dtype != np.uint8 or result.shape != (*call.size_after, 3):
        raise ValueError(
            f"PerImage's function must return uint8 of shape {(*call.size_after, 3)}, "
            f"not {result.dtype} of shape {result.shape}: for another size, pass size="
        )
    return result.transpose(2, 0, 1).copy()  # The function may use its array again.
