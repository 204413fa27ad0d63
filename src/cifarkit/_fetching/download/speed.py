"""Decides whether a download is fast enough, or another source should be tried."""

import math
from collections import deque
from collections.abc import Iterator
from time import monotonic

from cifarkit._fetching.download.errors import HostError, PostponedError, StallError

WINDOW_SECONDS = 20.0  # The speed is averaged over this long.
STALL_BYTES = 20_000  # Less than this in one window counts as a stall: CIFAR would take days.
GOOD_RATE = 500_000  # In bytes a second. At this rate, CIFAR takes under 6 minutes.


class SpeedMonitor:
    """Measures a download's speed, and raises if it stalls or another source looks quicker."""

    def __init__(self, best_other_eta: float, timeout: float) -> None:
        """Takes the seconds that the best other source should need, and that a stall may last."""
        self._best_other_eta, self._timeout = best_other_eta, timeout
        self._began = monotonic()
        self._received = 0
        self._remaining = 0

    def watch(self, body: Iterator[bytes], size: int, where: str) -> Iterator[bytes]:
        """Passes on a body of about `size` bytes, for as long as it comes quickly enough."""
        self._remaining = size
        # The clock starts at the first byte, since a mirror can be slow to start, and then fast.
        yield (first := next(body, b""))
        self._count(first)
        recent, longer = (
            _MovingRate(span, self._received) for span in (WINDOW_SECONDS, self._timeout)
        )
        for chunk in body:
            yield chunk
            self._count(chunk)
            rate = longer.rate(self._received)
            if rate is not None and rate * longer.seconds < min(STALL_BYTES, self._remaining):
                raise StallError(f"{where}: the download stalled, at {rate:.0f} bytes/s.")
            if rate := recent.rate(self._received):
                reason = f"{where}: it is slow, at {rate / 1000:.0f} kB/s."
                self._postpone_if_slow(reason, rate, self._remaining / rate)

    def before_retry(self, error: HostError, wait: float) -> None:
        """Checks the average over all tries, since many short connections can be slow in sum."""
        seconds = monotonic() - self._began
        eta = wait + (self._remaining * seconds / self._received if self._received else 0)
        if isinstance(error, StallError):
            raise PostponedError(error.problem, eta if self._received else math.inf)
        if seconds + wait > WINDOW_SECONDS:
            self._postpone_if_slow(error.problem, self._received / (seconds + wait), eta)

    def _count(self, chunk: bytes) -> None:
        self._received += len(chunk)
        self._remaining -= len(chunk)

    def _postpone_if_slow(self, reason: str, rate: float, eta: float) -> None:
        if rate < GOOD_RATE and eta > max(self._best_other_eta, WINDOW_SECONDS):
            raise PostponedError(reason, eta)


class _MovingRate:
    """Measures the speed over the last `span` seconds."""

    def __init__(self, span: float, received: int) -> None:
        self._span = span
        self._samples = deque([(monotonic(), received)])

    @property
    def seconds(self) -> float:
        return self._samples[-1][0] - self._samples[0][0]

    def rate(self, received: int) -> float | None:
        """Takes the bytes so far. Returns bytes a second, or None until a whole span has passed."""
        now = monotonic()
        self._samples.append((now, received))
        while now - self._samples[1][0] >= self._span:
            self._samples.popleft()
        count = received - self._samples[0][1]
        return count / self.seconds if self.seconds >= self._span else None
