"""Draws all that a plan's batches need besides pixels, for whichever processor builds them."""

from typing import NamedTuple

import numpy as np

from cifarkit._batching.plan import PAD_ID, Plan
from cifarkit._core.dataset import Dataset
from cifarkit._core.rows import PAD_LABEL, Array, Ints
from cifarkit._transforms.instructions import Draws
from cifarkit._transforms.program import Program
from cifarkit._transforms.steps.mixing import soft_labels

DRAWN_AT_ONCE = 8192  # Images. The cost of each NumPy call or upload is then small beside its work.


class Drawn(NamedTuple):
    """The draws of each view for some consecutive batches, and what belongs to their images."""

    views: list[Draws]  # This is empty if the batches hold nothing but padding.
    labels: Ints  # With mixing, a partner's and then the image's own, as the draws' lines are.
    ids: Ints  # One for each real image.
    classes: int | None  # The width of the soft labels, if the pipeline mixes.

    def labels_and_ids(self, start: int, size: int, padded: bool) -> tuple[Array, Ints]:
        """Returns new arrays for `size` images from `start` on, or unless `padded` for the rest."""
        stop = start + size
        ids = self.ids[start:stop].copy()
        if self.classes is None:
            labels: Array = self.labels[start:stop].copy()
        else:
            slots = self.views[0].part(start, stop).value_slots if len(ids) else ()
            labels = soft_labels(self.labels[2 * start : 2 * stop], slots, self.classes)
        if missing := padded and size - len(ids):
            filler = np.full((missing, *labels.shape[1:]), 0 if labels.ndim > 1 else PAD_LABEL)
            labels = np.concatenate([labels, filler], dtype=labels.dtype)
            ids = np.concatenate([ids, np.full(missing, PAD_ID)])
        return labels, ids


class Drawer:
    """Makes one program's draws for one dataset."""

    def __init__(self, dataset: Dataset, program: Program) -> None:
        self.dataset, self.program = dataset, program
        self._classes = None
        if program.mixers:
            highest = int(dataset.labels.max(initial=-1))
            self._classes = program.classes(len(dataset.classes), highest)

    def draw(self, plan: Plan) -> Drawn:
        """Returns the draws for all of the plan's steps. Their rows index the dataset's block."""
        mixes = self._classes is not None
        samples = plan.samples(with_partners=mixes)
        ids = self.dataset.ids.take(samples.rows)  # An id is a row of the shared pixels.
        size = min(plan.schedule.global_batch_size, plan.schedule.length)
        steps = samples.places // size if mixes else None
        views = [view.draw(samples, ids, steps) for view in self.program.views] if len(ids) else []
        labels = self.dataset.labels.take(samples.rows)
        return Drawn(views, labels, ids[mixes :: 1 + mixes], self._classes)
