"""Decides whether native code is worth preparing, by timing torchvision on the first images.

Native code can lose time in two ways:

1. Preparing a segment takes as long as a hundred images or more. That time is wasted on transforms
   that are sampled or edited for each image.
2. A PIL image is converted to CHW and back. For a cheap transform of a large image, that costs
   more than the transform.

No decision here changes a result, so it does no harm that timings vary from run to run.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import torch

from cifarkit._speedup.core.self_check import checks_every_input
from cifarkit._speedup.native.images import InputKey, PilImage, example_of
from cifarkit._speedup.native.segment import Segment
from cifarkit._speedup.native.torch_generator import TorchGenerator

STILL_TIMING = "cifarkit times torchvision first, to see if native code is worth it"
NO_GAIN = "torchvision is about as fast on images of this size"

# Whether timings are ignored. `--check` runs native code from the first image, to compare it.
IS_IGNORED = checks_every_input()
TIMED_IMAGES = 16  # This many are timed for each decision.
MANY_SPANS = 8  # With more new spans than this, only some of their images are timed.
_HORIZON = 2000  # Preparing has to save its own cost within this many images.
# Rough costs in seconds, on the slow side. They decide whether and when to prepare.
_PREPARE_COST, _CALL_COST, _PIXEL_COPY_COST = 0.01, 8e-6, 0.8e-9


class _Account:
    """What preparing has cost this process.

    Attributes:
        debt: the seconds spent on preparing, less those that native images have saved since.
        timed_images: how many images have been timed, for all pipelines together.
        new_spans: how many spans have begun to be timed since the last preparation.
    """

    def __init__(self) -> None:
        self.debt, self.timed_images, self.new_spans = 0.0, 0, 0

    @contextmanager
    def charge(self) -> Iterator[None]:
        began = perf_counter()
        yield
        self.new_spans = 0
        self.debt = max(self.debt, 0) + perf_counter() - began


account = _Account()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(account, "debt", 0.0))


class Timings:
    """The times that torchvision takes for one span of transforms, on one kind of input.

    Attributes:
        recent: for each of the latest images, the seconds until each transform had finished.
        is_worth_preparing, cannot_gain: the two possible decisions.
    """

    def __init__(self) -> None:
        account.new_spans += 1
        self.recent: list[list[float]] = []
        self.is_worth_preparing = self.cannot_gain = False
        self._first_image, self._spent, self._could_have_saved = account.timed_images, 0.0, 0.0

    def is_undecided(self) -> bool:
        return not (self.is_worth_preparing or self.cannot_gain or IS_IGNORED)

    def record(self, seconds: list[float], image: Any, result: Any) -> None:
        account.timed_images += 1
        if len(self.recent) >= TIMED_IMAGES:
            self.recent = []
        self.recent.append(seconds)
        if len(self.recent) == TIMED_IMAGES:
            self._decide(image, result)

    def typical_seconds(self, length: int) -> float:
        """Returns torchvision's time for the first `length` transforms."""
        return trimmed_mean([seconds[:length][-1] for seconds in self.recent])

    def _decide(self, image: Any, result: Any) -> None:
        copied = sum(each.width * each.height for each in (image, result) if type(each) is PilImage)
        plain = trimmed_mean([seconds[-1] for seconds in self.recent])
        self._spent += TIMED_IMAGES * plain
        saving = plain - _CALL_COST - copied * _PIXEL_COPY_COST
        self._could_have_saved += TIMED_IMAGES * saving
        # The expected saving over `_HORIZON` images. It is less if only some go through this span.
        forecast = _HORIZON * self._could_have_saved / (account.timed_images - self._first_image)
        # A span must stay in use for a while first: longer if earlier segments have lost time.
        is_used_enough = self._could_have_saved > _PREPARE_COST / 2 + max(account.debt, 0)
        is_promising = forecast > 2 * _PREPARE_COST and is_used_enough
        is_cost_negligible = self._spent > 20 * (_PREPARE_COST + max(account.debt, 0))
        self.cannot_gain = saving < max(plain / 3, 2 * _PREPARE_COST / _HORIZON)
        self.is_worth_preparing = is_promising or is_cost_negligible


def seconds_saved(segment: Segment, key: InputKey, plain_seconds: float) -> float:
    """Times a segment on an example. Returns what it saves on an image, or 0 if that is little."""
    example, generator = example_of(key), TorchGenerator(torch.Generator().manual_seed(0))
    times = []
    for _ in range(TIMED_IMAGES):
        began = perf_counter()
        segment.apply(example, generator)
        times.append(perf_counter() - began)
    saved = plain_seconds - trimmed_mean(times)
    return saved if saved > 0.1 * plain_seconds else 0


def trimmed_mean(times: Sequence[float]) -> float:
    """Returns the mean without the slowest eighth, which was probably warm-up or interrupted."""
    kept = sorted(times)[: len(times) - len(times) // 8]
    return sum(kept) / len(kept)
