"""Compares `np.clip` of Python numbers with the original."""

import random

import numpy as np

from cifarkit._speedup.core.stats import stats
from unchanged import installed

ODD = [None, True, 2.5, -0.0, float("nan"), "3", [1, 40], np.uint8(7), np.array(3), np.int32(-2)]
ODD += [sign * 2**bits + step for sign in (1, -1) for bits in (31, 63, 64) for step in (-1, 0)]


def outcome(seed):
    rng = random.Random(seed)
    numbers = [rng.randint(-9, 20), rng.randint(-3, 3), rng.randint(-1, 15)]
    numbers = [
        rng.choice([*[each] * 6, each / 2, -float(each), rng.choice(ODD)]) for each in numbers
    ]
    options = [{"out": np.zeros((), int)}, {"out": None}, {"dtype": float}, {"unknown": 1}]
    keywords = rng.choice([*[{}] * 12, *options])
    try:
        result = np.clip(*numbers, **keywords)
    except Exception as error:
        return type(error)
    return type(result), repr(result), repr(keywords), repr(np.round(seed, -1))


def test_clip_gives_the_same_values_types_and_exceptions():
    expected, clip, before = list(map(outcome, range(3000))), np.clip, stats.snapshot()
    with installed():
        assert list(map(outcome, range(3000))) == expected
        assert np.clip is clip
    counts = stats.snapshot() - before
    assert {key.names for key in counts} == {("numpy.clip",)}
    assert sum(count for key, count in counts.items() if not key.reason) > 1000
