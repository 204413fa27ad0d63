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


class Failures:
    """Collects the failures of one search for the set with that title.

    `manual_advice` says how to download the set by hand. `is_explicit` means that the user passed
    `source=`, so a single failure is reported as it is.
    """

    def __init__(self, title: str, manual_advice: str, *, is_explicit: bool) -> None:
        self._title, self._manual_advice, self._is_explicit = title, manual_advice, is_explicit
        self._errors: dict[str, CifarError] = {}

    def record(self, error: CifarError) -> None:
        self._errors[error.problem] = error.without_traceback()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Records and suppresses an error that concerns only the copy being read."""
        try:
            yield
        except (NotFoundError, FormatError, IntegrityError) as error:
            self.record(error)

    @contextmanager
    def recording_any(self, where: str) -> Iterator[None]:
        """Works like `recording`, and also records a missing package, with what to install."""
        try:
            with self.recording():
                yield
        except CifarError as error:
            self.record(CifarError(f"{where}: {error.problem} {error.advice}"))

    def warn(self) -> None:
        """Logs the real faults as warnings. Call it when a later source has succeeded."""
        for fault in self._faults():
            _log.warning("cifarkit skipped %s", fault.problem)

    def summary(self) -> CifarError:
        """Returns one error that lists all the failures, of the most serious class among them."""
        failures = list(self._errors.values())
        if self._faults():
            failures = [f for f in failures if not isinstance(f, OtherSetError)]
        kinds = (IntegrityError, FormatError, DownloadError)
        nothing_found = all(isinstance(f, NotFoundError) for f in failures)
        fallback = NotFoundError if nothing_found else CifarError
        kind = next((k for k in kinds if any(isinstance(f, k) for f in failures)), fallback)
        if self._is_explicit and len(failures) == 1:
            return kind(failures[0].problem, failures[0].advice or self._manual_advice)
        lines = [failure.problem for failure in failures] or ["CIFARKIT_SOURCES names none."]
        return kind(
            "\n  ".join([f"No source provided {self._title}:", *lines]),
            f"{self._manual_advice}\n"
            f"CIFARKIT_SOURCES lists where to look: paths, URLs, or any of {places.DEFAULT}.",
        )

    def _faults(self) -> list[CifarError]:
        """Returns the real faults, leaving out skipped sources and copies of the other set."""
        normal = (OtherSetError, SkippedError)
        return [failure for failure in self._errors.values() if not isinstance(failure, normal)]
