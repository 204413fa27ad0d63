"""Replaces torchvision's `CIFAR10` and `CIFAR100` with verified data. Change only the import."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cifarkit._core.dataset import Dataset
from cifarkit._speedup.data import official

__all__ = ["CIFAR10", "CIFAR100", "explain", "fast"]

try:
    # Deriving from them keeps isinstance, repr, `+` and the v2 wrapper working.
    from torchvision.datasets import CIFAR10 as _Their10
    from torchvision.datasets import CIFAR100 as _Their100
    from torchvision.datasets import VisionDataset as _Vision
except ImportError:

    class _Vision:  # type: ignore[no-redef]
        def __init__(self, root: Any, **transforms: Any) -> None:
            self.root = os.path.expanduser(root) if isinstance(root, str) else root  # noqa: PTH111
            vars(self).update(transforms)

    _Their10 = type("CIFAR10", (_Vision,), {"base_folder": "cifar-10-batches-py"})
    _Their100 = type("CIFAR100", (_Their10,), {"base_folder": "cifar-100-python"})

    def _item_of(dataset: Any, index: Any, /) -> tuple[Any, Any]:
        image = _transformed(dataset.transform, Image.fromarray(dataset.data[index]))
        return image, _transformed(dataset.target_transform, dataset.targets[index])

else:
    from cifarkit._speedup.calls import __getitem__ as _item_of

_OFFICIAL = {"cifar10": official.files_of(_Their10), "cifar100": official.files_of(_Their100)}


class _Unloaded(_Their10):  # type: ignore[misc]
    __init__ = _Vision.__init__  # Subclasses call `super(CIFAR10, self).__init__` to load nothing.


class CIFAR10(_Unloaded):
    """Gives CIFAR-10 as (PIL image, int) items. You may edit or replace `data` and `targets`.

    The official data comes from `root`, in any format that `cifarkit.load` reads, or from
    cifarkit's cache and sources. A subclass that means other files is left to torchvision.
    `transform` runs natively where that gives torchvision's very items, as with `fast`.

    >>> picture, label = CIFAR10("data", download=True)[0]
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
        if not _official_name(self):
            if not hasattr(_Their10, "train_list"):
                raise RuntimeError(f"{type(self).__name__} means other files: it needs torchvision")
            _Their10.__init__(self, root, train, transform, target_transform, download)
            return
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        official.put_rows(self, _official_split(self, download))
        self._load_meta()

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return _item_of(self, index)

    def download(self) -> None:
        if _official_name(self):
            _official_split(self, download=True)
        else:
            super().download()

    def to_dataset(self) -> Dataset:
        """Returns the current `data`, `targets` and `classes` as a Dataset for `cifarkit.Loader`.

        `target_transform` is applied. With `data` unedited, the result has its origin and ids.

        Raises:
            ValueError: the result would lose a `transform`, a subclass's `__getitem__`, or the
                randomness of a `target_transform`.
        """
        if len(self) != len(self.data):
            raise ValueError(
                f"{type(self).__name__} has {len(self):,} items but {len(self.data):,} rows of "
                "data: use select() on the to_dataset() of a plain CIFAR10 or CIFAR100"
            )
        _refuse_losses(self)
        edited = Dataset(self.data, _fixed_labels(self), self.classes)
        split = _official_if_local(self)
        if split is not None and np.array_equal(split._pixels(), edited._pixels()):
            return split.with_labels(edited.labels, edited.classes)
        return edited

    def _load_meta(self) -> None:
        if name := _official_name(self):
            official.put_classes(self, name)
        else:
            super()._load_meta()

    def _check_integrity(self) -> bool:
        if not _official_name(self):
            return bool(super()._check_integrity())
        return _official_if_local(self) is not None


class CIFAR100(CIFAR10, _Their100):  # type: ignore[misc]
    """Works as `CIFAR10` does, with the 100 fine classes.

    >>> picture, label = CIFAR100("data", train=False, download=True)[0]
    """


def fast(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that does exactly what a torchvision pipeline does, but sooner.

    It serves any dataset, patches nothing, and sees later edits of the pipeline.

    >>> from torchvision import transforms
    >>> quick = fast(transforms.Compose([transforms.RandAugment(), transforms.ToTensor()]))
    """
    if not callable(transform):
        raise ValueError(f"transform must be a torchvision pipeline, not {transform!r:.80}")
    from cifarkit._speedup.fast import Fast

    return Fast(transform)


def explain(transform: Callable[..., Any]) -> str:
    """Returns a table of which steps run natively on a 32 x 32 picture, and why the others do not.

    It calls none of your own steps, and takes each to return the kind of image that it gets.

    >>> from torchvision import transforms
    >>> print(explain(transforms.Compose([transforms.GaussianBlur(3), transforms.ToTensor()])))
    step          native  why not
    GaussianBlur  no      its bytes vary with the processor
    ToTensor      yes
    """
    from cifarkit._speedup.fast import explained

    return explained(fast(transform))


def _refuse_losses(dataset: CIFAR10) -> None:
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


def _fixed_labels(dataset: CIFAR10) -> list[Any]:
    """Returns the labels after `target_transform`, and raises if that is seen to be random."""
    first, second = (
        [_transformed(dataset.target_transform, target) for target in dataset.targets]
        for _ in range(2)
    )
    if not np.array_equal(first, second):
        raise ValueError(
            "to_dataset() would freeze one draw of a random target_transform: create the dataset "
            "without it, and change the labels of each batch in your loop, or once with "
            "cifarkit.subsets.label_noise"
        )
    return first


def _official_name(dataset: CIFAR10) -> str | None:
    """Returns the set's name, or None for a subclass with other files or its own file check."""
    # A subclass overrides that check so that edited files will pass.
    if type(dataset)._check_integrity is not CIFAR10._check_integrity:
        return None
    return official.name_of(dataset, _OFFICIAL)


def _official_split(dataset: CIFAR10, download: bool) -> Dataset:
    name = str(_official_name(dataset))
    train, test = official.splits(name, dataset.root, download=bool(download))
    return train if dataset.train else test


def _official_if_local(dataset: CIFAR10) -> Dataset | None:
    try:
        return _official_split(dataset, download=False) if _official_name(dataset) else None
    except RuntimeError:
        return None


def _transformed(transform: Callable[[Any], Any] | None, value: Any) -> Any:
    return value if transform is None else transform(value)
