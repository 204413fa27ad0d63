"""Implements `cifarkit run`, which starts a command with cifarkit switched on in its Pythons."""

import argparse
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from _cifarkit_startup import hooks, notices

SUMMARY = "run a script or any command unchanged, with the same batches sooner"
_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # The exit statuses that a shell gives.
_FORWARDED = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")

_CAUSES_OF_NO_START = """Likely causes:
  - A launcher replaces PYTHONPATH. Have it add to it instead: PYTHONPATH=src:$PYTHONPATH
  - Python runs with -I, -E or -S, in a container, or on another machine.
  - cifarkit is not installed in the script's Python.
You can also put `cifarkit run` inside the launcher, directly before `python`."""
_CAUSES_OF_NO_IMAGE = """Likely causes:
  - The script stopped before it read an image.
  - It augments with neither torchvision nor Pillow, but with OpenCV or NumPy, for example.
  - It trains in another process, which it starts with a PYTHONPATH of its own."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "at the end, say which transforms ran natively, which did not, and why"
    parser.add_argument("--report", action="store_true", help=text)
    text = "run torchvision too, on every image, and stop at the first difference"
    parser.add_argument("--check", action="store_true", help=text)
    text = "COMMAND is a module, to run as `python -m` does"
    parser.add_argument("-m", action="store_true", dest="is_module", help=text)
    text = "a .py file, or any command, and then its own arguments"
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help=text)


def run(arguments: Sequence[str]) -> int:
    """Returns the command's status, unless the command has replaced this process, by exec."""
    parser = argparse.ArgumentParser("cifarkit run", description=SUMMARY, allow_abbrev=False)
    add_arguments(parser)
    arguments = list(arguments)
    # argparse would drop a "--" that is the script's own, so it gets only what comes before.
    start = next((k for k, each in enumerate(arguments) if each[:1] != "-"), len(arguments))
    for index, each in enumerate(arguments[:start]):
        if each.startswith("-m") and each[2:]:  # Python takes `-mpytest` too.
            arguments[index : index + 1], start = ["-m", each[2:]], index + 1
            break
    options = parser.parse_args([each for each in arguments[:start] if each != "--"])
    if not (command := list(arguments[start:])):
        return _fail("name a script or a command, as in `cifarkit run train.py`", 2)

    if options.is_module:
        command[:0] = sys.executable, "-m"
    elif command[0].lower().endswith(".py") and os.path.exists(command[0]):  # noqa: PTH110
        command.insert(0, sys.executable)
    beside_python = os.path.dirname(sys.executable)  # noqa: PTH120
    program = shutil.which(command[0]) or shutil.which(command[0], path=beside_python)
    if not program and os.path.exists(command[0]):  # noqa: PTH110
        return _fail(f"{command[0]} is neither a .py file nor a program", _NOT_RUNNABLE)
    if not program:
        return _fail(f"there is no script or command {command[0]}", _NOT_FOUND)

    environment = dict(os.environ) | ({"CIFARKIT_CHECK": "1"} if options.check else {})
    try:
        if options.report:
            return _exit_like_child(_run_with_report(program, command, environment))
        hooks.enable_in_children(environment)
        if os.name == "nt":  # Its `exec` would start a new process, and end this one at once.
            return _run_as_child(program, command, environment)
        for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores these, and the command must not.
            signal.signal(getattr(signal, name), signal.SIG_DFL)
        os.execve(program, command, environment)
    except OSError as error:
        return _fail(f"cannot run {command[0]}: {error.strerror}", _NOT_RUNNABLE)


def _run_with_report(program: str, command: list[str], environment: dict[str, str]) -> int:
    from pathlib import Path
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="cifarkit-", ignore_cleanup_errors=True) as folder:
        environment["CIFARKIT_REPORT"] = folder
        # The file itself is never created, so no process prints the notice.
        run_file = environment[notices.RUN_FILE] = str(Path(folder, "run"))
        hooks.enable_in_children(environment)
        status = _run_as_child(program, command, environment)
        if Path(run_file + notices.PATCHED).exists():
            report = _format_report(folder)
        elif Path(run_file + notices.STARTED).exists():
            report = (
                "cifarkit: no image was seen. Python started with cifarkit, but did not import "
                f"torchvision. {_CAUSES_OF_NO_IMAGE}"
            )
        else:
            report = f"cifarkit: no Python started with cifarkit. {_CAUSES_OF_NO_START}"
        print(report, file=sys.stderr, flush=True)
    return status


def _format_report(folder: str) -> str:
    from pathlib import Path

    from cifarkit._speedup.core import report, stats

    if counts := stats.total(Path(folder)):
        return report.format_run(counts)
    return f"cifarkit: no image was seen, though cifarkit was on. {_CAUSES_OF_NO_IMAGE}"


def _run_as_child(program: str, command: list[str], environment: dict[str, str]) -> int:
    """Runs the command as a child, which gets each signal once."""
    import subprocess

    child = subprocess.Popen(command, executable=program, env=environment, close_fds=False)

    def forward(number: int, frame: object) -> None:
        if signal.Signals(number).name in _FORWARDED or not _is_in_foreground():
            child.send_signal(number)

    for name in (*_FORWARDED, *_FROM_THE_KEYBOARD):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), forward)
    return child.wait()


def _is_in_foreground() -> bool:
    """Returns whether a terminal sends keyboard signals, such as Ctrl-C, to the child as well."""
    if sys.platform == "win32":
        return True
    for stream in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False


def _exit_like_child(status: int) -> int:
    """Ends this process by the signal that ended the child, if one did."""
    if status < 0 and sys.platform != "win32":
        with suppress(OSError):  # SIGKILL has no handler.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status


def _fail(problem: str, status: int) -> int:
    print(f"cifarkit: {problem}", file=sys.stderr)
    return status
