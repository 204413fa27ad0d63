"""Tries each source in its order, and then returns to the slow ones, quickest first."""

import logging
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import TypeVar

from cifarkit._core.errors import CifarError, DownloadError
from cifarkit._core.system.files import DownloadedCopy
from cifarkit._fetching.download.access import Access
from cifarkit._fetching.download.download import Download, DownloadOptions
from cifarkit._fetching.download.errors import HostError, PostponedError
from cifarkit._fetching.sources.failures import Failures, unusable
from cifarkit._fetching.sources.places import Place, Remote, SkippedError, address

T = TypeVar("T")
OnFailure = Callable[[CifarError], None]

_log = logging.getLogger("cifarkit")


def first_accepted(
    places: Sequence[Place],
    options: DownloadOptions,
    failures: Failures,
    accept: Callable[[Path | DownloadedCopy], T | None],
) -> T:
    """Returns the first result that `accept` makes of a source, or raises one error for all."""
    with closing(_visit(places, options, failures.note)) as visited:
        for place in visited:
            with failures.noting():
                if found := accept(place):
                    failures.warn()
                    return found
    raise failures.summary()


def _visit(
    places: Sequence[Place], options: DownloadOptions, on_failure: OnFailure
) -> Generator[Path | DownloadedCopy, None, None]:
    """Yields each path and each downloaded copy. Asking for the next one rejects the last."""
    with ExitStack() as stack:
        waiting = [
            stack.enter_context(closing(_Host(p, options))) if isinstance(p, Remote) else p
            for p in places
        ]
        while waiting:
            waiting.sort(key=_eta)
            match place := waiting.pop(0):
                case Path():
                    yield place
                case SkippedError():
                    on_failure(place)
                case _Host():
                    best_other_eta = min(map(_eta, waiting), default=math.inf)
                    try:
                        yield from place.copies(best_other_eta, on_failure)
                    except PostponedError as postponed:
                        if waiting:
                            _log.warning("cifarkit will come back if need be to %s", postponed)
                        place.eta = postponed.eta
                        waiting.append(place)
                    except HostError as error:
                        on_failure(error)
                        place.close()


def _eta(place: "Path | SkippedError | _Host") -> float:
    """Returns the seconds that a source should need. One that has not been tried counts as 0."""
    return (place.eta or 0) if isinstance(place, _Host) else 0


class _Host:
    """Downloads the copies that one remote source may have, and remembers how far it has got."""

    def __init__(self, remote: Remote, options: DownloadOptions) -> None:
        self.eta: float | None = None  # Set once it has been postponed.
        self._choices = list(remote.choices)
        self._get_access = cache(remote.get_access)
        self._options = options
        self._downloads: dict[str, Download] = {}

    def copies(self, best_other_eta: float, on_failure: OnFailure) -> Iterator[DownloadedCopy]:
        try:
            access = self._get_access()
        except CifarError as error:
            on_failure(unusable(address(self._choices[0]), error))
            return
        if self.eta is not None:
            best_other_eta *= 2  # Or two equally slow hosts would alternate, and both finish.
        while self._choices:
            urls = self._choices[0]
            try:
                files = tuple(self._download(url, access).finish(best_other_eta) for url in urls)
            except HostError:
                raise
            except DownloadError as error:
                on_failure(error)
            else:
                yield DownloadedCopy(address(urls), files)
                if [each for each in self._downloads.values() if each.prepare_refetch()]:
                    continue
            self.close()
            del self._choices[0]

    def close(self) -> None:
        while self._downloads:
            self._downloads.popitem()[1].close()

    def _download(self, url: str, access: Access) -> Download:
        if url not in self._downloads:
            has_delivered = any(each.has_delivered for each in self._downloads.values())
            self._downloads[url] = Download(url, access, self._options, has_delivered)
        return self._downloads[url]
