"""With no workers and the user's code, batches are stacked into memory that is reused."""

import os
import platform
import random
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
from torch.utils.data import DataLoader

from cifarkit._speedup.dataloader import collate, page_faults
from own_code import seen
from unchanged import installed

ODD_SAMPLES = [
    lambda image: image.double(),
    lambda image: image.requires_grad_(),
    lambda image: image[:, 1:],
    lambda image: image.permute(1, 2, 0).contiguous().permute(2, 0, 1),
    lambda image: image.numpy(),
]


@pytest.fixture(autouse=True)
def malloc_reuses_no_batch(monkeypatch):
    """So these batches take the way that those of over 32 MB do."""
    monkeypatch.setattr(page_faults, "keep_freed_memory", lambda size: False)


class Large:
    def __init__(self, odd_share):
        self.odd_share = odd_share

    def __len__(self):
        return 81

    def __getitem__(self, index):
        image = torch.rand(3, 200, 224)
        is_odd = random.random() < self.odd_share
        return random.choice(ODD_SAMPLES)(image) if is_odd else image, index


@pytest.mark.parametrize("seed", range(4))
def test_batches_equal_torchs_whatever_the_script_does_with_them(seed):
    def script():
        torch.manual_seed(seed), random.seed(seed)
        iterator, found, kept = iter(DataLoader(Large(0.1), 2)), [], []
        for _ in range(41):
            try:
                images = next(iterator)[0]
            except (RuntimeError, TypeError) as error:
                found.append(type(error))
                continue
            found.append((seen(images.clone()), images.stride()))
            images = images.detach()
            uses = [
                lambda x: kept.append(x[1:]),
                lambda x: kept.append(x.numpy()),
                lambda x: kept.append(x.untyped_storage()),
                lambda x: x.resize_(x.numel() + 1),
                lambda x: x.share_memory_(),
                *[torch.Tensor.zero_] * 5,
            ]
            random.choice(uses)(images)
        storages = [each for each in kept if isinstance(each, torch.UntypedStorage)]
        sums = [float(each.sum()) for each in kept if not isinstance(each, torch.UntypedStorage)]
        return found, sums, [torch.ByteTensor(each).sum().item() for each in storages]

    results = []
    for context in (nullcontext, installed):
        with context():
            results.append(script())
    assert results[0] == results[1]


@pytest.mark.skipif(not collate._passes_self_check(), reason="needs a newer torch")
def test_two_storages_serve_an_epoch():
    with installed():
        iterator = iter(DataLoader(Large(0), 2, drop_last=True))
        addresses = {images.data_ptr() for images, _ in iterator}
    assert len(addresses) == len(iterator._dataset_fetcher.collate_fn._storages) == 2


PAGE_FAULTS = """
import resource, sys, torch, torchvision, cifarkit.compat
cifarkit.compat.install()

class Large:
    def __len__(self):
        return 8 * 16

    def __getitem__(self, index):
        return torch.ones(3, 224, 224), resource.getrusage(resource.RUSAGE_SELF).ru_minflt

loader = torch.utils.data.DataLoader(Large(), 16, num_workers=int(sys.argv[1]))
faults = torch.stack([counts for _, counts in loader])
print(int((faults[:, -1] - faults[:, 0])[4:].min()))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes only glibc's malloc")
@pytest.mark.skipif(not collate._passes_self_check(), reason="needs a newer torch")
@pytest.mark.parametrize("workers", [0, 1])
def test_samples_reuse_memory_unless_the_user_has_tuned_malloc(workers):
    def page_faults_for_a_batch(**variables):
        command = [sys.executable, "-c", PAGE_FAULTS, str(workers)]
        return int(subprocess.check_output(command, env=os.environ | variables))

    pages_of_a_sample = 3 * 224 * 224 * 4 // os.sysconf("SC_PAGESIZE")
    assert page_faults_for_a_batch() < pages_of_a_sample
    assert page_faults_for_a_batch(MALLOC_MMAP_THRESHOLD_="131072") > 10 * pages_of_a_sample
