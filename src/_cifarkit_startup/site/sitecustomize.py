"""Switches cifarkit on in each Python that has this folder on its PYTHONPATH.

That may be any Python, even an old one or one that lacks cifarkit. So the syntax here is plain.
"""

import os
import sys


def _say_not_installed():
    # type: () -> None
    """Prints once for the run: only one process can create the marker file. See notices.py."""
    try:
        marker = os.environ["CIFARKIT_RUN"] + ".not-installed"
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except (KeyError, OSError):
        return
    if sys.stderr:
        message = (
            "cifarkit is off in {0}, which does not have this version of it. "
            'Install it there: "{0}" -m pip install --upgrade cifarkit\n'
        )
        sys.stderr.write(message.format(sys.executable))


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
    sys.path[:] = [each for each in sys.path if each != here]
    try:
        from _cifarkit_startup.hooks import start_process
    except (ImportError, SyntaxError):
        _say_not_installed()
    else:
        start_process()

    # This module hides any other of its name, which has to run as it would have.
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


_start()
