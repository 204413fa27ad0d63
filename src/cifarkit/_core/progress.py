"""Progress bars over streams, on standard error."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import IO, cast


def wanted(progress: bool | None) -> bool:
    """None means: when a person is watching, in a terminal or a notebook."""
    if progress is not None:
        return progress
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def metered(
    stream: IO[bytes], method: str, size: int | None, label: str, show: bool
) -> AbstractContextManager[IO[bytes]]:
    """`stream`, with a bar that follows the bytes through its `method`: "read" or "write"."""
    if not show:
        return nullcontext(stream)
    from tqdm import tqdm

    units = {"unit": "B", "unit_scale": True}
    bar = tqdm.wrapattr(stream, method, size, bytes=False, desc=label, leave=False, **units)
    return cast("AbstractContextManager[IO[bytes]]", bar)
