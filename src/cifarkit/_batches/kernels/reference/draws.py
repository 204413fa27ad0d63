"""Executes a draw program for many images at once, with a column of registers for each."""

import numpy as np

from cifarkit._batches.transforms.instructions import WIDTH, Float64Array
from cifarkit._batches.transforms.program import Input, Program, Samples, ScalarOp

_MAX_NUMBERS = 2**21  # The most that the registers of one group of images hold.
_SCALAR_OPS = list(ScalarOp)


def draw(program: Program, samples: Samples) -> Float64Array:
    """Returns the samples' instructions."""
    out = np.zeros((len(samples.inputs), program.max_instructions, WIDTH))
    group_size = max(_MAX_NUMBERS // len(program.registers), 1)
    for start in range(0, len(out) if program.max_instructions else 0, group_size):
        inputs = samples.inputs[start : start + group_size]
        registers = np.repeat(program.registers[:, np.newaxis], len(inputs), axis=1)
        words = registers.view(np.uint64)
        words[Input.SEED], words[Input.EPOCH] = samples.seed, samples.epoch
        words[Input.PLACE :][: inputs.shape[1]] = inputs.T
        with np.errstate(all="ignore"):  # A value from a block that was skipped can be anything.
            _execute(program, registers, out[start : start + group_size])
    return out


def _execute(program: Program, registers: Float64Array, out: Float64Array) -> None:
    """Runs the program. After a jump, the images furthest behind run until they catch up."""
    statements, emitted = program.statements.tolist(), np.zeros(len(out), np.int64)
    waiting = {0: [np.arange(len(out))]}  # The images that wait at each statement.
    while (counter := min(waiting)) < len(statements):
        images = np.sort(np.concatenate(waiting.pop(counter)))
        active = slice(None) if len(images) == len(out) else images
        while counter < len(statements) and counter not in waiting:
            (code, to, *reads), counter = statements[counter], counter + 1
            op = _SCALAR_OPS[code]
            operands = [registers[read][active] for read in reads[: op.arity]]
            if op is ScalarOp.JUMP_UNLESS:
                if (jumps := operands[0] == 0).any():
                    waiting.setdefault(to, []).append(images[jumps])
                    images = images[~jumps]
                    break
            elif op is ScalarOp.EMIT:
                numbers = registers[program.emissions[to]][:, active]
                out[images, emitted[active]] = numbers.T * (emits := numbers[0] != 0)[:, np.newaxis]
                emitted[active] += emits
            elif op is ScalarOp.LOOK_UP:
                registers[to][active] = program.table[np.add(*operands).astype(np.intp)]
            else:
                registers[to][active] = op.function(*operands)
        if len(images):
            waiting.setdefault(counter, []).append(images)
