import gc
import multiprocessing
import pickle
import random
import threading
import tracemalloc

import numpy as np
import pytest

import cifarkit
import samples
from batches import DATASET, LARGER, bits, digest, report, training
from cifarkit import Augment, Loader, Normalize
from cifarkit import transforms as T
from cifarkit._batches.kernels import cpu
from processes import apart


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "flat"])
@pytest.mark.parametrize(("dtype", "normalize"), [("uint8", None), ("float16", "imagenet")])
def test_plain_batches_are_slices_of_arrays(layout, dtype, normalize):
    options = {"layout": layout, "dtype": dtype, "normalize": normalize}
    columns = zip(*Loader(DATASET, 16, **options), strict=True)
    for pieces, expected in zip(columns, DATASET.arrays(**options), strict=True):
        np.testing.assert_array_equal(np.concatenate(pieces), expected, strict=True)


def test_a_relabelled_selection_keeps_images_labels_and_ids_together():
    chosen = DATASET.select([40, 3, 17, 9, 22]).with_labels([0, 1, 2, 3, 4], list("vwxyz"))
    seen = []
    for x, y, ids in Loader(chosen, 2, shuffle=True, dtype="uint8", with_ids=True):
        assert np.array_equal(x, DATASET.images[ids])
        seen += zip(y.tolist(), ids.tolist(), strict=True)
    assert sorted(seen) == list(enumerate([40, 3, 17, 9, 22]))


def test_a_repeated_image_gets_its_own_draws():
    ((x, _, _),) = training(DATASET.select([7] * 8))
    assert len({image.tobytes() for image in x}) > 5


def test_the_border_is_black_before_normalising_and_a_cutout_is_zero_after():
    white = cifarkit.Dataset(np.full((8, 3, 32, 32), 255, np.uint8), [0] * 8, ["white"])
    for augment, values in [
        (Augment(shift=4), [-2, 2]),
        (Augment(shift=4, pad="reflect"), [2]),
        (Augment(cutout=8), [0, 2]),
    ]:
        ((x, _, _),) = training(white, augment=augment, normalize=Normalize(0.5, 0.25))
        assert np.unique(x).tolist() == values


def test_padding_is_black_and_never_augmented():
    options = {"normalize": "symmetric", "pad_last": True}
    *_, (x, y, ids) = training(augment=Augment(shift=4, cutout=32), **options)
    assert (x[2:] == -1).all()
    assert (y[2:].tolist(), ids[2:].tolist()) == ([-100] * 6, [-1] * 6)
    assert np.array_equal(y[:2], DATASET.labels[ids[:2]])


def test_transform_gets_the_images_in_order_and_in_the_callers_thread():
    seen = []

    def halve(images):
        seen.append((threading.current_thread(), images))
        return images[:, :, ::2, ::2]

    loader = training(LARGER, 256, transform=halve, threads=3)
    plain = list(training(LARGER, 256))
    assert bits(loader) == bits((x[:, :, ::2, ::2], y, ids) for x, y, ids in plain)
    assert {thread for thread, _ in seen} == {threading.current_thread()}
    assert loader.batch(0, 1)[0].shape == (256, 3, 16, 16)
    with pytest.raises(RuntimeError, match="StopIteration"):  # Not a short epoch, in silence.
        list(training(transform=lambda images: next(iter([]))))


@pytest.mark.parametrize(
    ("count", "drop_last", "sizes"),
    [
        (20, False, [8, 8, 4]),
        (20, True, [8, 8]),
        (16, False, [8, 8]),
        (0, False, []),
    ],
)
def test_len_is_the_number_of_batches(count, drop_last, sizes):
    loader = training(DATASET.select(np.s_[:count]), drop_last=drop_last)
    assert [len(x) for x, _, _ in loader] == sizes
    assert len(loader) == len(sizes)


def test_every_pass_is_a_new_epoch_and_batch_is_the_same_function():
    loader = training()

    def epoch(number):
        return bits(loader.batch(epoch=number, step=step) for step in range(len(loader)))

    assert epoch(0) != epoch(1)
    iter(loader)  # No pass yet.
    assert bits(loader) == epoch(0)
    for _ in loader:
        break
    assert bits(loader) == epoch(2)
    loader.set_epoch(7)
    assert [bits(loader), bits(loader)] == [epoch(7), epoch(8)]
    with pytest.raises(ValueError, match="step must be a whole number from 0 to 6"):
        loader.batch(0, 7)


@pytest.mark.parametrize("kernel", cpu.KERNELS)
@pytest.mark.parametrize(
    ("augment", "options", "expected"),
    [
        (Augment(shift=4, flip=True), {"normalize": "standard"}, "77b841a9a90216e5"),
        (
            Augment(shift=2, pad="reflect", flip="alternate", cutout=9),
            {"dtype": "uint8"},
            "5a88c4d4ab708089",
        ),
        (
            Augment(cutout=16),
            {"layout": "NHWC", "dtype": "float16", "pad_last": True},
            "f22d415b972c178c",
        ),
    ],
)
def test_golden_batches(monkeypatch, synthetic, kernel, augment, options, expected):
    monkeypatch.setattr(cpu, "IN_USE", kernel)
    loader = training(synthetic.test, 96, augment=augment, seed=2**63 + 5, **options)
    loader.set_epoch(3)
    scheme = loader.state_dict()["scheme"]
    assert (scheme, digest(loader)) == (1, expected)  # Other batches need a new scheme number.


def test_results_depend_on_the_seed_and_not_on_the_kernel_threads_or_batch_size(monkeypatch):
    expected = bits(training(LARGER))
    assert bits(training(LARGER, seed=1)) != expected
    for name in cpu.KERNELS:
        monkeypatch.setattr(cpu, "IN_USE", name)
        for threads, batch_size in [(1, 7), (2, 300), (5, 64), (3, 513), (2, 10**12)]:
            assert bits(training(LARGER, batch_size, threads=threads)) == expected


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_child_process_makes_the_same_batches(method):
    loader = training(LARGER, threads=2)
    under_way = iter(loader)
    next(under_way)
    context = multiprocessing.get_context(method)
    results = context.Queue()
    child = context.Process(target=report, args=(loader, results))  # A fork does not pickle it.
    child.start()
    assert results.get(timeout=60) == digest(loader)
    child.join()


def test_every_source_format_gives_the_same_batches(tiny10, tmp_path):
    found = set()
    for kind in ("binary", "python", "parquet"):
        source = samples.folder(tmp_path / kind, tiny10.files(kind))
        loader = training(cifarkit.load("cifar10", source=source, cache=False).train)
        found.add((digest(loader), str(loader.state_dict())))
    assert len(found) == 1


def test_global_random_state_is_left_alone():
    before = pickle.dumps((random.getstate(), np.random.get_state()))
    list(training())
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before


def test_the_caller_owns_each_batch():
    loader = training()
    for batch in loader:
        for column in batch:
            column[:] = 0
    loader.set_epoch(0)
    assert bits(list(loader)) == bits(training())


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[1:].T[::2], memoryview, np.from_dlpack])
def test_memory_that_the_caller_can_reach_is_not_used_again(keep):
    loader = training(LARGER, 64, threads=2)
    kept = [(keep(x), x.copy()) for step, (x, _, _) in enumerate(loader) if step % 3 == 0]
    for _ in loader:
        pass
    del loader
    assert all(np.array_equal(held, keep(copy)) for held, copy in kept)


@pytest.mark.parametrize("kernel", cpu.KERNELS)
def test_memory_stays_flat(kernel, monkeypatch):
    monkeypatch.setattr(cpu, "IN_USE", kernel)
    loader, used = training(LARGER, 64, threads=1), []
    tracemalloc.start()
    for epoch in range(30):
        assert all(x.ctypes.data % 64 == 0 for x, _, _ in loader)
        if epoch in (2, 29):
            gc.collect()  # NumPy's own functions leave cycles, which are no leak.
            used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[1] - used[0] < 100_000


@pytest.mark.parametrize(
    "epoch_length",
    [lambda epoch: 65 + epoch, lambda epoch: 1 + epoch, lambda epoch: 64 - epoch],
    ids=["last batch", "growing", "shrinking"],
)
def test_batches_of_many_sizes_leave_few_spare_blocks(epoch_length):
    views = T.Views(T.Resize(96), T.Resize(48))
    loader = Loader(LARGER, 64, augment=views, sampler=lambda e: range(epoch_length(e)), threads=1)
    tracemalloc.start()
    for epoch in range(64):
        assert sum(len(labels) for _, labels in loader) == epoch_length(epoch)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 3 * sum(view.nbytes for view in loader.replace(sampler=None).batch(0, 0)[0])


def test_a_hundred_idle_clients_cost_about_what_one_does_and_the_last_frees_it():
    def megabytes():
        import tracemalloc

        from batches import LARGER, training

        tracemalloc.start()
        clients, used = [], []
        for k in range(100):
            clients.append(training(LARGER.select(slice(1100 + 5 * k)), 128, threads=1))
            assert all(len(x) for x, _, _ in clients[-1])
            used.append(tracemalloc.get_traced_memory()[0] / 1e6)
        clients.clear()
        return used[0], used[-1], tracemalloc.get_traced_memory()[0] / 1e6

    one, hundred, none = apart(megabytes)
    assert none < one / 5 < hundred / 5 < one


@pytest.mark.parametrize(
    "options",
    [
        {"dataset": (DATASET, DATASET)},
        {"batch_size": 0},
        {"batch_size": 8.0},
        {"seed": -1},
        {"seed": 0.5},
        {"augment": True},
        {"threads": 0},
        {"layout": "CHW"},
        {"dtype": "bfloat16"},
        {"shuffle": "false"},
        {"transform": 224},
        {"world_size": 0},
        {"steps": 0},
        {"steps": 1e3},
        {"steps": 2**32 + 1},
        {"sampler": [0, 1]},
        {"sampler": cifarkit.samplers.Balanced},
        {"rank": 2, "world_size": 2},
    ],
)
def test_wrong_arguments_are_refused_at_once(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}( must be|= cannot run True)"):
        Loader(**{"dataset": DATASET, "batch_size": 8} | options)
