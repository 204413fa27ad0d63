"""The real thresholds, on a clock that the body winds."""

import math

import pytest

from cifarkit._fetching.download import speed
from cifarkit._fetching.download.errors import PostponedError, StallError

SIZE = 170_000_000


@pytest.fixture
def outcome(monkeypatch):
    def run(rate, rival=0, quick=0, timeout=20):
        """How and when a download ends whose first bytes come at once, and the rest at `rate`."""
        clock = [0]
        monkeypatch.setattr(speed, "monotonic", lambda: clock[0])

        def body():
            yield range(quick)
            for _ in range(quick, SIZE, rate):
                clock[0] += 1
                yield range(rate)

        try:
            for _ in speed.SpeedMonitor(rival, timeout).watch(body(), SIZE, "here"):
                pass
        except (PostponedError, StallError) as error:
            return type(error), clock[0]
        return None, clock[0]

    return run


@pytest.mark.parametrize("quick", [0, SIZE // 2])
def test_a_slow_origin_is_postponed_after_20_seconds(outcome, quick):
    assert outcome(80_000, quick=quick) == (PostponedError, 20)


def test_a_slow_download_continues_if_no_source_is_better(outcome):
    assert outcome(80_000, rival=math.inf) == outcome(80_000, rival=2200) == (None, 2125)
    assert outcome(80_000, rival=2000) == (PostponedError, 20)


def test_a_fast_enough_or_nearly_finished_download_is_not_postponed(outcome):
    assert outcome(500_000) == (None, 340)
    assert outcome(80_000, quick=SIZE - 3_200_000) == (None, 40)


def test_a_trickle_counts_as_a_stall_even_on_the_only_source(outcome):
    assert outcome(900, rival=math.inf) == (StallError, 20)


def test_a_longer_time_out_delays_a_stall_but_not_the_switch_from_a_slow_source(outcome):
    assert outcome(100, rival=math.inf, timeout=60) == (StallError, 60)
    assert outcome(80_000, timeout=600) == (PostponedError, 20)
