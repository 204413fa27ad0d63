"""torchvision's transforms in native code, for a loader's `augment=`. They need no torch.

Given the same random draws, each gives the pixels that torchvision v1 gives for a PIL image.
docs/transforms.md shows each transform, and has recipes.
"""

from cifarkit._batches.transforms.arguments import InterpolationMode
from cifarkit._batches.transforms.builtin.colour import (
    ColorJitter,
    GaussianBlur,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from cifarkit._batches.transforms.builtin.containers import (
    Compose,
    PerImage,
    RandomApply,
    RandomChoice,
    Views,
)
from cifarkit._batches.transforms.builtin.erasing import Cutout, RandomErasing
from cifarkit._batches.transforms.builtin.geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from cifarkit._batches.transforms.builtin.mixing import CutMix, MixUp
from cifarkit._batches.transforms.builtin.named_policies import (
    AugMix,
    AutoAugment,
    AutoAugmentPolicy,
    RandAugment,
    TrivialAugmentWide,
)
from cifarkit._batches.transforms.builtin.operations import Operation
from cifarkit._batches.transforms.builtin.policy import Policy
from cifarkit._batches.transforms.builtin.tensors import (
    Normalize,
    ToTensor,
    _ToTensorAt,  # noqa: F401  # For pickle.
)
from cifarkit._batches.transforms.builtin.warps import RandomAffine, RandomRotation

__all__ = [
    "AugMix",
    "AutoAugment",
    "AutoAugmentPolicy",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "Cutout",
    "GaussianBlur",
    "InterpolationMode",
    "MixUp",
    "Normalize",
    "Operation",
    "Pad",
    "PerImage",
    "Policy",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ToTensor",
    "TrivialAugmentWide",
    "Views",
]
