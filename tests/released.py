"""The settings behind the examples that commit 495462c stored. Add to them, and change none."""

import numpy as np

import cifarkit
from cifarkit import Augment, samplers
from cifarkit import transforms as T
from cifarkit.transforms import Operation


def speckled(image, rng):
    return image ^ rng.integers(0, 8, image.shape, np.uint8)


def halved(image, rng):
    return image[rng.integers(2) :: 2, ::2]


_OWN_POLICY = T.Policy(
    [
        Operation("Rotate", -10, 100, signed=True, whole=True, interpolation=("bicubic", 0)),
        [Operation("Cutout", 2, 20, fill=(9, 8, 7)), Operation("Invert", p=0.4)],
        [Operation("TranslateX", [0.1, 0.3], relative=True, signed=True, whole=True)],
        [
            Operation("AddThenSolarize", -90, 90),
            Operation("SolarizeAdd", 50),
            Operation("Color", 2),
        ],
        Operation("TranslateY", 1.5, 9, signed=True, p=0.7),
        Operation("Contrast", 1.2, 1.8, signed=True),
    ],
    3,
    level=[0.2, 0.5, 0.9],
    level_std=0.3,
    interpolation=["nearest", "bilinear"],
    fill=77,
)
_FIXED_POLICY = T.Policy([Operation("Cutout", [4, 9], p=0.8), Operation("Rotate", [45, 90])], 2)

# Each of these is pinned as a pipeline of its own.
PIPELINES = {
    "flips": [T.RandomHorizontalFlip(0.3), T.RandomVerticalFlip()],
    "pad": T.Pad((1, 2, 3, 4), (5, 6, 7)),
    "crop": T.RandomCrop((30, 20), (1, 5), padding_mode="edge"),
    "crop with no room": T.RandomCrop(32),
    "crop that pads twice": T.RandomCrop((50, 30), 3, True, padding_mode="reflect"),
    "centre": T.CenterCrop((41, 9)),
    "resize": [T.Resize(32), T.Resize((20, 45), "bicubic"), T.Resize(9, "nearest", 15)],
    "resized crop": T.RandomResizedCrop((24, 40)),
    "resized crop that fails": T.RandomResizedCrop(32, (0.7, 1.3), (1.5, 3), "bicubic"),
    "rotation": T.RandomRotation(700, "bilinear", center=(3, 20.5), fill=9),
    "affine": T.RandomAffine(200, (0.2, 0.1), (0.5, 2), (-30, 9, 5, 40), "bicubic"),
    "plain affine": T.RandomAffine(5),
    "jitter": T.ColorJitter(0.9, 0.5, (1, 3), 0.5),
    "some jitter": [T.ColorJitter(contrast=0.5, hue=(-0.3, -0.1)), T.ColorJitter()],
    "tones": [T.RandomSolarize(99.5), T.RandomPosterize(3), T.RandomInvert(0.2)],
    "histograms": [T.RandomAutocontrast(), T.RandomEqualize(), T.RandomGrayscale(0.4)],
    "sharpness": [T.RandomAdjustSharpness(3), T.GaussianBlur((3, 7), (0.05, 3))],
    **{f"auto, {name}": T.AutoAugment(name, "bilinear") for name in T.AutoAugmentPolicy},
    "rand": [T.CenterCrop((19, 45)), T.RandAugment(3, 14, fill=(1, 2, 3))],
    "trivial": T.TrivialAugmentWide(17, "bicubic"),
    "augmix": T.AugMix(alpha=0.3),
    "other augmix": T.AugMix(9, 2, 2, 4.0, False, "nearest"),
    "augmix of a policy": T.AugMix(policy=_OWN_POLICY),
    "own policy": _OWN_POLICY,
    "fixed policy": _FIXED_POLICY,
    "fixmatch": T.Policy.fixmatch(3, 7),
    "timm": T.Policy.timm("rand-m6-n3-mstd101-p0.8"),
    "erasing": T.RandomErasing(0.8, (0.3, 0.9), (0.1, 2), (1, -2, 0.5)),
    "first erasing": T.RandomErasing(1, (0.8, 1), value="random", attempts=40, log_ratio=False),
    "erasing in each stage": [
        *(T.RandomErasing(value=200), T.ToTensor(), T.RandomErasing(value=0.5)),
        *(T.Normalize((0.1, 0.2, 0.3), 0.25), T.RandomErasing()),
    ],
    **{
        f"cutout, {place}": T.Cutout((3, 17), fill=fill, place=place, p=0.8)
        for place, fill in {
            "anywhere": None,
            "inside": 9,
            "fixmatch": 7,
            "randaugment": None,
        }.items()
    },
    "augment": [Augment(shift=3, flip=True), Augment(shift=2, pad="reflect", flip="alternate")],
    "containers": T.RandomChoice(
        [
            T.RandomApply([T.RandomCrop(20), T.RandomEqualize(), T.Resize(32)], 0.7),
            T.Compose([T.RandomChoice([T.RandomInvert(), []]), T.RandomRotation(9)]),
            T.RandomGrayscale(1),
            T.ColorJitter(1),
        ],
        [1, 2, 0, 1.5],
    ),
    "functions": [
        T.RandomChoice([T.PerImage(speckled), [T.RandomInvert(), T.PerImage(speckled)], []]),
        T.RandomCrop(20),
        T.PerImage(halved, 10),
        T.RandomApply([T.PerImage(speckled)]),
        T.RandomVerticalFlip(),
    ],
    "mixup": [T.RandomCrop(32, 4), T.MixUp(alpha=0.05, num_classes=12), T.RandomErasing()],
    "cutmix": [T.RandomCrop((20, 31)), T.RandomErasing(), T.CutMix(alpha=3.0)],
    "views": [
        T.RandomCrop(32, 2),
        T.Views([], T.RandAugment(), [T.PerImage(speckled), T.Cutout(5, fill=0)]),
        T.RandomHorizontalFlip(),
        T.RandomApply([T.RandomChoice([T.MixUp(), T.CutMix()], [1, 2])], 0.7),
    ],
}

_OLD = Augment(shift=4, flip="alternate", cutout=7)
_MIXED = [T.RandomResizedCrop(32), T.RandomChoice([T.MixUp(), T.CutMix()])]
# Each of these is pinned as a loader's arguments.
SETTINGS = {
    **{name: {"augment": steps, "shuffle": True} for name, steps in PIPELINES.items()},
    "scheme 1 in steps": {"augment": _OLD, "shuffle": True, "steps": 7},
    "scheme 1 in bytes": {"augment": _OLD, "dtype": "uint8", "layout": "NHWC"},
    "balanced": {"augment": _OLD, "sampler": samplers.Balanced(70), "steps": 4},
    "weighted": {"augment": _MIXED, "sampler": samplers.Weighted(range(60), 50), "pad_last": True},
    "repeated": {"augment": _MIXED, "sampler": samplers.Repeated(3), "rank": 1, "world_size": 2},
    "mixing in float64": {
        "augment": [*_MIXED, T.RandomErasing(value="random")],
        "dtype": "float64",
    },
}
# These are pinned in an AugmentedDataset too.
IN_A_DATASET = ["crop", "resize", "jitter", "trivial", "first erasing", "functions", "views"]


def selection(synthetic):
    return synthetic.test.select(np.s_[:60])


def loader(synthetic, name):
    made = cifarkit.Loader(
        selection(synthetic), 16, seed=2**64 - 3, with_ids=True, **SETTINGS[name]
    )
    made.set_epoch(2**63 + 1)
    return made


def augmented_dataset(synthetic, name):
    return cifarkit.torch.AugmentedDataset(
        selection(synthetic), augment=PIPELINES[name], with_ids=True
    )


def alone(dataset, index):
    """Returns a lone item as it was pinned. With mixing, that is a batch of one: no partner."""
    return dataset.__getitems__([index])[0] if dataset._loader._pipeline.mixers else dataset[index]


def fetched(dataset):
    """Returns a dataset's items under one seed: one by one, and then as a DataLoader asks."""
    import torch

    torch.manual_seed(5)
    items = [alone(dataset, k) for k in (3, 3, -1, *range(12))]
    items += dataset.__getitems__([7, 7, *range(20, 30)])
    return [*items, (torch.get_rng_state(),)]
