"""FixMatch (arXiv 2001.07685) with a small network: python examples/fixmatch.py cifar10

It learns from a few labels, and from its own confident guesses for the rest of the images.
"""

import argparse

import torch
from torch.nn.functional import cross_entropy
from train_torch import accuracy, network

import cifarkit
from cifarkit import transforms as T

WEAK = [T.RandomHorizontalFlip(), T.RandomCrop(32, padding=4, padding_mode="reflect")]
STRONG = [*WEAK, T.Policy.fixmatch(), T.Cutout(16, fill=127, place="fixmatch")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["cifar10", "cifar100", "synthetic"])
    parser.add_argument("--labels-per-class", type=int, default=25)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--threshold", type=float, default=0.95, help="above 1, no guess counts")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    train, test = cifarkit.load(args.name)
    few = cifarkit.subsets.per_class(train, args.labels_per_class)
    options = {"normalize": "standard", "channels_last": True, "device": args.device}
    # With steps=, the short loader and the long one give the same number of full batches.
    labelled = cifarkit.torch.Loader(
        few, 32, shuffle=True, seed=0, steps=args.steps, augment=WEAK, **options
    )
    unlabelled = labelled.replace(
        dataset=train, batch_size=96, seed=1, augment=T.Views(WEAK, STRONG)
    )

    torch.manual_seed(0)
    model = network(len(train.classes)).to(args.device)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, args.steps)
    for (images, labels), ((weak, strong), _) in zip(labelled, unlabelled, strict=True):
        with torch.no_grad():
            confidence, guesses = model(weak).softmax(1).max(1)
        known, guessed = model(torch.cat([images, strong])).split([len(images), len(strong)])
        agreement = cross_entropy(guessed, guesses, reduction="none") * (
            confidence >= args.threshold
        )
        optimizer.zero_grad()
        (cross_entropy(known, labels) + agreement.mean()).backward()
        optimizer.step()
        rate.step()
    print(f"test accuracy {accuracy(model, cifarkit.torch.Loader(test, 128, **options)):.4f}")


if __name__ == "__main__":
    main()
