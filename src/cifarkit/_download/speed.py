"""Judges whether a download is fast enough to go on with."""

import math
from collections import deque
from collections.abc import Iterator
from time import monotonic

from cifarkit._download.errors import HostError, PostponedError, StallError

PATIENCE = 20.0  # Seconds. Speed is judged over this long.
STALL = 20_000  # Fewer bytes than this in that time are as good as none: CIFAR would take days.
FAST = 500_000  # Bytes a second that are good enough: CIFAR takes under 6 minutes.


class SpeedMonitor:
    """Measures a download's speed, and raises if it stalls or another source looks quicker."""

    def __init__(self, where: str, best_other_eta: float) -> None:
        """Takes the URL, and the seconds that the best other source is expected to need."""
        self._where, self._best_other_eta = where, best_other_eta
        self._began = monotonic()
        self._received = 0
        self._left = 0

    def watch(self, body: Iterator[bytes], size: int) -> Iterator[bytes]:
        """Passes on a body of about `size` bytes, for as long as it comes quickly enough."""
        self._left = size
        window = deque([(monotonic(), self._received)])
        for chunk in body:
            yield chunk
            self._received += len(chunk)
            self._left -= len(chunk)
            now = monotonic()
            window.append((now, self._received))
            while now - window[1][0] >= PATIENCE:
                window.popleft()
            seconds, count = now - window[0][0], self._received - window[0][1]
            if seconds < PATIENCE:
                continue
            rate = count / seconds
            if count < min(STALL, self._left):
                raise StallError(f"{self._where}: the download stalled, at {rate:.0f} bytes/s.")
            reason = f"{self._where}: it is slow, at {rate / 1000:.0f} kB/s."
            self._postpone_if_slow(reason, rate, self._left / rate)

    def before_retry(self, error: HostError, wait: float) -> None:
        """Judges the speed over all tries, since many short connections can add up to a trickle."""
        seconds = monotonic() - self._began
        eta = wait + (self._left * seconds / self._received if self._received else 0)
        if isinstance(error, StallError):
            raise PostponedError(error.problem, eta if self._received else math.inf)
        if seconds + wait > PATIENCE:
            self._postpone_if_slow(error.problem, self._received / (seconds + wait), eta)

    def _postpone_if_slow(self, reason: str, rate: float, eta: float) -> None:
        if rate < FAST and eta > max(self._best_other_eta, PATIENCE):
            raise PostponedError(reason, eta)
