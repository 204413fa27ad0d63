"""Loads the kernel on a GPU, and runs a self-check: it must give exactly the CPU's results."""

import threading
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from cifarkit._batches.kernels import cpu
from cifarkit._batches.kernels.cuda import binaries, driver, uploads
from cifarkit._batches.kernels.cuda.chunk import UploadedChunk
from cifarkit._batches.kernels.cuda.compiler import KernelError, MissingPackageError
from cifarkit._batches.kernels.cuda.job import prepare_view
from cifarkit._batches.kernels.tensors import as_tensor, pinned_like
from cifarkit._batches.transforms.instructions import WIDTH, Draws, Op, Operand
from cifarkit._core.arrays import IMAGE_SHAPE, SIDE
from cifarkit._core.pixels import Conversion, Layout

_Instruction = tuple[Op, *tuple[float, ...]]

# Each of these lists is for one image, so that no instruction can hide another's mistake.
_SAMPLES: list[Sequence[_Instruction]] = [
    *[[(Op.CROP_PAD, SIDE, SIDE, -3, 4, mode, 0x102030)] for mode in range(4)],
    *[[(Op.RESIZE, SIDE, SIDE, 2, 5, 29, 24, kind)] for kind in range(3)],
    *[[(Op.WARP, kind, 0x405060, 0.9, 0.3, -2.5, -0.3, 1.1, 3.7)] for kind in range(3)],
    [(Op.WARP, 0, 0, 1.3, 0, -4.2, 0, 0.7, 1.9)],
    *[[(op,)] for op in (Op.HFLIP, Op.VFLIP, Op.AUTOCONTRAST, Op.EQUALIZE)],
    # With a round factor, a multiplication that is fused with an addition changes many pixels.
    *[[(op, 1.1)] for op in (Op.BRIGHTNESS, Op.SATURATION, Op.CONTRAST, Op.SHARPNESS)],
    [(Op.TONE, 40, 100, 6, 170)],
    [(Op.HUE, 77)],
    [(Op.BLUR, 2, 3, 0.7)],
    [(Op.PAINT, 3, 9, 20, 14, 0x708090)],
    [(Op.SUM_START, 0.3), (Op.VFLIP,), (Op.SUM_ADD, 0.7), (Op.SUM_END,)],
    [(Op.ERASE, 3, 9, 20, 14, 0.1, -2, 1e-6)],
    [(Op.NOISE, 3, 9, 20, 14, 2**52 + 1)],
    [(Op.NORMALIZE, 0.1, 0.2, 0.3, 0.7, 0.6, 0.9)],
    [(Op.MIXUP, 0.3)],
    [(Op.CUTMIX, 0.9, 3, 9, 20, 14)],
]
# The samples are rendered in each of these. The last is too large for shared memory.
_FORMATS: list[tuple[str, Layout, tuple[int, int]]] = [
    ("uint8", "NHWC", (SIDE, SIDE)),
    ("float32", "NCHW", (SIDE, SIDE)),
    ("float64", "NHWC", (SIDE, SIDE)),
    ("bfloat16", "NCHW", (21, 27)),
    ("float16", "NHWC", (48, 40)),
]

_checking = threading.Lock()


def load_kernel(device: torch.device, cache_root: binaries.CacheRoot) -> driver.CudaKernel | str:
    """Returns the kernel, or else why it cannot be used. A process tries once for each GPU."""
    with _checking:
        return _load_once(device, cache_root)


@cache
def _load_once(device: torch.device, cache_root: binaries.CacheRoot) -> driver.CudaKernel | str:
    try:
        major, minor = torch.cuda.get_device_capability(device)
        binary = binaries.binary_for(10 * major + minor, cache_root)
        kernel = driver.CudaKernel(binary, device.index)
        _compare_with_the_cpu(kernel, device)
    except MissingPackageError as error:
        release = (torch.version.cuda or "13").split(".")[0]
        return f'{error}. To get the GPU\'s kernel: pip install "cuda-bindings[all]=={release}.*"'
    except KernelError as error:
        return str(error)
    return kernel


def _compare_with_the_cpu(kernel: driver.CudaKernel, device: torch.device) -> None:
    """Makes one batch that has every instruction in every type, and waits for it."""
    count = len(_SAMPLES)
    images = np.random.default_rng(0).integers(9, 240, (count + 1, *IMAGE_SHAPE), np.uint8)
    views = [_test_view(*form) for form in _FORMATS]
    labels, ids = np.arange(count), -np.arange(count)
    on_gpu = uploads.upload_dataset(images, device)
    chunk = UploadedChunk(kernel, device, on_gpu, [prepare_view(*v) for v in views], labels, ids)
    rendered, *others = chunk.batch(0, count)
    found = [pinned_like(each).copy_(each, non_blocking=True) for each in (*rendered, *others)]
    expected = [np.empty((count, *to.shape), to.dtype) for _, to in views]
    for out, (draws, to) in zip(expected, views, strict=True):
        cpu.NumpyKernel(cpu.NO_PROGRAM, to).render([out], images, draws)
    torch.cuda.current_stream(device).record_event().synchronize()

    names = [*(f"{name} images" for name, _, _ in _FORMATS), "labels", "ids"]
    for name, got, wanted in zip(names, found, [*expected, labels, ids], strict=True):
        if not torch.equal(got.view(torch.uint8), as_tensor(wanted).view(torch.uint8)):
            raise KernelError(f"in a self-check, the GPU's {name} differ from the CPU's")


def _test_view(type_name: str, layout: Layout, size: tuple[int, int]) -> tuple[Draws, Conversion]:
    is_uint8 = type_name == "uint8"
    resized = [] if size == (SIDE, SIDE) else [(Op.RESIZE, *size, 0, 0, SIDE, SIDE, 2)]
    instructions = np.zeros((2 * len(_SAMPLES), 1 + max(map(len, _SAMPLES)), WIDTH))
    for index, sample in enumerate(each for own in _SAMPLES for each in ([], own)):
        on_uint8 = [each for each in sample if each[0].operand == Operand.UINT8]
        on_floats = [] if is_uint8 else sample[len(on_uint8) :]
        for k, numbers in enumerate([*on_uint8, *resized, *on_floats]):
            instructions[index, k, : len(numbers)] = numbers
    indices = (np.arange(len(instructions)) + 1) // 2  # Each image's partner is the one before it.
    conversion = Conversion(layout, type_name, None if is_uint8 else "imagenet", None, [type_name])
    return Draws(indices, instructions, paired=True), conversion.with_size(size)
