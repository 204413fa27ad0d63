"""Reports whatever a parser raises for a damaged file as one `FormatError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from cifarkit._core.errors import REPLACE_IT, CifarError, FormatError, cause_of, raise_if_shortage


@contextmanager
def reported(where: str, what: str) -> Iterator[None]:
    """Says that the file is not `what`. Libraries report damage by a dozen classes of error."""
    try:
        yield
    except CifarError:
        raise
    except Exception as error:
        raise_if_shortage(error)
        cause = "it is cut short" if isinstance(error, EOFError) else cause_of(error)[:200]
        raise FormatError(f"{where}: is not {what}: {cause}.", REPLACE_IT) from error
