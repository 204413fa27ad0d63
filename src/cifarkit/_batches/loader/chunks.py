"""Looks up the labels, ids and kernel inputs for a chunk, which is some consecutive batches.

It does all but the pixels, so the CPU's builder and the GPU's share it.
"""

from typing import NamedTuple

import numpy as np

from cifarkit._batches.kernels import cpu
from cifarkit._batches.loader.plan import PAD_ID, Plan
from cifarkit._batches.transforms.instructions import Float64Array, Op
from cifarkit._batches.transforms.pipeline import Pipeline
from cifarkit._batches.transforms.program import Samples
from cifarkit._core.arrays import PAD_LABEL, Array, Int64Array
from cifarkit._core.dataset import Dataset

CHUNK_SIZE = 8192  # Images. The cost of each NumPy call or upload is then small beside its work.


class Chunk(NamedTuple):
    """Some consecutive batches, without their padding.

    With MixUp or CutMix, the first three fields have two entries for each image: its partner's,
    and then its own.
    """

    samples: Samples
    sources: Int64Array  # Indices into the dataset's storage.
    labels: Int64Array
    ids: Int64Array
    mixing: Float64Array | None  # Each image's MixUp or CutMix instruction, if there is one.
    classes: int  # The width of the soft labels.

    def labels_and_ids(self, start: int, size: int, padded: bool) -> tuple[Array, Int64Array]:
        """Returns new arrays for `size` images from `start` on. Past the end, it pads or stops."""
        stop = start + size
        ids = self.ids[start:stop].copy()
        if self.mixing is None:
            labels: Array = self.labels[start:stop].copy()
        else:
            pairs = self.labels[2 * start : 2 * stop]
            labels = _soft_labels(pairs, self.mixing[start:stop], self.classes)
        if missing := padded and size - len(ids):
            filler = np.full((missing, *labels.shape[1:]), 0 if labels.ndim > 1 else PAD_LABEL)
            labels = np.concatenate([labels, filler], dtype=labels.dtype)
            ids = np.concatenate([ids, np.full(missing, PAD_ID)])
        return labels, ids


class ChunkPlanner:
    """Makes the chunks for one dataset and one pipeline.

    Attributes:
        kernels: the CPU kernel for each view.
    """

    def __init__(self, dataset: Dataset, pipeline: Pipeline) -> None:
        self.dataset, self.pipeline = dataset, pipeline
        self.kernels = [cpu.kernel_for(view.program, view.conversion) for view in pipeline.views]
        self._mixer, self._classes = None, 0
        if program := pipeline.views[0].mixing:  # All views mix alike.
            highest = int(dataset._labels.max(initial=-1))
            self._mixer = cpu.kernel_for(program)
            self._classes = pipeline.classes(len(dataset.classes), highest)

    def chunk(self, plan: Plan) -> Chunk:
        """Returns the chunk that has all of the plan's batches."""
        samples, mixing = plan.samples(with_partners=self._mixer is not None), None
        indices = np.ascontiguousarray(samples.indices)
        ids = sources = self.dataset._ids.take(indices)  # An id is an index into the storage.
        labels = self.dataset._labels.take(indices)
        if self._mixer:
            steps = np.array(plan.steps, np.int64)  # Mixing draws once for each step.
            by_step = self._mixer.draw(Samples.of(samples.seed, samples.epoch, steps, steps))[:, 0]
            size = min(plan.schedule.global_batch_size, plan.schedule.length)
            by_entry = by_step[samples.places // size - plan.steps.start]
            samples, ids, mixing = samples.with_mixing(by_entry), sources[1::2], by_entry[1::2]
        return Chunk(samples, sources, labels, ids, mixing, self._classes)


def _soft_labels(labels: Int64Array, mixing: Float64Array, classes: int) -> Array:
    """Returns the mixed labels. `labels` has each image's partner's label, and then its own."""
    shares = np.where(mixing[:, 0] == Op.SKIP, 1, mixing[:, 1])
    soft, outputs = np.zeros((len(shares), classes), np.float32), np.arange(len(shares))
    soft[outputs, labels[::2]] = 1 - shares
    soft[outputs, labels[1::2]] += shares.astype(np.float32)
    return soft
