"""The ways in which a host lets a download down, told apart by what is worth trying next.

A plain `DownloadError`, such as a 404, is about one file, and is final.
"""

from cifarkit._core.errors import DownloadError


class HostError(DownloadError):
    """The host, or the way to it, is at fault, so its other files would fare no better."""

    tries = 1  # How many in a row this deserves.

    def __init__(self, problem: str, advice: str = "", *, wait: float = 0) -> None:
        super().__init__(problem, advice)
        self.wait = wait  # The seconds that the host asks for.


class TransientError(HostError):
    """A cut connection, or a status that means "later"."""

    tries = 5


class UnreachableError(HostError):
    """Most likely a machine with no network. In mid-download, an outage that may pass."""

    tries = 2
    tries_once_begun = 7


class StallError(HostError):
    """Silence, or next to it. Each try costs the whole time-out."""

    tries = 2


class PostponedError(Exception):
    """No failure: the download could go on, but another source looks quicker."""

    def __init__(self, reason: str, eta: float) -> None:
        super().__init__(reason)
        self.eta = eta  # The seconds that finishing here would take.
