"""Builds NumPy batches, on threads that work ahead of the caller."""

import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from cifarkit._batches.loader.chunks import CHUNK_SIZE, Chunk, ChunkPlanner
from cifarkit._batches.loader.memory import Pool
from cifarkit._batches.loader.plan import Plan
from cifarkit._batches.transforms.pipeline import Pipeline
from cifarkit._core.dataset import Dataset
from cifarkit._core.rows import SIDE, Array, Int64Array
from cifarkit._core.system.threads import default_threads, map_ahead

# A job builds about this many pixels. Smaller batches share a job, and so the cost of handing it
# to a thread. A batch over twice as large is shared among jobs.
_JOB = 1024 * SIDE * SIDE
_JOBS_IN_A_PIECE = 2


class Built(NamedTuple):
    """One batch: an array of images for each view, the labels, and the ids."""

    views: list[Array]
    labels: Array
    ids: Int64Array


# A job returns the batches that are finished once it and the jobs before it have run.
_Job = Callable[[], list[Built]]


class HostBuilder:
    """Divides a plan into jobs for the CPU's kernel."""

    def __init__(self, dataset: Dataset, pipeline: Pipeline, threads: int | None) -> None:
        self._images, self._views = dataset._storage.images, pipeline.views
        # A Python function holds the GIL, and may not expect other threads.
        self.threads = threads or (1 if pipeline.calls_python else None)
        self._pixels = sum(view.most_pixels for view in pipeline.views)
        self._pools = [(Pool(view.conversion.dtype), view.conversion.shape) for view in self._views]
        self.planner = ChunkPlanner(dataset, pipeline)

    def batches(self, plan: Plan) -> Generator[Built, None, None]:
        size = min(plan.schedule.batch_size, max(plan.schedule.length, 1))
        group, piece = (max(n * _JOB // self._pixels, 1) for n in (1, _JOBS_IN_A_PIECE))
        together, pieces = max(group // size, 1), -(-size // piece)
        has_several_jobs = len(plan.steps) > together or pieces > 1
        threads = (self.threads or default_threads()) if has_several_jobs else 1
        jobs = self._jobs(plan, together, -(-size // pieces))
        ahead = threads + max(pieces, 2)  # That is one whole batch, and work for every thread.
        for built in map_ahead(operator.call, jobs, threads, ahead):
            while built:
                yield built.pop(0)  # Lets go of it, so that its memory is used again soon.

    def fill(self, outs: Sequence[Sequence[Array]], chunk: Chunk, start: int, count: int) -> None:
        """Fills each view's arrays with so many of the chunk's images."""
        sources, samples = chunk.lines(start, count)
        for kernel, arrays in zip(self.planner.kernels, outs, strict=True):
            kernel.draw_and_render(arrays, self._images, sources, samples)

    def _jobs(self, plan: Plan, together: int, piece: int) -> Iterator[_Job]:
        """Yields jobs of `together` whole batches, or of `piece` images of one batch."""
        size, padded = plan.schedule.batch_size, plan.schedule.pad_last
        for part in plan.parts(together * max(CHUNK_SIZE // (together * size), 1)):
            chunk, starts = self.planner.chunk(part), range(0, len(part.steps) * size, size)
            for k in range(0, len(starts), together):
                if min(size, len(chunk.ids) - starts[k]) <= piece:
                    yield partial(self._build_together, chunk, starts[k : k + together], padded)
                else:
                    batch = self._unfilled(chunk, starts[k], size, padded)
                    yield from self._pieces(batch, chunk, starts[k], piece)

    def _build_together(self, chunk: Chunk, starts: range, padded: bool) -> list[Built]:
        batches = [self._unfilled(chunk, start, starts.step, padded) for start in starts]
        outs = list(zip(*(batch.views for batch in batches), strict=True))
        count = min(starts.stop, len(chunk.ids)) - starts.start
        if padded and count < len(starts) * starts.step:
            last = max(count - (len(starts) - 1) * starts.step, 0)
            outs = [(*arrays[:-1], arrays[-1][:last]) for arrays in outs]
        if count > 0:
            self.fill(outs, chunk, starts.start, count)
        return batches

    def _pieces(self, batch: Built, chunk: Chunk, start: int, piece: int) -> Iterator[_Job]:
        """Yields the jobs that fill one batch."""

        def job(at: int, stop: int) -> list[Built]:
            self.fill([[view[at:stop]] for view in batch.views], chunk, start + at, stop - at)
            return [batch] if stop == real else []

        real = min(len(batch.ids), len(chunk.ids) - start)
        return (partial(job, at, min(at + piece, real)) for at in range(0, real, piece))

    def _unfilled(self, chunk: Chunk, start: int, size: int, padded: bool) -> Built:
        """Returns a batch that lacks only its real images."""
        labels, ids = chunk.labels_and_ids(start, size, padded)
        outs = [pool.empty((len(ids), *shape)) for pool, shape in self._pools]
        if (real := len(chunk.ids) - start) < len(ids):
            for view, out in zip(self._views, outs, strict=True):
                view.conversion.planes(out)[max(real, 0) :] = view.padding
        return Built(outs, labels, ids)
