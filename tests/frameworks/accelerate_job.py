"""Runs under torchrun. Saves what Accelerate does with our dataset, and with an ordinary one."""

import json
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, TensorDataset

import cifarkit
from batches import DATASET, digest
from cifarkit import transforms as T

accelerator = Accelerator(cpu=True)


def run(data):
    torch.manual_seed(0)
    model = torch.nn.Linear(3072, 3)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    loader = DataLoader(data, 4, shuffle=True, generator=torch.Generator().manual_seed(0))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 2 * len(loader))
    model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)
    rates, gathered = [], []
    for _ in range(2):
        for images, labels, ids in loader:
            optimizer.zero_grad()
            accelerator.backward(torch.nn.functional.cross_entropy(model(images), labels))
            optimizer.step()
            schedule.step()
            rates += schedule.get_last_lr()
            gathered += accelerator.gather_for_metrics(ids).tolist()
    rest = accelerator.skip_first_batches(accelerator.prepare(DataLoader(data, 4)), 3)
    return {
        "rates": rates,
        "gathered": gathered,
        "rest": [ids.tolist() for _, _, ids in rest],
        "weights": digest([[accelerator.unwrap_model(model).weight.detach()]]),
    }


def ours(**options):
    return cifarkit.torch.AugmentedDataset(DATASET, layout="flat", with_ids=True, **options)


columns = *DATASET.arrays("flat"), DATASET.ids.copy()
found = {
    "ordinary": run(TensorDataset(*map(torch.from_numpy, columns))),
    "plain": run(ours()),
    "augmented": run(ours(augment=T.TrivialAugmentWide())),
}
Path(f"rank-{accelerator.process_index}.json").write_text(json.dumps(found))
accelerator.end_training()
