"""Defines the ways in which a host can fail a download, told apart by what to try next.

A plain `DownloadError`, such as a 404, is about one file, and is final.
"""

from cifarkit._core.errors import DownloadError


class HostError(DownloadError):
    """Means that the host, or the route to it, is at fault, so its other files would fail too."""

    tries = 1  # How many tries in a row this kind of failure gets, if nothing has arrived.

    def __init__(self, problem: str, advice: str = "", *, wait: float = 0) -> None:
        super().__init__(problem, advice)
        self.wait = wait  # The seconds that the host asks for.


class TransientError(HostError):
    """Means that the connection was cut, or that the server asked to try again later."""

    tries = 5


class UnreachableError(HostError):
    """Means no connection: most likely no network or, in mid-download, an outage that may pass."""

    tries = 2
    tries_once_begun = 7


class StallError(HostError):
    """Means that the host sent nothing, or almost nothing. Each try costs the whole time-out."""

    tries = 2


class PostponedError(Exception):
    """Pauses a download that could go on, because another source looks quicker."""

    def __init__(self, reason: str, eta: float) -> None:
        super().__init__(reason)
        self.eta = eta  # The seconds that finishing here would take.
