"""Defines the errors about data. A wrong argument raises a plain `ValueError` instead."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class CifarError(Exception):
    """A problem with the data. `problem` names the file and cause, and `advice` says what to do.

    >>> try:
    ...     cifarkit.read("no-such-folder")
    ... except cifarkit.CifarError as error:
    ...     print(type(error).__name__, bool(error.advice))
    NotFoundError True
    """

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.problem}\n{self.advice}".rstrip()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as the nearest public class, and a built-in one such as MemoryError if it is."""
        public = next(k for k in type(self).__mro__ if not k.__module__.startswith("cifarkit._"))
        also = [kind for kind in (MemoryError, FileExistsError) if isinstance(self, kind)]
        notes = {"__notes__": self.__notes__} if hasattr(self, "__notes__") else None
        if also:
            return CifarError._that_is_also, (also[0], self.problem, self.advice), notes
        return public, (self.problem, self.advice), notes

    @classmethod
    def _that_is_also(cls, built_in: type, problem: str, advice: str) -> "CifarError":
        kind = next(each for each in cls.__subclasses__() if issubclass(each, built_in))
        return kind(problem, advice)

    def without_traceback(self) -> "CifarError":
        """Returns a copy with no traceback, which would keep a rejected copy's arrays in memory."""
        return type(self)(*self.args)


class NotFoundError(CifarError):
    """The data, or a part of it, is not where it was looked for."""


class FormatError(CifarError):
    """A file cannot be decoded."""


class IntegrityError(CifarError):
    """The files decode, but not to the official data."""


class DownloadError(CifarError):
    """A host did not deliver."""


class OtherSetError(IntegrityError):
    """The copy is of the other CIFAR set. That is normal if the right set is there too."""


class OutOfMemoryError(CifarError, MemoryError):
    """The process cannot get the memory that the data needs."""


REPLACE_IT = "Replace it with a fresh copy, or use another source."
CLOSE_IT = "It is in use. Close each program that has it open or loaded, and try again."
_DENIED, _SHARING_ERRORS = 5, (32, 33, 1224)  # As Windows numbers them.


def error_summary(error: Exception) -> str:
    """Returns another library's message for a failure, tidied to end one of our sentences."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split()).rstrip(".")


def raise_if_shortage(error: Exception) -> None:
    """Raises the error again if it is a lack of memory or of file handles.

    Call it before blaming a file. A shortage must pass every handler that would skip, fetch again
    or repair that file, so it becomes a `CifarError` only in `explain_shortage`.
    """
    if _lacks_memory(error) or _lacks_handles(error):
        raise error


@contextmanager
def explain_shortage(where: object) -> Iterator[None]:
    """Turns a lack of memory or of file handles into a `CifarError` that names that cause."""
    try:
        yield
    except CifarError:
        raise
    except (MemoryError, OSError) as error:
        if _lacks_memory(error):
            problem = f"{where}: the process has too little memory for it: {error_summary(error)}."
            advice = "Free some memory, or raise the process's limit (`ulimit -v`)."
            raise OutOfMemoryError(problem, advice) from error
        if _lacks_handles(error):
            problem = f"{where}: the process has run out of file handles: {error_summary(error)}."
            advice = "Close some files, or raise the process's limit (`ulimit -n`)."
            raise CifarError(problem, advice) from error
        raise


@contextmanager
def explain_write_failure(
    where: object,
    failure: str = "cannot be written",
    advice: str = "Choose a writable place with room for it.",
) -> Iterator[None]:
    """Turns a failure to write there into a `CifarError` that names the cause."""
    try:
        with explain_shortage(where):
            yield
    except CifarError:  # Some are OSErrors too.
        raise
    except OSError as error:
        problem = f"{where}: {failure}: {error_summary(error)}."
        raise CifarError(problem, CLOSE_IT if is_in_use(error) else advice) from error


def is_in_use(error: OSError) -> bool:
    """Returns whether Windows has refused because a file is open. To a rename it says "denied"."""
    code = getattr(error, "winerror", None)
    return code in _SHARING_ERRORS or (code == _DENIED and error.filename2 is not None)


def _lacks_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM


def _lacks_handles(error: Exception) -> bool:
    return getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE)
