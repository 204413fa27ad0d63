"""Makes one HTTP request for a file or its remainder, with logins, redirects and a deadline."""

import logging
import re
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests
import urllib3
from requests import PreparedRequest
from requests.auth import HTTPBasicAuth

from cifarkit._core.system.files import CHUNK
from cifarkit._fetching.download import certificates, explain, speed
from cifarkit._fetching.download.errors import StallError, TransientError
from cifarkit._fetching.download.explain import RequestTarget
from cifarkit._fetching.download.settings import HostSettings, netrc_login, without_secrets

# Zenodo asks for this form. Importing `cifarkit` for its version would be an import cycle.
_USER_AGENT = f"cifarkit/{sys.modules['cifarkit'].__version__}"

_log = logging.getLogger("cifarkit")


@dataclass(frozen=True)
class Reply:
    where: str  # The URL to show in an error, with the host that it redirected to.
    start: int | None  # Where in the file the body begins. None if it is not part of the file.
    size: int | None  # The size of the whole file, if known.
    version: str  # Changes when the file does, if the server reports it.
    content_type: str
    body: Iterator[bytes]


@contextmanager
def get(
    url: str, start: int, settings: HostSettings, heartbeat: Callable[[], None]
) -> Iterator[Reply]:
    """Asks for the file from `start` on. The server is free to send all of it instead."""
    with _Session(url, settings) as session:
        if start:
            session.headers["Range"] = f"bytes={start}-"
        with closing(_open_with_deadline(session, heartbeat)) as response:
            yield _parse_reply(response, session.target, start)


class _Session(requests.Session):
    def __init__(self, url: str, settings: HostSettings) -> None:
        super().__init__()
        self.target = RequestTarget(without_secrets(url), settings)
        self._url, self._settings = url, settings
        self._first_host: str | None = None
        self.headers.update({"Accept-Encoding": "identity", "User-Agent": _USER_AGENT})
        self.mount("https://", certificates.https_adapter())

    def open(self) -> requests.Response:
        """Asks with the URL's login, or else the token, or else the host's login in ~/.netrc."""
        # requests would prefer ~/.netrc to this login, and send it as Latin-1.
        parts = urlsplit(self._url)
        login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
        if any(login):
            return self._get(HTTPBasicAuth(*login))
        token = self._settings.token
        return self._get_with_token(token) if token else self._get(_add_netrc_login)

    def _get_with_token(self, token: str) -> requests.Response:
        """Retries without the token if it is refused: an expired one fails on public files too."""
        first, target = self._get(partial(_add_token, token)), self.target
        if target.redirected_to or not explain.is_permanent(first.status_code):
            return first
        first.close()
        second = self._get(_add_netrc_login)
        if explain.is_permanent(second.status_code) and not self.target.redirected_to:
            second.close()
            return first
        self._settings.token = None
        _log.warning("cifarkit continues without your token, which was refused for %s", target)
        return second

    def _get(self, auth: Callable[[PreparedRequest], PreparedRequest]) -> requests.Response:
        return self.get(
            self._url,
            auth=auth,  # With no auth, requests would read ~/.netrc itself.
            stream=True,
            # Connecting gets half the time, so that a second address can be tried.
            timeout=(speed.WINDOW_SECONDS / 2, self._settings.timeout),
            verify=certificates.custom_bundle() or True,
            # Close a redirect at once, or its body would be read into memory, however large.
            hooks={"response": lambda reply, **_: reply.close() if reply.is_redirect else None},
        )

    def send(self, request: PreparedRequest, **options: Any) -> requests.Response:
        """Notes the host of each request, including those that follow a redirect."""
        host = urllib3.util.parse_url(request.url or "").netloc
        self._first_host = self._first_host or host
        self.target = replace(self.target, redirected_to=None if host == self._first_host else host)
        return super().send(request, **options)

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Drops the login or token on a redirect to another host, port or scheme.

        The new host gets its own login from ~/.netrc, unless we have been sent from https to http.
        """
        url = prepared_request.url
        if self.should_strip_auth(response.request.url, url):  # type: ignore[no-untyped-call]
            prepared_request.headers.pop("Authorization", None)
            if urlsplit(url).scheme in ("https", urlsplit(self._url).scheme):
                _add_netrc_login(prepared_request)

    def rebuild_proxies(self, prepared_request: Any, proxies: Any) -> Any:
        """Chooses the proxy anew after a redirect. requests would keep it in spite of NO_PROXY."""
        return super().rebuild_proxies(prepared_request, {})  # type: ignore[no-untyped-call]


def _add_token(token: str, request: PreparedRequest) -> PreparedRequest:
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def _add_netrc_login(request: PreparedRequest) -> PreparedRequest:
    if login := netrc_login(request.url or ""):
        HTTPBasicAuth(*login)(request)
    return request


def _open_with_deadline(session: _Session, heartbeat: Callable[[], None]) -> requests.Response:
    """Sends the request under one deadline, and raises `StallError` if that passes."""
    # A socket's time-out does not cover name look-up, and starts anew for each address or byte.
    outcome: Future[requests.Response] = Future()

    def run() -> None:
        try:
            outcome.set_result(session.open())
        except Exception as error:
            outcome.set_exception(explain.connection_error(error, session.target))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    deadline = monotonic() + session.target.settings.timeout
    try:
        while not wait([outcome], min(1, deadline - monotonic())).done:
            if monotonic() >= deadline:
                raise explain.timeout_error(session.target)
            heartbeat()
    except BaseException:
        outcome.add_done_callback(lambda late: None if late.exception() else late.result().close())
        raise
    return outcome.result()


def _parse_reply(response: requests.Response, target: RequestTarget, requested_start: int) -> Reply:
    status, headers = response.status_code, response.headers
    span = re.fullmatch(r"bytes (\d{1,18})-\d+/(\d{1,18}|\*)", headers.get("Content-Range", ""))
    if status == 200:
        start, size = 0, response.raw.length_remaining
    elif status == 206 and span and (requested_start or span[1] == "0"):
        start, size = int(span[1]), None if span[2] == "*" else int(span[2])
    elif status in (206, 416) and requested_start:
        start, size = None, None
    else:
        raise explain.response_error(response, target)
    version = headers.get("ETag") or headers.get("Last-Modified", "")
    body = _stream_body(response, target)
    return Reply(str(target), start, size, version, headers.get("Content-Type", ""), body)


def _stream_body(response: requests.Response, target: RequestTarget) -> Iterator[bytes]:
    try:
        # read1 returns whatever has arrived, so a slow download is noticed. Nothing is decoded,
        # since a range counts the bytes as sent, and some servers label a .tar.gz a gzipped .tar.
        while chunk := response.raw.read1(CHUNK, decode_content=False):
            yield chunk
    except urllib3.exceptions.TimeoutError:
        problem = f"{target}: the download stalled for {target.settings.timeout:g} s."
        raise StallError(f"{problem} {target.settings.timeout_hint}".rstrip()) from None
    except (OSError, ValueError, urllib3.exceptions.HTTPError):
        raise TransientError(f"{target}: the download was cut short.") from None
