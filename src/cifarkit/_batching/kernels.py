"""The ways that this installation has of carrying out a plan. All give the same bits."""

from collections.abc import Callable, Sequence
from functools import partial

from cifarkit._batching import reference
from cifarkit._batching.plan import Plan
from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import Array, Bytes

Kernel = Callable[[Sequence[Array], Bytes, Plan, bool, Conversion], None]


def _compiled(
    outs: Sequence[Array], images: Bytes, plan: Plan, reflect: bool, to: Conversion, *, avx2: bool
) -> None:
    style = to.table, to.normalize.mean, to.normalize.std, to.channels_last, reflect
    _kernel.render(tuple(outs), images, plan, *style, avx2)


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
