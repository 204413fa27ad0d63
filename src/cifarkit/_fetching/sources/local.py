"""Finds the copies that other tools keep on this machine."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cifarkit._core.known_sets.catalog import Hosts
from cifarkit._core.system.files import full_path, path_in_variable
from cifarkit._fetching.sources.hub import home

WHERE = "./data, or in the cache of Keras, Paddle, Chainer, TFDS or Hugging Face"


def find_copies(hosts: Hosts) -> list[Path]:
    return list(filter(os.path.exists, _usual_paths(hosts)))


def keras_home() -> Path:
    return path_in_variable("KERAS_HOME", "~/.keras")


def _usual_paths(hosts: Hosts) -> Iterator[Path]:
    """Yields fixed paths without searching, since ./data can hold millions of files."""
    keras = keras_home() / "datasets"
    for root in ("data", keras, "~/.cache/paddle/dataset/cifar"):
        with suppress(OSError):  # The working folder may have been deleted.
            yield from (full_path(root) / name for name in (*hosts.folders, *hosts.archives))
    for suffix in ("-target", "-target_archive", ".tar.gz"):
        if f"{hosts.folders[0]}{suffix}" not in hosts.archives:
            yield keras / f"{hosts.folders[0]}{suffix}"

    chainer = path_in_variable("CHAINER_DATASET_ROOT", "~/.chainer/dataset")
    yield chainer / f"pfnet/chainer/cifar/{hosts.archive}.npz"

    # TFDS adds the host and a hash to the archive's name, and unpacks it to a folder named alike.
    tfds = path_in_variable("TFDS_DATA_DIR", "~/tensorflow_datasets")
    for folder in ("extracted/", "", "cifar*/**/"):
        with suppress(OSError):
            yield from sorted(tfds.glob(f"downloads/{folder}*{hosts.archive}-bin*.tar.gz"))
    name = hosts.hub_repo.split("/")[1]
    yield tfds / name

    hf_home = home()
    hub = path_in_variable(
        "HF_HUB_CACHE", path_in_variable("HUGGINGFACE_HUB_CACHE", hf_home / "hub")
    )
    for repo in (hosts.hub_repo.replace("/", "--"), name):
        yield hub / f"datasets--{repo}"
    datasets = path_in_variable("HF_DATASETS_CACHE", hf_home / "datasets")
    yield from (datasets / repo for repo in (hosts.hub_repo.replace("/", "___"), name))
