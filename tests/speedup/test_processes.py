"""A stock DataLoader that runs the user's code keeps torch's workers, and gives torch's batches."""

import errno
import gc
import multiprocessing
import os
import pickle
import random
import re
import signal
import sys
import threading
import weakref
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import DataLoader, _utils

import own_code
from cifarkit._speedup.dataloader import processes, shared_batches, snapshot
from own_code import Noisy, seen
from processes import needs, python, until
from systems import needs_fork
from unchanged import installed, seed_all, states

METHODS = multiprocessing.get_all_start_methods()
SPAWNING = [method for method in METHODS if method != "fork"]
needs_buffers = pytest.mark.skipif(
    not shared_batches.can_share_buffers(), reason="needs Linux, and a newer torch"
)
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def loader_of(dataset, batch_size=8, method="fork", **options):
    options = {"num_workers": 2, "multiprocessing_context": method} | options
    return DataLoader(dataset, batch_size, **options)


def assert_same_as_plain(script):
    results = []
    for context in (nullcontext, installed):
        with context():
            seed_all(0)
            results.append([script(), states()])
    assert results[0] == results[1]
    return results[0][0]


def buffers_of(pid="self"):
    """Returns the files of ours that a process has mapped."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:cifarkit" in line}


def epoch_of(loader):
    """Goes on after an exception, as a script that skips bad batches does."""
    iterator, found = iter(loader), []
    for _ in range(len(loader)):
        try:
            found.append(seen(next(iterator)))
        except Exception as error:
            found.append(type(error))
        found.append(states())
    return found


@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_batch_is_torchs(method):
    def script():
        options = {"collate_fn": own_code.collate_anything, "persistent_workers": True}
        loader = loader_of(own_code.Nested(100), method=method, shuffle=True, **options)
        return [[(seen(batch), states()) for batch in loader] for _ in range(3)]

    assert len(assert_same_as_plain(script)[2]) == 13


@needs_fork
@pytest.mark.parametrize("seed", range(12))
def test_random_loaders_with_breaks_and_kept_and_overwritten_batches(seed):
    def script():
        rng, kept, found = random.Random(seed), [], []
        loader = loader_of(
            Noisy(rng.randrange(100, 300)),
            rng.choice([1, 3, 8, 11]),
            shuffle=True,
            num_workers=rng.randint(1, 3),
            prefetch_factor=rng.randint(1, 4),
            persistent_workers=rng.random() < 0.5,
            collate_fn=rng.choice([None, own_code.MixWithLast()]),
            drop_last=True,
        )
        for _ in range(3):
            for images, *_ in loader:
                found.append((seen(images), states()))
                images += 1
                ways = images, images[-1], images.numpy()[0], images.untyped_storage()
                kept += [rng.choice(ways)] * (rng.random() < 0.3)
                if kept and rng.random() < 0.2:
                    found.append(kept.pop(rng.randrange(len(kept))).tolist())
                if rng.random() < 0.02:
                    break
        del loader
        return found, [each.tolist() for each in kept]

    assert_same_as_plain(script)


@needs_fork
@pytest.mark.parametrize("persistent", [False, True])
def test_exceptions_and_the_batches_after_them(persistent):
    found = assert_same_as_plain(
        lambda: epoch_of(loader_of(own_code.Faulty(), persistent_workers=persistent))
    )
    assert [each for each in found if type(each) is type] == [KeyError, RuntimeError, StopIteration]


@needs_fork
def test_without_shared_buffers_the_batches_are_the_same(monkeypatch):
    monkeypatch.setattr(processes, "can_share_buffers", lambda: False)
    assert_same_as_plain(lambda: epoch_of(loader_of(Noisy())))


@needs_fork
def test_iterable_datasets_and_two_live_iterators():
    def script():
        loader = loader_of(own_code.Stream())
        lasting = loader_of(own_code.Stream(), persistent_workers=True)
        return [seen(list(zip(loader, loader, lasting, strict=True))) for _ in range(2)]

    assert_same_as_plain(script)


@needs_fork
def test_a_tensor_that_the_worker_keeps_is_shared_as_in_torch():
    def script():
        loader = loader_of(own_code.Cached(), None, persistent_workers=True)
        return [image.add_(1)[0].item() for _ in range(3) for image in loader]

    assert assert_same_as_plain(script)[-1] == 3


@needs_buffers
@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_a_few_buffers_serve_an_epoch_with_nothing_in_dev_shm(strategy):
    # Docker's /dev/shm holds 64 MB. None of it is used, even if the script keeps every batch.
    code = f"""
import os, resource, torch, cifarkit, own_code
cifarkit.compat.install()
import torchvision
from speedup.test_processes import buffers_of, loader_of
torch.multiprocessing.set_sharing_strategy({strategy!r})
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
files, labels = set(), []
for _, y in loader_of(own_code.Noisy(800)):
    files |= buffers_of()
    labels.append(y)
kept = list(loader_of(own_code.Noisy(1600)))
print(len(files), len(kept), "/dev/shm/torch" in open("/proc/self/maps").read())
"""
    files, kept, uses_dev_shm = python("-c", code).split()
    assert 2 <= int(files) <= 12
    assert (kept, uses_dev_shm) == ("200", "False")


@needs_fork
@pytest.mark.parametrize("way", ["fork", "queue"])
def test_a_batch_that_another_process_has_is_not_overwritten(way):
    context = multiprocessing.get_context("fork")
    batches, results, go = context.Queue(), context.Queue(), context.Event()
    with installed():
        iterator = iter(loader_of(Noisy(400)))
        given = batches if way == "queue" else next(iterator)[0]
        child = context.Process(target=own_code.report_later, args=(given, go, results))
        child.start()
        if way == "queue":
            given = next(iterator)[0]
            array, before = given.numpy(), given.numpy().copy()
            batches.put(given)
            until(given.is_shared)
        expected = given.double().sum().item()
        del given
        for _ in iterator:
            pass
    go.set()
    assert results.get(timeout=60) == expected
    child.join()
    batches.close()
    assert way == "fork" or np.array_equal(array, before)


@needs_buffers
def test_idle_persistent_workers_hold_no_free_memory():
    def shared_kilobytes():
        status = Path("/proc/self/status").read_text()
        return int(status.partition("RssShmem:")[2].split()[0])

    with installed():
        loader, before = loader_of(Noisy(4000), 200, persistent_workers=True), shared_kilobytes()
        for images, _ in loader:
            expected = images.clone()
        assert images.equal(expected)
        assert shared_kilobytes() - before < 1.5 * images.nbytes / 1024


@needs_buffers
@pytest.mark.parametrize("ending", ["exhausted", "abandoned", "killed", "interrupted", "timeout"])
def test_nothing_is_left_behind(ending):
    def resources():
        descriptors = len(list(Path("/proc/self/fd").iterdir()))
        return set(threading.enumerate()), descriptors, buffers_of()

    def script():
        dataset = Noisy() if ending in ("exhausted", "abandoned") else own_code.Stuck()
        iterator = iter(loader_of(dataset, timeout=2 * (ending == "timeout")))
        workers = [worker.pid for worker in iterator._workers]
        for _ in range(6):
            next(iterator)
        assert buffers_of()
        errors = {"killed": RuntimeError, "timeout": RuntimeError, "interrupted": KeyboardInterrupt}
        with pytest.raises(errors[ending]) if ending in errors else nullcontext():
            if ending == "killed":
                os.kill(workers[0], signal.SIGKILL)
            for pid in (*workers, os.getpid()) if ending == "interrupted" else ():
                os.kill(pid, signal.SIGINT)
            if ending != "abandoned":
                list(iterator)
        return weakref.ref(dataset), workers

    gc.collect()
    before = resources()
    with installed(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(_utils, "MP_STATUS_CHECK_INTERVAL", 0.5)
        dataset, workers = script()
        gc.collect()
    assert dataset() is None
    assert not set(workers) & {child.pid for child in multiprocessing.active_children()}
    until(lambda: all(now <= then for now, then in zip(resources(), before, strict=True)))


@pytest.mark.parametrize("method", SPAWNING)
def test_spawned_workers_see_a_snapshot_that_they_may_edit(method):
    def script():
        dataset = own_code.Edited()
        dataset.data[1] = 7
        iterator = iter(loader_of(dataset, 2, method, collate_fn=dataset.collate))
        dataset.data[:] = 0
        return seen(list(iterator)), pickle.dumps(dataset), dataset.data.any()

    assert_same_as_plain(script)


@pytest.mark.parametrize("is_disk_full", [False, True])
def test_only_a_few_bytes_go_through_the_pipe_unless_the_disk_is_full(is_disk_full, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(snapshot, "_handle_for_child", fail if is_disk_full else os.dup)
    monkeypatch.setattr(snapshot, "_descriptor_of", int)
    dataset, file = own_code.Edited(), snapshot.Snapshot()
    pickled = pickle.dumps(file.wrap(dataset))
    file.close()
    assert (len(pickled) > 1000) == is_disk_full
    assert np.array_equal((copy := pickle.loads(pickled)).data, dataset.data)
    assert copy.targets == dataset.targets


@needs_fork
def test_a_patch_between_collation_and_the_script_leaves_the_loader_to_torch(monkeypatch):
    with installed():
        assert type(iter(loader_of(Noisy()))) is processes.ProcessIterator
        fetch = _utils.fetch._MapDatasetFetcher.fetch
        monkeypatch.setattr(_utils.fetch._MapDatasetFetcher, "fetch", lambda *a: fetch(*a)[1])
        assert next(iter(loader_of(Noisy()))).tolist() == list(range(8))


def test_a_torch_that_starts_its_workers_in_another_way_is_left_alone(monkeypatch):
    assert processes._passes_self_check.__wrapped__()
    monkeypatch.setattr(processes, "_TorchIterator", lambda loader: None)
    assert not processes._passes_self_check.__wrapped__()


@pytest.mark.parametrize("method", METHODS)
def test_later_epochs_workers_do_not_prepare_again(method):
    job = str(Path(__file__).with_name("preparing_job.py"))
    prepared = python("-m", "cifarkit", "run", job, method).splitlines()
    assert prepared == ["first: 1", "again: 0", "edited: 1", "patched: 1"]


@needs_fork
@needs("lightning", "accelerate", "opacus", "torchdata")
def test_trainers_get_the_same_losses():
    job = str(Path(__file__).with_name("own_code_trainers_job.py"))
    plain, ours = python(job), python("-m", "cifarkit", "run", sys.executable, job)
    assert plain.splitlines()[:-1] == ours.splitlines()[:-1]
    assert len(plain.splitlines()) == 5
    assert ours.splitlines()[-1] == "ProcessIterator " * 3 + plain.split()[-1]


def test_no_description_of_torchvisions_code_holds_an_address():
    from torchvision import transforms as v1
    from torchvision.transforms import v2

    from cifarkit._speedup.pipelines import code_guards, fingerprint

    fingerprint.register_classes()
    for T in (v1, v2):
        random_ones = T.RandAugment(), T.AutoAugment(), T.ColorJitter(1), T.RandomResizedCrop(9)
        others = T.RandomCrop(9), T.RandomErasing(), T.PILToTensor(), T.Normalize([0], [1])
        guards = code_guards.CodeGuards(random_ones + others)
        assert not re.search(r"\d{9}", repr(guards.describe()))
