import importlib.util

import pytest

if not all(map(importlib.util.find_spec, ("torchvision", "cifarkit._batches.kernels._native"))):
    collect_ignore = [
        "test_pipelines.py",
        "test_hazards.py",
        "test_self_checks.py",
        "test_payoff.py",
        "test_contract.py",
        "test_data.py",
    ]


@pytest.fixture(autouse=True)
def native_at_once(monkeypatch):
    """Each test starts with empty caches, and its pipelines are native from their first image."""
    if importlib.util.find_spec("torchvision"):
        from cifarkit._speedup.pipelines import cache, payoff

        monkeypatch.setattr(payoff, "IS_IGNORED", True)
        monkeypatch.setattr(payoff.account, "debt", 0.0)
        cache.clear()
