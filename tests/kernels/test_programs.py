"""Every kernel runs a draw program alike, and the one in C is safe with any program."""

import os

import numpy as np
import pytest

from batches import DATASET
from cifarkit import Loader
from cifarkit import transforms as T
from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import WIDTH, Op
from cifarkit._batches.transforms.program import Input, ScalarOp
from cifarkit._batches.transforms.program_builder import ProgramBuilder, equal, look_up
from cifarkit._batches.transforms.rng import CounterRng
from cifarkit._core import hashing
from cifarkit._core.pixels import Conversion
from pipelines import program_of, random_pipeline, samples

ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", 60))
COMPILED = list(cpu.KERNELS)[1:]
NUMBERS = [0, 1, -1, 0.5, -0.5, 2.5, 3.5, -7.25, 360, 255, 1 / 3, 1e-300, 2**32, 2**40 + 0.5, -1e15]


def draw_with_each_kernel(program, given):
    first, *others = (kind(program, cpu.UINT8).draw(given) for kind in cpu.KERNELS.values())
    for other in others:
        np.testing.assert_array_equal(other, first)
    return first


@pytest.mark.parametrize("op", [op for op in ScalarOp if op < ScalarOp.AS_WORD], ids=repr)
def test_arithmetic_is_numpys(op):
    out = ProgramBuilder()
    rng, table = CounterRng(out), np.array(NUMBERS[: 10 if op is ScalarOp.LDEXP else None])
    operands = [look_up(table, rng.below(len(table))) for _ in range(op.arity)]
    out.emit(Op.NORMALIZE, out.statement(op, *operands), *operands)
    _, result, *given = draw_with_each_kernel(out.build(), samples(3000))[:, 0].T
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result, op.function(*given[: op.arity]))


def test_words_are_those_of_scheme_2():
    out = ProgramBuilder()
    out.emit(Op.NORMALIZE, CounterRng(out, 4, 5).part(6).below(1000))
    fields = 2**64 - 1, 0, hashing.Purpose.TRANSFORM, 4, 5, 6, hashing.MAX_FIELD - 1
    found = draw_with_each_kernel(out.build(), samples(50, seed=2**64 - 1))[:, 0, 1]
    assert found.tolist() == hashing.below(1000, 50, *fields).tolist()


def test_each_image_takes_its_own_way_through_loops_and_cases():
    out = ProgramBuilder()
    rng = CounterRng(out)
    rounds, chosen = rng.below(5), rng.below(3)
    count, until = out.loop()
    until(equal(count, rounds))
    for number in out.cases(chosen, 3):
        for _ in range(number):
            out.emit(Op.HUE, count, rounds, chosen)
    out.emit(Op.VFLIP, out.statement(ScalarOp.IS_ODD, out.input(Input.INDEX)), 0, chosen)
    program = out.build()
    assert program.max_instructions == 3
    for index, drawn in enumerate(draw_with_each_kernel(program, samples(200))):
        number = int(drawn[0, 3])
        assert drawn[:, 0].tolist() == [Op.HUE] * number + [Op.VFLIP] + [Op.SKIP] * (2 - number)
        assert drawn[:number, 1].tolist() == drawn[:number, 2].tolist()
        assert drawn[number, 1] == index % 2


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_random_pipelines_instructions(seed):
    for view in Loader(DATASET, 8, augment=random_pipeline(seed))._pipeline.views:
        for program in filter(None, (view.program, view.mixing)):
            draw_with_each_kernel(program, samples(100, seed))


@pytest.mark.parametrize("name", COMPILED)
def test_any_program_is_refused_or_stays_inside_its_arrays(name):
    """Under the sanitisers, this finds any access that the checks let through."""
    valid = program_of(T.Compose([T.RandomAffine(9), T.RandAugment()]), ImageSpec(32, 32))
    rng, outcomes, state = np.random.default_rng(0), set(), np.zeros(700, np.uint64)
    odd = [
        -1,
        0,
        1,
        2**31 - 1,
        len(valid.registers),
        len(valid.statements),
        *range(len(ScalarOp) + 1),
    ]
    for _ in range(30 * ROUNDS):
        statements, emissions = valid.statements.copy(), valid.emissions.copy()
        registers = valid.registers.copy()
        for array, values in [
            (statements, odd),
            (emissions, odd),
            (registers, [np.nan, 1e300, -9]),
        ]:
            array.flat[rng.integers(array.size, size=rng.integers(2))] = rng.choice(values)
        jumps = np.flatnonzero(statements[:, 0] == ScalarOp.JUMP_UNLESS)
        if (statements[jumps, 1] <= jumps).any():
            continue  # It might never end.
        program = valid._replace(statements=statements, emissions=emissions, registers=registers)
        state[:3] = rng.integers(2**63, size=3)  # So is the place in the generator.
        try:
            native = cpu.KERNELS[name](program, cpu.UINT8).native
            native.draw(
                np.empty((3, valid.max_instructions, WIDTH)),
                samples(3),
                state.view(np.uint32)[:629],
            )
            native.render_one(np.empty((3, 32, 32), np.uint8), DATASET.images, 0, 0)
            outcomes.add("accepted")
        except (ValueError, IndexError) as error:
            outcomes.add(str(error))
    assert outcomes >= {"accepted", "the program is invalid", "an instruction is out of range"}


def with_other_strides(chw, rng):
    """Returns the same images at other strides, in memory that ends with their last byte."""
    order = [(0, 1, 2, 3), (0, 2, 3, 1), (0, 2, 3, 1), tuple(rng.permutation(4))][rng.integers(4)]
    margins = [(int(rng.integers(2) * rng.integers(3)), 0) for _ in range(4)]
    steps = tuple(slice(None, None, rng.choice([1] * 6 + [-1, 2])) for _ in range(4))
    shape = [chw.shape[axis] * abs(steps[k].step) + margins[k][0] for k, axis in enumerate(order)]
    memory = rng.integers(0, 256, shape, np.uint8)
    view = memory[tuple(slice(margin, None) for margin, _ in margins)][steps]
    view = view.transpose(np.argsort(order))
    view[...] = chw
    return view


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_sources_of_any_size_at_any_strides(seed):
    rng = np.random.default_rng(seed)
    size = [int(rng.choice([1, 2, 31, 32, 32, 33, 96, 512, rng.integers(1, 99)])) for _ in range(2)]
    chw, indices = rng.integers(0, 256, (2, 3, *size), np.uint8), np.array([1, 0, 1])
    first = [
        T.RandomCrop(32, 3, True),
        T.RandomResizedCrop((40, 24), interpolation="bicubic"),
        T.RandomRotation(50, "bilinear"),
        T.TrivialAugmentWide(),
        T.ColorJitter(0.5, 0.5, 0.5, 0.5),
        T.Compose([]),
    ][seed % 6]
    transform, spec = T.Compose([first, T.RandomHorizontalFlip()]), ImageSpec(*size)
    if size[0] == 512 and seed % 6 == 0:
        transform = T.Compose([T.RandomCrop(32, None, True)])  # A border would make it too large.
    dtype = "uint8" if seed % 5 == 0 else "float32"
    to = Conversion(("NCHW", "NHWC")[seed // 6 % 2], dtype, None, None)
    program, to = program_of(transform, spec), to.with_size(transform._output_spec(spec).size)
    expected = np.empty((3, *to.shape), to.dtype)
    cpu.NumpyKernel(program, to).draw_and_render([expected], chw, indices, samples(3, seed))
    for kind in cpu.KERNELS.values():
        kernel, out, images = (
            kind(program, to),
            np.empty_like(expected),
            with_other_strides(chw, rng),
        )
        kernel.draw_and_render([out], images, indices, samples(3, seed))
        assert out.tobytes() == expected.tobytes()
        if kernel.render_one:
            kernel.render_one(alone := np.empty_like(out[0]), images[1], 0, seed)
            assert alone.tobytes() == expected[0].tobytes()
