"""Turns a failed request into one of the errors in `errors.py`, with a message for the user.

The messages of `requests` are never passed on, since they can contain a password.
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
from cifarkit._fetching.download.errors import (
    HostError,
    StallError,
    TransientError,
    UnreachableError,
)
from cifarkit._fetching.download.settings import HostSettings


@dataclass(frozen=True)
class RequestTarget:
    """Names what a request is talking to, so that an error can name the host that failed."""

    url: str  # The URL that was asked for, without secrets.
    settings: HostSettings
    redirected_to: str | None = None  # Another host. Its URL is left out, since that may be signed.

    def __str__(self) -> str:
        return f"{self.url}, redirected to {self.redirected_to}" if self.redirected_to else self.url

    @property
    def host(self) -> str:
        return "that host" if self.redirected_to else "the host"


def timeout_error(target: RequestTarget, peer: str | None = None) -> StallError:
    problem = f"{target}: {peer or target.host} did not answer in time."
    return StallError(f"{problem} {target.settings.timeout_hint}".rstrip())


def response_error(response: requests.Response, target: RequestTarget) -> DownloadError:
    status = response.status_code
    hints = {401: target.settings.login_hint, 429: target.settings.rate_limit_hint}
    hint = "" if target.redirected_to else hints.get(status, "")  # No login follows a redirect.
    peer = target.host if target.redirected_to else "the server"
    return _status_error(target, peer, status, _requested_wait(response.headers), hint)


def connection_error(error: BaseException, target: RequestTarget) -> DownloadError:
    cause, kinds = error, requests.exceptions
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    peer = "the proxy" if isinstance(error, kinds.ProxyError) else target.host

    if isinstance(cause, ssl.SSLCertVerificationError):
        return HostError(
            f"{target}: the certificate is not trusted: {cause.verify_message.rstrip('.')}. "
            "If your network has its own certificate authority, "
            "set REQUESTS_CA_BUNDLE to its bundle."
        )
    if tunnel := re.match(r"Tunnel connection failed: (\d+)", str(cause)):
        return _status_error(target, "the proxy", int(tunnel[1]))
    if isinstance(cause, TimeoutError) and not isinstance(error, kinds.ConnectTimeout):
        return timeout_error(target, peer)
    if isinstance(error, kinds.TooManyRedirects):
        return DownloadError(f"{target}: the server redirects in a loop.")
    if isinstance(error, kinds.InvalidSchema) and "SOCKS" in str(error):
        return HostError(f"{target}: a SOCKS proxy needs `pip install pysocks`.")
    if isinstance(error, ValueError | TypeError):
        return HostError(f"{target}: a redirect or the proxy setting is not a usable URL.")
    bundle = certificates.custom_bundle()
    if bundle and (type(error) is OSError or getattr(cause, "library", "") == "X509"):
        return HostError(f"{target}: the CA bundle {bundle} cannot be read.")
    if isinstance(cause, ConnectionResetError | ssl.SSLEOFError) or not isinstance(cause, OSError):
        return TransientError(f"{target}: {peer} broke off the connection.")
    return UnreachableError(f"{target}: cannot connect to {peer}: {error_summary(cause)}.")


def is_permanent(status: int) -> bool:
    """Returns whether a status is a refusal that asking again would not change."""
    return 400 <= status < 500 and status not in (408, 429)


def _status_error(
    target: RequestTarget, peer: str, status: int, seconds: float = 0, hint: str = ""
) -> DownloadError:
    if status == 407:
        return HostError(
            f"{target}: the proxy wants a valid user and password (407). "
            "Put them in HTTPS_PROXY and HTTP_PROXY, or list this host in NO_PROXY."
        )
    problem = f"{target}: {peer} answered {status} {responses.get(status, '')}".rstrip()
    if status < 400 or is_permanent(status):
        return DownloadError(f"{problem}. {hint}".rstrip())
    asks = f", and asks to wait {seconds:.0f} s" if seconds else ""
    return TransientError(f"{problem}{asks}. {hint}".rstrip(), wait=seconds)


def _requested_wait(headers: Mapping[str, str]) -> float:
    """Returns the seconds to wait, from Retry-After or from a RateLimit that is used up."""
    resets = re.findall(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", ""))
    waits = [0.0, *map(float, resets)]
    after = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", after):
        waits.append(float(after))
    elif moment := _timestamp(after):
        # urllib3 can parse this too, but measures from our clock, which may be off.
        now = _timestamp(headers.get("Date", "")) or time()
        waits.append(moment - now)
    return max(waits)


def _timestamp(date: str) -> float | None:
    try:
        return parsedate_to_datetime(date).timestamp()
    except (ValueError, OverflowError):
        return None
