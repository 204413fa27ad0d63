"""Draws the manual's figure: python tools/draw_transforms.py docs/transforms.png"""

import sys
from pathlib import Path

import cifarkit
from cifarkit import transforms as T
from cifarkit._cli.recipes import draw_examples
from cifarkit._core import grid

TRANSFORMS = [
    T.Compose([]),
    *(T.RandomCrop(32, padding=4), T.CenterCrop(20), T.Pad(16, padding_mode="edge")),
    *(T.Resize(64, "bicubic"), T.RandomResizedCrop(32), T.RandomHorizontalFlip()),
    *(T.RandomVerticalFlip(), T.RandomRotation(30), T.RandomAffine(0, shear=30)),
    *(T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomGrayscale(0.5), T.RandomSolarize(128)),
    *(T.RandomPosterize(2), T.RandomInvert(), T.RandomAutocontrast(), T.RandomEqualize()),
    *(T.RandomAdjustSharpness(4), T.GaussianBlur(5), T.AutoAugment("cifar10"), T.RandAugment()),
    *(T.TrivialAugmentWide(), T.AugMix(), T.Policy.fixmatch(), T.Cutout(16)),
    *(T.RandomErasing(1, value="random"), T.MixUp(), T.CutMix()),
]


def main(path: str) -> None:
    examples = cifarkit.load("synthetic", cache=False).train.select([0, 3])
    captions = ["unchanged", *map(repr, TRANSFORMS[1:])]
    drawn = (draw_examples(examples, transform, seed=2, draws=4)[0][1:] for transform in TRANSFORMS)
    title = "One image of the synthetic set in four epochs, under each transform"
    Path(path).write_bytes(grid.draw_png(title, [*map(grid.Card, captions, drawn)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
