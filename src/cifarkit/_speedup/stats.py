"""Counts the images that go each way, in every process of a run.

A worker is killed without notice. So under `--report`, each process counts in a mapped file.
"""

import json
import mmap
import os
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp
from typing import NamedTuple

_MOST_WAYS = 4096


class Way(NamedTuple):
    """One way through some steps of a pipeline."""

    steps: tuple[str, ...]  # The names of all of the pipeline's.
    first: int
    end: int
    reason: str  # Why these were not native, or "".


class _Tally:
    def __init__(self) -> None:
        self._slots: dict[Way, int] = {}
        self.restart()

    def restart(self) -> None:
        """A forked child calls this too. It keeps its parent's slots, and counts from 0."""
        self.counts = memoryview(bytearray(8 * (_MOST_WAYS + 1))).cast("q")
        self._lock, self._ways = threading.Lock(), None
        if folder := os.environ.get("CIFARKIT_REPORT"):
            with suppress(OSError):  # A process can outlive the run, and so its folder.
                handle, name = mkstemp(".counts", dir=folder)
                with os.fdopen(handle, "r+b") as file:
                    file.write(self.counts)
                    file.flush()
                    self.counts = memoryview(mmap.mmap(handle, 0)).cast("q")
                self._ways = Path(name).with_suffix(".ways")
            self._write(list(self._slots))

    def slot(self, way: Way) -> int:
        """Returns the place in `counts` for the images that go that way."""
        with self._lock:
            if way not in self._slots and len(self._slots) < _MOST_WAYS:
                self._slots[way] = len(self._slots)
                self._write([way])
            return self._slots.get(way, _MOST_WAYS)

    def _write(self, ways: list[Way]) -> None:
        if self._ways and ways:
            with suppress(OSError), self._ways.open("a", encoding="ascii") as file:
                file.writelines(f"{json.dumps(way)}\n" for way in ways)


def total(folder: Path) -> Counter[Way]:
    """Adds up all processes' counts."""
    counts: Counter[Way] = Counter()
    for path in sorted(folder.glob("*.ways"), key=lambda path: path.stat().st_mtime_ns):
        lines = path.read_text("ascii").split("\n")[:-1]
        numbers = memoryview(path.with_suffix(".counts").read_bytes()).cast("q")
        for (steps, *rest), number in zip(map(json.loads, lines), numbers, strict=False):
            counts[Way(tuple(steps), *rest)] += number
    return +counts


tally = _Tally()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=tally.restart)
