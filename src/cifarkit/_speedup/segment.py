"""Executes a run: consecutive steps of torchvision's that one call of the kernel stands for."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.program import Program, ScalarOp
from cifarkit._core.dataset import digest
from cifarkit._core.pixels import Normalize
from cifarkit._core.rows import Array, Uint8Array
from cifarkit._speedup.images import Layout, Picture, picture_of
from cifarkit._speedup.torch_generator import engine_of


class _Discards(dict[int, Callable[[], object]]):
    """Has a function for each number of words, which takes so many from torch's generator.

    Unlike writing a state back, that cannot undo another thread's draws.
    """

    def __missing__(self, count: int) -> Callable[[], object]:
        with torch.inference_mode(False):
            self[count] = torch.empty(count, dtype=torch.int32).random_
        return self[count]


# The kernel checks the tensor that it writes. An older torch has to export each one for that.
_NEEDS_EXPORT = not hasattr(torch.Tensor, "__dlpack_c_exchange_api__")

_discards = _Discards()
_lock = threading.Lock()  # Without it, two threads could read the same words, and so draw alike.


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Run:
    """Makes what the steps make of one kind of input.

    Args:
        table: (3, 256), with each byte's value as the steps convert it.
        numbers: those of the normalisation in the table, with which a kernel is quicker.
        keeps_source: whether the steps return the very picture that they got, if none changes it.
    """

    def __init__(
        self,
        steps: Sequence[Any],
        program: Program,
        table: Array,
        numbers: Normalize,
        layout: Layout,
        *,
        keeps_source: bool,
    ) -> None:
        self.steps, self._keeps_source = steps, keeps_source
        self.draws = ScalarOp.NEXT_WORD in program.statements[:, 0]
        self._engine = engine_of(torch.default_generator)
        parts = program.statements, program.registers, program.emissions, program.table, table
        self.digest = digest(parts), layout, keeps_source  # Runs that share this do the same.
        self._subclass = None if layout.kind in (Picture, torch.Tensor) else layout.kind
        self._new_tensor: Callable[[], torch.Tensor] | None = None
        if channels_last := layout.kind is Picture:
            self._triples = np.empty((*layout.size, 3), np.uint8)
            self._triples_buffer = self._triples.data  # The kernel takes this sooner than an array.
        else:
            like = torch.empty_strided((3, *layout.size), layout.strides, dtype=layout.dtype)
            self._new_tensor, channels_last = (
                partial(torch.empty_like, like),
                not like.is_contiguous(),
            )
            if channels_last and not like.permute(1, 2, 0).is_contiguous():
                raise ValueError("it gives a tensor with gaps")
        self._follow = cpu.native_kernel(
            program, table, numbers, layout.size, channels_last
        ).render_with_torch_rng

    def apply(
        self,
        pixels: Uint8Array | memoryview,
        source: Any = None,
        engine: memoryview | None = None,
    ) -> Any:
        """Returns the result, or None if it is left to torchvision. Then nothing has been drawn.

        A trial passes the engine of another generator, in an `ForkedRng`.
        """
        out = self._new_tensor() if self._new_tensor else None
        target = self._triples_buffer if out is None else to_dlpack(out) if _NEEDS_EXPORT else out
        with _lock:
            done = self._follow(target, pixels, engine or self._engine)
            if done is None:
                return None
            if done > 1:
                _discards[done >> 1]()
            if out is None:
                is_kept = self._keeps_source and not done & 1 and source is not None
                return source if is_kept else picture_of(self._triples)
        if self._subclass:
            out.__class__ = self._subclass  # `as_subclass` would make a second tensor.
        return out
