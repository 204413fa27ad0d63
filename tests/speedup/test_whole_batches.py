"""A stock DataLoader gives a plain run's batches when the kernel makes them whole."""

import _thread
import gc
import multiprocessing
import os
import sys
import weakref
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, _utils, dataloader
from torchvision import transforms as T
from torchvision.datasets import CIFAR10

from cifarkit._core.system import threads
from cifarkit._speedup.core.self_check import Difference
from cifarkit._speedup.core.stats import LoaderKey, stats
from cifarkit._speedup.dataloader import batches, dataset_copy, torch_code
from cifarkit._speedup.dataloader.patches import KERNEL, THREADS
from cifarkit._speedup.dataloader.threads import ThreadIterator
from cifarkit._speedup.pipelines import payoff, splitting
from cifarkit.compat import torchvision as drop_in
from processes import until
from random_loaders import Script, cifar, epoch, loader_of, step
from systems import needs_fork
from unchanged import Coin, describe, installed, seed_all

ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", 24))
with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])
pytestmark = pytest.mark.filterwarnings("ignore:.*(multi-threaded|TypedStorage)")


@contextmanager
def makers():
    """Gives a counter that afterwards has the iterators for each maker, and for each reason."""
    before, found = stats.snapshot(LoaderKey), Counter()
    with installed():
        yield found
    for key, count in (stats.snapshot(LoaderKey) - before).items():
        found[key.reason or key.maker] += count


def compare(run):
    """Asserts that `run()` gives the same with cifarkit, and returns who made the batches."""
    seed_all(0)
    expected = run()
    seed_all(0)
    with makers() as found:
        assert run() == expected
    return set(found)


def native(workers):
    return {THREADS if workers else KERNEL}


# torch's own spawned workers sometimes abort when they are ended after a `break`.
@pytest.mark.filterwarnings("ignore:.*_MultiProcessingDataLoaderIter.__del__")
@pytest.mark.parametrize("start_method", [None, "fork", "forkserver", "spawn"])
def test_random_loaders_give_a_plain_runs_batches_and_rng_states(start_method):
    if start_method not in (None, *multiprocessing.get_all_start_methods()):
        pytest.skip("needs fork")
    is_slow = start_method in ("forkserver", "spawn")  # Each plain worker has to import torch.
    rounds, epochs = (-(-ROUNDS // 40), 2) if is_slow else (ROUNDS, 3)
    first_seed, found = 10**6 * len(start_method or ""), Counter()
    for seed in range(first_seed, first_seed + rounds):
        expected = Script(seed, start_method).run(epochs)
        with makers() as these:
            assert Script(seed, start_method).run(epochs) == expected, seed
        found += these
    assert found[THREADS if start_method else KERNEL] >= rounds, found


@with_and_without_workers
def test_an_image_at_a_tie_draws_from_its_workers_generator_in_its_place(workers):
    loader = loader_of(cifar(), 8, num_workers=workers)
    # The flip's p is the number that the first batch's fourth image draws.
    seed_all(0)
    base_seed = torch.empty((), dtype=torch.int64).random_().item()
    generator = torch.Generator().manual_seed(base_seed) if workers else None
    loader.dataset.transform.transforms[1].p = torch.rand(12, generator=generator)[-1].item()
    before = stats.snapshot()
    assert compare(lambda: epoch(loader)) == native(workers)
    counts = (stats.snapshot() - before).items()
    assert sum(n for key, n in counts if key[1:4] == (0, 4, "")) == 39


def test_a_pipeline_whose_images_often_fall_back_keeps_its_processes(monkeypatch):
    monkeypatch.setattr("cifarkit._speedup.native.probes.matches_pillow", lambda probe: False)
    jitter = T.Compose([T.RandomApply([T.ColorJitter(0.4)]), T.ToTensor()])
    loader = loader_of(cifar(transform=jitter), 8, num_workers=1)
    assert THREADS not in compare(lambda: epoch(loader))


def test_without_workers_the_first_images_decide_whether_to_prepare(monkeypatch):
    monkeypatch.setattr(payoff, "IS_IGNORED", False)
    assert compare(lambda: epoch(loader_of(cifar(8), 8))) == set()
    assert compare(lambda: epoch(loader_of(cifar(2000), 50))) == {KERNEL}


def test_copying_the_transforms_for_threads_does_not_prepare_them_again(monkeypatch):
    monkeypatch.delattr(T.ToTensor, "__slotnames__", raising=False)  # The first copy adds this.
    monkeypatch.setattr(splitting, "prepare", prepare := mock.Mock(wraps=splitting.prepare))
    with installed():
        epoch(loader_of(cifar(), 8, num_workers=2))
    assert prepare.call_count == 1


class Imbalanced(CIFAR10):
    def class_counts(self):
        return Counter(self.targets)


class WithIndex(CIFAR10):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


class Inverted(CIFAR10):
    data = property(lambda self: 255 - self.pixels, lambda self, x: setattr(self, "pixels", x))


class Peeking(DataLoader):
    def __iter__(self):
        iterator = super().__iter__()
        assert iterator._index_queues
        return iterator


def edited(dataset, **attributes):
    vars(dataset).update(attributes)
    return dataset


def reseed(worker):
    torch.manual_seed(worker)


@with_and_without_workers
@pytest.mark.parametrize(
    "make",
    [
        lambda: cifar(kind=Imbalanced),
        lambda: cifar(kind=drop_in.CIFAR100),
        lambda: cifar(transform=T.ToTensor()),
        lambda: edited(cifar(), targets=list(np.linspace(0, 1, 40))),
        lambda: cifar(transform=drop_in.fast(cifar().transform)),
        lambda: cifar(transform=T.Compose([T.Resize((45, 70)), T.Compose([T.ToTensor()])])),
        *(
            lambda name=name: edited(cifar(), targets=list(np.arange(40, dtype=name)))
            for name in ("u1", "i1", "i2", "f4", "f8")
        ),
    ],
)
def test_these_datasets_are_native(make, workers):
    assert compare(lambda: epoch(loader_of(make(), 8, num_workers=workers))) == native(workers)


@needs_fork
@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (lambda: cifar(kind=WithIndex), {}, "WithIndex has its own __getitem__"),
        (lambda: cifar(kind=Inverted), {}, "Inverted has its own data"),
        (lambda: cifar(transform=T.Compose([T.ToTensor(), Coin()])), {}, "Coin is not native"),
        (lambda: edited(cifar(), target_transform=float), {}, "target_transform"),
        (lambda: edited(cifar(), targets=[True] * 40), {}, "not plain numbers"),
        (lambda: edited(cifar(), targets=[1] * 20 + [0.5] * 20), {}, "not plain numbers"),
        (lambda: edited(cifar(), targets=torch.arange(40).share_memory_()), {}, "may share"),
        (lambda: Subset(cifar(), [-1, 2]), {}, "negative"),
        (lambda: ConcatDataset([cifar(), cifar(size=(9, 8))]), {}, "different sizes"),
        (cifar, {"worker_init_fn": reseed}, "worker_init_fn"),
        (cifar, {"collate_fn": tuple}, "collate_fn"),
        (cifar, {"kind": Peeking}, "Peeking has its own __iter__"),
    ],
)
def test_what_cannot_be_done_exactly_stays_with_torch(make, options, words):
    options = {"num_workers": 1, "multiprocessing_context": "fork", **options}
    (reason,) = compare(lambda: epoch(loader_of(make(), 8, **options)))
    assert words in reason


@with_and_without_workers
@needs_fork
def test_a_patch_of_torchs_collating_takes_effect(workers, monkeypatch):
    loader = loader_of(cifar(), 8, num_workers=workers)
    assert compare(lambda: epoch(loader)) == native(workers)
    monkeypatch.setitem(_utils.collate.default_collate_fn_map, int, lambda x, **_: torch.tensor(7))
    assert compare(lambda: epoch(loader)) == {"default_collate_fn_map has been changed"}


@needs_fork
def test_a_patch_of_the_datasets_class_does_not_reach_persistent_workers():
    def run():
        loader = loader_of(cifar(), 8, num_workers=1, persistent_workers=True)
        first = epoch(loader)
        with mock.patch.object(CIFAR10, "__getitem__", lambda self, index: index):
            return first + epoch(loader)

    assert compare(run) == {THREADS}


def test_an_unknown_torch_and_the_off_switch_leave_the_loader_alone(monkeypatch):
    loader = loader_of(cifar(), 8)
    monkeypatch.setattr(torch_code, "_is_unchanged", bool)
    monkeypatch.setattr(torch, "__version__", "2.99.0+cpu")
    assert compare(lambda: epoch(loader)) == {"cifarkit does not know this torch version"}
    monkeypatch.setenv("CIFARKIT_NATIVE", "0")
    assert compare(lambda: epoch(loader)) == {"CIFARKIT_NATIVE is 0"}


def test_the_self_check_notices_an_iterator_that_reads_further_ahead(monkeypatch):
    assert torch_code.iterates_as_expected.__wrapped__()
    kind = dataloader._MultiProcessingDataLoaderIter

    def reset(self, loader, first_iter=False, original=kind._reset):
        original(self, loader, first_iter)
        self._next_index()

    monkeypatch.setattr(kind, "_reset", reset)
    assert not torch_code.iterates_as_expected.__wrapped__()


@with_and_without_workers
def test_check_compares_each_whole_batch(workers, monkeypatch, capsys):
    monkeypatch.setenv("CIFARKIT_CHECK", "1")
    loader = loader_of(cifar(), 8, num_workers=workers)
    assert compare(lambda: epoch(loader)) == native(workers)
    locate = batches.locate
    with installed():
        epoch(loader)  # The self-check comes first, and would leave the fault below to torch.
        monkeypatch.setattr(batches, "locate", lambda *x: (locate(*x)[0], locate(*x)[1] + 1))
        with pytest.raises(Difference, match="the labels differ"):
            epoch(loader)
    assert "a batch of a DataLoader" in capsys.readouterr().err


def test_a_short_last_batch_can_be_filled_up():
    with installed():
        *_, (images, labels) = loader_of(cifar(), 16)
    assert (len(images.resize_(16, 3072)), len(labels.resize_(16))) == (16, 16)


@with_and_without_workers
def test_memory_is_reused_but_not_while_anything_refers_to_it(workers):
    with installed():
        loader = loader_of(cifar(400), 4, num_workers=workers)
        assert len({images.data_ptr() for images, _ in loader}) < 10
        ways = [lambda x: x[1], lambda x: x.numpy()[2:], lambda x: x.share_memory_()] * 40
        kept = [(view := way(x), describe(view)) for way, (x, _) in zip(ways, loader, strict=False)]
        epoch(loader)
    assert all(describe(view) == before for view, before in kept)


def test_loaders_share_one_copy_of_the_images_and_keep_nothing_alive():
    dataset = cifar()
    with installed():
        first, second = (iter(loader_of(dataset, 8, num_workers=1)) for _ in "ab")
        copy = weakref.ref(dataset_copy._copies[id(dataset.data)][1])
        iter(loader_of(dataset, 8, num_workers=1))
        assert dataset_copy._copies[id(dataset.data)][1] is copy()
    references = [copy, *map(weakref.ref, (dataset, dataset.data, dataset.transform))]
    del first, second, dataset
    until(lambda: gc.collect() >= 0 and not any(each() is not None for each in references))


@pytest.mark.parametrize("is_persistent", [False, True])
def test_no_process_starts_and_an_abandoned_iterator_leaves_no_thread(is_persistent):
    until(lambda: gc.collect() >= 0 and not threads._workers)
    with installed():
        loader = loader_of(cifar(), 4, num_workers=3, persistent_workers=is_persistent)
        next(iterator := iter(loader))
        until(lambda: len(threads._workers) == 3)
        assert multiprocessing.active_children() == []
        gc.disable()
        try:
            del iterator, loader
            until(lambda: not threads._workers)
        finally:
            gc.enable()


def test_ctrl_c_at_any_line_leaves_no_thread_and_no_later_epoch_hangs():
    def interrupt(frame, event, argument):
        nonlocal lines_left
        if frame.f_code.co_filename.endswith("threads.py"):
            # An error from a tracer at an `except` line would leave Python handling the first one.
            lines_left -= event == "line" and not sys.exception()
            if lines_left == 0:
                raise KeyboardInterrupt
            return interrupt
        return None

    dataset, tracer = cifar(12), sys.gettrace()
    with installed():
        for line in range(1, 10**4):
            loader, lines_left = loader_of(dataset, 4, num_workers=2, persistent_workers=True), line
            try:
                sys.settrace(interrupt)
                epoch(loader)
                break
            except KeyboardInterrupt:
                assert len(epoch(loader)) == 3
            finally:
                sys.settrace(tracer)
    assert line > 50
    del loader
    until(lambda: gc.collect() >= 0 and not threads._workers)


def test_a_batch_that_takes_too_long_raises_torchs_error_and_still_arrives():
    (gate := _thread.allocate_lock()).acquire()
    loader = loader_of(range(1), 1, num_workers=1, timeout=0.01)
    iterator = ThreadIterator(loader, lambda *_: lambda indices: gate.acquire() and [np.ones(1)])
    with pytest.raises(RuntimeError, match="DataLoader timed out"):
        next(iterator)
    gate.release()
    until(lambda: step(iterator)[0] == [1])


def test_where_no_thread_can_start_the_batches_are_the_same(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(_thread, "start_new_thread", refuse)
    assert compare(lambda: epoch(loader_of(cifar(), 8, num_workers=2))) == {THREADS}


@needs_fork
def test_a_forked_child_can_use_its_parents_persistent_loader():
    with installed():
        loader = loader_of(cifar(), 8, num_workers=2, persistent_workers=True)
        epoch(loader)
        receiver, sender = multiprocessing.Pipe()

        def run():
            return [describe(batch) for batch in loader]

        child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(run()))
        child.start()
        assert receiver.poll(60)
        assert receiver.recv() == run()
        child.join()
