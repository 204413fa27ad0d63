"""What surrounds the kernel: memory, streams, threads, and falling back to the CPU."""

import ctypes.util
import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from batches import LARGER
from cifarkit import transforms as T
from processes import apart

torch = pytest.importorskip("torch")

from cifarkit._batches.kernels.cuda import binaries, compiler, self_check  # noqa: E402
from cifarkit._batches.loader import gpu as builder  # noqa: E402
from cifarkit._batches.transforms.instructions import CPU_ONLY, Op  # noqa: E402
from gpu.comparing import assert_as_on_the_cpu, describe, loader, tensors_of  # noqa: E402

AUGMENT = [T.Views(T.TrivialAugmentWide(), T.Resize(96)), T.MixUp()]
SWITCH = "CIFARKIT_GPU_KERNEL=0"


def darker(image, rng):
    return image // 2


def on_the_cpu(data, **options):
    return describe(loader(data, device="cpu", **options))


@pytest.fixture
def second_gpu(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")


def test_the_self_check_has_every_instruction():
    assert {op for sample in self_check._SAMPLES for op, *_ in sample} == set(Op) - {
        Op.SKIP,
        Op.CALL,
        *CPU_ONLY,
    }


def test_state_moves_between_devices(gpu, data):
    expected, found, state = on_the_cpu(data, augment=AUGMENT), [], None
    for device in ("cuda", "cpu", "cuda"):
        batches = loader(data, device=device, augment=AUGMENT)
        batches.load_state_dict(state or batches.state_dict())
        found += describe(islice(batches, 2))
        state = batches.state_dict()
    assert found == expected[:6]
    assert describe([batches.batch(0, 6)]) == expected[6:]


def test_each_tensor_has_memory_of_its_own(gpu, data):
    tensors = [tensor for batch in loader(data, augment=AUGMENT) for tensor in tensors_of(batch)]
    assert len({tensor.data_ptr() for tensor in tensors}) == len(tensors) == 4 * 7
    assert all(tensor.untyped_storage().nbytes() == tensor.nbytes for tensor in tensors)


def test_loaders_share_one_copy_which_goes_with_the_last_of_them(gpu, synthetic):
    def copies():
        return (torch.cuda.memory_allocated() - before) // synthetic.test.images.nbytes

    gc.collect()
    before = torch.cuda.memory_allocated()
    rest, held = synthetic.test.split(20)
    loaders = [loader(each) for each in (synthetic.test, rest, held.with_labels(held.labels * 0))]
    assert copies() == 0
    assert [len(each.batch(0, 0)[0]) for each in loaders] == [8, 8, 8]
    while loaders:
        assert copies() == 1
        loaders.pop()
    assert torch.cuda.memory_allocated() == before


def test_a_loader_that_replaces_another_uploads_no_pixels(stand_in, data):
    batches = loader(data)
    batches.batch(0, 0)
    batches, stand_in.copies = batches.replace(augment=T.RandomInvert()), []
    gc.collect()
    batches.batch(0, 0)
    assert [is_pinned for _, is_pinned in stand_in.copies] == [True]


def test_a_long_epoch_is_drawn_a_chunk_at_a_time(stand_in, data):
    assert len(next(iter(loader(data, 64, steps=2**20)))[0]) == 64
    assert stand_in.launches[-1].sample_count == builder.CHUNK_SIZE


def test_an_idle_loader_holds_nothing_but_the_dataset(stand_in, data):
    batches = loader(data, augment=AUGMENT)
    assert sum(1 for _ in batches) == 7
    next(iter(batches))
    assert torch.cuda.memory_allocated() == data._storage.images.nbytes


@pytest.mark.parametrize("augment", [AUGMENT, T.PerImage(darker)], ids=["device", "host"])
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_an_epoch_never_waits_for_the_gpu(gpu, data, augment):
    batches = loader(data, augment=augment)
    batches.batch(0, 0)  # This waits for the self-check, and for the upload of the pixels.
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = list(batches)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert describe(found) == on_the_cpu(data, augment=augment)


def test_a_chunk_is_one_pinned_upload_and_a_view_is_one_launch(stand_in, monkeypatch):
    monkeypatch.setattr(builder, "CHUNK_SIZE", 600)
    batches = loader(LARGER, 200, augment=T.Views([], T.RandomHorizontalFlip()))
    batches.batch(0, 0)
    waits, stand_in.launches, stand_in.copies = stand_in.waits, [], []
    assert sum(len(ids) for _, _, ids in batches) == 1700
    assert [is_pinned for _, is_pinned in stand_in.copies] == [True] * 3
    assert [job.count for job in stand_in.launches] == [200] * 16 + [100] * 2
    assert [job.scratch for job in stand_in.launches] == [None] * 18
    assert stand_in.waits == waits


def test_each_batch_goes_to_the_stream_that_is_current(gpu, data):
    streams, found = [torch.cuda.Stream() for _ in range(3)], []
    batches = iter(loader(data, augment=AUGMENT))
    for step in range(7):
        with torch.cuda.stream(streams[step % 3]):
            found += describe([next(batches)])
    assert found == on_the_cpu(data, augment=AUGMENT)


def test_threads_can_begin_together(gpu, data):
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: describe(loader(data, augment=AUGMENT)), range(3)))
    assert found == [on_the_cpu(data, augment=AUGMENT)] * 3


def test_a_gpu_that_is_not_the_current_one(second_gpu, data):
    assert_as_on_the_cpu(data, device="cuda:1", augment=AUGMENT)
    assert torch.cuda.current_device() == 0


def test_cuda_means_the_gpu_that_is_current_at_the_first_batch(second_gpu, data):
    batches = loader(data)
    assert batches.route.built_on == "device"
    with torch.cuda.device(1):
        first = batches.batch(0, 0)
    tensors = (*first, *batches.batch(0, 1))
    assert {getattr(tensor, "gpu", tensor.device.index) for tensor in tensors} == {1}


def test_making_and_opening_a_loader_touch_no_gpu(stand_in, data, monkeypatch):
    used = loader(data.select(slice(9)))
    expected = describe([used.batch(0, 1)])
    stand_in.launches.clear()
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(torch.cuda, "device_count", lambda: 0)
        opened = pickle.loads(pickle.dumps(used))
        with pytest.raises(ValueError, match="one that this machine has, not 'cuda'"):
            opened.batch(0, 1)
    loader(data)
    assert stand_in.launches == []
    assert describe([opened.batch(0, 1)]) == expected


def test_the_kernel_is_compiled_and_checked_once(stand_in, data):
    list(first := loader(data))
    compilations, waits = binaries.binary_for.cache_info().misses, stand_in.waits
    list(first.replace(dtype="float16", augment=AUGMENT))
    assert stand_in.waits == waits
    list(loader(data, device="cuda:1"))
    assert stand_in.waits == waits + 3  # The self-check, its pixels, and the dataset's.
    assert binaries.binary_for.cache_info().misses == compilations


@pytest.mark.parametrize("room", [0, 10**6, 7 * 10**6], ids=["self-check", "dataset", "batch"])
def test_running_out_of_memory_names_the_remedy(stand_in, data, room):
    batches = loader(data, augment=T.Resize(128))
    if room:
        assert batches.route.built_on == "device"  # This gets the self-check over with.
    stand_in.room = room
    with pytest.raises(torch.cuda.OutOfMemoryError, match=r"(?s)^CUDA out of memory.*device=None"):
        batches.batch(0, 0)
    stand_in.room = 2**40
    assert len(batches.batch(0, 0)[0]) == 8
    assert batches.route.built_on == "device"
    assert_as_on_the_cpu(data, device=None, built_on="host")


def test_per_image_is_built_on_the_host_without_a_warning(gpu, data, caplog):
    options = {"augment": [T.PerImage(darker), T.CutMix()], "channels_last": True}
    assert_as_on_the_cpu(data, built_on="host", dtype="bfloat16", **options)
    assert "PerImage" in loader(data, **options).route.reason
    assert caplog.messages == []


def test_another_makers_gpu_gets_uploads_from_pinned_memory(stand_in, data, monkeypatch, caplog):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert_as_on_the_cpu(data, built_on="host")
    assert [is_pinned for _, is_pinned in stand_in.copies] == [True] * 3 * 7
    assert (stand_in.launches, caplog.messages) == ([], [])


@pytest.fixture
def falls_back(data, caplog):
    """Asserts that the batches are right, and that one warning and the route have these words."""

    def assert_it(*words):
        batches = loader(data, augment=AUGMENT)
        assert describe(batches) == on_the_cpu(data, augment=AUGMENT)
        batches.batch(1, 0)
        (warning,) = caplog.messages
        assert batches.route.built_on == "host"
        assert warning.endswith(f"built on the CPU, as {batches.route.reason}")
        assert [word for word in (*words, SWITCH) if word not in warning] == []

    return assert_it


@pytest.fixture
def uncached(monkeypatch):
    monkeypatch.setattr(binaries, "binary_for", binaries.binary_for.__wrapped__)


def test_without_cuda_bindings(stand_in, uncached, falls_back, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    falls_back("cuda.bindings", 'pip install "cuda-bindings[all]==12.*"')


def test_without_nvrtc(stand_in, uncached, falls_back, monkeypatch):
    def absent():
        raise RuntimeError("Failure finding libnvrtc.so")

    monkeypatch.setattr("cuda.bindings.nvrtc.nvrtcVersion", absent)
    falls_back("libnvrtc.so", "pip install")


def test_it_falls_back_if_compiling_fails(stand_in, uncached, falls_back, monkeypatch):
    monkeypatch.setattr(compiler, "sources", lambda: {"kernel.cu": b"#error no such luck"})
    falls_back("NVRTC_ERROR_COMPILATION", "no such luck")


def test_it_falls_back_if_one_bit_differs_in_the_self_check(stand_in, falls_back, monkeypatch):
    def faulty(job, *sizes):
        run_grid(job, *sizes)
        if job.width == 40:
            stand_in.tensors[job.out_images].view(torch.int16)[-1, -1, -1, -1] ^= 1

    run_grid = stand_in.run_grid
    monkeypatch.setattr(stand_in, "run_grid", faulty)
    falls_back("float16 images differ from the CPU's")


def test_the_switch_keeps_the_device_and_builds_on_the_host(stand_in, data, monkeypatch, caplog):
    monkeypatch.setenv(*SWITCH.split("="))
    monkeypatch.delattr(binaries, "binary_for")
    assert_as_on_the_cpu(data, built_on="host", augment=AUGMENT)
    batches = loader(data)
    assert batches.route.reason == "CIFARKIT_GPU_KERNEL is 0"
    assert [tensor.gpu for tensor in batches.batch(0, 0)] == [0] * 3
    assert (stand_in.launches, caplog.messages) == ([], [])


@pytest.mark.parametrize("when", ["route", "self-check", "batch"])
def test_a_gpu_error_says_how_to_switch_the_kernel_off(stand_in, data, monkeypatch, when):
    def faulty(*_):
        raise fault

    fault, batches = RuntimeError("CUDA error: an illegal memory access"), loader(data)
    if when == "batch":
        batches.batch(0, 0)
    monkeypatch.setattr(stand_in, "run_grid", faulty)
    with pytest.raises(RuntimeError, match=f"(?s)^CUDA error: an illegal.*{SWITCH}") as caught:
        batches.route if when == "route" else list(batches)
    assert caught.value is fault
    assert str(fault).count(SWITCH) == 1


def test_a_loader_keeps_its_kernel_in_the_cache(stand_in, uncached, data, cache, monkeypatch):
    assert loader(data).route.built_on == "device"
    assert len(list(cache.glob("cuda-kernels.cifarkit/sm_90-*.kernel"))) == 1
    monkeypatch.delattr(compiler, "compile_kernel")
    assert_as_on_the_cpu(data, device="cuda:1", augment=AUGMENT)


def test_cuda_bindings_reach_the_driver(build_stand_in):
    """Here the stand-in is libcuda itself, so the real package converts every argument."""

    def through_the_bindings(path):
        import ctypes
        from concurrent.futures import ThreadPoolExecutor

        import pytest
        import torch
        from cuda.bindings import driver

        from batches import DATASET
        from cifarkit._batches.kernels.cuda.driver import CudaKernel, KernelError
        from gpu.comparing import assert_as_on_the_cpu
        from gpu.stand_in import StandIn

        patch = pytest.MonkeyPatch()
        with pytest.raises(KernelError, match="driver cannot be started"):
            CudaKernel(b"", 0)
        library = ctypes.CDLL(path)
        patch.setattr("cifarkit._batches.kernels.cuda.driver.THREADS", 3)
        StandIn(patch)
        with ThreadPoolExecutor(1) as new_thread:  # This has no context.
            new_thread.submit(assert_as_on_the_cpu, DATASET).result()
        driver.cuCtxPushCurrent(driver.CUcontext(100))
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            assert_as_on_the_cpu(DATASET, device="cuda:1")
        with pytest.raises(KernelError, match="CUDA_ERROR_INVALID_IMAGE"):
            CudaKernel(b"not machine code", 1)
        last_stream = ctypes.c_size_t.in_dll(library, "last_stream").value
        return library.current_context(), last_stream == stream.cuda_stream

    if sys.platform != "linux" or ctypes.util.find_library("cuda"):
        pytest.skip("the stand-in can be libcuda only on Linux with no real driver")
    path = build_stand_in("-Wl,-soname,libcuda.so.1")
    assert apart(through_the_bindings, str(path)) == [100, True]
