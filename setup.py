"""Builds the C kernel. Everything else about the package is in pyproject.toml.

The machine's own compiler is used if it works. Otherwise, and always on Windows, it is zig's Clang,
which pip then fetches for the build alone.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

# Whatever CFLAGS says, each operation must round as in NumPy, or the bits would change.
EXACT = ["-fno-fast-math", "-ffp-contract=off"]
# These change no result. They let the compiler vectorise loops, which Python's own -fwrapv hinders.
FAST = ["-O3", "-fno-trapping-math", "-fno-math-errno", "-fno-wrapv"]

ZIG = "ziglang~=0.17.1"
ZIG_TARGETS = {  # By a wheel's platform tag.
    "manylinux_2_17_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_17_aarch64": "aarch64-linux-gnu.2.17",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "win_amd64": "x86_64-windows-gnu",
    "win_arm64": "aarch64-windows-gnu",
}
# tools/build-wheels names a platform's tag, and the folder of a Python for that platform.
WHEEL_TAG, WHEEL_PYTHON = map(os.environ.get, ("CIFARKIT_WHEEL_TAG", "CIFARKIT_WHEEL_PYTHON"))
PLATFORM = WHEEL_TAG or sysconfig.get_platform().replace("-", "_")
IS_WINDOWS = PLATFORM.startswith("win")


def has_compiler() -> bool:
    """Tries it, since a name on the path proves little: a new Mac's only offers to install one."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    with TemporaryDirectory() as folder:
        source = Path(folder, "trial.c")
        source.write_text("#include <math.h>\nint main(void) { return 0; }\n")
        command = [*compiler, source, "-o", source.with_suffix("")]
        try:
            return subprocess.run(command, capture_output=True).returncode == 0
        except OSError:
            return False


class BuildWithZig(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + (".pyd" if IS_WINDOWS else ".abi3.so")

    def build_extension(self, ext: Extension) -> None:
        python = Path(WHEEL_PYTHON or sys.base_prefix)
        includes = python.glob("include/**/Python.h") if WHEEL_PYTHON else ()
        command = [sys.executable, "-m", "ziglang", "cc", "-shared", "-s", *ext.extra_compile_args]
        command += [f"-I{each}" for each in [h.parent for h in includes] or self.include_dirs]
        # By default zig would use all that this processor has, and a cluster's nodes differ.
        command += ["-mcpu=baseline", *ext.sources, "-lm"]
        if PLATFORM in ZIG_TARGETS:
            command += ["-target", ZIG_TARGETS[PLATFORM]]
        if IS_WINDOWS:
            command.append(python / "libs/python3.lib")
        elif PLATFORM.startswith("macosx"):
            command.append("-Wl,-undefined,dynamic_lookup")

        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as folder:  # For the files that the linker leaves beside it.
            built = Path(folder, target.name)
            if subprocess.run([*command, "-o", built]).returncode:
                raise CompileError("zig could not build the kernel")
            self.copy_file(str(built), str(target))


native = Path("src/cifarkit/_batches/kernels/native")
kernel = Extension(
    "cifarkit._batches.kernels._native",
    sources=sorted(map(str, native.glob("*.c"))),
    depends=sorted(map(str, native.rglob("*.h"))),
    extra_compile_args=[*EXACT, *FAST],
    libraries=["m"],
    py_limited_api=True,
    optional=not WHEEL_TAG,  # The NumPy reference makes the same batches, and says that it is slow.
)

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    setup()  # A free-threaded Python has no stable ABI, so it gets the NumPy reference.
else:
    has_zig = sys.platform in ("linux", "darwin", "win32")
    uses_zig = has_zig and (WHEEL_TAG or IS_WINDOWS or not has_compiler())
    setup(
        ext_modules=[kernel],
        cmdclass={"build_ext": BuildWithZig} if uses_zig else {},
        setup_requires=[ZIG] if uses_zig else [],
        options={"bdist_wheel": {"py_limited_api": "cp311", "plat_name": WHEEL_TAG}},
    )
