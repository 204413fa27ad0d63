from cifarkit._core.known_sets.catalog import Channels
from cifarkit._core.rows import Array, Bytes, Ints

HAS_AVX2: bool

def render(
    outs: tuple[Array, ...],
    images: Bytes,
    rows: Ints,
    slots: tuple[Array, ...],
    paired: bool,
    table: Array,
    quantiles: Array,
    mean: Channels,
    std: Channels,
    size: tuple[int, int],
    channels_last: bool,
    avx2: bool,
    /,
) -> None: ...
