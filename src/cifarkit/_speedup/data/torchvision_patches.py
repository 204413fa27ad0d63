"""Replaces the functions with which torchvision's CIFAR datasets get their data."""

import logging
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from torchvision.datasets import cifar

from cifarkit._core.errors import CifarError
from cifarkit._fetching.torchvision_root import fill_root
from cifarkit._speedup.data import official
from cifarkit._speedup.guards import is_known

_log = logging.getLogger("cifarkit")

_Function = Callable[..., Any]
_OFFICIAL = {
    name: official.files_of(getattr(cifar, name.upper())) for name in ("cifar10", "cifar100")
}
_ARCHIVES = {  # By their MD5.
    "c58f30108f718f92721af3b95e74349a": "cifar10",
    "eb9058c3a382ffc7106e4002c42a8d85": "cifar100",
}


def patches(module: ModuleType) -> Iterator[tuple[object, str, _Function]]:
    """Yields each owner, the name of its function, and what replaces that."""
    for owner, name, replace in (
        (cifar.CIFAR10, "__init__", _init),
        (cifar, "download_and_extract_archive", _download),
    ):
        if is_known(original := vars(owner).get(name)):  # A patch of the user's stays.
            yield owner, name, wraps(original)(replace(original))  # type: ignore[arg-type]


def _download(original: _Function) -> _Function:
    """torchvision calls this if its files are not all sound, and then reads them itself."""

    def download(url: str, root: str | Path, *args: Any, **options: Any) -> Any:
        if not (name := _ARCHIVES.get(options.get("md5", ""))):
            return original(url, root, *args, **options)
        splits = official.splits(name, root, download=True)
        try:
            fill_root(name, root, splits)
        except CifarError as error:
            _log.warning(
                "cifarkit reads its own copy, and leaves the root as it is: %s", error.problem
            )
        return None

    return download


def _init(original: _Function) -> _Function:
    """If torchvision finds no sound files of an official set, this takes a copy that we have."""

    def init(self: Any, *args: Any, **options: Any) -> None:
        try:
            return original(self, *args, **options)  # type: ignore[no-any-return]
        except RuntimeError as error:
            is_plain = all(
                is_known(getattr(type(self), n)) for n in ("_check_integrity", "_load_meta")
            )
            name = official.name_of(self, _OFFICIAL)
            if not (is_plain and name and str(error).startswith("Dataset not found")):
                raise
            downloads = options.get("download", any(args[4:5]))
            train, test = official.splits(name, self.root, download=downloads)
        official.put_rows(self, train if self.train else test)
        official.put_classes(self, name)
        return None

    return init
