"""Defines draw programs: scalar statements that turn random numbers into an image's instructions.

The transforms write a program once, with `ProgramBuilder`. A kernel then runs it for each sample,
and needs to know nothing about transforms. A program's only state is its registers. Each holds a
float64 or the bits of a 64-bit integer (a word). False and true are 0 and 1.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cifarkit._batches.transforms.instructions import Float64Array, Op
from cifarkit._core import hashing
from cifarkit._core.arrays import Int64Array
from cifarkit._core.hashing import Uint64Array


def _absorb(key: Float64Array, field: Float64Array) -> Float64Array:
    start = key.view(np.uint64) ^ field.view(np.uint64)
    return hashing.sequence(np.ones(len(start), np.int64), start).view(np.float64)


def _word(key: Float64Array, place: Float64Array) -> Uint64Array:
    return hashing.sequence(place.view(np.int64) + 1, key.view(np.uint64))


class ScalarOp(IntEnum):
    """What a statement does with the registers a, b and c. Most put a result in the register `to`.

    A member lists how many registers it reads and, if it is pure, the NumPy function that defines
    the result. Each is exact in IEEE 754, so a program gives the same bits everywhere.
    """

    arity: int
    function: Callable[..., Any]

    def __new__(cls, arity: int, function: Any) -> Self:
        op = int.__new__(cls, len(cls.__members__))
        op._value_, op.arity, op.function = int(op), arity, function
        return op

    ADD = 2, np.add
    SUBTRACT = 2, np.subtract
    MULTIPLY = 2, np.multiply
    DIVIDE = 2, np.divide
    REMAINDER = 2, np.remainder
    MINIMUM = 2, np.minimum
    MAXIMUM = 2, np.maximum
    LESS = 2, np.less
    AT_MOST = 2, np.less_equal
    EQUAL = 2, np.equal
    WHERE = 3, np.where
    FLOOR = 1, np.floor
    TRUNC = 1, np.trunc
    RINT = 1, np.rint
    SQRT = 1, np.sqrt
    TO_FLOAT32 = 1, lambda a: np.asarray(a, np.float32).astype(np.float64)
    LDEXP = 2, lambda a, b: np.ldexp(a, np.asarray(b).astype(np.int32))
    EXPONENT = 1, lambda a: np.frexp(a)[1]
    # These make words from counter keys, as `hashing.words` does.
    AS_WORD = 1, lambda a: np.asarray(a).astype(np.int64).view(np.float64)
    IS_ODD = 1, lambda word: word.view(np.uint64) & np.uint64(1)
    ABSORB = 2, _absorb  # Mixes a field into a key.
    BELOW = 3, lambda key, place, limit: hashing.scaled(_word(key, place), limit.astype(np.int64))
    BITS = 2, lambda key, place: _word(key, place) >> np.uint64(11)  # A 53-bit integer.
    # The kernels implement these themselves.
    LOOK_UP = 2, None  # Reads the table at a + b.
    JUMP_UNLESS = 1, None  # Jumps to statement `to`, unless a is true.
    EMIT = 0, None  # Gives the image the instruction in the registers that `emissions[to]` names.
    # These are for drawing from torch's RNG. Only the C kernel has them.
    NEXT_WORD = 0, None  # The RNG's next 32-bit integer.
    APPLY = 2, None  # Returns `functions[b](a)`.
    FALL_BACK_IF = 1, None  # Leaves the image to torchvision.


class Input(IntEnum):
    """The first registers, which the kernel fills. The first two are the same for a whole call."""

    SEED = 0
    EPOCH = 1
    PLACE = 2  # The image's place in the epoch's order, counted over all ranks.
    INDEX = 3  # Its index in the dataset.
    PASS = 4  # With `steps=`, the number of its pass over the dataset, and otherwise the epoch.
    MIXING = 5  # The first register of its batch's MIXUP or CUTMIX instruction.


MIXING_WIDTH = 1 + len(Op.CUTMIX.kinds)
INPUTS = Input.MIXING + MIXING_WIDTH


class Samples(NamedTuple):
    """The program's inputs for some samples of one epoch."""

    seed: int
    epoch: int
    inputs: Uint64Array  # Each sample's registers from `PLACE` on, with or without `MIXING`.

    @classmethod
    def of(
        cls,
        seed: int,
        epoch: int,
        places: Int64Array,
        indices: Int64Array,
        passes: Uint64Array | None = None,
    ) -> "Samples":
        inputs = np.empty((len(places), Input.MIXING - Input.PLACE), np.uint64)
        inputs[:, 0], inputs[:, 1] = places, indices
        inputs[:, 2] = epoch if passes is None else passes
        return cls(seed, epoch, inputs)

    @property
    def places(self) -> Int64Array:
        return self.inputs.view(np.int64)[:, 0]

    @property
    def indices(self) -> Int64Array:
        return self.inputs.view(np.int64)[:, Input.INDEX - Input.PLACE]

    @property
    def are_paired(self) -> bool:
        """Returns whether the samples are mixed, so that each output has two samples."""
        return bool(self.inputs.shape[1] > Input.MIXING - Input.PLACE)

    def with_mixing(self, instructions: Float64Array) -> "Samples":
        mixing = instructions.view(np.uint64)[:, :MIXING_WIDTH]
        return self._replace(inputs=np.hstack([self.inputs, mixing]))


class Call(NamedTuple):
    """A user's function of one image. Python runs it between two calls of a kernel."""

    function: Callable[..., Any]
    size_before: tuple[int, int]
    size_after: tuple[int, int]


class Program(NamedTuple):
    statements: NDArray[np.int32]  # Each has a `ScalarOp`, `to`, a, b and c.
    start: int  # The statements before this one depend on no image, and run once a call.
    registers: Float64Array  # Their initial values, which include the constants.
    emissions: NDArray[np.int32]  # (any, WIDTH): the registers that each `EMIT` reads.
    table: Float64Array
    functions: tuple[Callable[[float], float], ...]
    max_instructions: int  # For one image.
    calls: tuple[Call, ...]

    def emits(self, *ops: Op) -> bool:
        """Returns whether it emits one of these ops as a constant, not from a table or an input."""
        return not set(ops).isdisjoint(self.registers[self.emissions[:, 0]].tolist())
