"""Decides how often, and how soon, a download is tried again."""

from random import SystemRandom
from time import monotonic, sleep

from cifarkit._download import speed
from cifarkit._download.errors import HostError, UnreachableError

_BACK_OFF = 0.5  # Seconds before the first retry. Each further one waits twice as long.
_LONGEST_WAIT = 60  # Seconds of waiting in all, with nothing arriving between.


class Retries:
    """Counts failures and waits since the download last got further than ever before."""

    def __init__(self, length: int) -> None:
        self._furthest = length
        self._free_restarts = 2
        self._failures = 0
        self._waited = 0.0
        self._not_before = 0.0

    def schedule(self, error: HostError, length: int) -> float:
        """Returns the seconds until the next try, or raises `error` if there is to be none."""
        # Not the global generator, which the user may have seeded for an experiment.
        back_off = _BACK_OFF * 2.0**self._failures * SystemRandom().uniform(1, 1.5)
        if length >= self._furthest + speed.STALL:
            self._furthest, self._failures, self._waited, back_off = length, 0, 0, 0
        wait = max(error.wait, back_off)
        self._failures += 1
        self._waited += wait
        is_outage = isinstance(error, UnreachableError) and length
        tries = UnreachableError.tries_once_begun if is_outage else error.tries
        if self._failures >= tries or self._waited > _LONGEST_WAIT:
            raise error
        self._not_before = monotonic() + wait
        return wait

    def wait(self) -> None:
        if (seconds := self._not_before - monotonic()) > 0:
            sleep(seconds)

    def restart(self) -> None:
        """Counts progress from 0 again. Only twice, or a server that ignores Range never fails."""
        if self._free_restarts:
            self._furthest, self._free_restarts = 0, self._free_restarts - 1
