"""Writes the C and CUDA headers that repeat Python's tables. Run it after changing one of those.

usage: python tools/write_headers.py
"""

import ctypes
import textwrap
from collections.abc import Iterable
from pathlib import Path

from cifarkit._batches.kernels.cuda import job
from cifarkit._batches.transforms import instructions, program
from cifarkit._batches.transforms.instructions import BOUNDS, CPU_ONLY, Op, Operand
from cifarkit._core.arrays import SIDE

KERNELS = Path(__file__).parent.parent / "src/cifarkit/_batches/kernels"
_C_TYPES = {ctypes.c_int: "int", ctypes.c_double: "double", job.WorkspaceLayout: "WorkspaceLayout"}


def headers() -> dict[Path, str]:
    return {KERNELS / "native/tables.h": _tables(), KERNELS / "cuda/job.cuh": _job()}


def _tables() -> str:
    limits = {
        name: getattr(instructions, name) for name in ("WIDTH", "MAX_SIDE", "MAX_INSTRUCTIONS")
    }
    uint8_ops = [op for op in Op if op.operand == Operand.UINT8 and op not in CPU_ONLY]
    operands = "".join(f"\\{op.operand:d}" for op in Op)
    sized = " || ".join(f"(op) == {op.name}" for op in Op if "height" in op.kinds)
    return _file(
        "_batches/transforms/instructions.py and program.py",
        _enum(f"{name} = {value}" for name, value in limits.items()),
        _enum(map(str.upper, instructions.FILTERS)),
        _enum(map(str.upper, instructions.PADDING_MODES)),
        _enum(f"ON_{operand.name}" for operand in Operand),
        _enum([*Op.__members__, "OPS"]),
        _enum([*program.ScalarOp.__members__, "SCALAR_OPS"]),
        _enum([*(f"INPUT_{each.name}" for each in program.Input), f"INPUTS = {program.INPUTS}"]),
        f'#define OPERAND_OF(op) ("{operands}"[op])',
        f"#define HAS_SIZE(op) ({sized})",
        _macro("EACH_UINT8_OP(X)", map(_with_function, uint8_ops)),
        _macro("EACH_CPU_ONLY_OP(X)", map(_with_function, CPU_ONLY)),
        "/* For each instruction: where its box starts or else -1, and its arguments' bounds. */",
        _macro("SIGNATURES", map(_signature, Op)),
    )


def _with_function(op: Op) -> str:
    return f"X({op.name}, {op.name.lower()})"


def _signature(op: Op) -> str:
    box = op.kinds.index("top") if "top" in op.kinds else -1
    lows, highs = (", ".join(repr(BOUNDS[kind][end]) for kind in op.kinds) or 0 for end in (0, 1))
    return f"[{op.name}] = {{{box}, {{{lows}}}, {{{highs}}}}},"


def _job() -> str:
    types = _enum(map(str.upper, job.TYPES))
    return _file(
        "job.py",
        _enum([f"SIDE = {SIDE}"]),
        types,
        *map(_struct, (job.WorkspaceLayout, job.CudaJob)),
    )


def _struct(kind: type[ctypes.Structure]) -> str:
    lines = []
    for name, field in kind._fields_:
        if issubclass(field, ctypes.Array):
            lines.append(f"{_C_TYPES[field._type_]} {name}[{field._length_}];")
        elif name in job.POINTERS:
            lines.append(f"{job.POINTERS[name]} *{name};")
        else:
            lines.append(f"{_C_TYPES[field]} {name};")
    return "\n    ".join([f"struct {kind.__name__} {{", *lines]) + "\n};"


def _enum(names: Iterable[str]) -> str:
    text = f"enum {{ {', '.join(names)} }};"
    return textwrap.fill(text, 100, subsequent_indent="    ")


def _macro(name: str, lines: Iterable[str]) -> str:
    return " \\\n    ".join([f"#define {name}", *lines])


def _file(source: str, *parts: str) -> str:
    head = f"/* tools/write_headers.py writes this from {source}. */\n/* clang-format off */"
    return "\n\n".join([f"{head}\n#pragma once", *parts]) + "\n"


if __name__ == "__main__":
    for path, text in headers().items():
        path.write_text(text)
