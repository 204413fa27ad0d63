"""Writes a draw program from ordinary arithmetic.

An operator or a function here that is given a `Symbol` adds a statement to that symbol's program.
Given only numbers or arrays, it computes at once. So one formula serves a draw and a table alike.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from cifarkit._batches.transforms.instructions import MAX_INSTRUCTIONS, WIDTH
from cifarkit._batches.transforms.program import INPUTS, Call, Input, Program, ScalarOp

Number = Any  # A `Symbol`, or else a number or an array that is known already.

_MAX_REGISTERS = 200_000  # Filling this many takes about half a second.
_FIELDS = 5  # A statement is an operation, a result and three operands.


def compute(op: ScalarOp, *operands: Number) -> Number:
    for operand in operands:
        if type(operand) is Symbol:
            return operand.builder.statement(op, *operands)
    return op.function(*operands)


minimum = partial(compute, ScalarOp.MINIMUM)
maximum = partial(compute, ScalarOp.MAXIMUM)
equal = partial(compute, ScalarOp.EQUAL)
where = partial(compute, ScalarOp.WHERE)
floor = partial(compute, ScalarOp.FLOOR)
trunc = partial(compute, ScalarOp.TRUNC)
rint = partial(compute, ScalarOp.RINT)
sqrt = partial(compute, ScalarOp.SQRT)
ldexp = partial(compute, ScalarOp.LDEXP)
exponent = partial(compute, ScalarOp.EXPONENT)
to_float32 = partial(compute, ScalarOp.TO_FLOAT32)  # Rounds to float32.


def clip(x: Number, low: Number, high: Number) -> Number:
    return minimum(maximum(x, low), high)


def look_up(table: ArrayLike, index: Number) -> Number:
    if type(index) is Symbol:
        return index.builder.look_up(table, index)
    return np.asarray(table, np.float64)[np.asarray(index, np.intp)]


def _operators(op: ScalarOp) -> tuple[Callable[["Symbol", Number], Number], ...]:
    """Returns the operator, and its form for a value on the right."""
    return (
        lambda a, b: a.builder.statement(op, a, b),
        lambda a, b: a.builder.statement(op, b, a),
    )


class Symbol:
    """A number that a program will compute. It `is_invariant` if all images share it."""

    __slots__ = ("builder", "is_invariant", "register")
    __array_ufunc__ = None  # A NumPy number then leaves an operation to the operators here.

    def __init__(self, builder: "ProgramBuilder", register: int, is_invariant: bool) -> None:
        self.builder, self.register, self.is_invariant = builder, register, is_invariant

    __add__, __radd__ = _operators(ScalarOp.ADD)
    __sub__, __rsub__ = _operators(ScalarOp.SUBTRACT)
    __mul__, __rmul__ = _operators(ScalarOp.MULTIPLY)
    __truediv__, __rtruediv__ = _operators(ScalarOp.DIVIDE)
    __mod__, __rmod__ = _operators(ScalarOp.REMAINDER)
    __lt__, __gt__ = _operators(ScalarOp.LESS)
    __le__, __ge__ = _operators(ScalarOp.AT_MOST)

    def __neg__(self) -> Number:
        return self * -1

    def __abs__(self) -> Number:
        return maximum(self, -self)

    def __bool__(self) -> NoReturn:
        raise TypeError("a draw is not known yet: use ProgramBuilder.when, or where")


class ProgramBuilder:
    """Collects the statements of one program.

    Each value has a register of its own, so it can be used after the block that computed it. It
    means nothing if that block was skipped, and after a loop it is that of the last round.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._registers = [0.0] * INPUTS
        self._constants: dict[float | str, Symbol] = {}
        self._invariants: dict[tuple[int, ...], Symbol] = {}
        self._once: list[int] = []  # These hold the fields of one statement after another.
        self._each: list[int] = []
        self._emissions: list[list[int]] = []
        self._tables: dict[bytes, int] = {}  # Where each one starts.
        self._functions: list[Callable[[float], float]] = []
        self._longest = 0
        self._zero = self._value(0)

    def input(self, register: int) -> Symbol:
        return Symbol(self, register, register < Input.PLACE)

    def statement(self, op: ScalarOp, *operands: Number) -> Symbol:
        """Adds a statement, and returns its result. An invariant one runs once for all images."""
        reads, is_invariant = [0, 0, 0], op < ScalarOp.JUMP_UNLESS
        for k, operand in enumerate(operands):
            value = operand if type(operand) is Symbol else self._value(operand)
            reads[k], is_invariant = value.register, is_invariant and value.is_invariant
        if is_invariant and (op, *reads) in self._invariants:
            return self._invariants[op, *reads]
        result = self._new(0, is_invariant=is_invariant)
        (self._once if is_invariant else self._each).extend((op, result.register, *reads))
        if is_invariant:
            self._invariants[op, *reads] = result
        return result

    def look_up(self, table: ArrayLike, index: Symbol) -> Number:
        numbers = np.asarray(table, np.float64)
        if (numbers == numbers[0]).all():
            return numbers[0]
        start = self._tables.setdefault(numbers.tobytes(), sum(map(len, self._tables)) // 8)
        return self.statement(ScalarOp.LOOK_UP, index, start)

    def apply(self, function: Callable[[float], float], x: Number) -> Symbol:
        """Returns what a Python function makes of x."""
        self._functions.append(function)
        return self.statement(ScalarOp.APPLY, x, len(self._functions) - 1)

    def emit(self, op: Number, *arguments: Number) -> None:
        """Gives the image an instruction. If `op` turns out to be `SKIP`, it gives nothing."""
        self._longest += 1
        if self._longest > MAX_INSTRUCTIONS:
            raise ValueError(f"augment= has over {MAX_INSTRUCTIONS} operations for one image")
        numbers = op, *arguments, *[self._zero] * (WIDTH - 1 - len(arguments))
        self._each += ScalarOp.EMIT, len(self._emissions), 0, 0, 0
        self._emissions.append([self._value(number).register for number in numbers])

    @contextmanager
    def when(self, condition: Number) -> Iterator[None]:
        """Makes the block's statements run only for the images for which this is true."""
        if type(condition) is not Symbol and condition:
            yield
            return
        jump = len(self._each)
        self._each += ScalarOp.JUMP_UNLESS, 0, self._value(condition).register, 0, 0
        yield
        self._each[jump + 1] = len(self._each) // _FIELDS

    def cases(self, chosen: Number, count: int) -> Iterator[int]:
        """Yields each number below `count`. A loop's body then runs only for the chosen one."""
        before = longest = self._longest
        for number in range(count):
            with self.when(equal(chosen, number)):
                yield number
            longest, self._longest = max(longest, self._longest), before
        self._longest = longest

    def loop(self) -> tuple[Symbol, Callable[[Number], None]]:
        """Starts a loop, which may not emit.

        Returns the number of the round, from 0, and a function that ends the loop's body. That
        takes the condition for leaving.
        """
        count = self._new(0, is_invariant=False)
        for a, b in ((self._zero, self._value(-1)), (count, self._value(1))):
            self._each += ScalarOp.ADD, count.register, a.register, b.register, 0
        start = len(self._each) // _FIELDS - 1

        def until(done: Number) -> None:
            self._each += ScalarOp.JUMP_UNLESS, start, self._value(done).register, 0, 0

        return count, until

    def build(self) -> Program:
        statements = np.array(self._once + self._each, np.int32).reshape(-1, _FIELDS)
        start = len(self._once) // _FIELDS
        statements[statements[:, 0] == ScalarOp.JUMP_UNLESS, 1] += start
        return Program(
            statements,
            start,
            np.array(self._registers),
            np.array(self._emissions, np.int32).reshape(-1, WIDTH),
            np.frombuffer(b"".join(self._tables)),
            tuple(self._functions),
            self._longest,
            tuple(self.calls),
        )

    def _value(self, number: Number) -> Symbol:
        if type(number) is Symbol:
            return number
        key = float(number) or repr(float(number))  # This tells 0.0 from -0.0.
        if key not in self._constants:
            self._constants[key] = self._new(float(number), is_invariant=True)
        return self._constants[key]

    def _new(self, content: float, *, is_invariant: bool) -> Symbol:
        if len(self._registers) > _MAX_REGISTERS:
            raise ValueError("augment= has too many random draws: use fewer transforms")
        self._registers.append(content)
        return Symbol(self, len(self._registers) - 1, is_invariant)
