"""Builds a plan's batches on a GPU. The CPU only draws the transforms' random parameters."""

from collections.abc import Generator

import torch

from cifarkit._batches.kernels.cuda.chunk import TensorBatch, UploadedChunk
from cifarkit._batches.kernels.cuda.driver import CudaKernel
from cifarkit._batches.kernels.cuda.job import PreparedView, prepare_view
from cifarkit._batches.kernels.cuda.uploads import Upload
from cifarkit._batches.kernels.tensors import as_tensor
from cifarkit._batches.loader.chunks import CHUNK_SIZE, Chunk, ChunkPlanner
from cifarkit._batches.loader.plan import Plan
from cifarkit._batches.transforms.instructions import Draws
from cifarkit._core.system.threads import default_threads, map_ahead


class GpuBuilder:
    """Makes a loader's batches with the CUDA kernel.

    Between epochs, it holds nothing on the GPU but `images`, the dataset's storage.
    Drawing takes several times as long as the kernel does, so `threads` threads draw ahead.
    """

    def __init__(
        self,
        planner: ChunkPlanner,
        kernel: CudaKernel,
        device: torch.device,
        images: Upload,
        threads: int | None,
    ) -> None:
        self._planner, self._kernel, self._device, self._images = planner, kernel, device, images
        self._threads = threads

    def batches(self, plan: Plan) -> Generator[TensorBatch, None, None]:
        size, steps_left = plan.schedule.batch_size, len(plan.steps)
        steps_per_chunk = max(CHUNK_SIZE // size, 1)
        threads = (self._threads or default_threads()) if steps_left > steps_per_chunk else 1
        chunks = map(self._planner.chunk, plan.parts(steps_per_chunk))
        for chunk, views in map_ahead(self._draw, chunks, threads, ahead=threads):
            steps = min(steps_per_chunk, steps_left)
            labels, ids = chunk.labels_and_ids(0, steps * size, plan.schedule.pad_last)
            run = UploadedChunk(self._kernel, self._device, self._images, views, labels, ids)
            for step in range(steps):
                yield run.batch(step * size, size)
            steps_left -= steps

    def _draw(self, chunk: Chunk) -> tuple[Chunk, list[PreparedView]]:
        """Draws each view's instructions. It makes no CUDA call, so any thread may run it."""
        views = []
        for view, cpu in zip(self._planner.pipeline.views, self._planner.kernels, strict=True):
            draws = Draws(chunk.sources, cpu.draw(chunk.samples), chunk.samples.are_paired)
            padding = tuple(as_tensor(view.padding.ravel()).tolist())
            views.append(prepare_view(draws, view.conversion, padding))
        return chunk, views
