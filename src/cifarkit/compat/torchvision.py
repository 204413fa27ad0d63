"""torchvision's `CIFAR10` and `CIFAR100`, on verified data. Change the import, and nothing else."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cifarkit._core import catalog
from cifarkit._core.dataset import Dataset, Splits
from cifarkit._core.errors import CifarError
from cifarkit._load import load

__all__ = ["CIFAR10", "CIFAR100"]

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

    _Their10 = type("CIFAR10", (_Vision,), {})
    _Their100 = type("CIFAR100", (_Their10,), {})

# A subclass that changes one of these means other files, as ciFAIR's and ImageNet32's do.
_FILES = ("base_folder", "train_list", "test_list", "meta")


class CIFAR10(_Their10):  # type: ignore[misc]
    """Items are (PIL image, int). `data` and `targets` are yours to edit or replace.

    `root` may hold the set in any format that `cifarkit.load` reads, and is never written to.
    Where it holds none, the data comes from cifarkit's cache and sources.
    """

    _name, _theirs = "cifar10", _Their10

    def __init__(
        self,
        root: str | Path,
        train: bool = True,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        download: bool = False,
    ) -> None:
        if self._means_other_files():
            if not hasattr(_Their10, "base_folder"):
                raise RuntimeError(
                    f"{type(self).__name__} names other files, so it needs torchvision"
                )
            _Their10.__init__(self, root, train, transform, target_transform, download)
            return
        _Vision.__init__(self, root, transform=transform, target_transform=target_transform)
        self.train = train
        split = self._official(download)
        self.data: Any = split.images.copy().transpose(0, 2, 3, 1)
        self.targets: Any = split.labels.tolist()
        self.classes = list(split.classes)
        self.class_to_idx = {name: k for k, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image = Image.fromarray(self.data[index])
        return _through(self.transform, image), _through(self.target_transform, self.targets[index])

    def download(self) -> None:
        if self._means_other_files():
            super().download()
        else:
            self._official(download=True)

    def to_dataset(self) -> Dataset:
        """`data`, `targets` and `classes` as they are now, for `cifarkit.Loader`.

        `target_transform` is applied, and `transform` is not. With `data` unedited, the result
        has its origin and official ids.
        """
        labels = [_through(self.target_transform, target) for target in self.targets]
        edited = Dataset(self.data, labels, self.classes)
        with suppress(RuntimeError):
            if np.array_equal((split := self._official(download=False)).images, edited.images):
                return split.with_labels(edited.labels, edited.classes)
        return edited

    def _means_other_files(self) -> bool:
        return any(getattr(self, key, None) != getattr(self._theirs, key, None) for key in _FILES)

    def _official(self, download: bool) -> Dataset:
        try:
            train, test = _splits(self._name, Path(self.root).expanduser(), download)
        except CifarError as error:
            hint = "" if download else " You can use download=True to download it"
            raise RuntimeError(f"Dataset not found or corrupted.{hint}\n{error}") from error
        return train if self.train else test


class CIFAR100(CIFAR10, _Their100):  # type: ignore[misc]
    """As `CIFAR10`, with the 100 fine classes."""

    _name, _theirs = "cifar100", _Their100


def _through(transform: Callable[[Any], Any] | None, value: Any) -> Any:
    return value if transform is None else transform(value)


def _splits(name: str, root: Path, download: bool) -> Splits:
    """A root with an official name in it is read first. Any other may be a huge tree."""
    hosts = catalog.ENTRIES[name].hosts
    official = (*hosts.folders, *hosts.archives) if hosts else ()
    if not any(os.path.lexists(root / each) for each in official):
        with suppress(CifarError):
            return load(name, download=False)
    try:
        return _from_root(name, root)
    except CifarError:
        if not download:
            raise
    return load(name)


def _from_root(name: str, root: Path) -> Splits:
    try:
        return load(name, source=root)
    except CifarError as error:
        if type(error) is not CifarError:
            raise
    return load(name, source=root, cache=False)  # The fault was the cache's, and the root may do.
