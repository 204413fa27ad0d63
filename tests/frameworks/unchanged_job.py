"""Trains briefly in a framework, without and with cifarkit. Writes losses, and batches' makers."""

import json
import os
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

from cifarkit._speedup.core.stats import LoaderKey, stats
from cifarkit._speedup.pipelines import payoff
from random_loaders import cifar
from unchanged import installed, seed_all


def new_model():
    model = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(3072, 10))
    return model, torch.optim.SGD(model.parameters(), 0.01)


def train(model, optimizer, batches):
    losses = []
    for images, labels in batches:
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(images), labels)).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def with_lightning(**options):
    import lightning

    (model, optimizer), losses = new_model(), []

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            losses.append((loss := nn.functional.cross_entropy(model(batch[0]), batch[1])).item())
            return loss

        def validation_step(self, batch):
            self.training_step(batch)

        def configure_optimizers(self):
            return optimizer

    trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", barebones=True)
    loaders = (DataLoader(cifar(), 8, shuffle, **options) for shuffle in (True, False))
    trainer.fit(Module(), *loaders)
    return losses


def with_accelerate(**options):
    import accelerate

    accelerator = accelerate.Accelerator(cpu=True)
    *trained, loader = accelerator.prepare(*new_model(), DataLoader(cifar(), 8, True, **options))
    return train(*trained, loader) + train(*trained, accelerator.skip_first_batches(loader, 2))


def with_opacus(**options):
    import opacus

    losses = []
    for is_poisson in (True, False):
        (model, optimizer), loader = new_model(), DataLoader(cifar(), 8, True, **options)
        private = opacus.PrivacyEngine().make_private(
            **{"module": model, "optimizer": optimizer, "data_loader": loader},
            **{"noise_multiplier": 1, "max_grad_norm": 1, "poisson_sampling": is_poisson},
        )
        losses += train(*private)
    return losses


def with_torchdata(**options):
    from torchdata.stateful_dataloader import StatefulDataLoader

    first, second = (StatefulDataLoader(cifar(), 8, True, **options) for _ in "ab")
    losses = train(*(trained := new_model()), [next(iter(first))])
    second.load_state_dict(first.state_dict())
    return losses + train(*trained, second)


def with_torchrun(**options):
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo")
    (model, optimizer), dataset, losses = new_model(), cifar(), []
    model = nn.parallel.DistributedDataParallel(model)
    loader = DataLoader(dataset, 8, sampler=DistributedSampler(dataset), **options)
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        losses += train(model, optimizer, loader)
    return losses


def losses_in(framework):
    seed_all(0)
    ways = {}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}
    return [globals()[f"with_{framework}"](**options) for options in ways]


if __name__ == "__main__":
    framework, payoff.IS_IGNORED = sys.argv[1] if sys.argv[1:] else "torchrun", True
    plain = losses_in(framework)
    with installed():
        ours = losses_in(framework)
    makers = sorted({key.maker for key in stats.snapshot(LoaderKey)})
    Path(f"rank-{os.environ.get('RANK', 0)}.json").write_text(json.dumps([plain, ours, makers]))
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
