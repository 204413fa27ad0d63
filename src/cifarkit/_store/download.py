"""A URL as a file: it is fetched when it is opened, and gone once it is closed."""

import io
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO

from cifarkit._core.errors import DownloadError
from cifarkit._core.files import CHUNK, Copy, File
from cifarkit._core.progress import metered
from cifarkit._store.sources import Remote

Scratch = Callable[[], AbstractContextManager[IO[bytes]]]

_TIMEOUT = 20  # Seconds without a connection, or without a byte.
_ADVICE = "Check the address and your connection, or give a copy that you have as the source."


def address(remote: Remote) -> str:
    """One URL for the whole copy, fit to show and to record."""
    first = _without_secrets(remote.urls[0])
    return first if len(remote.urls) == 1 else posixpath.dirname(first)


def as_copy(remote: Remote, scratch: Scratch | None, progress: bool) -> Copy:
    """Each file lands in a `scratch()` file, or in memory where there is none."""
    opener = partial(_fetched, scratch or io.BytesIO, progress)
    files = (File(_without_secrets(url), partial(opener, url)) for url in remote.urls)
    return Copy(address(remote), tuple(files))


def _without_secrets(url: str) -> str:
    """No user, password or query, any of which can be a credential."""
    return re.sub(r"[?#].*", "", re.sub(r"(?<=://)[^/]*@", "", url))


@contextmanager
def _fetched(scratch: Scratch, progress: bool, url: str) -> Iterator[IO[bytes]]:
    with scratch() as file:
        _fetch(url, file, progress)
        file.seek(0)
        yield file


def _fetch(url: str, file: IO[bytes], progress: bool) -> None:
    import requests

    where = _without_secrets(url)
    headers = {"Accept-Encoding": "identity", "User-Agent": "cifarkit"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
            if response.status_code != 200:
                answer = f"{response.status_code} {response.reason}"
                raise DownloadError(f"{where}: the server answered {answer}.", _ADVICE)
            length = response.headers.get("Content-Length", "")
            size = int(length) if length.isdecimal() else None
            label = f"Downloading {posixpath.basename(where)}"
            with metered(file, "write", size, label, progress) as out:
                for chunk in response.iter_content(CHUNK):
                    out.write(chunk)
    except (requests.RequestException, ValueError) as error:
        # In our own words, since those of requests can repeat the credentials.
        raise DownloadError(f"{where}: {_cause(error)}.", _ADVICE) from None


def _cause(error: Exception) -> str:
    from requests import exceptions as kinds

    causes = (
        (kinds.SSLError, "the secure connection failed: its certificate may not be trusted"),
        (kinds.ProxyError, "the proxy did not connect"),
        (kinds.Timeout, f"no answer within {_TIMEOUT} s"),
        (kinds.ChunkedEncodingError, "the download was cut short"),
        (kinds.ConnectionError, "the connection failed or stalled"),
        (kinds.TooManyRedirects, "too many redirects"),
        (ValueError, "this is not a valid URL"),
    )
    return next((text for kind, text in causes if isinstance(error, kind)), type(error).__name__)
