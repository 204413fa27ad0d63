"""The settings behind stored/pickles-3 and states-3.json, which commit 08f59e2 wrote.

Change none of them. They record what a user of that release wrote, so a later release may refuse
some of these calls. The stored files must still open, and give the same batches.
"""

import numpy as np

import cifarkit
from cifarkit import Augment, samplers
from cifarkit import transforms as T

IDS = np.arange(1999, 0, -50)  # Every loader has these 40 images of the synthetic test split.
_SHIFTED = {"shuffle": True, "augment": Augment(shift=4, flip=True), "with_ids": True}
_ERASING = T.RandomErasing(1, value=2.5)


def numpy_settings():
    """Returns the arguments of each `cifarkit.Loader`, by name."""
    return {
        "nothing random": {},
        "default seed": _SHIFTED,
        "own seed": _SHIFTED | {"seed": 11, "normalize": "standard", "drop_last": True},
        "rank 1 of 2": _SHIFTED | {"rank": 1, "world_size": 2},
        "balanced": {"sampler": samplers.Balanced(30), "steps": 7},
        "weighted": {"sampler": samplers.Weighted(range(40)), "augment": T.MixUp()},
        "repeated": {"sampler": samplers.Repeated(2), "pad_last": True, "layout": "NHWC"},
        "normalize argument": {"normalize": cifarkit.Normalize((0.1, 0.2, 0.3), 0.25)},
        "normalize transform": {"augment": [T.ToTensor(), T.Normalize((0.1, 0.2, 0.3), 0.25)]},
        "erasing with 2.5": {"augment": [_ERASING]},
        "erasing with 2.5, normalized": {"augment": [_ERASING], "normalize": "symmetric"},
        "erasing with 2.5, uint8": {"augment": [_ERASING], "dtype": "uint8"},
        "erasing with 2.5 after ToTensor": {"augment": [T.ToTensor(), _ERASING]},
        "erasing with 128": {"augment": [T.RandomErasing(1, value=128)], "normalize": "standard"},
        "erasing with 0.5": {"augment": [T.RandomErasing(1, value=0.5)], "normalize": "standard"},
    }


def torch_settings():
    """Returns the arguments of each `cifarkit.torch.Loader`, by name."""
    import torch
    from torchvision import transforms as v1
    from torchvision.transforms import v2

    def nearest(size):
        return v2.Resize(size, v2.InterpolationMode.NEAREST)

    flip, floats = v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)
    usual = [v1.RandomCrop(32, 4), v1.ToTensor(), v1.Normalize((0.1, 0.2, 0.3), (0.25,) * 3)]
    pipelines = {
        "v1": v1.Compose(usual),
        "v2": v2.Compose([v2.ToImage(), v2.RandomCrop(32, 4), flip, floats]),
        "v1 erasing with 2.5": v1.Compose([v1.RandomErasing(1, value=2.5)]),
        "v2 erasing with 2.5": v2.Compose([v2.ToImage(), v2.RandomErasing(1, value=2.5)]),
        "nearest Resize to 48 after ToImage": v2.Compose([v2.ToImage(), nearest(48)]),
        "nearest Resize to 20 after ToImage": v2.Compose([v2.ToImage(), nearest(20), floats]),
        "ends in ToImage": v2.Compose([flip, v2.ToImage()]),
        "ends in v1 PILToTensor": v1.Compose([v1.RandomHorizontalFlip(), v1.PILToTensor()]),
        "ends in v2 PILToTensor": v2.Compose([flip, v2.PILToTensor()]),
    }
    return {
        "nothing random": {},
        "default seed": _SHIFTED,
        "rank 1 of 2": _SHIFTED | {"rank": 1, "world_size": 2},
        "channels_last": _SHIFTED | {"channels_last": True, "dtype": torch.float16},
        **{name: {"augment": pipeline, "shuffle": True} for name, pipeline in pipelines.items()},
    }


def loader(kind, test, settings):
    return kind(test.select(IDS), 8, **settings)


def plain_pipelines():
    """Returns the torchvision pipelines whose `fast` versions are stored."""
    import torch
    from torchvision import transforms as v1
    from torchvision.transforms import v2

    def pipeline(t, *to_floats):
        random = t.RandomCrop(32, 4), t.RandomHorizontalFlip(), t.RandAugment()
        return t.Compose([*random, *to_floats, t.Normalize([0.5] * 3, [0.25] * 3)])

    return {
        "v1": pipeline(v1, v1.ToTensor()),
        "v2": pipeline(v2, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)),
    }
