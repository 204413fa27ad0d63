"""The kernel gives the bits of the NumPy reference."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cifarkit
from cifarkit import Augment, samplers
from cifarkit import transforms as T
from cifarkit._batches.kernels import cpu
from pipelines import PINNED, hard_images, random_pipeline

torch = pytest.importorskip("torch")

from cifarkit._batches.kernels.cuda import chunk, driver  # noqa: E402
from cifarkit._batches.loader import gpu as builder  # noqa: E402
from gpu.comparing import assert_as_on_the_cpu  # noqa: E402

DTYPES = ["uint8", "float16", "bfloat16", "float32", "float64"]
ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", 90))


@pytest.fixture
def hard(data):
    images = np.concatenate([hard_images(32, 32), data.images[:5]])
    return cifarkit.Dataset(images, data.labels[:17], data.classes)


@pytest.mark.parametrize("first", range(0, ROUNDS, 30))
def test_random_pipelines(gpu, hard, first, monkeypatch):
    monkeypatch.setattr(cpu, "IN_USE", "numpy")
    for seed in range(first, min(first + 30, ROUNDS)):
        dtype, layout = DTYPES[seed % 5], ("NCHW", "NHWC", "flat")[seed % 3]
        augment = random_pipeline(seed, dtype != "uint8")
        options = {"dtype": dtype, "layout": layout, "pad_last": seed % 2 == 0}
        assert_as_on_the_cpu(hard, 7, augment=augment, seed=seed, **options)


@pytest.mark.parametrize("name", PINNED)
def test_the_common_recipes(gpu, data, name):
    augment, options, _ = PINNED[name]
    assert_as_on_the_cpu(data, 32, augment=augment, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"augment": None, "shuffle": False, "layout": "flat"},
        {"augment": Augment(shift=32, flip="alternate"), "rank": 1, "world_size": 2},
        {"augment": Augment(shift=31, pad="reflect", cutout=5), "channels_last": True},
        {"augment": T.CutMix(), "drop_last": True, "rank": 1, "world_size": 3},
        {"augment": T.MixUp(), "pad_last": True, "rank": 2, "world_size": 3},
        {"augment": [T.RandomErasing(), T.Normalize(0.3, 0.2)], "pad_last": True},
        {"augment": T.MixUp(), "steps": 9, "shuffle": False, "sampler": samplers.Repeated(3)},
    ],
)
@pytest.mark.parametrize("chunk_size", [1, 20])  # With 1, a chunk can be nothing but padding.
def test_ranks_padding_and_chunks_of_a_few_batches(gpu, data, options, chunk_size, monkeypatch):
    monkeypatch.setattr(builder, "CHUNK_SIZE", chunk_size)
    assert_as_on_the_cpu(data.select(np.s_[::-1]), dtype="bfloat16", **options)


@pytest.mark.parametrize("options", [{}, {"pad_last": True}, {"steps": 3}])
def test_a_batch_that_is_larger_than_the_dataset(gpu, data, options):
    assert_as_on_the_cpu(data.select([4, 4, 9]), 5, augment=T.MixUp(), **options)


@pytest.mark.parametrize(
    "transforms",
    [
        [T.Resize(224, "bicubic"), T.RandomHorizontalFlip()],
        [T.Resize(512), T.RandomEqualize(1), T.ColorJitter(0, 1), T.Resize((3, 500), "bicubic")],
        [T.Resize((1, 512)), T.Resize((1, 511), "bicubic"), T.Resize((512, 1), "bicubic")],
        [T.RandomApply([T.Pad(100), T.GaussianBlur(63), T.CenterCrop(32)], 0.7)],
    ],
)
def test_large_images_where_each_block_makes_several(gpu, data, transforms, monkeypatch):
    monkeypatch.setattr(chunk, "_MAX_SCRATCH_BYTES", 2_500_000)
    assert_as_on_the_cpu(data.select(slice(7)), 7, augment=transforms, dtype="float16")


def test_a_block_of_the_real_size(stand_in, data):
    assert_as_on_the_cpu(data.select([0]))  # Runs the self-check while there are few threads.
    stand_in.threads = driver.THREADS
    transforms = [
        T.RandomResizedCrop(32),
        T.RandomEqualize(1),
        T.ColorJitter(0, 1),
        T.GaussianBlur(3),
    ]
    assert_as_on_the_cpu(data.select([0, 1]), augment=[*transforms, T.MixUp()])


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_finds_nothing(real_gpu, tool):
    if not (sanitizer := shutil.which("compute-sanitizer")):
        pytest.skip("compute-sanitizer is not installed")
    command = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    command += [sys.executable, "-m", "pytest", f"{__file__}::test_random_pipelines[real_gpu-0]"]
    # Without its cache, PyTorch gives each tensor memory of its own, so that an overrun shows.
    env = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Plugins would take this run for an xdist worker.
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout
