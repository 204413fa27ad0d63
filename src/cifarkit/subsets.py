"""Draws the usual research subsets, which keep their `ids` and depend only on the seed.

Classes that have no images in the dataset are ignored.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from cifarkit._core import hashing, strata
from cifarkit._core.arguments import check_bool, check_int, check_number, one_of
from cifarkit._core.dataset import Dataset, check_dataset
from cifarkit._core.hashing import Purpose
from cifarkit._reading.subset_file import load, save

__all__ = ["dirichlet", "label_noise", "load", "long_tail", "only_classes", "per_class", "save"]


def long_tail(
    dataset: Dataset,
    ratio: float = 100,
    seed: int = 0,
    profile: Literal["exponential", "step"] = "exponential",
) -> Dataset:
    """Returns the imbalanced set of Cui et al. (2019) and Cao et al. (2019), as their code does.

    >>> np.bincount(long_tail(train, ratio=100).labels)[[0, -1]].tolist()
    [1000, 10]

    Args:
        dataset: the dataset to draw from.
        ratio: the first class's size over the last's. The first has as many images as the
            dataset's smallest class.
        profile: "exponential" falls evenly; with "step", the second half of the classes are small.
        seed: decides which images are chosen.
    """
    labels = check_dataset(dataset)._labels
    factor = 1 / check_number("ratio, the first class's size over the last's,", ratio, 1)
    one_of("profile", profile, ("exponential", "step"))
    rng = _legacy_rng(seed)
    classes, sizes = np.unique(labels, return_counts=True)
    if len(classes) < 2:
        raise ValueError(f"a long tail needs images of two classes or more, not {dataset!r}")
    kept = []
    for k, label in enumerate(classes):
        if profile == "exponential":
            share = factor ** (k / (len(classes) - 1))
        else:
            share = 1 if k < len(classes) // 2 else factor
        indices = rng.permutation(np.flatnonzero(labels == label))
        kept.append(indices[: int(int(sizes.min()) * share)])
    if not len(kept[-1]):
        raise ValueError(
            f"ratio must leave the last class at least 1 of {sizes.min()} images, not {ratio!r}"
        )
    return dataset.select(np.concatenate(kept))


def per_class(dataset: Dataset, n: int, seed: int = 0) -> Dataset:
    """Returns `n` images of each class. With one seed, a larger `n` includes a smaller one's.

    >>> len(per_class(train, 25))
    250

    Args:
        dataset: the dataset to draw from.
        n: how many images to take from each class.
        seed: decides which images are chosen.
    """
    _, sizes = np.unique(check_dataset(dataset)._labels, return_counts=True)
    n = check_int("n", n, 1, min(sizes.tolist(), default=math.inf))
    return dataset.select(strata.ranks(dataset._labels, seed, Purpose.PER_CLASS) < n)


def only_classes(dataset: Dataset, classes: Iterable[str | int], renumber: bool = False) -> Dataset:
    """Returns the images of some of the classes.

    >>> len(only_classes(train, [3, 5], renumber=True).classes)
    2

    Args:
        dataset: the dataset to draw from.
        classes: the names or numbers of the classes to keep.
        renumber: whether to relabel them from 0, in the order of `classes`.
    """
    check_dataset(dataset)
    listed = [classes] if isinstance(classes, str) or not isinstance(classes, Iterable) else classes
    chosen = [_class_number(dataset, each) for each in listed]
    if isinstance(classes, set | frozenset):  # Its order can change from run to run.
        chosen.sort()
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"classes must list one class or more, each once, not {classes!r}")
    subset = dataset.select(np.isin(dataset._labels, chosen))
    if not check_bool("renumber", renumber):
        return subset
    numbers = np.zeros(len(dataset.classes), np.int64)
    numbers[chosen] = range(len(chosen))
    return subset.with_labels(numbers[subset._labels], [dataset.classes[k] for k in chosen])


def label_noise(
    dataset: Dataset,
    rate: float,
    seed: int = 0,
    mapping: Mapping[str, str] | Mapping[int, int] | None = None,
) -> Dataset:
    """Returns the same images, with exactly the share `rate` of each class's labels made wrong.

    >>> int((label_noise(train, 0.4).labels != train.labels).sum())
    4000

    Args:
        dataset: the dataset whose current labels count as right.
        rate: the fraction of labels to change, from 0 to 1.
        seed: decides which labels change, and to what.
        mapping: by default, a wrong label is any other class, evenly. With a mapping like
            `{"truck": "automobile"}`, only those classes change, each to its partner.
    """
    labels = check_dataset(dataset)._labels
    rate = check_number("rate", rate, 0, 1)
    seed = check_int("seed", seed, 0, hashing.MAX_FIELD)
    if mapping is None:
        classes, position = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"noise needs images of two classes or more, not {dataset!r}")
        step = 1 + hashing.below(len(classes) - 1, len(labels), seed, Purpose.NOISY_LABEL)
        wrong = classes[(position + step) % len(classes)]
    elif isinstance(mapping, Mapping):
        partners = np.arange(len(dataset.classes))
        for before, after in mapping.items():
            partners[_class_number(dataset, before)] = _class_number(dataset, after)
        wrong = partners[labels]
    else:
        raise ValueError(f"mapping must be None or a dict from class to class, not {mapping!r}")
    eligible = np.flatnonzero(wrong != labels)
    count = round(rate * len(eligible))
    chosen = eligible[strata.sample(labels[eligible], count, seed, Purpose.NOISY_SAMPLE)]
    noisy = labels.copy()
    noisy[chosen] = wrong[chosen]
    return dataset.with_labels(noisy)


def dirichlet(dataset: Dataset, clients: int, alpha: float, seed: int = 0) -> list[Dataset]:
    """Splits the images among clients, sharing out each class in Dirichlet(alpha) proportions.

    A small `alpha` gives each client few classes, and can leave one empty. All copies of an
    image go to the same client.

    >>> sum(map(len, dirichlet(train, clients=20, alpha=0.5))) == len(train)
    True

    Args:
        dataset: the dataset to divide.
        clients: how many subsets to return.
        alpha: the concentration. The larger it is, the more alike the clients are.
        seed: decides the proportions, and which images each client gets.
    """
    first_copies, image_of_sample = check_dataset(dataset)._distinct_images()
    labels = dataset._labels[first_copies]
    clients = check_int("clients", clients, 1)
    alpha = check_number("alpha", alpha, 1e-9)
    rng = _legacy_rng(seed)
    rank = strata.ranks(labels, seed, Purpose.CLIENT)
    owners = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        # Draw the logarithms of Gamma(alpha), since for a small alpha the values underflow to 0.
        logs = np.log(rng.standard_gamma(alpha + 1, clients))
        logs -= rng.standard_exponential(clients) / alpha
        ends = np.exp(logs - logs.max()).cumsum()
        mask = labels == label
        owners[mask] = np.searchsorted(ends / ends[-1] * mask.sum(), rank[mask] + 0.5)
    return [dataset.select(owners[image_of_sample] == client) for client in range(clients)]


def _legacy_rng(seed: int) -> np.random.RandomState:
    """Returns a new RNG of the kind whose output NumPy has promised never to change."""
    return np.random.RandomState(check_int("seed", seed, 0, 2**32 - 1))


def _class_number(dataset: Dataset, name_or_number: object) -> int:
    if isinstance(name_or_number, str):
        return dataset.classes.index(one_of("a class", name_or_number, dataset.classes))
    return check_int("a class number", name_or_number, 0, len(dataset.classes) - 1)
