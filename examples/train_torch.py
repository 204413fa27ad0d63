"""A small convolutional network in PyTorch: python examples/train_torch.py cifar10"""

import argparse

import torch
from torch import nn

import cifarkit


def network(classes: int) -> nn.Module:
    layers = []
    for before, after in [(3, 32), (32, 64), (64, 128)]:
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        layers += [convolution, nn.MaxPool2d(2), nn.BatchNorm2d(after), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 4 * 4, classes))
    return model.to(memory_format=torch.channels_last)


def fit(model: nn.Module, batches: cifarkit.torch.Loader, epochs: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, epochs * len(batches))
    model.train()
    for _ in range(epochs):
        for images, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            rate.step()


@torch.no_grad()
def accuracy(model: nn.Module, batches: cifarkit.torch.Loader) -> float:
    model.eval()
    right = sum((model(images).argmax(1) == labels).sum() for images, labels in batches)
    return int(right) / len(batches.dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["cifar10", "cifar100", "synthetic"])
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    train, test = cifarkit.load(args.name)
    options = {"normalize": "standard", "channels_last": True, "device": args.device}
    augment = cifarkit.Augment(shift=4, flip=True)
    training = cifarkit.torch.Loader(train, 128, shuffle=True, seed=0, augment=augment, **options)
    testing = cifarkit.torch.Loader(test, 128, **options)

    torch.manual_seed(0)
    model = network(len(train.classes)).to(args.device)
    fit(model, training, args.epochs)
    print(f"test accuracy {accuracy(model, testing):.4f}")


if __name__ == "__main__":
    main()
