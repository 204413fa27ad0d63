"""Chooses the kernel that executes instructions. Every kernel gives the same bits."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from cifarkit._batching.reference import interpreter
from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import Array, Bytes
from cifarkit._transforms.instructions import Draws, Op
from cifarkit._transforms.portable_math import normal_quantiles

Kernel = Callable[[Sequence[Array], Bytes, Draws, Conversion], None]

_BYTES = Conversion("NCHW", "uint8", None, None)
_NO_QUANTILES = np.empty(0, np.float32)


def bytes_after(kernel: Kernel, images: Bytes, draws: Draws, size: tuple[int, int]) -> Bytes:
    """Returns the image of each line, partners' too, after the byte slots."""
    out = np.empty((len(draws.rows), 3, *size), np.uint8)
    kernel([out], images, draws._replace(value_slots=(), paired=False), _BYTES.varied(size))
    return out


def _compiled(
    outs: Sequence[Array], images: Bytes, draws: Draws, to: Conversion, *, avx2: bool
) -> None:
    last = max([0, *(slot.lines[:, 0].max(initial=0) for slot in draws.value_slots)])
    if last > Op.ERASE and to.type_name == "float64":  # The C kernel computes in float32 only.
        images = bytes_after(partial(_compiled, avx2=avx2), images, draws, to.size)
        interpreter.render(outs, images, draws.from_bytes(len(draws.byte_slots)), to)
        return
    has_noise = last > Op.ERASE and any(Op.NOISE in s.lines[:, 0] for s in draws.value_slots)
    table, quantiles = to.table, normal_quantiles() if has_noise else _NO_QUANTILES
    slots = tuple(slot.lines for slot in (*draws.byte_slots, *draws.value_slots))
    style = table, quantiles, to.normalize.mean, to.normalize.std, to.size, to.channels_last
    _kernel.render(tuple(outs), images, draws.rows, slots, draws.paired, *style, avx2)


KERNELS: dict[str, Kernel] = {"numpy": interpreter.render}  # From slowest to fastest.
try:
    from cifarkit._batching import _kernel
except ImportError:
    pass  # It was installed without a compiler.
else:
    KERNELS["c-portable"] = partial(_compiled, avx2=False)
    if _kernel.HAS_AVX2:
        KERNELS["c-avx2"] = partial(_compiled, avx2=True)

IN_USE = list(KERNELS)[-1]
