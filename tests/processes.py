"""Loads in processes of their own, with warnings as errors."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

# What a child does first, to see the catalog that the tiny10 fixture gives its parent.
TINY10 = f"""
import sys, types; sys.path.insert(0, {str(Path(__file__).parent)!r})
import samples
samples.substitute(types.SimpleNamespace(setitem=dict.__setitem__), "cifar10")
"""

# File systems, as `flock` shows them.
LOCKS = {
    "working": "",
    "granted to everyone": "import fcntl; fcntl.flock = lambda *args: None",
    **{
        f"unsupported, {code}": "import errno, fcntl\n"
        f"def flock(*args): raise OSError(errno.{code}, 'no locks')\n"
        "fcntl.flock = flock"
        for code in ("ENOSYS", "ENOLCK")
    },
}

_LOAD = """
import cifarkit, hashlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
print("ready", flush=True); input()
splits = cifarkit.load("cifar10", **{options!r})
print(*(hashlib.sha256(split.images).hexdigest() for split in splits))
"""


@contextmanager
def loading(count, *preludes, **options):
    """Starts that many loads of CIFAR-10 at one moment."""
    code = "\n".join([*preludes, _LOAD.format(options=options)])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ExitStack() as stack:
        running = []
        for _ in range(count):
            process = subprocess.Popen([sys.executable, "-Werror", "-c", code], text=True, **pipes)
            running.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in running:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
        for process in running:
            print(file=process.stdin, flush=True)
        yield running


def results(running):
    """The distinct (training, test) pixel hashes. Every process has to succeed."""
    outcomes = [(*process.communicate(timeout=300), process.returncode) for process in running]
    assert [errors for _, errors, status in outcomes if status] == []
    return {tuple(output.split()) for output, _, _ in outcomes}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
