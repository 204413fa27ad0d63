"""Builds a plan's batches on a GPU. The host only draws."""

from collections.abc import Generator

import numpy as np
import torch

from cifarkit._batching.cuda.driver import Kernel
from cifarkit._batching.cuda.job import Task
from cifarkit._batching.cuda.run import Batch, Run
from cifarkit._batching.cuda.uploads import Upload
from cifarkit._batching.device import as_tensor
from cifarkit._batching.drawing import DRAWN_AT_ONCE, Drawer
from cifarkit._batching.plan import Plan
from cifarkit._transforms.instructions import Draws

_NO_DRAWS = Draws(np.empty(0, np.int64), (), (), False, 0)


class GpuBuilder:
    """Between passes, it holds nothing on the GPU but `images`, the dataset's whole block."""

    def __init__(
        self, drawer: Drawer, kernel: Kernel, device: torch.device, images: Upload
    ) -> None:
        self._drawer, self._kernel, self._device, self._images = drawer, kernel, device, images

    def batches(self, plan: Plan) -> Generator[Batch, None, None]:
        size = plan.schedule.batch_size
        together = max(DRAWN_AT_ONCE // size, 1)
        for first in range(0, len(plan.steps), together):
            steps = plan.steps[first : first + together]
            run = self._run(plan._replace(steps=steps))
            for start in range(0, len(steps) * size, size):
                yield run.batch(start, size)

    def _run(self, plan: Plan) -> Run:
        drawn, views = self._drawer.draw(plan), self._drawer.program.views
        count = len(plan.steps) * plan.schedule.batch_size
        labels, ids = drawn.labels_and_ids(0, count, plan.schedule.pad_last)
        tasks = [
            Task(draws, view.conversion, tuple(as_tensor(view.padding.ravel()).tolist()))
            for view, draws in zip(views, drawn.views or [_NO_DRAWS] * len(views), strict=True)
        ]
        return Run(self._kernel, self._device, self._images, tasks, labels, ids)
