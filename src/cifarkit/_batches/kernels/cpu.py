"""The kernels for the CPU, by name, and the one in use. Every kernel gives the same bits."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

import numpy as np

from cifarkit._batches.kernels import python_steps
from cifarkit._batches.kernels.reference import draws as reference_draws
from cifarkit._batches.kernels.reference import interpreter
from cifarkit._batches.transforms.instructions import WIDTH, Draws, Float64Array, Op, Operand
from cifarkit._batches.transforms.portable_math import normal_quantiles
from cifarkit._batches.transforms.program import Program, Samples
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._core.pixels import Conversion, Normalize
from cifarkit._core.rows import Array, Int64Array, Uint8Array

BYTES = Conversion("NCHW", "uint8", None, None)
NO_PROGRAM = ProgramBuilder().build()


class Kernel:
    """Makes images with one draw program, in one form of output. This one is in NumPy.

    `images` is always uint8 (N, 3, height, width), at any strides. `outs` are filled one after
    another, and each is a batch or a single image.

    Attributes:
        render_one: None, or a quick way to make one image alone. It takes the output, the images,
            a row and a seed, and draws for place 0 of epoch 0.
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

    def make(
        self, outs: Sequence[Array], images: Uint8Array, rows: Int64Array, samples: Samples
    ) -> None:
        """Draws and renders. If the samples have a mixing, each output has two of them."""
        draws = Draws(rows, self.draw(samples), samples.are_paired)
        if self.program.calls:
            images, draws = self._past_the_bytes(images, draws)
        self.render(outs, images, draws)

    def _past_the_bytes(self, images: Uint8Array, draws: Draws) -> tuple[Uint8Array, Draws]:
        """Returns each line's finished bytes, and the draws that remain for them."""
        rest = draws.only(draws.acting_on(Operand.VALUES, Operand.PAIR))
        calls, size = self.program.calls, self.conversion.size
        images = python_steps.run_python_steps(self._bytes_after, images, draws, calls, size)
        return images, rest._replace(rows=np.arange(len(images)))

    def _bytes_after(self, images: Uint8Array, draws: Draws, size: tuple[int, int]) -> Uint8Array:
        out = np.empty((len(draws.rows), 3, *size), np.uint8)
        self._for_bytes(size).render([out], images, draws)
        return out

    def _for_bytes(self, size: tuple[int, int]) -> "Kernel":
        return Kernel(NO_PROGRAM, BYTES.with_size(size))


class CompiledKernel(Kernel):
    """Is the kernel in C, for one of its targets.

    Attributes:
        native: holds the program, the workspaces and a resize's taps from one call to the next.
    """

    def __init__(self, target: str, program: Program, conversion: Conversion) -> None:
        super().__init__(program, conversion)
        self._target = target
        form = conversion.normalize, conversion.size, conversion.channels_last
        self.native = native_kernel(
            program, conversion.table, *form, conversion.float_table, target
        )
        # Apart from erasing, C computes values in float32 only.
        self._is_double = conversion.type_name == "float64"
        needs_numpy = self._is_double and program.names(Op.NOISE, Op.NORMALIZE)
        self.render_one = None if program.calls or needs_numpy else self.native.render_one

    def draw(self, samples: Samples) -> Float64Array:
        instructions = np.empty((len(samples.lines), self.program.longest, WIDTH))
        self.native.draw(instructions, samples)
        return instructions

    def render(self, outs: Sequence[Array], images: Uint8Array, draws: Draws) -> None:
        on_values = draws.acting_on(Operand.VALUES, Operand.PAIR) if self._is_double else None
        if on_values is None or (draws.ops[on_values] == Op.ERASE).all():
            self._render(outs, images, draws.rows, draws.instructions, draws.paired)
            return
        if draws.acting_on(Operand.BYTES).any():
            images, draws = self._past_the_bytes(images, draws)
        super().render(outs, images, draws)

    def make(
        self, outs: Sequence[Array], images: Uint8Array, rows: Int64Array, samples: Samples
    ) -> None:
        if self.render_one and not (self._is_double and samples.are_paired):
            self._render(outs, images, rows, samples, samples.are_paired)
        else:
            super().make(outs, images, rows, samples)

    def _render(
        self,
        outs: Sequence[Array],
        images: Uint8Array,
        rows: Int64Array,
        lines: Float64Array | Samples,
        paired: bool,
    ) -> None:
        # Batches overflow the cache, and so go around it. Single images are collated next.
        streams = _native.GAINS_BY_STREAMING and outs[0].ndim > len(self.conversion.shape)
        self.native.render(tuple(outs), images, rows, lines, paired, streams)

    def _for_bytes(self, size: tuple[int, int]) -> Kernel:
        return _compiled_for_bytes(self._target, size)


def native_kernel(
    program: Program,
    table: Array,
    numbers: Normalize,
    size: tuple[int, ...],
    channels_last: bool,
    floats: Array | None = None,
    target: str | None = None,
) -> "_native.Kernel":
    """`table` has each byte's value in each channel, and `floats` the same before any rounding."""
    arrays = (each.tobytes() for each in (program.registers, program.emissions, program.table))
    code = program.statements.tobytes(), program.start, program.longest, *arrays
    tables = table.tobytes(), (table if floats is None else floats).astype(np.float32).tobytes()
    quantiles = _quantiles() if program.names(Op.NOISE) else b""
    form = table.dtype.char, *tables, quantiles, numbers.mean, numbers.std, size, channels_last
    return _native.Kernel(target or _native.TARGETS[-1], code, program.functions, form)


@lru_cache(4)
def _compiled_for_bytes(target: str, size: tuple[int, int]) -> Kernel:
    return CompiledKernel(target, NO_PROGRAM, BYTES.with_size(size))


@cache
def _quantiles() -> bytes:
    return normal_quantiles().tobytes()


KERNELS: dict[str, Callable[[Program, Conversion], Kernel]] = {"numpy": Kernel}  # Slowest first.
try:
    from cifarkit._batches.kernels import _native
except ImportError:
    pass  # `kernel_for` says so.
else:
    KERNELS |= {f"c-{target}": partial(CompiledKernel, target) for target in _native.TARGETS}

IN_USE = list(KERNELS)[-1]


def kernel_for(program: Program, conversion: Conversion = BYTES) -> Kernel:
    if len(KERNELS) == 1:
        _say_that_it_is_slow()
    return KERNELS[IN_USE](program, conversion)


@cache
def _say_that_it_is_slow() -> None:
    import multiprocessing

    if not multiprocessing.parent_process():  # A worker's parent has said it.
        logging.getLogger("cifarkit").warning(
            "cifarkit has no C kernel, so NumPy makes the same batches many times more slowly. "
            "Install cifarkit again with `pip install -v --no-cache-dir`, which shows why it is "
            "not built. It needs Python's headers (python3-dev on Debian), and a Python that is "
            "not free-threaded."
        )
