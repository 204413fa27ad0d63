from collections.abc import Callable, Sequence
from typing import Any

from PIL.Image import Image

from cifarkit._batches.transforms.instructions import Float64Array
from cifarkit._batches.transforms.program import Samples
from cifarkit._core.arrays import Array, Int64Array, Uint8Array

TARGETS: tuple[str, ...]
GAINS_BY_STREAMING: bool  # Whether non-temporal stores are faster on this processor.

def compile_guards(guards: tuple[tuple[object, ...], ...], /) -> Callable[[], bool]: ...
def fingerprint(
    transforms: Sequence[object], start: int, readers: dict[type, Any], key: object, /
) -> int: ...

# After `skip_next`, `count_if_skipped` is true for that many images of any pipeline with these
# classes, and adds 1 to each of the slots in `counts`, which are int64. `skip_nothing` ends that.
def skip_next(transforms: Sequence[object], images: int, slots: list[int], /) -> None: ...
def count_if_skipped(transforms: Sequence[object], counts: memoryview, /) -> bool: ...
def skip_nothing() -> None: ...
def run_plainly(
    transforms: Sequence[object], image: object, replaced_calls: dict[type, Any], /
) -> Any: ...

# Tells the kernel how PIL images are made, which it needs before it can take any. `attributes` are
# those of an RGB image, whose core is under `core_name`. `new_core` takes a mode and a size.
def describe_pillow(
    image_class: type,
    core_class: type,
    attributes: dict[str, Any],
    core_name: str,
    new_core: Callable[..., object],
    /,
) -> None: ...
def pil_size(image: object, /) -> tuple[int, int] | None: ...  # None unless `render_pil` takes it.
def black_pil(size: tuple[int, int], /) -> Image: ...

# Each method returns None if the program falls back to torchvision. Otherwise it returns
# 2 * (the 32-bit words read from torch's RNG) + (1 if the last image had any instruction).
# `engine` is the state of a torch generator as uint32, and is only read. The `out` and `pixels` of
# `render_with_torch_rng` are each an array, a PIL image, a DLPack capsule, or a tensor with
# DLPack's C API. An output of the wrong size, layout or dtype raises ValueError.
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
        indices: Int64Array,
        work: Float64Array | Samples,
        paired: bool,
        streams: bool,
        /,
    ) -> int | None: ...
    def render_one(
        self, out: Array, images: Uint8Array, index: int, seed: int, /
    ) -> int | None: ...
    # `pixels` may be a float32 tensor. With `keeps_floats`, the float instructions get its values.
    # Otherwise it becomes uint8 as in `ToPILImage`, and falls back if a value does not fit.
    def render_with_torch_rng(
        self, out: object, pixels: object, engine: memoryview, keeps_floats: bool = False, /
    ) -> int | None: ...
    # This one stops before the first image that falls back. It returns how many images it has
    # written to `out`, which is NCHW, and how many words it has read for those.
    def render_batch_with_torch_rng(
        self,
        out: Array,
        images: Uint8Array,
        indices: Int64Array,
        engine: memoryview,
        streams: bool,
        /,
    ) -> tuple[int, int]: ...
    # These three need a uint8 kernel, of any size, and return a new PIL image. The first two take
    # plain RGB images, keep the first one's `info`, and return None for anything else. So does
    # `blend_pil` for two sizes, or for a factor that is not from 0 to 1000.
    def render_pil(self, image: object, op: int, /, *arguments: float) -> Image | None: ...
    def blend_pil(self, base: object, image: object, factor: float, /) -> Image | None: ...
    def array_to_pil(self, hwc: Uint8Array, /) -> Image: ...
