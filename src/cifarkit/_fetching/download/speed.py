"""Judges whether a download is fast enough to go on with."""

import math
from collections import deque
from collections.abc import Iterator
from time import monotonic

from cifarkit._fetching.download.errors import HostError, PostponedError, StallError

PATIENCE = 20.0  # Seconds. Speed is judged over this long.
STALL = 20_000  # Fewer bytes than this in that time are as good as none: CIFAR would take days.
FAST = 500_000  # Bytes a second that are good enough: CIFAR takes under 6 minutes.


class SpeedMonitor:
    """Measures a download's speed, and raises if it stalls or another source looks quicker."""

    def __init__(self, best_other_eta: float, timeout: float) -> None:
        """Takes the seconds that the best other source should need, and that a stall may last."""
        self._best_other_eta, self._timeout = best_other_eta, timeout
        self._began = monotonic()
        self._received = 0
        self._left = 0

    def watch(self, body: Iterator[bytes], size: int, where: str) -> Iterator[bytes]:
        """Passes on a body of about `size` bytes, for as long as it comes quickly enough."""
        self._left = size
        # The clock starts at the first byte, since a cold mirror can be late and yet fast.
        yield (first := next(body, b""))
        self._count(first)
        recent, longer = (_Window(span, self._received) for span in (PATIENCE, self._timeout))
        for chunk in body:
            yield chunk
            self._count(chunk)
            rate = longer.rate(self._received)
            if rate is not None and rate * longer.seconds < min(STALL, self._left):
                raise StallError(f"{where}: the download stalled, at {rate:.0f} bytes/s.")
            if rate := recent.rate(self._received):
                reason = f"{where}: it is slow, at {rate / 1000:.0f} kB/s."
                self._postpone_if_slow(reason, rate, self._left / rate)

    def before_retry(self, error: HostError, wait: float) -> None:
        """Judges the speed over all tries, since many short connections can add up to a trickle."""
        seconds = monotonic() - self._began
        eta = wait + (self._left * seconds / self._received if self._received else 0)
        if isinstance(error, StallError):
            raise PostponedError(error.problem, eta if self._received else math.inf)
        if seconds + wait > PATIENCE:
            self._postpone_if_slow(error.problem, self._received / (seconds + wait), eta)

    def _count(self, chunk: bytes) -> None:
        self._received += len(chunk)
        self._left -= len(chunk)

    def _postpone_if_slow(self, reason: str, rate: float, eta: float) -> None:
        if rate < FAST and eta > max(self._best_other_eta, PATIENCE):
            raise PostponedError(reason, eta)


class _Window:
    """Measures the speed over the last `span` seconds."""

    def __init__(self, span: float, received: int) -> None:
        self._span = span
        self._marks = deque([(monotonic(), received)])

    @property
    def seconds(self) -> float:
        return self._marks[-1][0] - self._marks[0][0]

    def rate(self, received: int) -> float | None:
        """Takes the bytes so far. Returns bytes a second, or None until a whole span has passed."""
        now = monotonic()
        self._marks.append((now, received))
        while now - self._marks[1][0] >= self._span:
            self._marks.popleft()
        count = received - self._marks[0][1]
        return count / self.seconds if self.seconds >= self._span else None
