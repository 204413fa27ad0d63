import numpy as np

from cifarkit._core import hashing


def splitmix(state):
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def test_words_equal_the_scheme_in_plain_integers():
    golden, fields, state = 0x9E3779B97F4A7C15, (2**64 - 1, 7, 1), 0
    for field in fields:
        state = splitmix(((state ^ field) + golden) % 2**64)
    expected = [splitmix((state + (k + 1) * golden) % 2**64) for k in range(50)]
    assert hashing.words(50, *fields).tolist() == expected
    assert hashing.below(9, 50, *fields).tolist() == [(w >> 32) * 9 >> 32 for w in expected]
    assert hashing.words(np.array([7, 0, 7]), *fields).tolist() == [expected[k] for k in (7, 0, 7)]


def test_a_permutation_is_the_order_of_the_words(monkeypatch):
    for count in (0, 1, 2, 255, 256, 257, 50_000):
        assert np.array_equal(hashing.permutation(count, 3), np.argsort(hashing.words(count, 3)))
    monkeypatch.setattr(hashing, "words", lambda *_: np.array([2**40, 67, 65], np.uint64))
    assert hashing.permutation(3).tolist() == [2, 1, 0]  # They differ only in the lowest bits.
