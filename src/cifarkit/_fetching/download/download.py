"""Fetches one URL to its end, over as many requests as that takes."""

import math
import os
import posixpath
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import IO, TYPE_CHECKING

from cifarkit._core.errors import DownloadError
from cifarkit._core.system.files import DownloadedFile, File, is_web_page
from cifarkit._core.system.progress import with_progress_bar
from cifarkit._fetching.cache.entry import CacheEntry
from cifarkit._fetching.download import speed
from cifarkit._fetching.download.errors import HostError, PostponedError, TransientError
from cifarkit._fetching.download.part_file import PartFile
from cifarkit._fetching.download.retries import Retries
from cifarkit._fetching.download.settings import HostSettings, without_secrets

if TYPE_CHECKING:
    from cifarkit._fetching.download.request import Reply

# A resumed download fetches this many bytes again and compares them, to notice a changed file.
_OVERLAP = 1024


@dataclass(frozen=True)
class DownloadOptions:
    cache: CacheEntry | None  # Its workspace holds the partial files. None keeps them in memory.
    expected_size: int  # Roughly how many bytes a copy has.
    progress: bool

    def heartbeat(self) -> None:
        """Called often during a download, and ends it by raising if the cache is now filled."""
        if self.cache:
            self.cache.heartbeat()

    @property
    def max_size(self) -> int:
        return 2 * self.expected_size + 1_000_000


class Download:
    """Downloads one URL. It resumes a partial file that an earlier run left in the workspace.

    `has_sent_data` says that the host has just sent another file, which earns it more retries.
    """

    def __init__(
        self, url: str, settings: HostSettings, options: DownloadOptions, has_sent_data: bool
    ) -> None:
        self._url, self._settings = url, settings
        self._where = without_secrets(url)
        self._options = options
        self._workspace = options.cache.workspace if options.cache else None
        self._part = PartFile.claim(self._workspace, self._where) if self._workspace else None
        self._is_resumed = self._part is not None
        self._may_refetch = True
        self._size_is_assumed = False  # With no Content-Length, truncation looks like the end.
        self._last_assumed_size = 0
        self._retries = Retries(self._length, has_sent_data)

    @property
    def has_sent_data(self) -> bool:
        return self._retries.has_sent_data

    def finish(self, best_other_eta: float) -> File:
        """Returns the whole file. After a `PostponedError`, another call resumes the download."""
        monitor = speed.SpeedMonitor(best_other_eta, self._settings.timeout)
        while not (self._part and self._part.size is not None and self._length >= self._part.size):
            self._retries.wait(self._options.heartbeat)
            try:
                self._request_rest(monitor)
            except HostError as error:
                wait = self._retries.schedule(error, self._length)
                if self._retries.is_last_resort:
                    raise PostponedError(error.problem, math.inf) from None
                monitor.before_retry(error, wait)
        self._retries.note_progress(self._length)
        file, path = self._part.file, self._part.path
        return DownloadedFile(self._where, lambda: _rewind(file), self._length, part=path)

    def prepare_refetch(self) -> bool:
        """Prepares to fetch a file that failed to verify, and returns whether that could help.

        It could if the fault may lie in the transfer rather than in the host's file: the download
        may have been cut short, joined from several requests, or shared with another process.
        """
        assert self._part
        self._part.file.seek(0, os.SEEK_END)
        if self._size_is_assumed and self._length > self._last_assumed_size:
            self._part.size, self._last_assumed_size = None, self._length
            return True
        again = self._may_refetch and (self._is_resumed or self._part.is_claimed_by_another)
        self._may_refetch = False
        self._discard()
        return again

    def close(self) -> None:
        if self._part:
            self._part.close()

    def _discard(self) -> None:
        if self._part:
            self._part.delete()
            self._retries.restart()
        self._part = None

    @property
    def _length(self) -> int:
        return self._part.length if self._part else 0

    def _request_rest(self, monitor: speed.SpeedMonitor) -> None:
        # Imported late because it is slow to import, and urllib3 opens a socket as it loads.
        from cifarkit._fetching.download import request

        self._options.heartbeat()
        part = self._part
        tail = part.tail(_OVERLAP) if part else b""
        start = self._length - len(tail)
        with request.get(self._url, start, self._settings, self._options.heartbeat) as reply:
            self._check_size(reply.size or 0, reply.where)
            remaining = (reply.size or self._options.expected_size) - (reply.start or 0)
            body = monitor.watch(reply.body, remaining, reply.where)
            head = _read_at_least(_OVERLAP, body)
            overlaps = reply.start == start and head.startswith(tail)
            if reply.start == 0:
                part = self._start_over(reply, head)
            elif part and part.matches(reply.version, reply.size) and overlaps:
                head = head[len(tail) :]
            else:
                self._discard()  # The file has changed, so the next request asks for all of it.
                return
            self._is_resumed = reply.start != 0
            part.size = reply.size if part.size is None else part.size
            self._append(part, chain([head], body), reply.where)

    def _start_over(self, reply: "Reply", head: bytes) -> PartFile:
        """Starts a new partial file, unless the reply is a notice such as a hotel's login page."""
        # Content-Type is often wrong, so it counts only if the body is text.
        if is_web_page(head) or ("html" in reply.content_type.lower() and b"\0" not in head):
            raise DownloadError(
                f"{reply.where}: a web page arrived instead of the file, "
                "such as a login, block or error page."
            )
        is_small = reply.size is not None and reply.size < speed.STALL_BYTES
        if (is_small or len(head) < _OVERLAP) and self._length > speed.STALL_BYTES:
            raise TransientError(f"{reply.where}: a short message arrived instead of the file.")
        self._discard()
        self._part = PartFile.new(self._workspace, self._where, reply.version, reply.size)
        return self._part

    def _append(self, part: PartFile, chunks: Iterator[bytes], where: str) -> None:
        label = f"Downloading {posixpath.basename(self._where)}"
        show = self._options.progress
        with with_progress_bar(part.file, "write", part.size, label, show, done=part.length) as out:
            for chunk in chunks:
                self._check_size(part.length + len(chunk), where)
                out.write(chunk)
                part.file.flush()  # So that a killed process loses nothing that has arrived.
                self._options.heartbeat()
        self._size_is_assumed = part.size is None
        if part.size is None:
            part.size = part.length
        elif part.length < part.size:
            raise TransientError(f"{where}: the download was cut short.")

    def _check_size(self, size: int, where: str) -> None:
        if size > self._options.max_size:
            self._discard()
            raise DownloadError(
                f"{where}: the file is far larger than expected, "
                f"over the cap of {self._options.max_size / 1e6:,.0f} MB."
            )


def _read_at_least(count: int, body: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < count and (chunk := next(body, b"")):
        head += chunk
    return head


def _rewind(file: IO[bytes]) -> nullcontext[IO[bytes]]:
    file.seek(0)
    return nullcontext(file)
