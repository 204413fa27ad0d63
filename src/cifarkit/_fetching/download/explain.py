"""Turns a failed request into one of our errors.

Every failure is put in our own words, since the messages of `requests` can repeat a password.
"""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import responses
from time import time

import requests

from cifarkit._core.errors import DownloadError, error_summary
from cifarkit._fetching.download import certificates
from cifarkit._fetching.download.access import Hints
from cifarkit._fetching.download.errors import (
    HostError,
    StallError,
    TransientError,
    UnreachableError,
)


@dataclass(frozen=True)
class Route:
    """Tells how far a request has got, so that an error can name the host that failed."""

    url: str  # The URL that was asked for, without secrets.
    redirected_to: str | None = None  # Another host. Its URL is left out, since that may be signed.

    def __str__(self) -> str:
        return f"{self.url}, redirected to {self.redirected_to}" if self.redirected_to else self.url

    @property
    def host(self) -> str:
        return "that host" if self.redirected_to else "the host"


def silence(route: Route, hints: Hints, peer: str | None = None) -> StallError:
    problem = f"{route}: {peer or route.host} did not answer in time. {hints.timeout}"
    return StallError(problem.rstrip())


def refusal(response: requests.Response, route: Route, hints: Hints) -> DownloadError:
    status = response.status_code
    # A login or a token would not reach another host, so it is no remedy there.
    hint = "" if route.redirected_to else {401: hints.login, 429: hints.rate_limit}.get(status, "")
    peer = route.host if route.redirected_to else "the server"
    return _status_error(route, peer, status, _asked_wait(response.headers), hint)


def connection_failure(error: BaseException, route: Route, hints: Hints) -> DownloadError:
    root, kinds = error, requests.exceptions
    while deeper := root.__cause__ or root.__context__:
        root = deeper
    peer = "the proxy" if isinstance(error, kinds.ProxyError) else route.host

    if isinstance(root, ssl.SSLCertVerificationError):
        return HostError(
            f"{route}: the certificate is not trusted: {root.verify_message.rstrip('.')}. "
            "If your network has its own authority, set REQUESTS_CA_BUNDLE to its bundle."
        )
    if tunnel := re.match(r"Tunnel connection failed: (\d+)", str(root)):
        return _status_error(route, "the proxy", int(tunnel[1]))
    if isinstance(root, TimeoutError) and not isinstance(error, kinds.ConnectTimeout):
        return silence(route, hints, peer)
    if isinstance(error, kinds.TooManyRedirects):
        return DownloadError(f"{route}: the server redirects in a loop.")
    if isinstance(error, kinds.InvalidSchema) and "SOCKS" in str(error):
        return HostError(f"{route}: a SOCKS proxy needs `pip install pysocks`.")
    if isinstance(error, ValueError | TypeError):
        return HostError(f"{route}: a redirect or the proxy setting is not a usable URL.")
    bundle = certificates.bundle()
    if bundle and (type(error) is OSError or getattr(root, "library", "") == "X509"):
        return HostError(f"{route}: the CA bundle {bundle} cannot be read.")
    if isinstance(root, ConnectionResetError | ssl.SSLEOFError) or not isinstance(root, OSError):
        return TransientError(f"{route}: {peer} broke off the connection.")
    return UnreachableError(f"{route}: cannot connect to {peer}: {error_summary(root)}.")


def is_final(status: int) -> bool:
    """Returns whether a status is a refusal that asking again would not change."""
    return 400 <= status < 500 and status not in (408, 429)


def _status_error(
    route: Route, peer: str, status: int, seconds: float = 0, hint: str = ""
) -> DownloadError:
    if status == 407:
        return HostError(
            f"{route}: the proxy wants a valid user and password (407). "
            "Put them in HTTPS_PROXY and HTTP_PROXY, or list this host in NO_PROXY."
        )
    problem = f"{route}: {peer} answered {status} {responses.get(status, '')}".rstrip()
    if status < 400 or is_final(status):
        return DownloadError(f"{problem}. {hint}".rstrip())
    asks = f", and asks to wait {seconds:.0f} s" if seconds else ""
    return TransientError(f"{problem}{asks}. {hint}".rstrip(), wait=seconds)


def _asked_wait(headers: Mapping[str, str]) -> float:
    """Returns the seconds to wait, from Retry-After or from a RateLimit that is used up."""
    resets = re.findall(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", ""))
    waits = [0.0, *map(float, resets)]
    after = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", after):
        waits.append(float(after))
    elif moment := _timestamp(after):
        now = _timestamp(headers.get("Date", "")) or time()  # Prefer the host's own clock.
        waits.append(moment - now)
    return max(waits)


def _timestamp(date: str) -> float | None:
    try:
        return parsedate_to_datetime(date).timestamp()
    except (ValueError, OverflowError):
        return None
