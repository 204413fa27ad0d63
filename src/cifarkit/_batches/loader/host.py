"""Builds NumPy batches on the CPU, with threads that work ahead of the training loop.

The work is divided into jobs of about the same number of pixels. Small batches share a job, since
handing one to a thread has a cost. A large batch is split among several jobs.
"""

import math
import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial

from cifarkit._batches.loader.chunks import CHUNK_SIZE, Chunk, ChunkPlanner
from cifarkit._batches.loader.memory import ArrayPool
from cifarkit._batches.loader.plan import Plan
from cifarkit._batches.transforms.pipeline import Pipeline
from cifarkit._batches.transforms.program import Samples
from cifarkit._core.arrays import SIDE, Array, Int64Array
from cifarkit._core.dataset import Dataset
from cifarkit._core.system.threads import default_threads, map_ahead

_PIXELS_PER_JOB = 1024 * SIDE * SIDE  # A batch is split only if it has over twice as many.

ArrayBatch = tuple[list[Array], Array, Int64Array]  # The views, the labels and the ids.
# A job returns the batches that are finished once it and the jobs before it have run.
_Job = Callable[[], list[ArrayBatch]]


class HostBuilder:
    """Divides a plan into jobs for the CPU's kernel."""

    def __init__(self, dataset: Dataset, pipeline: Pipeline, threads: int | None) -> None:
        self._images, self._views = dataset._storage.images, pipeline.views
        # A Python function holds the GIL, and may not expect other threads.
        self.threads = threads or (1 if pipeline.calls_python else None)
        self._pixels_per_sample = sum(view.most_pixels for view in pipeline.views)
        self._pools = [
            (ArrayPool(view.conversion.dtype), view.conversion.shape) for view in self._views
        ]
        self.planner = ChunkPlanner(dataset, pipeline)

    def batches(self, plan: Plan) -> Generator[ArrayBatch, None, None]:
        batch_size = min(plan.schedule.batch_size, max(plan.schedule.length, 1))
        batches_per_job = max(_PIXELS_PER_JOB // self._pixels_per_sample // batch_size, 1)
        max_samples_per_job = max(2 * _PIXELS_PER_JOB // self._pixels_per_sample, 1)
        jobs_per_batch = math.ceil(batch_size / max_samples_per_job)
        has_several_jobs = len(plan.steps) > batches_per_job or jobs_per_batch > 1
        threads = (self.threads or default_threads()) if has_several_jobs else 1
        jobs = self._jobs(plan, batches_per_job, math.ceil(batch_size / jobs_per_batch))
        ahead = threads + max(jobs_per_batch, 2)  # One whole batch, and work for every thread.
        for finished in map_ahead(operator.call, jobs, threads, ahead):
            while finished:
                yield finished.pop(0)  # Keeping no reference lets its memory be reused.

    def fill(self, outs: Sequence[Sequence[Array]], chunk: Chunk, start: int, count: int) -> None:
        """Fills each view's arrays with `count` of the chunk's images, from `start` on."""
        per_image = 1 if chunk.mixing is None else 2
        entries = slice(per_image * start, per_image * (start + count))
        seed, epoch, inputs = chunk.samples
        sources, samples = chunk.sources[entries], Samples(seed, epoch, inputs[entries])
        for kernel, arrays in zip(self.planner.kernels, outs, strict=True):
            kernel.draw_and_render(arrays, self._images, sources, samples)

    def _jobs(self, plan: Plan, batches_per_job: int, samples_per_job: int) -> Iterator[_Job]:
        """Yields jobs that each build some whole batches, or a part of one batch."""
        size, padded = plan.schedule.batch_size, plan.schedule.pad_last
        for part in plan.parts(batches_per_job * max(CHUNK_SIZE // (batches_per_job * size), 1)):
            chunk, starts = self.planner.chunk(part), range(0, len(part.steps) * size, size)
            for k in range(0, len(starts), batches_per_job):
                job_starts = starts[k : k + batches_per_job]
                if min(size, len(chunk.ids) - starts[k]) <= samples_per_job:
                    yield partial(self._build_batches, chunk, job_starts, padded)
                else:
                    yield from self._split_batch(chunk, starts[k], size, padded, samples_per_job)

    def _build_batches(self, chunk: Chunk, starts: range, padded: bool) -> list[ArrayBatch]:
        allocated = [self._allocate_batch(chunk, start, starts.step, padded) for start in starts]
        batches, outs = zip(*allocated, strict=True)
        if (count := min(starts.stop, len(chunk.ids)) - starts.start) > 0:
            self.fill(list(zip(*outs, strict=True)), chunk, starts.start, count)
        return list(batches)

    def _split_batch(
        self, chunk: Chunk, start: int, size: int, padded: bool, samples_per_job: int
    ) -> Iterator[_Job]:
        """Returns the jobs that fill one batch."""
        batch, outs = self._allocate_batch(chunk, start, size, padded)
        count = len(outs[0])

        def job(at: int) -> list[ArrayBatch]:
            stop = min(at + samples_per_job, count)
            self.fill([[out[at:stop]] for out in outs], chunk, start + at, stop - at)
            return [batch] if stop == count else []

        return (partial(job, at) for at in range(0, count, samples_per_job))

    def _allocate_batch(
        self, chunk: Chunk, start: int, size: int, padded: bool
    ) -> tuple[ArrayBatch, list[Array]]:
        """Returns a batch with its labels, ids and padding, and the part of each view to fill."""
        labels, ids = chunk.labels_and_ids(start, size, padded)
        views = outs = [pool.empty((len(ids), *shape)) for pool, shape in self._pools]
        if (count := len(chunk.ids) - start) < len(ids):
            count = max(count, 0)  # A rank's last batch may be all padding.
            for view, images in zip(self._views, views, strict=True):
                view.conversion.as_nchw(images)[count:] = view.padding
            outs = [images[:count] for images in views]
        return (views, labels, ids), outs
