from cifarkit._core.catalog import Channels
from cifarkit._core.rows import Array, Bytes, Ints

HAS_AVX2: bool

def render(
    out: Array,
    images: Bytes,
    plan: Ints,
    table: Array,
    mean: Channels,
    std: Channels,
    channels_last: bool,
    avx2: bool,
    /,
) -> None: ...
