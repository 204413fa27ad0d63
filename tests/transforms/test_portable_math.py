import math
from statistics import NormalDist

import numpy as np
import pytest

from cifarkit._batches.transforms import portable_math

X = np.random.default_rng(0).uniform(-1, 1, 20_000)


def test_exp_and_log_are_accurate():
    np.testing.assert_allclose(portable_math.exp(X * 700), np.exp(X * 700), 1e-12)
    np.testing.assert_allclose(portable_math.log(np.exp(X * 40)), X * 40, 0, 1e-13)
    assert portable_math.exp(np.array([0, -1e20])).tolist() == [1, 0]


@pytest.mark.parametrize(("name", "reach"), [("sin", 15), ("cos", 15), ("tan", 1.56)])
def test_angles_are_within_the_last_bit_and_nearly_always_equal(name, reach):
    sin, cos = portable_math.sin_cos(X * reach)
    ours = {"sin": sin, "cos": cos, "tan": portable_math.tan(X * reach)}[name]
    expected = np.array([*map(getattr(math, name), X * reach)])
    np.testing.assert_array_max_ulp(ours, expected, 1)
    assert (ours == expected).mean() > 0.95


def test_rounding_is_pythons():
    assert portable_math.round_to_15_decimals(X).tolist() == [round(x, 15) for x in X.tolist()]


def test_no_normal_quantile_depends_on_a_librarys_last_bits():
    exact = np.array([*map(NormalDist().inv_cdf, (np.arange(2**16) + 0.5) / 2**16)])
    for error in (-1e-14, 1e-14):
        assert np.array_equal((exact * (1 + error)).astype("f4"), portable_math.normal_quantiles())
