from cifarkit._batching.plan import Plan
from cifarkit._core.known_sets.catalog import Channels
from cifarkit._core.rows import Array, Bytes

HAS_AVX2: bool

def render(
    outs: tuple[Array, ...],
    images: Bytes,
    plan: Plan,
    table: Array,
    mean: Channels,
    std: Channels,
    channels_last: bool,
    reflect: bool,
    avx2: bool,
    /,
) -> None: ...
