"""With `pin_memory=True`, the kernel writes a stock DataLoader's batches into pinned memory."""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")

from cifarkit._speedup.core.stats import LoaderKey, stats  # noqa: E402
from cifarkit._speedup.dataloader.patches import KERNEL, THREADS  # noqa: E402
from cifarkit._speedup.pipelines import payoff  # noqa: E402
from random_loaders import cifar, loader_of, step  # noqa: E402
from unchanged import installed, seed_all  # noqa: E402

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded"),
    pytest.mark.parametrize("workers", [0, 2]),
]


@pytest.fixture(autouse=True)
def native_at_once(monkeypatch):
    monkeypatch.setattr(payoff, "IS_IGNORED", True)


def compare(run, workers):
    seed_all(0)
    expected, before = run(), stats.snapshot(LoaderKey)
    seed_all(0)
    with installed():
        assert run() == expected
    makers = {key.maker for key in stats.snapshot(LoaderKey) - before}
    assert (THREADS if workers else KERNEL) in makers


def test_batches_are_pinned_and_equal_a_plain_runs(workers):
    order = [*range(100), -1, *range(20), 100, *range(30)]  # torch makes two of these batches.

    def run():
        options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": True}
        loader, seen = loader_of(cifar(100), 16, sampler=order, **options), []
        for is_inference in (False, True):
            with torch.inference_mode(is_inference):
                batches = iter(loader)
                for batch, outcome in (step(batches) for _ in range(11)):
                    assert all(each.is_pinned() for each in batch or ())
                    seen.append(outcome)
        return seen

    compare(run, workers)


def test_memory_is_not_reused_while_a_copy_from_it_is_pending(workers):
    def run():
        loader = loader_of(cifar(2000), 32, shuffle=True, num_workers=workers, pin_memory=True)
        on_gpu = torch.empty(2000, 3, 32, 32, device="cuda")
        for number, (images, _) in enumerate(loader):
            torch.cuda._sleep(10**7)  # The copies queue up behind this.
            on_gpu[32 * number :][:32].copy_(images, non_blocking=True)
        return on_gpu.cpu().numpy().tobytes()

    compare(run, workers)
