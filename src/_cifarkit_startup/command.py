"""The entry point of the `cifarkit` command. It does `run` itself, and hands on the others."""

import argparse
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from _cifarkit_startup import hooks

SUMMARY = "run a script or any command unchanged, with the same batches sooner"
_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # A shell has these statuses.
_FORWARDED = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        return run(sys.argv[2:])
    from cifarkit._cli.main import main

    return main()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "at the end, say which steps ran natively, which did not, and why"
    parser.add_argument("--report", action="store_true", help=text)
    text = "run torchvision too, on every image, and stop at the first difference"
    parser.add_argument("--check", action="store_true", help=text)
    text = "a .py file, or any command, and then its own arguments"
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help=text)


def run(arguments: Sequence[str]) -> int:
    """Returns the command's status, unless this process has become the command."""
    parser = argparse.ArgumentParser("cifarkit run", description=SUMMARY, allow_abbrev=False)
    add_arguments(parser)
    # argparse would drop a "--" that is the script's own, so it gets only what comes before.
    start = next((k for k, each in enumerate(arguments) if each[:1] != "-"), len(arguments))
    options = parser.parse_args([each for each in arguments[:start] if each != "--"])
    if not (command := list(arguments[start:])):
        return _failed("name a script or a command, as in `cifarkit run train.py`", 2)

    if command[0].lower().endswith(".py") and os.path.exists(command[0]):  # noqa: PTH110
        command.insert(0, sys.executable)
    beside_python = os.path.dirname(sys.executable)  # noqa: PTH120
    program = shutil.which(command[0]) or shutil.which(command[0], path=beside_python)
    if not program and os.path.exists(command[0]):  # noqa: PTH110
        return _failed(f"{command[0]} is neither a .py file nor a program", _NOT_RUNNABLE)
    if not program:
        return _failed(f"there is no script or command {command[0]}", _NOT_FOUND)

    environment = dict(os.environ) | ({"CIFARKIT_CHECK": "1"} if options.check else {})
    try:
        if options.report:
            return _as_ours(_reported(program, command, environment))
        hooks.pass_on(environment)
        if os.name == "nt":  # Its `exec` would start a new process, and end this one at once.
            return _waited_for(program, command, environment)
        for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores these, and the command must not.
            signal.signal(getattr(signal, name), signal.SIG_DFL)
        os.execve(program, command, environment)
    except OSError as error:
        return _failed(f"cannot run {command[0]}: {error.strerror}", _NOT_RUNNABLE)


def _reported(program: str, command: list[str], environment: dict[str, str]) -> int:
    from pathlib import Path
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="cifarkit-", ignore_cleanup_errors=True) as folder:
        environment["CIFARKIT_REPORT"] = folder
        hooks.pass_on(environment)
        status = _waited_for(program, command, environment)
        from cifarkit._speedup import report, stats

        print(report.of_run(stats.total(Path(folder))), file=sys.stderr, flush=True)
    return status


def _waited_for(program: str, command: list[str], environment: dict[str, str]) -> int:
    """Runs the command as a child, which gets each signal once."""
    import subprocess

    child = subprocess.Popen(command, executable=program, env=environment, close_fds=False)

    def forward(number: int, frame: object) -> None:
        if signal.Signals(number).name in _FORWARDED or not _has_the_keyboard():
            child.send_signal(number)

    for name in (*_FORWARDED, *_FROM_THE_KEYBOARD):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), forward)
    return child.wait()


def _has_the_keyboard() -> bool:
    """Tells whether a terminal sends its signals to the child as well."""
    if sys.platform == "win32":
        return True
    for stream in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False


def _as_ours(status: int) -> int:
    """Ends this process by the signal that ended the child, if one did."""
    if status < 0 and sys.platform != "win32":
        with suppress(OSError):  # SIGKILL has no handler.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status


def _failed(problem: str, status: int) -> int:
    print(f"cifarkit: {problem}", file=sys.stderr)
    return status
