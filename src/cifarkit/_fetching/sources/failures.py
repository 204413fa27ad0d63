"""Collects what was wrong with each source, and builds one error that reports it all."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from cifarkit._core.errors import (
    CifarError,
    DownloadError,
    FormatError,
    IntegrityError,
    NotFoundError,
    OtherSetError,
)
from cifarkit._fetching.sources import places
from cifarkit._fetching.sources.places import SkippedError

_log = logging.getLogger("cifarkit")


def unusable(where: str, error: CifarError) -> CifarError:
    """Returns the failure of a source that needs a package. Its one line says what to install."""
    return CifarError(f"{where}: {error.problem} {error.advice}")


class Failures:
    """Collects the failures of one search for the set with that title.

    `by_hand` says how to get the set without cifarkit. `alone` means that the user named a source.
    """

    def __init__(self, title: str, by_hand: str, *, alone: bool) -> None:
        self._title, self._by_hand, self._alone = title, by_hand, alone
        self._all: dict[str, CifarError] = {}

    def note(self, error: CifarError) -> None:
        self._all[error.problem] = error.bare()

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except (NotFoundError, FormatError, IntegrityError) as error:
            self.note(error)

    @contextmanager
    def noting_reader(self, where: str) -> Iterator[None]:
        """Notes a copy's faults as `noting` does, and also a reader that cannot be imported."""
        try:
            with self.noting():
                yield
        except CifarError as error:
            self.note(unusable(where, error))

    def warn(self) -> None:
        """Logs the real faults as warnings. Call it when a later source has delivered."""
        for fault in self._faults():
            _log.warning("cifarkit passed over %s", fault.problem)

    def summary(self) -> CifarError:
        """Returns one error for all the failures, of the class that tells the most."""
        failures = list(self._all.values())
        if self._faults():
            failures = [f for f in failures if not isinstance(f, OtherSetError)]
        kinds = (IntegrityError, FormatError, DownloadError)
        least = NotFoundError if all(isinstance(f, NotFoundError) for f in failures) else CifarError
        kind = next((k for k in kinds if any(isinstance(f, k) for f in failures)), least)
        if self._alone and len(failures) == 1:
            return kind(failures[0].problem, failures[0].advice or self._by_hand)
        lines = [failure.problem for failure in failures] or ["CIFARKIT_SOURCES names none."]
        return kind(
            "\n  ".join([f"No source gave {self._title}:", *lines]),
            f"{self._by_hand}\n"
            f"CIFARKIT_SOURCES lists where to look: paths, URLs, or any of {places.DEFAULT}.",
        )

    def _faults(self) -> list[CifarError]:
        """Returns the real faults, leaving out skipped sources and copies of the other set."""
        normal = (OtherSetError, SkippedError)
        return [failure for failure in self._all.values() if not isinstance(failure, normal)]
