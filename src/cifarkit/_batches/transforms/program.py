"""A draw program: scalar statements that turn random words into one image's instructions.

Steps write it once, with `ProgramBuilder`. An executor runs it for each image, and knows no step.
All its state is a row of registers, each of which holds a float64 or the bits of a 64-bit word.
A truth value is 0 or 1.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cifarkit._batches.transforms.instructions import Float64Array, Op
from cifarkit._core import hashing
from cifarkit._core.hashing import Uint64Array
from cifarkit._core.rows import Int64Array


def _absorbed(key: Float64Array, field: Float64Array) -> Float64Array:
    start = key.view(np.uint64) ^ field.view(np.uint64)
    return hashing.sequence(np.ones(len(start), np.int64), start).view(np.float64)


def _word(key: Float64Array, place: Float64Array) -> Uint64Array:
    return hashing.sequence(place.view(np.int64) + 1, key.view(np.uint64))


class ScalarOp(IntEnum):
    """What a statement does with the registers a, b and c. Most put a result in the register `to`.

    A row has the number of registers that the verb reads, and for pure ones the NumPy function that
    defines the result. Each is exact in IEEE 754, so a program gives the same bits everywhere.
    """

    arity: int
    function: Callable[..., Any]

    def __new__(cls, arity: int, function: Any) -> Self:
        verb = int.__new__(cls, len(cls.__members__))
        verb._value_, verb.arity, verb.function = int(verb), arity, function
        return verb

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
    ABSORB = 2, _absorbed  # Mixes a field into a key.
    BELOW = 3, lambda key, place, limit: hashing.scaled(_word(key, place), limit.astype(np.int64))
    BITS = 2, lambda key, place: _word(key, place) >> np.uint64(11)  # A whole number of 53 bits.
    # These belong to the executor.
    LOOK_UP = 2, None  # Reads the table at a + b.
    JUMP_UNLESS = 1, None  # Goes on at statement `to`, unless a is true.
    EMIT = 0, None  # Gives the image the instruction in the registers that `emissions[to]` names.
    # These follow torch's generator, one image after another. Only the C executor has them.
    NEXT_WORD = 0, None  # A whole number of 32 bits.
    NEXT_NORMAL = 0, None
    APPLY = 2, None  # Returns `functions[b](a)`.
    FALL_BACK_IF = 1, None  # Leaves the image to torchvision.


class Input(IntEnum):
    """The first registers, which an executor fills. The first two are the same for a whole call."""

    SEED = 0
    EPOCH = 1
    PLACE = 2  # The image's place in the epoch's order, counted over all ranks.
    ROW = 3  # Its position in the dataset.
    PASS = 4  # With `steps=`, the number of its pass over the rows. Otherwise it is the epoch.
    MIXING = 5  # Here starts the instruction that mixes its batch.


MIXING_WIDTH = 1 + len(Op.CUTMIX.kinds)
INPUTS = Input.MIXING + MIXING_WIDTH


class Samples(NamedTuple):
    """The inputs of some of one epoch's images."""

    seed: int
    epoch: int
    lines: Uint64Array  # For each image, its inputs from `PLACE` on. It may lack the mixing.

    @classmethod
    def of(
        cls,
        seed: int,
        epoch: int,
        places: Int64Array,
        rows: Int64Array,
        passes: Uint64Array | None = None,
    ) -> "Samples":
        lines = np.empty((len(places), Input.MIXING - Input.PLACE), np.uint64)
        lines[:, 0], lines[:, 1], lines[:, 2] = places, rows, epoch if passes is None else passes
        return cls(seed, epoch, lines)

    @property
    def places(self) -> Int64Array:
        return self.lines.view(np.int64)[:, 0]

    @property
    def rows(self) -> Int64Array:
        return self.lines.view(np.int64)[:, Input.ROW - Input.PLACE]

    @property
    def are_paired(self) -> bool:
        """Tells whether they are mixed, so that each output has its partner's line and its own."""
        return bool(self.lines.shape[1] > Input.MIXING - Input.PLACE)

    def part(self, lines: slice) -> "Samples":
        return Samples(self.seed, self.epoch, self.lines[lines])

    def with_mixing(self, instructions: Float64Array) -> "Samples":
        mixing = instructions.view(np.uint64)[:, :MIXING_WIDTH]
        return self._replace(lines=np.hstack([self.lines, mixing]))


class Call(NamedTuple):
    """A user's function of one image. Python runs it between two calls of a kernel."""

    function: Callable[..., Any]
    size_before: tuple[int, int]
    size_after: tuple[int, int]


class Program(NamedTuple):
    statements: NDArray[np.int32]  # Each has a verb, `to`, a, b and c.
    start: int  # The statements before this one depend on no image, and run once a call.
    registers: Float64Array  # What they hold at first, which for a constant is its value.
    emissions: NDArray[np.int32]  # (any, WIDTH)
    table: Float64Array
    functions: tuple[Callable[[float], float], ...]
    longest: int  # The most instructions that an image can get.
    calls: tuple[Call, ...]

    def names(self, *ops: Op) -> bool:
        """Tells whether it emits one of these by name, and not only from a table or an input."""
        return not set(ops).isdisjoint(self.registers[self.emissions[:, 0]].tolist())
