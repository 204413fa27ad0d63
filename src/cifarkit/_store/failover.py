"""Which source to turn to next: each in its order, and then the slow ones, quickest first."""

import logging
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from cifarkit._core.errors import CifarError, DownloadError
from cifarkit._core.files import Copy
from cifarkit._store.download import Download, Terms
from cifarkit._store.sources import Place, Remote, SkippedError, address
from cifarkit._store.trouble import HostError, PostponedError

Report = Callable[[CifarError], None]

_log = logging.getLogger("cifarkit")


def visit(
    places: Sequence[Place], terms: Terms, report: Report
) -> Generator[Path | Copy, None, None]:
    """Each path, and each copy that a host delivers. To ask for the next is to reject the last."""
    with ExitStack() as stack:
        waiting = [
            stack.enter_context(closing(_Host(p, terms))) if isinstance(p, Remote) else p
            for p in places
        ]
        while waiting:
            waiting.sort(key=_eta)
            match place := waiting.pop(0):
                case Path():
                    yield place
                case SkippedError():
                    report(place)
                case _Host():
                    try:
                        yield from place.copies(min(map(_eta, waiting), default=math.inf), report)
                    except PostponedError as postponed:
                        _log.warning("cifarkit will come back if need be to %s", postponed)
                        place.eta = postponed.eta
                        waiting.append(place)
                    except HostError as error:
                        report(error)
                        place.close()


def _eta(place: "Path | SkippedError | _Host") -> float:
    """What has not been tried may deliver at once."""
    return (place.eta or 0) if isinstance(place, _Host) else 0


class _Host:
    """One remote source, and how far it has got."""

    def __init__(self, remote: Remote, terms: Terms) -> None:
        self.eta: float | None = None  # Set once it has been postponed.
        self._choices = list(remote.choices)
        self._terms = terms
        self._downloads: dict[str, Download] = {}

    def copies(self, rival: float, report: Report) -> Iterator[Copy]:
        if self.eta is not None:
            rival *= 2  # Or else two hosts of about one speed would take turns, and both finish.
        while self._choices:
            urls = self._choices[0]
            try:
                files = tuple(self._download(url).finish(rival) for url in urls)
            except HostError:
                raise
            except DownloadError as error:
                report(error)
            else:
                yield Copy(address(urls), files)
                if [download for download in self._downloads.values() if download.reject()]:
                    continue
            self.close()
            del self._choices[0]

    def close(self) -> None:
        while self._downloads:
            self._downloads.popitem()[1].close()

    def _download(self, url: str) -> Download:
        if url not in self._downloads:
            self._downloads[url] = Download(url, self._terms)
        return self._downloads[url]
