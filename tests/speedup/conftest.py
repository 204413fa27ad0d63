import importlib.util

import pytest

NEEDED = "torchvision", "cifarkit._batches.kernels._native"


class SkippedModule(pytest.File):
    def collect(self):
        pytest.skip(f"{self.path.name} needs {' and '.join(NEEDED)}")


def pytest_pycollect_makemodule(module_path, parent):
    """Reports a module that cannot be imported here as skipped. The command's tests always run."""
    if module_path.name != "test_command.py" and not all(map(importlib.util.find_spec, NEEDED)):
        return SkippedModule.from_parent(parent, path=module_path)
    return None


@pytest.fixture(autouse=True)
def native_at_once(monkeypatch):
    """Each test starts with empty caches, and its pipelines are native from their first image."""
    if all(map(importlib.util.find_spec, NEEDED)):
        from cifarkit._batches.kernels import _native
        from cifarkit._speedup.pipelines import cache, payoff

        monkeypatch.setattr(payoff, "IS_IGNORED", True)
        monkeypatch.setattr(payoff.account, "debt", 0.0)
        monkeypatch.setattr(payoff.account, "new_spans", 0)
        cache.clear()
        _native.skip_nothing()
