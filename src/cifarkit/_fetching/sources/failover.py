"""Tries each source in its order, and then returns to the slow ones, quickest first."""

import logging
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeVar

from cifarkit._core.errors import DownloadError
from cifarkit._core.system.files import DownloadedCopy
from cifarkit._fetching.download.download import Download, DownloadOptions
from cifarkit._fetching.download.errors import HostError, PostponedError
from cifarkit._fetching.download.settings import HostSettings
from cifarkit._fetching.sources.failures import Failures
from cifarkit._fetching.sources.places import RemoteSource, SkippedError, Source, address

T = TypeVar("T")

_log = logging.getLogger("cifarkit")


def try_sources(
    sources: Sequence[Source],
    options: DownloadOptions,
    failures: Failures,
    accept: Callable[[Path | DownloadedCopy], T | None],
) -> T:
    """Calls `accept` on each path or download, and returns its first result that is not None.

    If there is none, it raises one error that lists every failure.
    """
    with closing(_fetch_each(sources, options, failures)) as fetched:
        for source in fetched:
            with failures.recording():
                if found := accept(source):
                    failures.warn()
                    return found
    raise failures.summary()


def _fetch_each(
    sources: Sequence[Source], options: DownloadOptions, failures: Failures
) -> Generator[Path | DownloadedCopy, None, None]:
    """Yields each path and each downloaded copy. Asking for the next rejects the last one."""
    with ExitStack() as stack:
        waiting = [
            stack.enter_context(closing(_Host(p, options))) if isinstance(p, RemoteSource) else p
            for p in sources
        ]
        while waiting:
            waiting.sort(key=_eta)
            match source := waiting.pop(0):
                case Path():
                    yield source
                case SkippedError():
                    failures.record(source)
                case _Host():
                    best_other_eta = min(map(_eta, waiting), default=math.inf)
                    try:
                        yield from source.copies(best_other_eta, failures)
                    except PostponedError as postponed:
                        if waiting:
                            _log.warning(
                                "cifarkit tries other sources first, and may return to %s",
                                postponed,
                            )
                        source.eta = postponed.eta
                        waiting.append(source)
                    except HostError as error:
                        failures.record(error)
                        source.close()


def _eta(source: "Path | SkippedError | _Host") -> float:
    """Returns the seconds that a source should need. One that has not been tried counts as 0."""
    return (source.eta or 0) if isinstance(source, _Host) else 0


class _Host:
    """Downloads the copies that one remote source may have, and remembers how far it has got."""

    def __init__(self, remote: RemoteSource, options: DownloadOptions) -> None:
        self.eta: float | None = None  # Set once it has been postponed.
        self._remaining = list(remote.copies)
        self._get_settings = remote.get_settings
        self._settings: HostSettings | None = None
        self._options = options
        self._downloads: dict[str, Download] = {}

    def copies(self, best_other_eta: float, failures: Failures) -> Iterator[DownloadedCopy]:
        with failures.recording_any(address(self._remaining[0])):
            self._settings = self._settings or self._get_settings()
        if not (settings := self._settings):
            return
        if self.eta is not None:
            best_other_eta *= 2  # Otherwise two equally slow hosts would keep taking turns.
        while self._remaining:
            urls = self._remaining[0]
            try:
                files = tuple(self._download(url, settings).finish(best_other_eta) for url in urls)
            except HostError:
                raise
            except DownloadError as error:
                failures.record(error)
            else:
                yield DownloadedCopy(address(urls), files)
                may_help = [each.prepare_refetch() for each in self._downloads.values()]
                if any(may_help):
                    continue
            self.close()
            del self._remaining[0]

    def close(self) -> None:
        while self._downloads:
            self._downloads.popitem()[1].close()

    def _download(self, url: str, settings: HostSettings) -> Download:
        if url not in self._downloads:
            has_sent_data = any(each.has_sent_data for each in self._downloads.values())
            self._downloads[url] = Download(url, settings, self._options, has_sent_data)
        return self._downloads[url]
