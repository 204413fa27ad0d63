"""Builds a plan's batches on a GPU. The CPU only draws the transforms' random parameters."""

from collections.abc import Generator
from functools import partial

import torch

from cifarkit._batches.kernels.cuda.chunk import TensorBatch, UploadedChunk
from cifarkit._batches.kernels.cuda.driver import CudaKernel
from cifarkit._batches.kernels.cuda.job import PreparedView, prepare_view
from cifarkit._batches.kernels.cuda.uploads import Upload
from cifarkit._batches.kernels.tensors import as_tensor
from cifarkit._batches.loader.chunks import CHUNK_SIZE, Chunk, ChunkPlanner
from cifarkit._batches.loader.host import HostBuilder
from cifarkit._batches.loader.plan import Plan
from cifarkit._batches.transforms.instructions import Draws
from cifarkit._core.system.threads import default_threads, map_ahead


def gpu_batches(
    host: HostBuilder, kernel: CudaKernel, device: torch.device, images: Upload, plan: Plan
) -> Generator[TensorBatch, None, None]:
    """Yields the batches that `host` would build. `images` is the dataset's storage on the GPU.

    Drawing takes several times as long as the kernel does, so the loader's threads draw ahead.
    """
    size, steps_left = plan.schedule.batch_size, len(plan.steps)
    steps_per_chunk = max(CHUNK_SIZE // size, 1)
    threads = (host.threads or default_threads()) if steps_left > steps_per_chunk else 1
    chunks = map(host.planner.chunk, plan.parts(steps_per_chunk))
    for chunk, views in map_ahead(partial(_draw, host.planner), chunks, threads, ahead=threads):
        steps = min(steps_per_chunk, steps_left)
        labels, ids = chunk.labels_and_ids(0, steps * size, plan.schedule.pad_last)
        uploaded = UploadedChunk(kernel, device, images, views, labels, ids)
        for start in range(0, steps * size, size):
            yield uploaded.batch(start, size)
        steps_left -= steps


def _draw(planner: ChunkPlanner, chunk: Chunk) -> tuple[Chunk, list[PreparedView]]:
    """Draws each view's instructions. It makes no CUDA call, so any thread may run it."""
    views = []
    for view, cpu in zip(planner.pipeline.views, planner.kernels, strict=True):
        draws = Draws(chunk.sources, cpu.draw(chunk.samples), chunk.samples.are_paired)
        padding = tuple(as_tensor(view.padding.ravel()).tolist())
        views.append(prepare_view(draws, view.conversion, padding))
    return chunk, views
