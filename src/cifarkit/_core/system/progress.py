"""Shows progress bars for streams, on standard error."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, Literal, cast


def shows_progress(progress: bool | None) -> bool:
    """Returns whether to show bars. For None, they show in a terminal or a notebook."""
    if progress is not None:
        return progress
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def with_progress_bar(
    stream: IO[bytes],
    method: Literal["read", "write"],
    size: int | None,
    label: str,
    show: bool,
    done: int = 0,
) -> AbstractContextManager[IO[bytes]]:
    """Wraps `stream` in a bar that counts the bytes that pass through its `method`."""
    if not show:
        return nullcontext(stream)
    from tqdm import tqdm

    style = {"desc": label, "initial": done, "leave": False, "unit": "B", "unit_scale": True}
    bar = tqdm.wrapattr(cast("Any", stream), method, size, bytes=False, **style)
    return cast("AbstractContextManager[IO[bytes]]", bar)
