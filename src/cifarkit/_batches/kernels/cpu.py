"""The CPU kernels, which draw instructions and execute them. All give identical results."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

import numpy as np

from cifarkit._batches.kernels import per_image
from cifarkit._batches.kernels.reference import draws as reference_draws
from cifarkit._batches.kernels.reference import interpreter
from cifarkit._batches.transforms.instructions import WIDTH, Draws, Float64Array, Op, Operand
from cifarkit._batches.transforms.portable_math import normal_quantiles
from cifarkit._batches.transforms.program import Program, Samples
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._core.arrays import Array, Int64Array, Uint8Array
from cifarkit._core.pixels import Conversion, Normalize

UINT8 = Conversion("NCHW", "uint8", None, None)
NO_PROGRAM = ProgramBuilder().build()


class NumpyKernel:
    """Renders images with one draw program and one output format. `CompiledKernel` is faster.

    `images` is always uint8 (N, 3, height, width), at any strides. `outs` are filled one after
    another, and each is a batch or a single image.

    Attributes:
        render_one: a fast path for a single image, or None. It takes the output, the images, an
            index and a seed, and draws as for the first sample of epoch 0.
    """

    render_one: Callable[[Array, Uint8Array, int, int], object] | None = None

    def __init__(self, program: Program, conversion: Conversion) -> None:
        self.program, self.conversion = program, conversion

    def draw(self, samples: Samples) -> Float64Array:
        """Returns the samples' instructions."""
        return reference_draws.draw(self.program, samples)

    def render(self, outs: Sequence[Array], images: Uint8Array, draws: Draws) -> None:
        """Executes instructions that have been drawn already."""
        interpreter.render(outs, images, draws, self.conversion)

    def draw_and_render(
        self, outs: Sequence[Array], images: Uint8Array, indices: Int64Array, samples: Samples
    ) -> None:
        """Draws and renders. With MixUp or CutMix, each output takes two samples."""
        draws = Draws(indices, self.draw(samples), samples.are_paired)
        if self.program.calls:
            images, draws = self._apply_uint8_ops(images, draws)
        self.render(outs, images, draws)

    def _apply_uint8_ops(self, images: Uint8Array, draws: Draws) -> tuple[Uint8Array, Draws]:
        """Returns each sample after its uint8 instructions, and the instructions that remain."""
        rest = draws.only(draws.acting_on(Operand.FLOATS, Operand.PAIR))
        calls, size = self.program.calls, self.conversion.size
        images = per_image.render_with_calls(self._render_uint8, images, draws, calls, size)
        return images, rest._replace(indices=np.arange(len(images)))

    def _render_uint8(self, images: Uint8Array, draws: Draws, size: tuple[int, int]) -> Uint8Array:
        out = np.empty((len(draws.indices), 3, *size), np.uint8)
        self._uint8_kernel(size).render([out], images, draws)
        return out

    def _uint8_kernel(self, size: tuple[int, int]) -> "NumpyKernel":
        return NumpyKernel(NO_PROGRAM, UINT8.with_size(size))


class CompiledKernel(NumpyKernel):
    """The kernel in C, for one CPU target such as "avx2".

    Attributes:
        native: the C object, which keeps its memory and resize weights between calls.
    """

    def __init__(self, target: str, program: Program, conversion: Conversion) -> None:
        super().__init__(program, conversion)
        self._target = target
        form = conversion.normalize, conversion.size, conversion.channels_last
        self.native = native_kernel(
            program, conversion.table, *form, conversion.float_table, target
        )
        # Apart from erasing, C computes in float32 only, so NumPy does the rest of float64.
        self._is_double = conversion.type_name == "float64"
        needs_numpy = self._is_double and program.emits(Op.NOISE, Op.NORMALIZE)
        self.render_one = None if program.calls or needs_numpy else self.native.render_one

    def draw(self, samples: Samples) -> Float64Array:
        instructions = np.empty((len(samples.inputs), self.program.max_instructions, WIDTH))
        self.native.draw(instructions, samples)
        return instructions

    def render(self, outs: Sequence[Array], images: Uint8Array, draws: Draws) -> None:
        on_floats = draws.acting_on(Operand.FLOATS, Operand.PAIR) if self._is_double else None
        if on_floats is None or (draws.ops[on_floats] == Op.ERASE).all():
            self._render(outs, images, draws.indices, draws.instructions, draws.paired)
            return
        if draws.acting_on(Operand.UINT8).any():
            images, draws = self._apply_uint8_ops(images, draws)
        super().render(outs, images, draws)

    def draw_and_render(
        self, outs: Sequence[Array], images: Uint8Array, indices: Int64Array, samples: Samples
    ) -> None:
        if self.render_one and not (self._is_double and samples.are_paired):
            self._render(outs, images, indices, samples, samples.are_paired)
        else:
            super().draw_and_render(outs, images, indices, samples)

    def _render(
        self,
        outs: Sequence[Array],
        images: Uint8Array,
        indices: Int64Array,
        work: Float64Array | Samples,
        paired: bool,
    ) -> None:
        # Batches are too large for the CPU cache, and bypass it. Single images are read again soon.
        streams = gains_by_streaming() and outs[0].ndim > len(self.conversion.shape)
        self.native.render(tuple(outs), images, indices, work, paired, streams)

    def _uint8_kernel(self, size: tuple[int, int]) -> NumpyKernel:
        return _compiled_uint8_kernel(self._target, size)


def gains_by_streaming() -> bool:
    """Returns whether the C kernel should write batches past the CPU cache."""
    return _native.GAINS_BY_STREAMING


def native_kernel(
    program: Program,
    table: Array,
    numbers: Normalize,
    size: tuple[int, ...],
    channels_last: bool,
    floats: Array | None = None,
    target: str | None = None,
) -> "_native.NativeKernel":
    """Creates the C kernel, by default for the fastest target.

    `table` is the (3, 256) output for each channel and uint8, and `floats` is the same before it
    was rounded to 16 bits. `numbers` is the normalisation that the table includes.
    """
    arrays = (each.tobytes() for each in (program.registers, program.emissions, program.table))
    code = program.statements.tobytes(), program.start, program.max_instructions, *arrays
    tables = table.tobytes(), (table if floats is None else floats).astype(np.float32).tobytes()
    quantiles = _quantiles() if program.emits(Op.NOISE) else b""
    form = table.dtype.char, *tables, quantiles, numbers.mean, numbers.std, size, channels_last
    return _native.NativeKernel(target or _native.TARGETS[-1], code, program.functions, form)


@lru_cache(4)
def _compiled_uint8_kernel(target: str, size: tuple[int, int]) -> NumpyKernel:
    return CompiledKernel(target, NO_PROGRAM, UINT8.with_size(size))


@cache
def _quantiles() -> bytes:
    return normal_quantiles().tobytes()


# By name, from slowest to fastest.
KERNELS: dict[str, Callable[[Program, Conversion], NumpyKernel]] = {"numpy": NumpyKernel}
try:
    from cifarkit._batches.kernels import _native
except ImportError:
    pass  # `kernel_for` warns about it.
else:
    KERNELS |= {f"c-{target}": partial(CompiledKernel, target) for target in _native.TARGETS}

IN_USE = list(KERNELS)[-1]


def kernel_for(program: Program, conversion: Conversion = UINT8) -> NumpyKernel:
    if len(KERNELS) == 1:
        _warn_of_no_c_kernel()
    return KERNELS[IN_USE](program, conversion)


@cache
def _warn_of_no_c_kernel() -> None:
    import multiprocessing

    if not multiprocessing.parent_process():  # Workers leave the warning to their parent.
        logging.getLogger("cifarkit").warning(
            "cifarkit has no C kernel, so NumPy makes the same batches many times more slowly. "
            "Install cifarkit again with `pip install -v --no-cache-dir`, which shows why it is "
            "not built. It needs Python's headers (python3-dev on Debian), and a Python that is "
            "not free-threaded."
        )
