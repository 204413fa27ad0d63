"""Frameworks that wrap or subclass a stock DataLoader give the same losses with cifarkit."""

import json
from pathlib import Path

import pytest

from processes import needs, python, torchrun

JOB = Path(__file__).with_name("unchanged_job.py")
pytestmark = needs("torchvision", "cifarkit._batches.kernels._native")


def has_threads_and_same_losses(rank=0):
    plain, ours, makers = json.loads(Path(f"rank-{rank}.json").read_text())
    assert ours == plain
    assert all(len(set(losses)) > 3 for losses in plain)
    return "the kernel, on threads" in makers


@pytest.mark.parametrize(
    "framework",
    [pytest.param(x, marks=needs(x)) for x in ("lightning", "accelerate", "opacus", "torchdata")],
)
def test_a_framework_gives_the_same_losses(framework):
    python(JOB, framework)
    # StatefulDataLoader has iterators of its own.
    assert has_threads_and_same_losses() == (framework != "torchdata")


def test_each_rank_under_torchrun_gives_the_same_losses():
    torchrun(JOB, 2)
    assert has_threads_and_same_losses(0)
    assert has_threads_and_same_losses(1)
