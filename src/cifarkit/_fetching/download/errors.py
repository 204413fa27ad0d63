"""Defines the ways in which a host can fail a download. Each kind is retried differently.

A plain `DownloadError`, such as a 404, concerns one file, and is not retried.
"""

from cifarkit._core.errors import DownloadError


class HostError(DownloadError):
    """Means that the host, or the route to it, is at fault, so its other files would fail too."""

    tries = 1  # The number of tries in a row without progress, before giving up on the host.

    def __init__(self, problem: str, advice: str = "", *, wait: float = 0) -> None:
        super().__init__(problem, advice)
        self.wait = wait  # The seconds that the host asks for.


class TransientError(HostError):
    """Means that the connection was cut, or that the server asked to try again later."""

    tries = 5


class UnreachableError(HostError):
    """Means that no connection could be made, most likely because there is no network."""

    tries = 2
    tries_mid_download = 7  # If part of the file has arrived, a brief outage is likelier.


class StallError(HostError):
    """Means that the host sent nothing, or almost nothing. Each try costs the whole time-out."""

    tries = 2


class PostponedError(Exception):
    """Pauses a download that could go on, because another source looks quicker."""

    def __init__(self, reason: str, eta: float) -> None:
        super().__init__(reason)
        self.eta = eta  # The seconds that finishing here would take.
