"""Executes a segment: consecutive transforms that one call of the kernel replaces."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.program import Program, ScalarOp
from cifarkit._core.arrays import Array, digest
from cifarkit._core.pixels import Normalize
from cifarkit._speedup.core.fallback import require
from cifarkit._speedup.native import images, pil_memory
from cifarkit._speedup.native.images import PilImage, ResultLayout
from cifarkit._speedup.native.torch_generator import TorchGenerator, default_generator

# Why `Segment.apply` can return None.
FELL_BACK = "a number was near a rounding tie or out of range, or an operation failed a self-check"
_MAX_SPARES, _MAX_SPARE_BYTES = 15, 2**18


class Segment:
    """Makes what some transforms make of one kind of input. It holds none of those transforms.

    Args:
        program: draws the instructions for one image.
        table: (3, 256), the output value for each channel and each uint8 value. It is None if the
            input is a float tensor that never becomes uint8.
        normalize: the normalisation that the table includes. Knowing it makes the kernel quicker.
        layout: that of the result.
        may_return_source: whether the transforms return the very image that they were given,
            when none of them is applied.

    Attributes:
        kernel: the C kernel, with the program and the output format.
        is_random: whether it draws any random number.
        digest: is equal for segments that do the same.
    """

    def __init__(
        self,
        program: Program,
        table: Array | None,
        normalize: Normalize,
        layout: ResultLayout,
        *,
        may_return_source: bool,
    ) -> None:
        self._arguments = program, table, normalize, layout
        self.layout, self._may_return_source = layout, may_return_source
        self._keeps_floats = table is None
        table = np.zeros((3, 256), np.float32) if table is None else table
        self.is_random = ScalarOp.NEXT_WORD in program.statements[:, 0]
        arrays = program.statements, program.registers, program.emissions, program.table, table
        self.digest = digest(arrays), layout, may_return_source
        self._default_generator = default_generator()
        self._subclass = None if layout.kind in (PilImage, torch.Tensor) else layout.kind
        self._new_result: Callable[[], Any]
        channels_last = layout.kind is PilImage
        if layout.kind is PilImage:
            require(pil_memory.IS_SUPPORTED, "cifarkit cannot write to this Pillow's images")
            self._new_result = partial(pil_memory.native.black_pil, layout.size[::-1])
        else:
            like = torch.empty_strided((3, *layout.size), layout.strides, dtype=layout.dtype)
            self._new_result = _tensor_factory(like)
            channels_last = not like.is_contiguous()
            is_dense = like.is_contiguous() or like.permute(1, 2, 0).is_contiguous()
            require(is_dense, "its result is a tensor in neither CHW nor HWC order")
        self.kernel = cpu.native_kernel(program, table, normalize, layout.size, channels_last)
        self._render: Callable[..., int | None] = self.kernel.render_with_torch_rng
        if images.NEEDS_EXPORT or not pil_memory.IS_SUPPORTED:
            self._render = partial(_render_exported, self._render)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Segment, may_return_source=self._may_return_source), self._arguments

    def apply(self, image: Any, generator: TorchGenerator | None = None) -> Any:
        """Returns the result, or None if this image falls back. Then the RNG has not advanced.

        Args:
            image: an input of the kind that this was prepared for. A uint8 HWC array may stand in
                for a PIL image.
            generator: the one to draw from, by default torch's global one.
        """
        generator, result = generator or self._default_generator, self._new_result()
        with generator.lock:  # It is reentrant, because a signal handler may read an item here.
            outcome = self._render(result, image, generator.engine, self._keeps_floats)
            if outcome is None:
                return None
            words_read, has_instructions = outcome >> 1, outcome & 1
            if words_read:
                generator.discard[words_read]()
        if self._may_return_source and not has_instructions and type(image) is not np.ndarray:
            return image
        if self._subclass:
            result.__class__ = self._subclass  # `as_subclass` would make a second tensor.
        return result


def _tensor_factory(like: torch.Tensor) -> Callable[[], torch.Tensor]:
    """Returns a function that does `torch.empty_like(like)`.

    It makes small tensors ahead, many in a row. That takes half the time, since the user's code
    pushes torch's allocation code out of the processor's caches between two images.
    """
    spares: list[torch.Tensor] = []
    likes = [like] * min(_MAX_SPARE_BYTES // like.nbytes, _MAX_SPARES)

    def new_tensor() -> torch.Tensor:
        if not torch.is_inference_mode_enabled():  # That mode marks the tensors that it makes.
            try:
                return spares.pop()
            except IndexError:
                spares.extend(map(torch.empty_like, likes))
        return torch.empty_like(like)

    return new_tensor if likes else partial(torch.empty_like, like)


def _render_exported(render: Callable[..., Any], out: Any, image: Any, *rest: Any) -> Any:
    return render(images.export(out), images.export(image), *rest)
