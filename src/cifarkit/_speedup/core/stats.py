"""Counts images, batches and nanoseconds for the report, in every process of a run.

A worker can be killed without notice. So it keeps its counts in a mapped file, beside a text file
that says what each count is for. Under `--report`, every process does. Nothing here takes a lock,
because a signal handler may read an item at any moment.
"""

import itertools
import json
import mmap
import os
from collections import Counter
from contextlib import suppress
from multiprocessing.util import get_temp_dir
from pathlib import Path
from tempfile import mkdtemp, mkstemp
from time import perf_counter, thread_time
from typing import Any, NamedTuple, get_args

_MAX_KEYS = 2**15  # Any further keys share one last slot, which is not reported.
SAMPLE_EVERY = 61  # Of the images or calls that are not native, one in this many is timed.
WAIT_UNITS = "batches", "nanoseconds waited", "nanoseconds between batches"
COST_UNITS = "samples", "nanoseconds"
# The clock for samples. One interruption by another process would outweigh a hundred of them on a
# wall clock. Windows has no finer CPU clock than 16 ms.
cpu_seconds = perf_counter if os.name == "nt" else thread_time


class SegmentKey(NamedTuple):
    """Says what a count is for: consecutive transforms of a pipeline, and how they ran."""

    names: tuple[str, ...]  # The names of all the pipeline's transforms.
    start: int
    end: int
    reason: str  # Why they fell back, or "" if they were native.
    is_call: bool = False  # Whether it is for single calls of one function, which `names` holds.


class LoaderKey(NamedTuple):
    """Says what a count of a DataLoader's iterators is for: who made their batches."""

    name: str  # As in `WaitKey`.
    workers: int
    maker: str  # One of the names in `dataloader/patches.py`.
    reason: str  # Why the kernel did not make whole batches, or "" if it did.


class WaitKey(NamedTuple):
    """Says what a measurement of the loops over a DataLoader is for."""

    name: str  # Its dataset's class, its order and its batch size.
    workers: int
    unit: str  # One of `WAIT_UNITS`.


class CostKey(NamedTuple):
    """Says what a count or sum of timed samples is for.

    With a position, they are of one transform or function where it was not native. With None, they
    are of the library's code that native code replaces, for all of `names` together.
    """

    names: tuple[str, ...]
    position: int | None
    unit: str  # One of `COST_UNITS`.


class DifferenceKey(NamedTuple):
    """Counts the differences that `--check` has found."""

    where: str


Key = SegmentKey | LoaderKey | WaitKey | CostKey | DifferenceKey
_KINDS = {kind.__name__: kind for kind in get_args(Key)}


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
        self._next_samples = [SAMPLE_EVERY] * (_MAX_KEYS + 1)
        self._keys_file: Path | None = None
        self._workers_folder: Path | None = None
        self._of_ended_workers: Counter[Key] = Counter()
        if folder := os.environ.get("CIFARKIT_REPORT"):
            with suppress(OSError):  # A process can outlive the run, and so its folder.
                handle, name = mkstemp(".counts", f"{os.getpid()}-", folder)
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

    def count_and_sample(self, slot: int) -> bool:
        """Counts an image or call, and returns whether to time it. Callers may skip this."""
        count = self.counts[slot] = self.counts[slot] + 1
        if count < self._next_samples[slot]:
            return False
        self._next_samples[slot] = count + SAMPLE_EVERY
        return True

    def add_sample(self, names: tuple[str, ...], position: int | None, seconds: float) -> None:
        """Adds the time of one image or call. `CostKey` explains the arguments."""
        for unit, amount in zip(COST_UNITS, (1, round(seconds * 1e9)), strict=True):
            self.counts[self.slot(CostKey(names, position, unit))] += amount

    def expect_workers(self) -> None:
        """Gives the processes that start from now on a folder for their counts."""
        with suppress(OSError):  # With no writable folder, workers go uncounted.
            if not self._workers_folder:
                # multiprocessing deletes its own folder at exit, as `--report` does.
                parent = self._keys_file.parent if self._keys_file else get_temp_dir()
                self._workers_folder = Path(mkdtemp(prefix="cifarkit-", dir=parent))
            os.environ["CIFARKIT_REPORT"] = str(self._workers_folder)
            # Files would pile up with each epoch. Under `--report`, the command still needs them.
            for path in () if self._keys_file else list(self._workers_folder.glob("*.counts")):
                if _has_ended(int(path.name.partition("-")[0])):
                    self._of_ended_workers += _read(path)
                    path.unlink()
                    path.with_suffix(".keys").unlink(missing_ok=True)

    def with_workers(self) -> Counter[Key]:
        """Returns the counts of all kinds so far, of this process and its workers."""
        counts = Counter({key: self.counts[slot] for key, slot in self._slots.copy().items()})
        running = total(self._workers_folder) if self._workers_folder else Counter()
        return counts + self._of_ended_workers + running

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


def total(folder: Path) -> Counter[Key]:
    """Adds up the counts of all kinds that processes have left in a folder, or below it."""
    counts: Counter[Key] = Counter()
    for path in sorted(folder.rglob("*.counts")):
        counts.update(_read(path))
    return +counts


def _read(path: Path) -> Counter[Key]:
    """Returns the counts in one process's file."""
    counts: Counter[Key] = Counter()
    with suppress(FileNotFoundError):  # It has counted nothing.
        whole_lines = path.with_suffix(".keys").read_text("ascii").split("\n")[:-1]
        numbers = memoryview(path.read_bytes()).cast("q")
        for slot, kind, *fields in map(json.loads, whole_lines):
            key = _KINDS[kind]._make(tuple(each) if type(each) is list else each for each in fields)
            counts[key] += numbers[slot]
    return counts


def _has_ended(pid: int) -> bool:
    if os.name != "nt":  # There, this call would interrupt the process.
        try:
            os.kill(pid, 0)
        except (ProcessLookupError, PermissionError):  # Another user may have the id by now.
            return True
    return False


stats = Stats()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=stats.restart)
