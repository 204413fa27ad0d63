"""Runs under torchrun. Saves what Fabric does with our dataset, and with an ordinary one."""

import json
import logging.handlers
from pathlib import Path

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

import cifarkit
from batches import DATASET, digest

fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
fabric.launch()


def run(data):
    loader = fabric.setup_dataloaders(DataLoader(data, 4, shuffle=True))
    batches = [*loader, *loader]
    return {"ids": torch.cat([ids for _, _, ids in batches]).tolist(), "bits": digest(batches)}


columns = *DATASET.arrays(), DATASET.ids.copy()
found = {
    "ordinary": run(TensorDataset(*map(torch.from_numpy, columns))),
    "ours": run(cifarkit.torch.AugmentedDataset(DATASET, with_ids=True)),
}

# Of these loaders, only the first has overlooked the process group.
logging.getLogger("cifarkit").addHandler(log := logging.handlers.BufferingHandler(9))
for loader in [
    cifarkit.Loader(DATASET, 4),
    cifarkit.Loader(DATASET, 4, world_size=1),
    cifarkit.Loader(DATASET, 4, rank=fabric.global_rank, world_size=2),
    cifarkit.torch.Loader(DATASET, 4),
]:
    list(loader), list(loader)
found["warnings"] = [record.getMessage() for record in log.buffer]
Path(f"rank-{fabric.global_rank}.json").write_text(json.dumps(found))
