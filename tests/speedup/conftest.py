import importlib.util
from collections import Counter

import pytest

if not all(map(importlib.util.find_spec, ("torchvision", "cifarkit._batches.kernels._native"))):
    collect_ignore = ["test_pipelines.py", "test_hazards.py", "test_trials.py", "test_data.py"]


@pytest.fixture(autouse=True)
def with_no_patience_used(monkeypatch):
    """Each test's pipelines are native from their first image, whatever came before."""
    if importlib.util.find_spec("torchvision"):
        monkeypatch.setattr("cifarkit._speedup.plan._tries", Counter())
        monkeypatch.setattr("cifarkit._speedup.stats.tally._slots", {})
