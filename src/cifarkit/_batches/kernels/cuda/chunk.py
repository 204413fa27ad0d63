"""Renders a chunk of consecutive batches on a GPU: one upload, and a launch per batch and view."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cifarkit._batches.kernels.cuda import uploads
from cifarkit._batches.kernels.cuda.driver import CudaKernel
from cifarkit._batches.kernels.cuda.job import CudaJob, PreparedView
from cifarkit._core.arrays import Array, Int64Array

TensorBatch = tuple[list[Tensor], Tensor, Tensor]  # The views, the labels and the ids.

_MAX_SHARED_BYTES = 47 * 1024  # Every GPU gives a block this much shared memory by default.
_MAX_SCRATCH_BYTES = 2**28


class UploadedChunk:
    """Holds the draws, labels and ids of some images on a GPU. It is for one thread at a time."""

    def __init__(
        self,
        kernel: CudaKernel,
        device: torch.device,
        images: uploads.Upload,
        views: Sequence[PreparedView],
        labels: Array,
        ids: Int64Array,
    ) -> None:
        self._kernel, self._device, self._images, self._count = kernel, device, images, len(ids)
        self._label_shape, self._label_type = labels.shape[1:], getattr(torch, labels.dtype.name)
        groups = [[labels], [ids], *(group for view in views for group in view.inputs.values())]
        self._inputs, (labels_at, ids_at, *addresses) = uploads.upload_arrays(groups, device)

        self._views: list[tuple[CudaJob, tuple[int, ...], torch.dtype]] = []
        for job, names, conversion in views:
            for name in names:
                setattr(job, name, addresses.pop(0))
            job.images, job.labels, job.ids = images.address, labels_at, ids_at
            job.label_words = labels[:1].nbytes // 4
            self._views.append((job, conversion.shape, getattr(torch, conversion.type_name)))

    def batch(self, start: int, size: int) -> TensorBatch:
        """Returns `size` images from `start` on, or the rest. The host does not wait for them."""
        count, device = min(size, self._count - start), self._device
        stream = torch.cuda.current_stream(device)
        self._images.share_with(stream)
        self._inputs.share_with(stream)
        # The kernel copies these two, since a slice would keep the whole chunk's memory alive.
        labels = torch.empty((count, *self._label_shape), dtype=self._label_type, device=device)
        ids = torch.empty(count, dtype=torch.int64, device=device)
        views = []
        for job, shape, dtype in self._views:
            views.append(out := torch.empty((count, *shape), dtype=dtype, device=device))
            job.start, job.count = start, count
            job.out_images, job.out_labels = out.data_ptr(), labels.data_ptr()
            job.out_ids = ids.data_ptr()
            self._launch(job, stream.cuda_stream)
        return views, labels, ids

    def _launch(self, job: CudaJob, stream: int) -> None:
        if (size := job.layout.size) <= _MAX_SHARED_BYTES:
            self._kernel.launch(job, job.count, size, stream)
            return
        # Large images are worked on in the GPU's main memory. PyTorch reuses it only for later
        # work on the same stream, so it is safe to free right after the launch.
        blocks = min(job.count, _MAX_SCRATCH_BYTES // size)
        scratch = torch.empty(blocks * size, dtype=torch.uint8, device=self._device)
        job.scratch = scratch.data_ptr()
        self._kernel.launch(job, blocks, 0, stream)
