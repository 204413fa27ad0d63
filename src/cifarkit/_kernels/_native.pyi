from collections.abc import Callable
from typing import Any

from cifarkit._core.rows import Array, Bytes, Ints
from cifarkit._transforms.instructions import Reals
from cifarkit._transforms.program import Samples

TARGETS: tuple[str, ...]
GAINS_BY_STREAMING: bool  # Whether this processor writes batches sooner around its cache.

def watching(entries: tuple[tuple[object, ...], ...], /) -> Callable[[], bool]: ...

# A method returns None if it gave an image up. Otherwise it returns twice the words that it took
# from torch's generator, plus 1 if its last image had any instruction. `engine` is the address of
# that generator's words, which the call only reads.
class Kernel:
    def __init__(
        self,
        target: str,
        program: tuple[Any, ...],
        functions: tuple[Callable[[float], float], ...],
        output_format: tuple[Any, ...],
        /,
    ) -> None: ...
    def draw(self, out: Reals, samples: Samples, engine: int = 0, /) -> int | None: ...
    def render(
        self,
        outs: tuple[Array, ...],
        images: Bytes,
        rows: Ints,
        lines: Reals | Samples,
        paired: bool,
        streams: bool,
        /,
    ) -> int | None: ...
    def render_one(self, out: Array, images: Bytes, row: int, seed: int, /) -> int | None: ...
    def follow(self, out: int, pixels: Bytes | memoryview, engine: int, /) -> int | None: ...
