"""Replaces the three methods with which torchvision's CIFAR datasets get their data.

Each replacement runs torchvision's own code, with quicker versions of the functions that check,
download and unpickle a file. So a dataset's attributes are whatever that torchvision gives it.
The drop-in dataset uses the same replacements.
"""

import inspect
import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from torchvision.datasets import cifar, utils

from cifarkit._core.errors import CifarError
from cifarkit._core.known_sets import catalog
from cifarkit._fetching.torchvision_root import PublishedFolder
from cifarkit._reading.published.editions import EDITIONS
from cifarkit._speedup.core.patching import Function, Patch, is_library_code, replace
from cifarkit._speedup.data import published_files, supply

# torchvision names each published file and archive by its MD5.
_FILES = {
    "c99cafc152244af753f735de768cd75f": ("cifar10", "data_batch_1"),
    "d4bba439e000b95fd0a9bffe97cbabec": ("cifar10", "data_batch_2"),
    "54ebc095f3ab1f0389bbae665268c751": ("cifar10", "data_batch_3"),
    "634d18415352ddfa80567beed471001a": ("cifar10", "data_batch_4"),
    "482c414d41f54cd18b22e5b47cb7c3cb": ("cifar10", "data_batch_5"),
    "40351d587109b95175f43aff81a1287e": ("cifar10", "test_batch"),
    "5ff9c542aee3614f3951f8cda6e48888": ("cifar10", "batches.meta"),
    "16019d7e3df5f24257cddd939b257f8d": ("cifar100", "train"),
    "f0ef6b0ae62326f3e7ffdfab6717acfc": ("cifar100", "test"),
    "7973b15100ade9c7d40fb424638fde48": ("cifar100", "meta"),
}
_ARCHIVES = {
    "c58f30108f718f92721af3b95e74349a": "cifar10",
    "eb9058c3a382ffc7106e4002c42a8d85": "cifar100",
}
_CLASS_NAME_KEYS = {"cifar10": "label_names", "cifar100": "fine_label_names"}
_PUBLISHER = "cs.toronto.edu"


def patches(module: ModuleType) -> Iterator[Patch]:
    yield from replace(cifar.CIFAR10, "__init__", with_official_data)
    yield from replace(cifar.CIFAR10, "_check_integrity", with_our_functions)
    yield from replace(cifar.CIFAR10, "download", with_our_functions)


def official_name(dataset: Any) -> str | None:
    """Returns the name of the set that a dataset reads, or None if it reads other files."""
    # A subclass overrides this check so that edited files will pass.
    if not _is_standard(dataset._check_integrity):
        return None
    for name, edition in EDITIONS.items():
        md5 = {file: md5 for md5, (owner, file) in _FILES.items() if owner == name}
        published = [[[file, md5[file]] for file in files] for files in edition.batches.values()]
        listed = [list(map(list, files)) for files in (dataset.train_list, dataset.test_list)]
        meta = {"filename": edition.meta, "key": _CLASS_NAME_KEYS[name], "md5": md5[edition.meta]}
        if (dataset.base_folder, listed, dataset.meta) == (edition.folder, published, meta):
            return name
    return None


def with_official_data(original: Function) -> Function:
    """Returns an `__init__` that runs torchvision's, and supplies the data if that finds none."""

    def initialize(dataset: Any, /, *args: Any, **options: Any) -> None:
        try:
            with_our_functions(original)(dataset, *args, **options)
        except RuntimeError as error:
            name = official_name(dataset)
            if not (name and str(error).endswith("You can use download=True to download it")):
                raise
            given = inspect.signature(original).bind(dataset, *args, **options).arguments
            try:
                _supply_data(dataset, name, given.get("download", False))
            except CifarError as cause:
                raise RuntimeError(f"{error}\n{cause}") from cause

    return initialize


def _supply_data(dataset: Any, name: str, download: bool) -> None:
    may_download = download and _is_standard(dataset.download)
    find = supply.supply_with_download if may_download else supply.supply_without_download
    splits = find(name, Path(dataset.root).expanduser())
    split = splits.train if dataset.train else splits.test
    dataset.data = split._pixels().copy().transpose(0, 2, 3, 1)
    dataset.targets = split.labels.tolist()
    if _is_standard(dataset._load_meta):  # It would need a file, and `root` may be read-only.
        dataset.classes = list(catalog.ENTRIES[name].classes)
        dataset.class_to_idx = {each: index for index, each in enumerate(dataset.classes)}
    else:
        dataset._load_meta()


def with_our_functions(method: Any) -> Function:
    """Returns torchvision's method, with three of its global names standing for our versions.

    torchvision's module stays as it is. Where the user has patched such a name, the patch is used.
    """
    replacements: dict[str, Function] = {
        "check_integrity": _check_file,
        "download_and_extract_archive": _download,
    }

    def call(*args: Any, **options: Any) -> Any:
        names = dict(method.__globals__)
        for name, ours in replacements.items():
            if is_library_code(names.get(name)):
                names[name] = partial(ours, names[name])
        if names.get("pickle") is pickle and isinstance(pickle.load, BuiltinFunctionType):
            names["pickle"] = SimpleNamespace(**vars(pickle) | {"load": _unpickle})
        copy = FunctionType(method.__code__, names, None, method.__defaults__, method.__closure__)
        copy.__kwdefaults__ = method.__kwdefaults__
        return copy(*args, **options)

    return call


def _check_file(original: Function, path: str, md5: str | None = None) -> bool:
    if md5 in _FILES:
        name, file = _FILES[md5]
        if published_files.is_published(Path(path), EDITIONS[name].sha256[file]):
            return True
    return bool(original(path, md5))


def _unpickle(file: BinaryIO, **options: Any) -> Any:
    return published_files.read_batch(Path(file.name)) or pickle.load(file, **options)


def _download(original: Function, url: str, root: str | Path, **options: Any) -> None:
    """Restores the files in `root`: from the script's own mirror if it has one, else from ours."""
    if not (name := _ARCHIVES.get(options.get("md5", ""))):
        original(url, root, **options)
        return
    folder = Path(root).expanduser()

    def download_with_torchvision() -> None:
        utils.download_url(url, root, options.get("filename"), options["md5"])
        PublishedFolder(name, folder).set_aside_changed_files()
        original(url, root, **options)  # It finds the archive in `root`, and extracts it.

    mirror_error = None
    if not (urlsplit(url).hostname or "").endswith(_PUBLISHER):
        try:
            download_with_torchvision()
            return
        except (OSError, RuntimeError) as error:
            mirror_error = error
    try:
        supply.supply_with_download(name, folder)
    except CifarError as error:
        if mirror_error:
            raise mirror_error from error
        if not supply.may_ask_origin():
            raise RuntimeError(f"Dataset not found or corrupted.\n{error}") from error
        download_with_torchvision()  # The script may have given urllib a proxy or a certificate.
    if mirror_error:
        supply.warn_once(f"cifarkit supplies the data, since the mirror failed: {mirror_error}")


def _is_standard(method: object) -> bool:
    """Returns whether a dataset's method is torchvision's own, or our replacement for that."""
    return is_library_code(getattr(method, "__func__", None))
