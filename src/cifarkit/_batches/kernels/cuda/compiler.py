"""Compiles the kernel with NVRTC, which needs neither a GPU nor a CUDA toolkit."""

import hashlib
from importlib.resources import files
from typing import Any

from cifarkit._core.errors import error_summary

# Each operation must round as it does on the CPU. Only the first of these is not a default.
_EXACT = (b"--fmad=false", b"--prec-div=true", b"--ftz=false")
_SHARED_WITH_C = ("axis.h", "pixel.h", "tables.h")


class KernelError(RuntimeError):
    """The kernel cannot be used on this machine. The message is a clause that says why."""


class MissingPackageError(KernelError):
    """cuda-bindings or NVRTC is not installed."""


def sources() -> dict[str, bytes]:
    """Returns kernel.cu and all that it includes, by name."""
    kernels = files("cifarkit._batches.kernels")
    own = [file for file in (kernels / "cuda").iterdir() if file.name.endswith((".cu", ".cuh"))]
    shared = [kernels / "native" / name for name in _SHARED_WITH_C]
    return {file.name: file.read_bytes() for file in own + shared}


def architecture_for(capability: int) -> str:
    """Returns what to compile for a GPU of that compute capability, such as 86 for 8.6."""
    nvrtc = _nvrtc()
    known = [each for each in unwrap(nvrtc.nvrtcGetSupportedArchs()) if each <= capability]
    if not known:
        raise KernelError(f"this NVRTC cannot compile for a GPU as old as sm_{capability}")
    # For a GPU that is newer than NVRTC, the driver compiles the PTX.
    return f"sm_{capability}" if capability in known else f"compute_{max(known)}"


def fingerprint(architecture: str) -> bytes:
    """Returns a hash of everything that affects `compile_kernel(architecture)`."""
    # NVRTC reports its full version and build ID only in the header of the PTX that it writes.
    header = _run_nvrtc({"kernel.cu": b""}, architecture.replace("sm_", "compute_"))
    inputs = header, _options(architecture), sorted(sources().items())
    return hashlib.sha256(repr(inputs).encode()).digest()


def compile_kernel(architecture: str) -> bytes:
    """Returns machine code for an architecture such as "sm_86", or PTX for "compute_86"."""
    return _run_nvrtc(sources(), architecture)


def _options(architecture: str) -> list[bytes]:
    return [f"--gpu-architecture={architecture}".encode(), b"--std=c++17", *_EXACT]


def _run_nvrtc(texts: dict[str, bytes], architecture: str) -> bytes:
    nvrtc, headers = _nvrtc(), dict(texts)
    source, names = headers.pop("kernel.cu"), [name.encode() for name in headers]
    program = unwrap(
        nvrtc.nvrtcCreateProgram(source, b"kernel.cu", len(names), [*headers.values()], names)
    )

    def output(kind: str) -> bytes:
        size = unwrap(getattr(nvrtc, f"nvrtcGet{kind}Size")(program))
        unwrap(getattr(nvrtc, f"nvrtcGet{kind}")(program, content := bytearray(size)))
        return bytes(content)

    try:
        options = _options(architecture)
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            log = output("ProgramLog").decode(errors="replace").strip("\0\n")
            raise KernelError(f"NVRTC failed with {status.name}: {log}")
        return output("CUBIN" if architecture.startswith("sm_") else "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The first call looks for the library.
    except (ImportError, OSError, RuntimeError) as error:
        raise MissingPackageError(f"NVRTC cannot be loaded ({error_summary(error)})") from error
    return nvrtc


def unwrap(returned: tuple[Any, ...]) -> Any:
    """Returns the value in a cuda-bindings call's (status, value), or raises for its status."""
    status, *values = returned
    if status:
        raise KernelError(f"a CUDA call failed with {status.name}")
    return values[0] if values else None
