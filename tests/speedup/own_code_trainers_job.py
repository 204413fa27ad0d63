"""Trains on a dataset of the user's with each library, and prints the losses and the iterators."""

import accelerate
import lightning
import opacus
import torch
import torchvision  # noqa: F401
from torch import nn
from torch.utils.data import DataLoader, dataloader
from torchdata.stateful_dataloader import StatefulDataLoader

from own_code import Noisy

OPTIONS = {"shuffle": True, "num_workers": 2, "multiprocessing_context": "fork"}
iterators, torch_next = [], dataloader._BaseDataLoaderIter.__next__


def watched_next(iterator):
    iterators[-1] = type(iterator).__name__
    return torch_next(iterator)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.losses = nn.Sequential(nn.Flatten(), nn.Linear(1440, 96)), []

    def training_step(self, batch):
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.net.parameters(), 0.001)


def train(model, optimizer, loader):
    for _ in range(2):
        for batch in loader:
            optimizer.zero_grad()
            model.training_step(batch).backward()
            optimizer.step()


def with_lightning(model, loader):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=2, enable_model_summary=False, **quiet
    )
    trainer.fit(model, loader)


def with_accelerate(model, loader):
    train(model, *accelerate.Accelerator(cpu=True).prepare(model.configure_optimizers(), loader))


def with_opacus(model, loader):
    model.net, optimizer, loader = opacus.PrivacyEngine().make_private(
        module=model.net,
        optimizer=model.configure_optimizers(),
        data_loader=loader,
        noise_multiplier=1,
        max_grad_norm=1,
    )
    train(model, optimizer, loader)


def with_resuming(model, loader):
    first, second = (StatefulDataLoader(loader.dataset, 8, **OPTIONS) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    train(model, model.configure_optimizers(), second)


dataloader._BaseDataLoaderIter.__next__ = watched_next
for way in (with_lightning, with_accelerate, with_opacus, with_resuming):
    torch.manual_seed(0)
    iterators.append("")
    way(model := Model(), DataLoader(Noisy(), 8, **OPTIONS))
    assert len(model.losses) > 20
    print(model.losses, torch.rand(1).item())
print(*iterators)
