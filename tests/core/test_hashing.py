from cifarkit._core import hashing


def splitmix(state):
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def test_words_equal_the_scheme_in_plain_integers():
    golden, fields, state = 0x9E3779B97F4A7C15, (2**64 - 1, 7, 1), 0
    for field in fields:
        state = splitmix(((state ^ field) + golden) % 2**64)
    expected = [splitmix((state + (row + 1) * golden) % 2**64) for row in range(50)]
    assert hashing.words(50, *fields).tolist() == expected
    assert hashing.below(9, 50, *fields).tolist() == [(w >> 32) * 9 >> 32 for w in expected]
