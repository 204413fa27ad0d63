"""Batches from torch's worker processes reach a real GPU intact, while their memory is reused."""

from contextlib import nullcontext

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("pin_memory", [True, False])
def test_pending_uploads_see_their_own_batches(method, pin_memory):
    from own_code import Noisy
    from unchanged import installed, seed_all

    results, iterators = [], []
    for context in (nullcontext, installed):
        with context():
            seed_all(0)
            options = {"multiprocessing_context": method, "pin_memory": pin_memory}
            loader = torch.utils.data.DataLoader(
                Noisy(4096), 64, True, num_workers=2, persistent_workers=True, **options
            )
            uploads = []
            for _ in range(2):
                torch.cuda._sleep(10**9)  # The uploads queue up behind this.
                for images, labels in loader:
                    assert images.is_pinned() == labels.is_pinned() == pin_memory
                    uploads += [each.cuda(non_blocking=True) for each in (images, labels)]
            results.append([each.cpu() for each in uploads])
            iterators.append(type(loader._iterator).__name__)
            del loader
    assert iterators == ["_MultiProcessingDataLoaderIter", "ProcessIterator"]
    assert all(plain.equal(ours) for plain, ours in zip(*results, strict=True))
