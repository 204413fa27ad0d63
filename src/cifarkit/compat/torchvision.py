"""Replaces torchvision's `CIFAR10` and `CIFAR100` with verified data. Change only the import."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from torchvision import datasets

from cifarkit._core.dataset import Dataset
from cifarkit._core.errors import CifarError
from cifarkit._speedup.data import supply
from cifarkit._speedup.data.torchvision_patches import (
    official_name,
    with_official_data,
    with_our_functions,
)
from cifarkit._speedup.pipelines.patches import get_item as _item_of

__all__ = ["CIFAR10", "CIFAR100", "explain", "fast"]

# After `install`, torchvision's methods are wrapped already.
_initialize = with_official_data(inspect.unwrap(datasets.CIFAR10.__init__))
_download = with_our_functions(inspect.unwrap(datasets.CIFAR10.download))


# Deriving from torchvision's classes keeps isinstance, repr, `+` and the v2 wrapper working.
class _Unloaded(datasets.CIFAR10):  # type: ignore[misc]
    """Lets a subclass call `super(CIFAR10, self).__init__` to load nothing, as in torchvision."""

    __init__ = datasets.VisionDataset.__init__


class CIFAR10(_Unloaded):
    """Gives CIFAR-10 as (PIL image, int) items. You may edit or replace `data` and `targets`.

    The official data comes from `root`, in any format that `cifarkit.load` reads, or from
    cifarkit's cache and sources. A writable `root` gets the published files.
    A subclass that names other files is left to torchvision.
    `transform` runs natively where that gives torchvision's very items, as with `fast`.

    >>> image, label = CIFAR10("data", download=True)[0]

    Args:
        root: the folder that holds, or will hold, the data.
        train: True for the training split, and False for the test split.
        transform: a function that is applied to each PIL image.
        target_transform: a function that is applied to each label.
        download: whether the data may be downloaded, if it is not on this machine.
    """

    data: Any
    targets: Any
    classes: list[str]

    def __init__(
        self,
        root: str | Path,
        train: bool = True,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        download: bool = False,
    ) -> None:
        _initialize(self, root, train, transform, target_transform, download)

    _check_integrity = with_our_functions(inspect.unwrap(datasets.CIFAR10._check_integrity))

    def download(self) -> None:
        """Restores each published file in `root` that is missing or changed."""
        _download(self)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return _item_of(self, index)

    def to_dataset(self) -> Dataset:
        """Returns the current `data`, `targets` and `classes` as a Dataset for `cifarkit.Loader`.

        `target_transform` is applied. With `data` unedited, the result has its origin and ids.

        Raises:
            ValueError: the result would lose a `transform`, a subclass's `__getitem__`, or the
                randomness of a `target_transform`.
        """
        if len(self) != len(self.data):
            raise ValueError(
                f"{type(self).__name__} has {len(self):,} items but {len(self.data):,} images in "
                "data: use select() on the to_dataset() of a plain CIFAR10 or CIFAR100"
            )
        _check_convertible(self)
        edited = Dataset(self.data, _transform_labels(self), self.classes)
        split = _official_split(self)
        if split is not None and np.array_equal(split._pixels(), edited._pixels()):
            return split.with_labels(edited.labels, edited.classes)
        return edited


class CIFAR100(CIFAR10, datasets.CIFAR100):  # type: ignore[misc]
    """Works as `CIFAR10` does, with the 100 fine classes.

    >>> image, label = CIFAR100("data", train=False, download=True)[0]

    Args:
        root, train, transform, target_transform, download: as for `CIFAR10`.
    """


def fast(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that does exactly what a torchvision pipeline does, but sooner.

    It serves any dataset, patches nothing, and sees later edits of the pipeline.

    >>> from torchvision import transforms
    >>> quick = fast(transforms.Compose([transforms.RandAugment(), transforms.ToTensor()]))

    Args:
        transform: a torchvision transform, v1 or v2, usually a `Compose`.
    """
    if not callable(transform):
        raise ValueError(f"transform must be a torchvision pipeline, not {transform!r:.80}")
    from cifarkit._speedup.pipelines.fast import Fast

    return Fast(transform)


def explain(transform: Callable[..., Any]) -> str:
    """Returns a table of which transforms run natively on a 32 x 32 PIL image, or else why not.

    It calls none of your own transforms, and assumes that each returns what the next ones accept.

    >>> from torchvision import transforms
    >>> print(explain(transforms.Compose([transforms.GaussianBlur(3), transforms.ToTensor()])))
    transform     native  why not
    GaussianBlur  no      its pixels vary with the processor
    ToTensor      yes

    Args:
        transform: a torchvision transform, v1 or v2, usually a `Compose`.
    """
    from cifarkit._speedup.core.report import Text
    from cifarkit._speedup.pipelines.explain import explain_pipeline

    return Text(explain_pipeline(fast(transform)))


def _check_convertible(dataset: CIFAR10) -> None:
    """Raises if the dataset's items depend on something that a `Dataset` cannot hold."""
    for method in ("__getitem__", "__getitems__"):
        if getattr(type(dataset), method, None) is not vars(CIFAR10).get(method):
            raise ValueError(
                f"to_dataset() would leave out {type(dataset).__name__}.{method}. Use "
                "cifarkit.Dataset(dataset.data, labels, dataset.classes) with the labels that it "
                "gives, and do its other work with the loader's augment= or with_ids=True. Or keep "
                "your DataLoader, and use `cifarkit run`"
            )
    if dataset.transform is not None:
        raise ValueError(
            "to_dataset() would leave out the dataset's transform: create the dataset without "
            "transform=, and pass that to the loader as augment="
        )


def _transform_labels(dataset: CIFAR10) -> list[Any]:
    """Returns the labels after `target_transform`, and raises if that is seen to be random."""
    if dataset.target_transform is None:
        return list(dataset.targets)
    first, second = (list(map(dataset.target_transform, dataset.targets)) for _ in range(2))
    if not np.array_equal(first, second):
        raise ValueError(
            "to_dataset() would freeze one draw of a random target_transform: create the dataset "
            "without it, and change the labels of each batch in your loop, or once with "
            "cifarkit.subsets.label_noise"
        )
    return first


def _official_split(dataset: CIFAR10) -> Dataset | None:
    """Returns the official split that the dataset was made from, if this machine still has it."""
    if not (name := official_name(dataset)):
        return None
    try:
        splits = supply.load_offline(name, Path(dataset.root).expanduser())
    except CifarError:
        return None
    return splits.train if dataset.train else splits.test
