"""Runs self-checks: comparisons of native code with the libraries that are installed here.

Native code is compared on examples before its first use. Under `--check`, it is also compared on
every real input. Each front end knows what to compare, and this module knows how to do it safely.
"""

import hashlib
import mmap
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NoReturn, TypeVar

from cifarkit._speedup.core.stats import DifferenceKey, stats
from cifarkit._speedup.core.switch import unpatched

_Result = TypeVar("_Result")

# A hash table of verdicts. An entry is a key's hash, followed by one bit for passed or failed.
# Forked workers share this memory with their parent, and so with the workers of later epochs.
_verdicts = memoryview(mmap.mmap(-1, 2**16)).cast("Q")


class Difference(BaseException):
    """`--check` has found a difference. It is not an `Exception`, so scripts do not catch it."""


def run_isolated(function: Callable[[], _Result]) -> _Result:
    """Calls a function in a thread of its own, with all patches off, and waits for the result.

    Python runs signal handlers only in the main thread. So the function may catch any exception
    and redirect torch's draws, without catching a handler's exception or redirecting its draws.
    The script's thread-local modes, such as autocast, do not reach the function either.
    """
    future: Future[_Result] = Future()

    def work() -> None:
        try:
            with unpatched():
                future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=work, name="cifarkit self-check")
    try:
        thread.start()
    except RuntimeError as error:
        if "new thread" not in str(error):
            raise
        work()  # Python is exiting, or the process is at its limit of threads.
    else:
        thread.join()
    return future.result()


def passes(self_check: Callable[[], bool]) -> bool:
    """Runs a self-check isolated. One that raises, as when a library has changed, has failed."""

    def verdict() -> bool:
        try:
            return self_check()
        except Exception:
            return False

    return run_isolated(verdict)


def passes_once(key: object, self_check: Callable[[], bool]) -> bool:
    """Returns a self-check's verdict, and runs it only if none is known for `repr(key)`."""
    digest = hashlib.sha256(repr(key).encode(errors="replace")).digest()
    key_hash = int.from_bytes(digest[:8]) >> 1
    slot = key_hash % len(_verdicts)
    entry: int = _verdicts[slot]
    if entry >> 1 != key_hash:
        entry = _verdicts[slot] = key_hash << 1 | self_check()
    return bool(entry & 1)


def checks_every_input() -> bool:
    """Returns whether this process runs under `cifarkit run --check`."""
    return os.environ.get("CIFARKIT_CHECK") == "1"


def stop_at_difference(where: str, difference: str) -> NoReturn:
    """Ends a run under `--check`. It prints too, since a worker's exception may never be shown."""
    stats.counts[stats.slot(DifferenceKey(where))] += 1
    problem = f"cifarkit differs from torchvision in {where}: {difference}"
    print(f"{problem}. CIFARKIT_NATIVE=0 leaves everything to torchvision.", file=sys.stderr)
    raise Difference(problem)
