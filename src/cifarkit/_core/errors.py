"""Defines the errors about data. A wrong argument raises a plain `ValueError` instead."""


class CifarError(Exception):
    """Reports a failure to act on. `problem` names the file and cause, and `advice` what to do."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.problem}\n{self.advice}".rstrip()

    def bare(self) -> "CifarError":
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


REPLACE_IT = "Replace it with a fresh copy, or use another source."


def cause_of(error: Exception) -> str:
    """Returns another library's message for a failure, tidied to end one of our sentences."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split()).rstrip(".")
