"""Implements `cifarkit show`, which saves a labelled grid of images."""

import re
from pathlib import Path

import numpy as np

from cifarkit import Augment, CifarError, Dataset, Loader, load
from cifarkit._cli import recipes
from cifarkit._core import grid
from cifarkit._core.arguments import check_int
from cifarkit._core.dataset import class_grid
from cifarkit._core.errors import error_summary
from cifarkit._core.hashing import MAX_FIELD
from cifarkit._core.known_sets import catalog

MOST_ROWS = 1000
MOST_RECIPE_ROWS = 100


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
    path = picture_path(output, f"{name}-{split}.png")
    if coarse and not entry.superclasses:
        raise ValueError(f"--coarse needs CIFAR-100, not {name}")
    names = tuple(entry.superclasses) if coarse else entry.classes
    labels = range(len(names)) if classes is None else _class_numbers(classes, names)
    most = MOST_RECIPE_ROWS if recipe else MOST_ROWS
    numbers = slice(None) if rows is None else _row_numbers(rows, entry.splits[split].rows, most)
    check_int("--seed", seed, 0, MAX_FIELD)

    dataset: Dataset = getattr(load(name, source=source), split).select(numbers)
    if coarse:
        dataset = dataset.coarse()
    dataset = dataset.select(np.isin(dataset.labels, labels))
    if recipe and rows is None:
        dataset = dataset.select(np.unique(dataset.labels, return_index=True)[1])
    title, labelled = str(dataset.origin), zip(dataset.ids, dataset.labels, strict=True)
    captions = (f"#{id_} {names[label]}" for id_, label in labelled)
    if recipe:
        title = f"{title}: each image, and then what {recipe} makes of it (seed {seed})"
        strips = recipes.strips(dataset, recipes.RECIPES[recipe](), seed)
        return {"picture": save(grid.draw(title, [*map(grid.Card, captions, strips)]), path)}
    if augment:
        dataset, title = augmented(dataset, seed), f"{title}, shifted and flipped (seed {seed})"
    if rows is None:
        return {"picture": save(class_grid(dataset, title), path)}
    return {"picture": save(grid.by_row(title, dataset.images, captions), path)}


def augmented(dataset: Dataset, seed: int) -> Dataset:
    """Returns the images shifted and flipped, as a training loop would get them from the loader."""
    augment = Augment(shift=4, flip=True)
    ((images, labels),) = Loader(dataset, len(dataset), seed=seed, augment=augment, dtype="uint8")
    return Dataset(images, labels, dataset.classes)


def picture_path(output: Path | None, default: str) -> Path:
    if output and output.suffix.lower() != ".png":
        raise ValueError(f"--output must end in .png, not {output}")
    return output or Path(default)


def save(png: bytes, path: Path) -> str:
    try:
        path.write_bytes(png)
    except OSError as error:
        problem = f"{path}: cannot be written: {error_summary(error)}."
        raise CifarError(problem, "Choose another place with --output.") from error
    return str(path)


def _class_numbers(text: str, classes: tuple[str, ...]) -> list[int]:
    numbers = {key: k for k, name in enumerate(classes) for key in (name, str(k))}
    try:
        return [numbers[word.strip().lower()] for word in text.split(",")]
    except KeyError as error:
        raise ValueError(f"--classes must be among {', '.join(classes)}, not {error}") from None


def _row_numbers(text: str, count: int, most: int) -> list[int]:
    rows: list[int] = []
    for word in text.split(","):
        span = re.fullmatch(r"(\d+)(?:-(\d+))?", word.strip())
        numbers = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not numbers or numbers.stop > count:
            raise ValueError(f"--rows must be like 0-15,100, from 0 to {count - 1}, not {word!r}")
        rows += numbers
    if len(rows) > most:
        raise ValueError(f"--rows must name at most {most:,} rows, not {len(rows):,}")
    return rows
