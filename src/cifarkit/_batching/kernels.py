"""The ways that this installation has of carrying out a plan. All give the same bits."""

from collections.abc import Callable
from functools import partial

from cifarkit._batching import reference
from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import Array, Bytes, Ints

Kernel = Callable[[Bytes, Ints, Conversion], Array]


def _compiled(images: Bytes, plan: Ints, conversion: Conversion, *, avx2: bool) -> Array:
    out = conversion.empty(len(plan))
    mean, std = conversion.normalize.mean, conversion.normalize.std
    _kernel.render(out, images, plan, conversion.table, mean, std, conversion.channels_last, avx2)
    return out


KERNELS: dict[str, Kernel] = {"numpy": reference.render}  # From slowest to fastest.
try:
    from cifarkit._batching import _kernel
except ImportError:
    pass  # Installed without a compiler.
else:
    KERNELS["c-portable"] = partial(_compiled, avx2=False)
    if _kernel.HAS_AVX2:
        KERNELS["c-avx2"] = partial(_compiled, avx2=True)

IN_USE = list(KERNELS)[-1]
