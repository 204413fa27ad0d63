"""Makes one HTTP request, and explains what went wrong with it.

Every failure is put in our own words, since the messages of `requests` can repeat a password.
"""

import os
import re
import ssl
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import responses
from time import time
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests
import urllib3
from requests.auth import HTTPBasicAuth

from cifarkit._core.errors import DownloadError, cause_of
from cifarkit._core.system.files import CHUNK
from cifarkit._download import speed
from cifarkit._download.errors import HostError, StallError, TransientError, UnreachableError
from cifarkit._download.urls import without_secrets


@dataclass(frozen=True)
class Reply:
    start: int | None  # Where in the file the body begins. None if it is no part of the file.
    size: int | None  # The size of the whole file, if known.
    version: str  # Changes when the file does, if the server reports it.
    content_type: str
    body: Iterator[bytes]


@contextmanager
def get(url: str, start: int) -> Iterator[Reply]:
    """Asks for the file from `start` on. The server is free to send all of it instead."""
    headers = {"Accept-Encoding": "identity", "User-Agent": "cifarkit"}
    if start:
        headers["Range"] = f"bytes={start}-"
    with _Session() as session, closing(_open_in_time(session, url, headers)) as response:
        yield _reply(response, without_secrets(url), start)


class _Session(requests.Session):
    def open(self, url: str, headers: dict[str, str]) -> requests.Response:
        # requests would prefer ~/.netrc to this login, and send it as Latin-1.
        parts = urlsplit(url)
        login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
        return self.get(
            url,
            auth=HTTPBasicAuth(*login) if any(login) else None,
            headers=headers,
            stream=True,
            # A host can have several addresses, and the first may be dead.
            timeout=(speed.PATIENCE / 2, speed.PATIENCE),
            verify=_ca_bundle() or True,
            # Close a redirect at once, or its body would be read into memory, however large.
            hooks={"response": lambda reply, **_: reply.close() if reply.is_redirect else None},
        )

    def rebuild_proxies(self, prepared_request: Any, proxies: Any) -> Any:
        """Chooses the proxy anew after a redirect. requests would keep it in spite of NO_PROXY."""
        return super().rebuild_proxies(prepared_request, {})  # type: ignore[no-untyped-call]


def _ca_bundle() -> str | None:
    """Returns the chosen CA bundle. Like OpenSSL, it ignores SSL_CERT_* paths that do not exist."""
    openssl = (os.environ.get(name, "") for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    own = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return own or next(filter(os.path.exists, openssl), None)


def _open_in_time(session: _Session, url: str, headers: dict[str, str]) -> requests.Response:
    """Sends the request under one deadline, and raises `StallError` if that passes."""
    # A socket's time-out does not cover name look-up, and starts anew for each address or byte.
    where = without_secrets(url)
    outcome: Future[requests.Response] = Future()

    def run() -> None:
        try:
            outcome.set_result(session.open(url, headers))
        except BaseException as error:
            is_failure = isinstance(error, Exception)
            outcome.set_exception(_connection_error(error, where) if is_failure else error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([outcome], speed.PATIENCE).done:
        outcome.add_done_callback(lambda late: None if late.exception() else late.result().close())
        raise StallError(f"{where}: the host did not answer in time.")
    return outcome.result()


def _reply(response: requests.Response, where: str, asked_from: int) -> Reply:
    status, headers = response.status_code, response.headers
    span = re.fullmatch(r"bytes (\d{1,18})-\d+/(\d{1,18}|\*)", headers.get("Content-Range", ""))
    if status == 200:
        start, size = 0, response.raw.length_remaining
    elif status == 206 and span and (asked_from or span[1] == "0"):
        start, size = int(span[1]), None if span[2] == "*" else int(span[2])
    elif status in (206, 416) and asked_from:
        start, size = None, None
    else:
        raise _status_error(where, "the server", status, _asked_wait(headers))
    version = headers.get("ETag") or headers.get("Last-Modified", "")
    return Reply(start, size, version, headers.get("Content-Type", ""), _body(response, where))


def _body(response: requests.Response, where: str) -> Iterator[bytes]:
    try:
        # read1 returns what has arrived, so a trickle shows. Nothing is decoded, since a range
        # counts the bytes as sent, and some servers label a .tar.gz as an encoded .tar.
        while chunk := response.raw.read1(CHUNK, decode_content=False):
            yield chunk
    except urllib3.exceptions.TimeoutError:
        raise StallError(f"{where}: the download stalled for {speed.PATIENCE:g} s.") from None
    except (OSError, ValueError, urllib3.exceptions.HTTPError):
        raise TransientError(f"{where}: the download was cut short.") from None


def _status_error(where: str, who: str, status: int, seconds: float = 0) -> DownloadError:
    problem = f"{where}: {who} answered {status} {responses.get(status, '')}".rstrip()
    if status == 407:
        return HostError(
            f"{where}: the proxy wants a valid user and password (407). "
            "Put them in HTTPS_PROXY and HTTP_PROXY, or list this host in NO_PROXY."
        )
    if status in (408, 429) or status >= 500:
        asks = f", and asks to wait {seconds:.0f} s" if seconds else ""
        return TransientError(f"{problem}{asks}.", wait=seconds)
    login = " Put a login in the URL, or in ~/.netrc." if status == 401 else ""
    return DownloadError(f"{problem}.{login}")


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


def _connection_error(error: BaseException, where: str) -> DownloadError:
    root, kinds = error, requests.exceptions
    while deeper := root.__cause__ or root.__context__:
        root = deeper
    peer = "the proxy" if isinstance(error, kinds.ProxyError) else "the host"

    if isinstance(root, ssl.SSLCertVerificationError):
        return HostError(
            f"{where}: the certificate is not trusted: {root.verify_message.rstrip('.')}. "
            "If your network has its own authority, set REQUESTS_CA_BUNDLE to its bundle."
        )
    if tunnel := re.match(r"Tunnel connection failed: (\d+)", str(root)):
        return _status_error(where, "the proxy", int(tunnel[1]))
    if isinstance(root, TimeoutError) and not isinstance(error, kinds.ConnectTimeout):
        return StallError(f"{where}: {peer} did not answer in time.")
    if isinstance(error, kinds.TooManyRedirects):
        return DownloadError(f"{where}: the server redirects in a loop.")
    if isinstance(error, kinds.InvalidSchema) and "SOCKS" in str(error):
        return HostError(f"{where}: a SOCKS proxy needs `pip install pysocks`.")
    if isinstance(error, ValueError | TypeError):
        return HostError(f"{where}: a redirect or the proxy setting is not a usable URL.")
    if _ca_bundle() and (type(error) is OSError or getattr(root, "library", "") == "X509"):
        return HostError(f"{where}: the CA bundle {_ca_bundle()} cannot be read.")
    if isinstance(root, ConnectionResetError | ssl.SSLEOFError) or not isinstance(root, OSError):
        return TransientError(f"{where}: {peer} broke off the connection.")
    return UnreachableError(f"{where}: cannot connect to {peer}: {cause_of(root)}.")
