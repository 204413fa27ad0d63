from collections.abc import Callable
from typing import Any

from cifarkit._batches.transforms.instructions import Float64Array
from cifarkit._batches.transforms.program import Samples
from cifarkit._core.rows import Array, Int64Array, Uint8Array

TARGETS: tuple[str, ...]
GAINS_BY_STREAMING: bool  # Whether this processor writes batches sooner around its cache.

def watching(entries: tuple[tuple[object, ...], ...], /) -> Callable[[], bool]: ...

# A method returns None if it gave an image up. Otherwise it returns twice the words that it took
# from torch's generator, plus 1 if its last image had any instruction. `engine` is that generator's
# state as uint32, which the call only reads. The `out` of `follow` is an array, a DLPack capsule,
# or a tensor with DLPack's C API. An output of another size, layout or type is a ValueError.
class Kernel:
    def __init__(
        self,
        target: str,
        program: tuple[Any, ...],
        functions: tuple[Callable[[float], float], ...],
        output_format: tuple[Any, ...],
        /,
    ) -> None: ...
    def draw(
        self, out: Float64Array, samples: Samples, engine: memoryview | None = None, /
    ) -> int | None: ...
    def render(
        self,
        outs: tuple[Array, ...],
        images: Uint8Array,
        rows: Int64Array,
        lines: Float64Array | Samples,
        paired: bool,
        streams: bool,
        /,
    ) -> int | None: ...
    def render_one(self, out: Array, images: Uint8Array, row: int, seed: int, /) -> int | None: ...
    def follow(
        self, out: object, pixels: Uint8Array | memoryview, engine: memoryview, /
    ) -> int | None: ...
