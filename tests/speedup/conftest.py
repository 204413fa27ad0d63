import importlib.util
from collections import Counter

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
def with_no_patience_used(monkeypatch):
    """Each test's pipelines are native from their first image, whatever came before."""
    if importlib.util.find_spec("torchvision"):
        monkeypatch.setattr("cifarkit._speedup.plan._tries", Counter())
        monkeypatch.setattr("cifarkit._speedup.stats.tally._slots", {})
