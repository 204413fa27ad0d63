import threading

import pytest

from cifarkit._core.system.threads import map_ahead
from processes import python


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_and_errors_come_in_order_and_the_read_ahead_is_bounded(threads):
    begun, got = [], []

    def work(item):
        begun.append(item)
        return item if item < 200 else [][item]

    results = map_ahead(work, range(1000), threads)
    for _ in range(200):
        got.append(next(results))
        assert max(begun) <= got[-1] + threads + 2
    assert got == list(range(200))
    with pytest.raises(IndexError):
        next(results)


def test_a_worker_can_close_the_iterator_as_the_garbage_collector_may():
    consumed, closed = threading.Event(), threading.Event()

    def work(item):
        if item == 3 and threading.get_ident() != threading.main_thread().ident:
            consumed.wait(60)
            results.close()
            closed.set()

    while True:  # Until a worker, and not this thread, has got that item.
        results = map_ahead(work, range(4), 2)
        consumed.clear()
        next(results)
        consumed.set()
        if closed.wait(1):
            break
    assert list(results) == []


def test_it_goes_on_after_the_main_thread_has_returned():
    code = """
import threading
from cifarkit._core.system.threads import map_ahead
def train():
    threading.main_thread().join()
    print(sum(map_ahead(abs, range(10), 2)))
threading.Thread(target=train).start()
"""
    assert python("-c", code) == "45\n"


def test_calls_finish_before_python_exits_even_if_their_thread_has_not_begun():
    code = """
import sys, time
from cifarkit._core.system.threads import Background
sys.setswitchinterval(100)
(thread := Background()).submit(lambda: time.sleep(0.2) or print("done", flush=True))
"""
    assert python("-c", code) == "done\n"
