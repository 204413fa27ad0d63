"""NVRTC compiles the kernel, with no GPU, to code that rounds as the CPU does."""

import ctypes
import re

import pytest

from cifarkit._batches.kernels.cuda import compiler, driver
from cifarkit._batches.kernels.cuda.job import CudaJob, WorkspaceLayout

pytestmark = pytest.mark.usefixtures("nvrtc")


def float_arithmetic(ptx):
    names = re.findall(r"^\s*(?:@!?%p\d+\s+)?([a-z][\w.]*\.f(?:32|64))\s", ptx, re.MULTILINE)
    return {name for name in names if not name.startswith(("ld.", "st.", "mov.", "selp."))}


@pytest.mark.parametrize("capability", [75, 80, 86, 89, 90])
def test_it_compiles_to_machine_code(capability):
    assert compiler.compile_kernel(compiler.architecture_for(capability)).startswith(b"\x7fELF")


@pytest.mark.parametrize("architecture", ["compute_75", "compute_90"])
def test_every_operation_is_rounded_by_itself(architecture):
    ptx = compiler.compile_kernel(architecture).decode()
    found = float_arithmetic(ptx)
    # The assembler may fuse an addition and a multiplication only if they name no rounding.
    exact = r"(add|sub|mul|div|rcp)\.rn\.f\d+|(neg|abs|min|max|setp\.\w+)\.f\d+|cvt\.[\w.]+"
    assert {"add.rn.f32", "mul.rn.f32", "div.rn.f32", "add.rn.f64", "div.rn.f64"} <= found
    assert [name for name in found if not re.fullmatch(exact, name)] == []
    assert re.findall(r"\.(?:ftz|approx|full)\b", ptx) == []
    assert f"render_param_0[{ctypes.sizeof(CudaJob)}]" in ptx
    assert f".maxntid {driver.THREADS}," in ptx


def test_by_default_nvrtc_would_fuse(monkeypatch):
    monkeypatch.setattr(compiler, "_EXACT", ())
    assert "fma.rn.f32" in float_arithmetic(compiler.compile_kernel("compute_75").decode())


def test_each_field_is_where_python_puts_it(monkeypatch):
    source = '#include "job.cuh"\n'
    for kind in (CudaJob, WorkspaceLayout):
        for name, _ in kind._fields_:
            offset = f"__INTADDR__(&(({kind.__name__} *)0)->{name})"  # NVRTC has no offsetof.
            source += f"static_assert({offset} == {getattr(kind, name).offset});\n"
    sources = compiler.sources() | {"kernel.cu": source.encode()}
    monkeypatch.setattr(compiler, "sources", lambda: sources)
    assert b".target sm_75" in compiler.compile_kernel("compute_75")


def test_a_gpu_that_is_newer_than_nvrtc_gets_ptx():
    assert b".entry render(" in compiler.compile_kernel(compiler.architecture_for(990))


def test_a_gpu_that_is_too_old_is_named():
    with pytest.raises(compiler.KernelError, match="as old as sm_20"):
        compiler.architecture_for(20)
