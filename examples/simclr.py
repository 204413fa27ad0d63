"""SimCLR (arXiv 2002.05709) with a small network: python examples/simclr.py cifar10

It trains with no labels, and scores the features by their nearest neighbours.
"""

import argparse

import torch
from torch import nn
from torch.nn import functional
from train_torch import network

import cifarkit
from cifarkit import transforms as T

VIEW = [
    T.RandomResizedCrop(32, scale=(0.2, 1.0)),
    T.RandomHorizontalFlip(),
    T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
    T.RandomGrayscale(p=0.2),
]


def contrastive_loss(projections: torch.Tensor, temperature: float = 0.2) -> torch.Tensor:
    """Asks each view to pick out its twin, which is half of the batch away."""
    unit = functional.normalize(projections)
    scores = (unit @ unit.T / temperature).fill_diagonal_(-torch.inf)
    twins = torch.arange(len(unit), device=unit.device).roll(len(unit) // 2)
    return functional.cross_entropy(scores, twins)


@torch.no_grad()
def neighbour_accuracy(encoder: nn.Module, *loaders: cifarkit.torch.Loader) -> float:
    """Gives each row of the second loader the commonest label of its 20 nearest in the first."""
    encoder.eval()
    known, unknown = ([(functional.normalize(encoder(x)), y) for x, y in each] for each in loaders)
    features, labels = map(torch.cat, zip(*known, strict=True))
    right = [labels[(x @ features.T).topk(20).indices].mode().values == y for x, y in unknown]
    return float(torch.cat(right).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["cifar10", "cifar100", "synthetic"])
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    train, test = cifarkit.load(args.name)
    options = {"normalize": "standard", "channels_last": True, "device": args.device}
    plain = [cifarkit.torch.Loader(split, 128, **options) for split in (train, test)]
    pairs = plain[0].replace(shuffle=True, seed=0, steps=args.steps, augment=T.Views(VIEW, VIEW))

    torch.manual_seed(0)
    encoder = network(256)
    model = nn.Sequential(encoder, nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 64))
    model.to(args.device)
    print(f"untrained {neighbour_accuracy(encoder, *plain):.4f}")

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, args.steps)
    model.train()
    for views, _ in pairs:
        optimizer.zero_grad()
        contrastive_loss(model(torch.cat(views))).backward()
        optimizer.step()
        rate.step()
    print(f"test accuracy {neighbour_accuracy(encoder, *plain):.4f}")


if __name__ == "__main__":
    main()
