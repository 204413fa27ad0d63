"""Whatever ends a pass, be it an error, Ctrl-C, a fork or the script's end, it ends cleanly."""

import gc
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from batches import LARGER, training
from cifarkit._batches.loader.host import HostBuilder
from cifarkit._core.system.threads import _workers
from processes import in_new_process, needs, until

KINDS = ["numpy", pytest.param("torch", marks=needs("torch"))]


@pytest.fixture(autouse=True)
def no_earlier_workers():
    gc.collect()
    until(lambda: not _workers)


def test_threads_end_with_their_pass():
    gc.disable()
    try:
        batches = iter(training(LARGER, threads=3))
        next(batches)
        until(lambda: len(_workers) == 2)
        del batches
        until(lambda: not _workers)
    finally:
        gc.enable()
    assert len(list(training(LARGER, threads=3))) == 213
    assert not _workers


def test_an_error_in_a_thread_reaches_the_caller(monkeypatch):
    failed = threading.Event()

    def kernel(*args):
        if threading.get_ident() in _workers:
            failed.set()
            raise ZeroDivisionError
        failed.wait(60)

    monkeypatch.setattr(HostBuilder, "fill", kernel)
    with pytest.raises(ZeroDivisionError) as kept:
        list(training(LARGER, threads=2))
    until(lambda: not _workers)
    assert kept.tb  # It was alive all the while.


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("kind", KINDS)
def test_all_of_2000_interrupts_reach_the_caller(kind):
    def interrupted(kind):
        import faulthandler
        import itertools
        import random
        import signal
        import sys

        import cifarkit
        from batches import LARGER, digest, training
        from cifarkit._batches.loader import host
        from cifarkit._core.system.threads import _workers
        from processes import until

        host._PIXELS_PER_JOB //= 4  # The threads then hand over work more often.
        faulthandler.dump_traceback_later(300, exit=True)
        kind = cifarkit.Loader if kind == "numpy" else cifarkit.torch.Loader
        loaders = [training(LARGER, 32, kind, threads=threads) for threads in (1, 2, 4)]
        expected = {digest(loader) for loader in loaders}
        rng, lost, caught = random.Random(0), [], 0
        sys.unraisablehook = lost.append
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        while caught < 2000 and not lost:
            loader, taken = rng.choice(loaders), rng.choice([1, 20, None])  # Some passes are left.
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 0.004))
                while not lost:
                    for _ in itertools.islice(loader, taken):
                        pass
            except KeyboardInterrupt:
                caught += 1
        until(lambda: not _workers)
        for loader in loaders:
            loader.set_epoch(0)
        return caught, [str(each.object) for each in lost], {*map(digest, loaders)} == expected

    assert in_new_process(interrupted, kind) == [2000, [], True]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_finishes_its_parents_pass():
    def exits():
        import os
        import signal

        from batches import LARGER, digest, training
        from cifarkit import transforms as T
        from cifarkit._batches.loader import host

        host._PIXELS_PER_JOB //= 2  # So that jobs are under way at the fork.
        found = set()
        # The second has batches so large that several threads fill each.
        for size, options in [(256, {}), (340, {"augment": T.Resize(80), "dtype": "uint8"})] * 6:
            expected = digest(list(training(LARGER, size, **options))[2:])
            batches = iter(training(LARGER, size, threads=3, **options))
            next(batches), next(batches)
            if not (pid := os.fork()):
                signal.alarm(60)
                os._exit(digest(batches) != expected)
            found |= {os.waitpid(pid, 0)[1], int(digest(batches) != expected)}
        return list(found)

    assert in_new_process(exits) == [0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_script_that_ends_in_mid_pass_prints_nothing(kind):
    code = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent.parent)!r})
import cifarkit, batches
kind = cifarkit.Loader if {kind!r} == "numpy" else cifarkit.torch.Loader
passes = [iter(batches.training(batches.LARGER, 128, kind, threads=4)) for _ in range(20)]
first = [next(each) for each in passes]
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
