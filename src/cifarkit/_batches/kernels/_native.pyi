from collections.abc import Callable, Sequence
from typing import Any

from cifarkit._batches.transforms.instructions import Float64Array
from cifarkit._batches.transforms.program import Samples
from cifarkit._core.rows import Array, Int64Array, Uint8Array

TARGETS: tuple[str, ...]
GAINS_BY_STREAMING: bool  # Whether non-temporal stores are faster on this processor.

def compile_guards(guards: tuple[tuple[object, ...], ...], /) -> Callable[[], bool]: ...
def fingerprint(
    transforms: Sequence[object], start: int, readers: dict[type, Any], key: object, /
) -> int: ...

# Each method returns None if the program falls back to torchvision. Otherwise it returns
# 2 * (the 32-bit words read from torch's RNG) + (1 if the last image had any instruction).
# `engine` is the state of a torch generator as uint32, and is only read. The `out` and `pixels` of
# `render_with_torch_rng` are each an array, a DLPack capsule, or a tensor with DLPack's C API.
# An output of the wrong size, layout or dtype raises ValueError.
class NativeKernel:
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
        work: Float64Array | Samples,
        paired: bool,
        streams: bool,
        /,
    ) -> int | None: ...
    def render_one(self, out: Array, images: Uint8Array, row: int, seed: int, /) -> int | None: ...
    def render_with_torch_rng(
        self, out: object, pixels: object, engine: memoryview, /
    ) -> int | None: ...
    # This one stops before the first image that falls back. It returns how many images it has
    # written to `out`, which is NCHW, and how many words it has read for those.
    def render_batch_with_torch_rng(
        self,
        out: Array,
        images: Uint8Array,
        rows: Int64Array,
        engine: memoryview,
        streams: bool,
        /,
    ) -> tuple[int, int]: ...
