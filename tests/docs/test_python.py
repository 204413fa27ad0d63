"""Runs the manual's samples, and holds each of the five loaders' calls to that loader's formula."""

import re

import numpy as np
import pytest

import cifarkit
from cifarkit._cli.recipes import RECIPES
from manual import code, pages_with, section, text_of
from processes import needs, python

pytestmark = pytest.mark.usefixtures("sources")


def run(text):
    exec(code(text, "python"), names := {})
    return names


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("page", sorted(set(pages_with("python")) - {"frameworks.md"}))
def test_samples_run(page):
    if re.search(r"\btorch(vision)?\b", re.sub("#.*", "", code(text_of(page), "python"))):
        pytest.importorskip("torchvision")
    assert "train" in run(text_of(page))


@pytest.mark.parametrize("name", ["trivialaugment", "cutout", "deit", "simclr", "fixmatch"])
def test_the_command_draws_the_manuals_recipes(name):
    manual = run(
        text_of("transforms.md").split("## Recipes")[0] + section("transforms.md", "Recipes")
    )

    def images(augment, **options):
        return cifarkit.Loader(manual["train"], 16, seed=0, augment=augment, **options).batch(0, 0)[
            0
        ]

    if name == "trivialaugment":  # The manual's list has a Normalize of its own.
        normalize = cifarkit.Normalize(manual["normalize"].mean, manual["normalize"].std)
        same(images(RECIPES[name](), normalize=normalize), images(manual["trivial"]))
    else:
        same(images(RECIPES[name]()), images(manual[name]))


@needs("torchvision")
def test_the_readmes_sample_runs_in_a_process_of_its_own():
    sample = code(text_of("README.md"), "python").replace('"cifar10"', '"synthetic"')
    assert python("-c", f"{sample}print(*images.shape[1:], len(loader))") == "3 32 32 20\n"


@needs("torch", "torchmetrics", "jax", "keras")
def test_the_frameworks_samples_run():
    sample = code(text_of("frameworks.md").split("## Coming from another loader")[0], "python")
    printed = python("-c", f"{sample}print(metric.compute().item(), loss > 0)", KERAS_BACKEND="jax")
    assert printed == "1.0 True\n"


def test_keras(tiny10, tiny100):
    got = run(section("frameworks.md", "Keras's datasets"))
    for split in ("train", "test"):
        ten, hundred = getattr(tiny10, split), getattr(tiny100, split)
        same(got[f"x_{split}"], ten.images.transpose(0, 2, 3, 1))
        same(got[f"y_{split}"], ten.labels.astype(np.uint8)[:, None])
        same(got[f"coarse_{split}"][0], hundred.images.transpose(0, 2, 3, 1))
        same(got[f"coarse_{split}"][1], hundred.coarse.astype(np.int64)[:, None])


def test_chainer(tiny10, tiny100):
    got = run(section("frameworks.md", "Chainer and red-chainer"))
    for split in ("train", "test"):
        ten, hundred = getattr(tiny10, split), getattr(tiny100, split)
        images, labels = map(np.array, zip(*got[split], strict=True))
        same(images, ten.images.astype(np.float32) * np.float32(1 / 255))
        same(labels, ten.labels.astype(np.int32))
        same(got[f"flat_{split}"], hundred.images.reshape(-1, 3072).astype(np.float32))


def test_candle_gotch_and_ocaml_torch(tiny10, cache):
    got = run(section("frameworks.md", "candle, gotch and ocaml-torch"))
    images, labels = tiny10.train.images.astype(np.float32) / 255, tiny10.train.labels
    same(got["images"], images)
    same(got["labels"], labels.astype(np.int64))
    same(got["byte_labels"], labels.astype(np.uint8))
    same(got["scaled"], (images - 0.5) * 4)
    assert got["names"][:2] == ("airplane", "automobile")
    assert not cache.exists()
