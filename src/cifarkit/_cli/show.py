"""Implements `cifarkit show`, which saves a labelled grid of images."""

import re
from pathlib import Path

import numpy as np

from cifarkit import Augment, Dataset, Loader, load
from cifarkit._cli import recipes
from cifarkit._core import grid
from cifarkit._core.arguments import check_int
from cifarkit._core.errors import explain_write_failure
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.known_sets import catalog

_MAX_IMAGES = 1000
_MAX_RECIPE_IMAGES = 100


def show(
    *,
    name: str,
    source: str | None,
    output: Path | None,
    split: str,
    coarse: bool,
    classes: str | None,
    rows: str | None,
    augment: bool,
    recipe: str | None,
    seed: int,
) -> dict[str, object]:
    # Every argument is checked first, so that a wrong one is not found after a download.
    entry = catalog.lookup(name)
    path = check_png_path(output, f"{name}-{split}.png")
    if coarse and not entry.superclasses:
        raise ValueError(f"--coarse needs CIFAR-100, not {name}")
    names = tuple(entry.superclasses) if coarse else entry.classes
    labels = range(len(names)) if classes is None else _parse_classes(classes, names)
    limit = _MAX_RECIPE_IMAGES if recipe else _MAX_IMAGES
    image_count = entry.splits[split].image_count
    indices = slice(None) if rows is None else _parse_indices(rows, image_count, limit)
    check_int("--seed", seed, 0, MAX_FIELD)

    dataset: Dataset = getattr(load(name, source=source), split).select(indices)
    if coarse:
        dataset = dataset.coarse()
    dataset = dataset.select(np.isin(dataset.labels, labels))
    if recipe and rows is None:
        dataset = dataset.select(np.unique(dataset.labels, return_index=True)[1])
    title, labelled = str(dataset.origin), zip(dataset.ids, dataset.labels, strict=True)
    captions = (f"#{id_} {names[label]}" for id_, label in labelled)
    if augment:
        dataset = shift_and_flip(dataset, seed)
        title = f"{title}, shifted and flipped (seed {seed})"
    if recipe:
        title = f"{title}: each image, and then what {recipe} makes of it (seed {seed})"
        examples = recipes.draw_examples(dataset, recipes.RECIPES[recipe](), seed)
    elif rows is None:
        return {"picture": save_png(dataset._draw_classes(title), path)}
    else:
        examples = [[image] for image in dataset.images]
    return {"picture": save_png(grid.draw_png(title, [*map(grid.Card, captions, examples)]), path)}


def shift_and_flip(dataset: Dataset, seed: int) -> Dataset:
    """Returns the images shifted and flipped, as a training loop would get them from the loader."""
    augment = Augment(shift=4, flip=True)
    ((images, labels),) = Loader(dataset, len(dataset), seed=seed, augment=augment, dtype="uint8")
    return Dataset(images, labels, dataset.classes)


def check_png_path(output: Path | None, default: str) -> Path:
    if output and output.suffix.lower() != ".png":
        raise ValueError(f"--output must end in .png, not {output}")
    return output or Path(default)


def save_png(png: bytes, path: Path) -> str:
    with explain_write_failure(path, advice="Choose another place with --output."):
        path.write_bytes(png)
    return str(path)


def _parse_classes(text: str, classes: tuple[str, ...]) -> list[int]:
    numbers = {key: k for k, name in enumerate(classes) for key in (name, str(k))}
    try:
        return [numbers[word.strip().lower()] for word in text.split(",")]
    except KeyError as error:
        raise ValueError(f"--classes must be among {', '.join(classes)}, not {error}") from None


def _parse_indices(text: str, count: int, limit: int) -> list[int]:
    indices: list[int] = []
    for word in text.split(","):
        span = re.fullmatch(r"(\d+)(?:-(\d+))?", word.strip())
        numbers = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not numbers or numbers.stop > count:
            raise ValueError(f"--rows must look like 0-15,100, from 0 to {count - 1}, not {word!r}")
        indices += numbers
    if len(indices) > limit:
        raise ValueError(f"--rows must name at most {limit:,} images, not {len(indices):,}")
    return indices
