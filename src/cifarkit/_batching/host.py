"""From a plan to NumPy batches, by threads that work ahead of the caller."""

from collections.abc import Generator
from contextlib import closing
from functools import partial

import numpy as np

from cifarkit._batching import kernels
from cifarkit._batching.memory import Pool
from cifarkit._batching.plan import ROW, Augment, Plan, labels_and_ids
from cifarkit._core.dataset import Dataset
from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import Array, Ints
from cifarkit._core.system.threads import default_threads, map_ahead

Built = tuple[Array, Ints, Ints]  # Images, labels and ids.

_JOB = 512  # Images. Smaller batches are built in groups, which share the cost of a hand-over.


class HostBuilder:
    def __init__(
        self, dataset: Dataset, augment: Augment, conversion: Conversion, threads: int | None
    ) -> None:
        self._block = dataset._block
        self._labels, self._ids = labels_and_ids(dataset)
        self._reflect = augment.pad == "reflect"
        self._conversion = conversion
        self._threads = threads
        self._pool = Pool(conversion.dtype)

    def batches(self, plan: Plan, size: int) -> Generator[Built, None, None]:
        span = size * max(_JOB // size, 1)
        jobs = [plan[start : start + span] for start in range(0, len(plan), span)]
        threads = (self._threads or default_threads()) if len(jobs) > 1 else 1
        with closing(map_ahead(partial(self._build, size), jobs, threads)) as groups:
            for group in groups:
                while group:
                    yield group.pop(0)  # Lets go of it, so that its memory is used again soon.

    def _build(self, size: int, plan: Plan) -> list[Built]:
        labels, ids = self._labels[plan[:, ROW]], self._ids[plan[:, ROW]]
        plan = plan.copy()
        plan[:, ROW] = ids  # From positions in the selection to rows of the shared pixels.
        parts = [np.s_[k : k + size] for k in range(0, len(plan), size)]
        outs = [self._pool.empty((len(ids[part]), *self._conversion.shape)) for part in parts]
        render = kernels.KERNELS[kernels.IN_USE]
        render(outs, self._block.images, plan, self._reflect, self._conversion)
        return [(out, labels[part], ids[part]) for out, part in zip(outs, parts, strict=True)]
