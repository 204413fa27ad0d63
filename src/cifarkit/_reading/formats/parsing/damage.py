"""Builds the errors for a file that is damaged, or that does not hold what a dataset needs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cifarkit._core.errors import (
    REPLACE_IT,
    CifarError,
    FormatError,
    error_summary,
    raise_if_shortage,
)

# For a file that is intact, but holds its data in a way that cifarkit does not read.
CONVERT_ADVICE = "Open it with its own library, then numpy.savez(PATH, x=uint8_images, y=labels)."
TFDS_ADVICE = 'Have TFDS prepare the set again, with file_format="tfrecord".'


class NotADatasetError(FormatError):
    """Means that a file holds something else, such as a model or a plot, and is not damaged."""


class UnusableImagesError(NotADatasetError):
    """Means that images are intact, but have no labels or are still packed."""


@contextmanager
def as_format_error(
    where: str, what: str, kind: type[FormatError] = FormatError, advice: str = REPLACE_IT
) -> Iterator[None]:
    """Turns any error of a parser into a `FormatError`, which says that the file is not `what`."""
    try:
        yield
    except CifarError:
        raise
    except Exception as error:
        raise_if_shortage(error)
        is_cut = isinstance(error, EOFError) or "end of data" in str(error)
        cause = "it is cut short" if is_cut else error_summary(error)[:200]
        raise kind(f"{where}: is not {what}: {cause}.", advice) from error


def no_images(where: str, names: tuple[str, ...], present: Collection[str]) -> FormatError:
    problem = f"{where}: has no images: it holds {str(list(present))[:300]}."
    return NotADatasetError(problem, f"Name the images one of {', '.join(names)}.")


def no_labels(where: str, names: tuple[str, ...], present: Collection[str]) -> FormatError:
    problem = f"{where}: has no labels: it holds {str(list(present))[:300]}."
    return UnusableImagesError(problem, f"Name the labels one of {', '.join(names)}.")


def malformed(where: str, cause: str, kind: type[FormatError] = FormatError) -> FormatError:
    return kind(f"{where}: is not in a form that cifarkit reads: {cause}.", CONVERT_ADVICE)
