"""Runs the manual's samples, and holds each of the five loaders' calls to that loader's formula."""

import re
import shlex
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import cifarkit
from cifarkit._cli.main import main
from cifarkit._cli.recipes import RECIPES
from manual import code, pages_with, section, text_of
from processes import needs, python

pytestmark = pytest.mark.usefixtures("sources")


def run(text):
    exec(code(text, "python"), names := {})
    return names


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


TESTED_BELOW = {"experiment.md", "frameworks.md"}


@pytest.mark.parametrize("page", sorted(set(pages_with("python")) - TESTED_BELOW))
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
    sample = code(text_of("frameworks.md").split("## timm, lightly")[0], "python")
    printed = python("-c", f"{sample}print(metric.compute().item(), loss > 0)", KERAS_BACKEND="jax")
    assert printed.endswith("\n1.0 True\n")


@needs("torchvision")
def test_the_experiment_resumes_to_the_same_weights():
    import torch

    def final_weights():
        return torch.load("seed-1.pt")["model"]

    experiment = run(text_of("experiment.md"))
    uninterrupted, accuracy = final_weights(), experiment["accuracy"]
    assert not torch.equal(uninterrupted["0.weight"], torch.load("seed-0.pt")["model"]["0.weight"])
    assert not set(experiment["validation"].ids) & set(experiment["long_tailed"].ids)

    Path("seed-1.pt").unlink()
    experiment["accuracy"] = Mock(side_effect=[0.0, KeyboardInterrupt])  # In the second epoch.
    with pytest.raises(KeyboardInterrupt):
        experiment["run"](1)
    experiment["accuracy"] = Mock(side_effect=accuracy)
    experiment["run"](1)
    assert experiment["accuracy"].call_count == 3  # Two epochs, and the test set.
    torch.testing.assert_close(final_weights(), uninterrupted, rtol=0, atol=0)

    experiment["long_tailed"] = experiment["rest"]
    with pytest.raises(ValueError, match="rows"):
        experiment["run"](1)


@needs("timm", "datasets")
def test_timm_and_datasets_read_what_the_commands_write(tiny10, monkeypatch):
    import torchvision

    # torchvision checks the published MD5s, which the small stand-in does not have.
    monkeypatch.setattr(torchvision.datasets.cifar, "check_integrity", lambda path, md5: True)
    for setting in ("datasets.config.HF_HUB_OFFLINE", "huggingface_hub.constants.HF_HUB_OFFLINE"):
        monkeypatch.setattr(setting, True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", Path("datasets-cache").resolve())
    text = section("frameworks.md", "timm, lightly and datasets offline")
    for line in code(text, "sh").splitlines():
        assert main(shlex.split(line, comments=True)[1:]) == 0
    got = run(text)
    for image, label in (got["for_timm"][0], (got["image"], got["label"])):
        same(np.asarray(image), tiny10.train.images[0].transpose(1, 2, 0))
        assert label == tiny10.train.labels[0]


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
