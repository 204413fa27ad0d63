"""Counts the images that were native and those that fell back, in every process of a run.

A worker can be killed without notice. So under `--report`, each process keeps its counts in a
mapped file, beside a text file that says what each count is for. Nothing here takes a lock,
because a signal handler may read an item at any moment.
"""

import itertools
import json
import mmap
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp
from typing import Any, NamedTuple

_MAX_KEYS = 4096  # Any further keys share one last slot, which is not reported.


class SegmentKey(NamedTuple):
    """Says what a count is for: consecutive transforms of a pipeline, and how they ran."""

    names: tuple[str, ...]  # The names of all the pipeline's transforms.
    start: int
    end: int
    reason: str  # Why they fell back, or "" if they were native.
    is_call: bool = False  # Whether it is for single calls of one function, which `names` holds.


class LoaderKey(NamedTuple):
    """Says what a count of a DataLoader's iterators is for: who made their batches."""

    dataset: str  # The name of its class.
    workers: int
    maker: str  # One of the names in `dataloader/patches.py`.
    reason: str  # Why the kernel did not make whole batches, or "" if it did.


Key = SegmentKey | LoaderKey


class Stats:
    """The counts of one process. To count an image: `stats.counts[stats.slot(key)] += 1`.

    A key's slot never changes, so callers keep it. `counts` is replaced after a fork.
    """

    def __init__(self) -> None:
        self._slots: dict[Key, int] = {}
        self._free_slots = itertools.count()
        self.restart()

    def restart(self) -> None:
        """Starts counting from 0. A forked child calls this, and keeps its parent's slots."""
        self.counts = memoryview(bytearray(8 * (_MAX_KEYS + 1))).cast("q")
        self._keys_file: Path | None = None
        if folder := os.environ.get("CIFARKIT_REPORT"):
            with suppress(OSError):  # A process can outlive the run, and so its folder.
                handle, name = mkstemp(".counts", dir=folder)
                with os.fdopen(handle, "r+b") as file:
                    file.write(self.counts)
                    file.flush()
                    self.counts = memoryview(mmap.mmap(handle, 0)).cast("q")
                self._keys_file = Path(name).with_suffix(".keys")
            self._write_keys(self._slots)

    def slot(self, key: Key) -> int:
        """Returns the key's index in `counts`."""
        if key not in self._slots and (slot := next(self._free_slots)) < _MAX_KEYS:
            self._write_keys({key: slot})
            self._slots.setdefault(key, slot)
        return self._slots.get(key, _MAX_KEYS)

    def snapshot(self, kind: type[Key] = SegmentKey) -> Counter[Any]:
        """Returns this process's counts so far, for one kind of key."""
        slots = self._slots.copy().items()
        return +Counter({key: self.counts[slot] for key, slot in slots if type(key) is kind})

    def _write_keys(self, slots: dict[Key, int]) -> None:
        if not (self._keys_file and slots):
            return
        records = ([slot, type(key).__name__, *key] for key, slot in slots.items())
        lines = "".join(f"{json.dumps(record)}\n" for record in records)
        try:
            with self._keys_file.open("a", encoding="ascii") as file:
                file.write(lines)
        except OSError as error:
            if error.errno is None:  # This is not the file's, but a signal handler's TimeoutError.
                raise


def total(folder: Path, kind: Any = SegmentKey) -> Counter[Any]:
    """Adds up the counts of one kind that all processes have left in the report's folder."""
    counts: Counter[Key] = Counter()
    for path in sorted(folder.glob("*.keys"), key=lambda path: path.stat().st_mtime_ns):
        whole_lines = path.read_text("ascii").split("\n")[:-1]
        numbers = memoryview(path.with_suffix(".counts").read_bytes()).cast("q")
        for slot, kind_name, *fields in map(json.loads, whole_lines):
            if kind_name == kind.__name__:
                key = kind._make(tuple(each) if type(each) is list else each for each in fields)
                counts[key] += numbers[slot]
    return +counts


stats = Stats()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=stats.restart)
