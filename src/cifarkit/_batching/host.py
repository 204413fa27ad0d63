"""Builds NumPy batches, on threads that work ahead of the caller."""

import operator
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import NamedTuple

from cifarkit._batching import kernels, per_image
from cifarkit._batching.drawing import DRAWN_AT_ONCE, Drawer, Drawn
from cifarkit._batching.memory import Pool
from cifarkit._batching.plan import Plan
from cifarkit._core.dataset import Dataset
from cifarkit._core.rows import SIDE, Array, Ints
from cifarkit._core.system.threads import default_threads, map_ahead
from cifarkit._transforms.program import Program

# A job builds about this many pixels. Smaller batches share a job, and so the cost of handing it
# to a thread. A batch over twice as large is shared among jobs.
_JOB = 1024 * SIDE * SIDE
_JOBS_IN_A_PIECE = 2


class Built(NamedTuple):
    """One batch: an array of images for each view, the labels, and the ids."""

    views: list[Array]
    labels: Array
    ids: Ints


class HostBuilder:
    """Divides a plan into jobs for the CPU's kernel."""

    def __init__(self, dataset: Dataset, program: Program, threads: int | None) -> None:
        self._dataset, self._program = dataset, program
        # A Python function holds the GIL, and may not expect other threads.
        self._threads = threads or (1 if program.calls_python else None)
        self._pixels = sum(view.most_pixels for view in program.views)
        self._pool = Pool(program.views[0].conversion.dtype)
        self.drawer = Drawer(dataset, program)

    def batches(self, plan: Plan) -> Generator[Built, None, None]:
        size = min(plan.schedule.batch_size, max(plan.schedule.length, 1))
        group, piece = (max(n * _JOB // self._pixels, 1) for n in (1, _JOBS_IN_A_PIECE))
        together, pieces = max(group // size, 1), -(-size // piece)
        has_several_jobs = len(plan.steps) > together or pieces > 1
        threads = (self._threads or default_threads()) if has_several_jobs else 1
        jobs = self._jobs(plan, together, -(-size // pieces))
        ahead = threads + max(pieces, 2)  # That is one whole batch, and work for every thread.
        for built in map_ahead(operator.call, jobs, threads, ahead):
            while built:
                yield built.pop(0)  # Lets go of it, so that its memory is used again soon.

    def _jobs(self, plan: Plan, together: int, piece: int) -> Iterator[Callable[[], list[Built]]]:
        """Yields jobs of `together` whole batches, or of `piece` images of one batch.

        Each returns the batches that are finished once it and the jobs before it have run.
        """
        size = plan.schedule.batch_size
        count = together * max(DRAWN_AT_ONCE // (together * size), 1)
        for first in range(0, len(plan.steps), count):
            steps = plan.steps[first : first + count]
            drawn, padded = self.drawer.draw(plan._replace(steps=steps)), plan.schedule.pad_last
            starts = range(0, len(steps) * size, size)
            for k in range(0, len(starts), together):
                if min(size, len(drawn.ids) - starts[k]) <= piece:
                    yield partial(self._build, drawn, starts[k : k + together], padded)
                    continue
                batch = self._unfilled(drawn, starts[k], size, padded)
                real = min(size, len(drawn.ids) - starts[k])
                for at in range(0, real, piece):
                    outs = [[view[at : min(at + piece, real)]] for view in batch.views]
                    finished = [batch] if at + piece >= real else []
                    yield partial(self._fill, outs, drawn, starts[k] + at, finished)

    def _build(self, drawn: Drawn, starts: range, padded: bool) -> list[Built]:
        batches = [self._unfilled(drawn, start, starts.step, padded) for start in starts]
        reals = [min(starts.step, max(len(drawn.ids) - start, 0)) for start in starts]
        by_view = zip(*(batch.views for batch in batches), strict=True)
        outs = [[out[:real] for out, real in zip(v, reals, strict=True)] for v in by_view]
        return self._fill(outs, drawn, starts[0], batches)

    def _unfilled(self, drawn: Drawn, start: int, size: int, padded: bool) -> Built:
        """Returns a batch that lacks only its real images."""
        labels, ids = drawn.labels_and_ids(start, size, padded)
        outs = [
            self._pool.empty((len(ids), *view.conversion.shape)) for view in self._program.views
        ]
        if (real := len(drawn.ids) - start) < len(ids):
            for view, out in zip(self._program.views, outs, strict=True):
                view.conversion.planes(out)[max(real, 0) :] = view.padding
        return Built(outs, labels, ids)

    def _fill(
        self, outs: list[list[Array]], drawn: Drawn, start: int, finished: list[Built]
    ) -> list[Built]:
        """Renders each view's arrays from line `start` of the draws on, and returns `finished`."""
        kernel, count = kernels.KERNELS[kernels.IN_USE], sum(map(len, outs[0]))
        for k, view in enumerate(self._program.views if count else ()):
            images, draws = self._dataset._block.images, drawn.views[k].part(start, start + count)
            if self._program.calls_python:
                images, draws = per_image.past_the_calls(kernel, images, draws)
            kernel(outs[k], images, draws, view.conversion)
        return finished
