"""Decides how often, and how soon, a download is tried again."""

import logging
from collections.abc import Callable
from random import SystemRandom
from time import monotonic, sleep

from cifarkit._fetching.download import speed
from cifarkit._fetching.download.errors import HostError, UnreachableError

_BACK_OFF = 0.5  # Seconds before the first retry. Each further retry waits twice as long.
_MAX_BACK_OFF = 30
_MAX_TOTAL_WAIT = 600  # Seconds without progress. The Hub's rate limit resets every 300.

_log = logging.getLogger("cifarkit")


class Retries:
    """Counts the failures and the waiting since a download last made progress.

    Each kind of failure gets a few tries. A host that has already sent data in this run gets more
    once the other sources have failed, until its waits add up to `_MAX_TOTAL_WAIT`.
    """

    def __init__(self, length: int, has_sent_data: bool) -> None:
        self.has_sent_data = has_sent_data
        self.is_last_resort = False  # Whether the next try should come after every other source.
        self._furthest = length
        self._restarts_left = 2
        self._failures = 0
        self._waited = 0.0
        self._not_before = 0.0
        self._problem: str | None = None  # Why the next try is needed.

    def note_progress(self, length: int) -> bool:
        """Returns whether the file is longer than ever before, and if so resets the counts."""
        if is_further := length >= self._furthest + speed.STALL_BYTES:
            self._furthest, self._failures, self._waited = length, 0, 0
            self.has_sent_data = True
        return is_further

    def schedule(self, error: HostError, length: int) -> float:
        """Returns the seconds until the next try, or raises `error` if there is to be none."""
        wait = max(error.wait, 0 if self.note_progress(length) else self._back_off())
        self._failures += 1
        self._waited += wait
        is_outage = isinstance(error, UnreachableError) and length
        tries = UnreachableError.tries_mid_download if is_outage else error.tries
        self.is_last_resort = self._failures >= tries
        gets_extra_tries = self.has_sent_data and error.tries > 1
        if (self.is_last_resort and not gets_extra_tries) or self._waited > _MAX_TOTAL_WAIT:
            raise error
        self._not_before, self._problem = monotonic() + wait, error.problem
        return wait

    def wait(self, heartbeat: Callable[[], None]) -> None:
        """Waits until the next try is due, and says why. A long wait is logged as a warning."""
        if self._problem:
            seconds = max(0, self._not_before - monotonic())
            level = logging.WARNING if seconds > speed.WINDOW_SECONDS / 2 else logging.INFO
            _log.log(level, "cifarkit will wait %.0f s, and retry %s", seconds, self._problem)
            self._problem = None
            if seconds:
                pause(seconds, heartbeat)

    def restart(self) -> None:
        """Counts progress from byte 0 again, after the partial file was discarded.

        This works only twice. Otherwise a server that ignores Range, and always cuts the connection
        halfway, would seem to make progress for ever.
        """
        self.has_sent_data = False
        if self._restarts_left:
            self._furthest, self._restarts_left = 0, self._restarts_left - 1

    def _back_off(self) -> float:
        # Not the global RNG, which the user may have seeded for an experiment.
        jitter = SystemRandom().uniform(1, 1.5)
        return min(_BACK_OFF * 2.0**self._failures, _MAX_BACK_OFF) * jitter


def pause(seconds: float, heartbeat: Callable[[], None]) -> None:
    """Sleeps in short steps, so that the processes that wait for this one see that it is alive."""
    end = monotonic() + seconds
    while (left := end - monotonic()) > 0:
        sleep(min(left, 1))
        heartbeat()
