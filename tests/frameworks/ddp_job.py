"""Trains and evaluates, alone or under torchrun, and saves what this rank saw."""

import os

import torch
from torch import distributed, nn

import cifarkit
from batches import DATASET, EVERYTHING

world_size = int(os.environ.get("WORLD_SIZE", "1"))
options = {"batch_size": 12 // world_size, "dtype": "float64", "layout": "flat", "with_ids": True}
# Before the process group exists, as with Lightning's `fit(model, loader)`.
training = cifarkit.torch.Loader(
    DATASET, shuffle=True, seed=0, augment=EVERYTHING, drop_last=True, **options
)

torch.manual_seed(0)
model = parallel = nn.Linear(3072, len(DATASET.classes)).double()
if world_size > 1:
    distributed.init_process_group("gloo")
    parallel = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.002)
for epoch in range(3):
    training.sampler.set_epoch(epoch)
    for images, labels, _ in training:
        optimizer.zero_grad()
        nn.functional.cross_entropy(parallel(images), labels).backward()
        optimizer.step()

totals, seen = torch.zeros(3, dtype=torch.float64), []
for images, labels, ids in cifarkit.torch.Loader(DATASET, pad_last=True, **options):
    scores = model(images).detach()
    loss = nn.functional.cross_entropy(scores, labels, reduction="sum")
    totals += torch.stack([loss, (scores.argmax(1) == labels).sum(), (labels >= 0).sum()])
    seen += ids[ids >= 0].tolist()
alone = len(cifarkit.torch.Loader(DATASET, 1, world_size=1))
if world_size > 1:
    distributed.all_reduce(totals)
    distributed.destroy_process_group()
result = {"weights": model.weight.detach(), "totals": totals, "seen": seen, "alone": alone}
torch.save(result, f"rank-{os.environ.get('RANK', 'none')}.pt")
