"""Runs under torchrun. Saves what Fabric does with our dataset, and with an ordinary one."""

import json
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
Path(f"rank-{fabric.global_rank}.json").write_text(json.dumps(found))
