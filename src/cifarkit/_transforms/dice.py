"""Random draws for many samples at once, each a pure function of the sample and of its use."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cifarkit._core import hashing
from cifarkit._core.hashing import Purpose, Words
from cifarkit._core.rows import Ints, Mask
from cifarkit._transforms import portable_math
from cifarkit._transforms.instructions import Reals


class Samples(NamedTuple):
    """Some of the images of one epoch."""

    seed: int
    epoch: int
    rows: Ints  # Each one's position in the dataset.
    places: Ints  # Each one's place in the epoch's order, counted over all ranks.
    passes: Words | None = None  # With `steps=`, the number of each one's pass over the rows.


class Dice:
    """Draws one step's parameters. Each call is the next parameter, with a value for each sample.

    So a step must make the same calls whatever its samples are. Where that number varies, as in
    rejection sampling, each round takes a `part` of its own.
    """

    def __init__(self, samples: Samples, path: tuple[int, ...]) -> None:
        self.samples, self._path, self._calls = samples, path, 0

    def __len__(self) -> int:
        return len(self.samples.places)

    def part(self, number: int, lines: Ints | None = None) -> "Dice":
        """Returns independent dice for a part of the step, and for all its samples or for some."""
        samples = self.samples
        if lines is not None:
            seed, epoch, rows, places, passes = samples
            passes = None if passes is None else passes[lines]
            samples = Samples(seed, epoch, rows[lines], places[lines], passes)
        return Dice(samples, (*self._path, number))

    def words(self) -> Words:
        seed, epoch, _, places, _ = self.samples
        return hashing.words(places, seed, epoch, Purpose.TRANSFORM, *self._next()._path)

    def below(self, limit: int | Ints) -> Ints:
        """Returns one of 0 to `limit` - 1."""
        return hashing.scaled(self.words(), limit)

    def seeds(self) -> Ints:
        """Returns whole numbers of 53 bits, which an instruction holds exactly."""
        return (self.words() >> np.uint64(11)).view(np.int64)

    def unit(self) -> Reals:
        """Returns a number from 0 up to, but not including, 1."""
        return np.multiply(self.seeds(), 2.0**-53)

    def chance(self, p: float | Reals) -> Mask:
        return self.unit() < p

    def uniform(self, low: float, high: float) -> Reals:
        """Returns a number between the two, rounded to float32 as torchvision's are."""
        return (self.unit() * (high - low) + low).astype(np.float32).astype(np.float64)

    def log_uniform(self, low: float, high: float) -> Reals:
        return portable_math.exp(self.uniform(*_logs(low, high)))

    def normal(self) -> Reals:
        return portable_math.normal_quantiles()[self.below(2**16)].astype(np.float64)

    def dirichlet(self, alpha: float, count: int) -> Reals:
        """Returns `count` rows of shares that add up to 1. With two, each is Beta(alpha, alpha)."""
        dice = self._next()
        logs = np.array([dice.part(k)._log_gamma(alpha) for k in range(count)])
        weights = portable_math.exp(logs - logs.max(axis=0))
        shares: Reals = weights / sum(weights)  # Python's sum has a fixed order, and NumPy's none.
        return shares

    def _next(self) -> "Dice":
        """Returns the next call's own part. Counting down keeps it apart from the step's parts."""
        self._calls += 1
        return self.part(hashing.MAX_FIELD - self._calls)

    def _log_gamma(self, alpha: float) -> Reals:
        """Returns the logarithm of a Gamma(alpha) draw, by Marsaglia and Tsang's method.

        For a small alpha, the draws themselves could all round to 0.
        """
        log, d = portable_math.log, alpha + 2 / 3
        logs = log(1 - self.unit()) / alpha  # This turns Gamma(alpha + 1) into Gamma(alpha).
        waiting, attempt = np.arange(len(self)), 0
        while len(waiting):
            dice = self.part(attempt, waiting)
            x = dice.normal()
            root = np.maximum(1 + x / np.sqrt(9 * d), 1e-50)
            log_cube = 3 * log(root)
            accepted = log(1 - dice.unit()) < x * x / 2 + d * (1 - root * root * root + log_cube)
            logs[waiting[accepted]] += log_cube[accepted]
            waiting, attempt = waiting[~accepted], attempt + 1
        return logs


@lru_cache(64)
def _logs(*numbers: float) -> list[float]:
    return portable_math.log(numbers).tolist()
