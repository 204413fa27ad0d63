"""Decides how often, and how soon, a download is tried again."""

import logging
from collections.abc import Callable
from random import SystemRandom
from time import monotonic, sleep

from cifarkit._fetching.download import speed
from cifarkit._fetching.download.errors import HostError, UnreachableError

_BACK_OFF = 0.5  # Seconds before the first retry. Each further one waits twice as long,
_LONGEST_BACK_OFF = 30  # up to this.
_LONGEST_WAIT = 600  # Seconds of waiting in all with nothing arriving: two of the Hub's windows.

_log = logging.getLogger("cifarkit")


class Retries:
    """Counts failures and waits since the download last got further than ever before.

    Each kind of failure gets a few tries. A host that has delivered in this run gets more, as a
    last resort, for as long as `_LONGEST_WAIT` allows.
    """

    def __init__(self, length: int, has_delivered: bool) -> None:
        self.has_delivered = has_delivered
        self.is_last_resort = False  # Whether the next try should come after every other source.
        self._furthest = length
        self._free_restarts = 2
        self._failures = 0
        self._waited = 0.0
        self._not_before = 0.0
        self._problem: str | None = None  # Why the next try is needed.

    def note_progress(self, length: int) -> bool:
        """Returns whether the download is further than ever, and if so starts counting anew."""
        if is_further := length >= self._furthest + speed.STALL:
            self._furthest, self._failures, self._waited = length, 0, 0
            self.has_delivered = True
        return is_further

    def schedule(self, error: HostError, length: int) -> float:
        """Returns the seconds until the next try, or raises `error` if there is to be none."""
        wait = max(error.wait, 0 if self.note_progress(length) else self._back_off())
        self._failures += 1
        self._waited += wait
        is_outage = isinstance(error, UnreachableError) and length
        tries = UnreachableError.tries_once_begun if is_outage else error.tries
        self.is_last_resort = self._failures >= tries
        is_worth_more = self.has_delivered and error.tries > 1
        if (self.is_last_resort and not is_worth_more) or self._waited > _LONGEST_WAIT:
            raise error
        self._not_before, self._problem = monotonic() + wait, error.problem
        return wait

    def wait(self, heartbeat: Callable[[], None]) -> None:
        """Waits until the next try is due, and says why. A long wait is logged as a warning."""
        if self._problem:
            seconds = max(0, self._not_before - monotonic())
            level = logging.WARNING if seconds > speed.PATIENCE / 2 else logging.INFO
            _log.log(level, "cifarkit will wait %.0f s, and retry %s", seconds, self._problem)
            self._problem = None
            if seconds:
                pause(seconds, heartbeat)

    def restart(self) -> None:
        """Counts progress from 0 again. Only twice, or a server that ignores Range never fails."""
        self.has_delivered = False
        if self._free_restarts:
            self._furthest, self._free_restarts = 0, self._free_restarts - 1

    def _back_off(self) -> float:
        # Not the global generator, which the user may have seeded for an experiment.
        jitter = SystemRandom().uniform(1, 1.5)
        return min(_BACK_OFF * 2.0**self._failures, _LONGEST_BACK_OFF) * jitter


def pause(seconds: float, heartbeat: Callable[[], None]) -> None:
    """Sleeps in short steps, so that the processes that wait for this one see that it is alive."""
    end = monotonic() + seconds
    while (left := end - monotonic()) > 0:
        sleep(min(left, 1))
        heartbeat()
