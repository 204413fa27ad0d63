"""Prints "cifarkit is on" once for a whole run, from the first process that patches something.

The processes of a run may be siblings, as under torchrun, so they agree through an empty file. The
run begins by creating it, and whichever process succeeds in deleting it prints the notice.

Under `--report` or `--check` there is no notice. Each process instead leaves marker files, from
which the command can tell why a report is empty.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

RUN_FILE = "CIFARKIT_RUN"  # The variable with that file's path. Markers add a suffix to the path.
STARTED, PATCHED, NOT_INSTALLED = ".started", ".patched", ".not-installed"
_OWNER = "CIFARKIT_RUN_PID"  # The variable with the id of the process that began the run.
_NOTICE = "cifarkit is on. `{}` shows which transforms it runs natively."

_has_printed = False
_report_command = "cifarkit.compat.report()"  # Unless this process started with cifarkit on.


def begin_run(environment: MutableMapping[str, str]) -> None:
    """Creates the run's file, unless this process is part of a run already."""
    if RUN_FILE in environment or _has_printed:
        return
    from tempfile import mkstemp

    try:
        handle, path = mkstemp(prefix="cifarkit-run-")
    except OSError:  # With no writable temporary folder, the run goes without the notice.
        return
    os.close(handle)
    environment.update({RUN_FILE: path, _OWNER: str(os.getpid())})
    atexit.register(end_run, environment)


def end_run(environment: MutableMapping[str, str]) -> None:
    """Deletes the run's files, if this process began the run."""
    if environment.get(_OWNER) == str(os.getpid()) and (path := environment.pop(RUN_FILE, None)):
        del environment[_OWNER]
        _delete(path)
        _delete(path + NOT_INSTALLED)


def record_start() -> None:
    global _report_command
    _report_command = "cifarkit run --report"
    _leave_marker(STARTED)
    atexit.register(end_run, os.environ)  # `cifarkit run` may have become this process, by exec.


def record_patch() -> None:
    global _has_printed
    _leave_marker(PATCHED)
    if _delete(os.environ.get(RUN_FILE, "")) and sys.stderr:
        _has_printed = True
        print(_NOTICE.format(_report_command), file=sys.stderr, flush=True)


def _leave_marker(suffix: str) -> None:
    folder = os.environ.get("CIFARKIT_REPORT")
    if folder and os.environ.get(RUN_FILE, "").startswith(folder):  # The command deletes it.
        try:  # noqa: SIM105
            os.close(os.open(os.environ[RUN_FILE] + suffix, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError:  # A process can outlive the run, and so the folder.
            pass


def _delete(path: str) -> bool:
    try:
        os.unlink(path)  # noqa: PTH108
    except OSError:
        return False
    return True
