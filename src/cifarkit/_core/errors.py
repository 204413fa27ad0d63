"""What can go wrong with data. A wrong argument is a plain `ValueError` instead."""


class CifarError(Exception):
    """A failure that the user can act on: `problem` names file and cause, `advice` what to do."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.problem}\n{self.advice}".rstrip()

    def bare(self) -> "CifarError":
        """A copy to keep. The traceback would hold a rejected copy's arrays in memory."""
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
    """A copy of the other CIFAR set: a mistake on its own, but normal beside the right one."""


REPLACE_IT = "Replace it with a fresh copy, or use another source."


def cause_of(error: Exception) -> str:
    """Another library's words for a failure, fit to end one of our sentences."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split()).rstrip(".")
