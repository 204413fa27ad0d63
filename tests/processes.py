"""Loads and other work in processes of their own."""

import importlib.util
import inspect
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from systems import IS_WINDOWS, needs_flock

# What a child does first, to see the catalog that the tiny10 fixture gives its parent.
TINY10 = f"""
import sys, types; sys.path.insert(0, {str(Path(__file__).parent)!r})
import samples
samples.substitute(types.SimpleNamespace(setitem=dict.__setitem__), "cifar10")
"""

# A child that does this first sits out a stall, however long other children take to start.
PATIENT = "from cifarkit._fetching.download import speed; speed.WINDOW_SECONDS = 600"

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
LOCKS_HERE = [pytest.param(lock, marks=[needs_flock] if LOCKS[lock] else []) for lock in LOCKS]

_LOAD = """
import cifarkit, hashlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
print("ready", flush=True); input()
splits = cifarkit.load("cifar10", **{options!r})
print(*(hashlib.sha256(split.images).hexdigest() for split in splits))
"""

_FILL = """
import cifarkit
from cifarkit._fetching.torchvision_root import PublishedFolder
splits = cifarkit.load("cifar10")
print("ready", flush=True); input()
(folder := PublishedFolder("cifar10", {root!r})).fill(splits)
print(len(list(folder.path.glob("[!.]*atch*"))))
"""


def loading(count, *preludes, **options):
    """Starts that many loads of CIFAR-10 at one moment."""
    return _together(count, *preludes, _LOAD.format(options=options))


def filling(count, root, *preludes):
    """Starts processes that fill a root from the cache. Each prints how many data files it sees."""
    return _together(count, *preludes, _FILL.format(root=str(root)))


@contextmanager
def _together(count, *parts):
    """Starts that many processes, with warnings as errors, and releases them at one moment."""
    code = "\n".join(parts)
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


def in_new_process(function, *args, **env):
    """Runs a function that imports what it needs in a new process, and returns what it returns.

    JAX has to live there: once it has started threads, every fork of its process warns.
    """
    source = textwrap.dedent(inspect.getsource(function))
    code = f"import json\n{source}\nprint(json.dumps({function.__name__}(*{args!r})))"
    return json.loads(python("-c", code, **env).splitlines()[-1])


def python(*args, **env):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "JAX_PLATFORMS": "cpu"} | env
    command = [sys.executable, *args]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def on_loopback():
    """The options of torchrun with which its ranks meet on 127.0.0.1."""
    if IS_WINDOWS:
        pytest.skip("torchrun asks for libuv, which torch's Windows build lacks")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]


def torchrun(script, ranks):
    command = "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *on_loopback(), script
    python(*command, GLOO_SOCKET_IFNAME=socket.if_indextoname(1))


def needs(*packages):
    """Skips a test whose subprocess would import one of these in vain."""
    absent = [name for name in packages if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(absent), reason=f"not installed: {', '.join(absent)}")
