"""The table of torchvision's transforms agrees with torchvision, the manual and the other tests."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

from cifarkit import transforms as T
from cifarkit._batches.transforms.base import TRANSFORMS
from cifarkit._batches.transforms.torchvision_table import TABLE, Randomness

ROOT = Path(__file__).parents[2]
PUBLIC = [name for name in T.__all__ if name in TRANSFORMS]
SHARED = [name for name in PUBLIC if name in TABLE]
CONTAINERS = {"Compose", "RandomApply", "RandomChoice"}
ON_PIXELS = [name for name in SHARED if name not in CONTAINERS and not TABLE[name].is_conversion]
EXACT = [name for name in ON_PIXELS if not TABLE[name].inexact_because]
RANDOM = [name for name in EXACT if TABLE[name].randomness is not Randomness.NONE]


@pytest.fixture
def v2():
    module = pytest.importorskip("torchvision.transforms.v2")
    if not hasattr(module, "GaussianNoise"):
        pytest.skip("this torchvision is older than the table")
    return module


def test_every_transform_that_torchvision_has_too_has_a_row(v2):
    assert [name for name in PUBLIC if hasattr(v2, name)] == SHARED
    assert [name for name in TABLE if not hasattr(v2, name)] == []


def test_each_range_in_the_table_is_an_argument_of_its_transform(v2):
    for name, facts in TABLE.items():
        assert set(facts.ranges) <= set(inspect.signature(getattr(v2, name)).parameters)
        assert facts.ranges or facts.randomness is not Randomness.RANGES


@pytest.mark.parametrize("name", [name for name in TABLE if TABLE[name].exact_on_tensors])
def test_what_is_exact_on_tensors_gives_the_pixels_of_a_pil_image(name, v2):
    import torch

    options = {"p": 1, "size": 20, "padding": 3, "bits": 3, "threshold": 99}
    parameters = inspect.signature(kind := getattr(v2, name)).parameters
    transform = kind(**{key: value for key, value in options.items() if key in parameters})
    tensor = torch.from_numpy(np.random.default_rng(0).integers(0, 200, (3, 32, 32), np.uint8))
    results = []
    for image in (tensor, v2.functional.to_pil_image(tensor)):
        torch.manual_seed(0)
        results.append(v2.functional.to_image(transform(image)))
    assert torch.equal(*results)


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("docs/transforms.md", [*PUBLIC, *(n for n in TABLE if TABLE[n].is_conversion)]),
        ("docs/reference.md", PUBLIC),
        ("tools/draw_transforms.py", ON_PIXELS),
        ("tests/pipelines.py", SHARED),
        ("tests/transforms/test_translate.py", SHARED),
        ("tests/transforms/test_torch_draws.py", RANDOM),
        ("tests/unchanged.py", EXACT),
    ],
)
def test_no_transform_is_forgotten(path, names):
    words = set(re.findall(r"\w+", (ROOT / path).read_text(encoding="utf-8")))
    assert [name for name in names if name not in words] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_help_describes_every_argument(name):
    kind = TRANSFORMS[name]
    headings = " ".join(re.findall(r"(?m)^ +([\w, ]+): ", kind.__doc__))
    described = {*re.findall(r"`(\w+)", kind.__doc__), *re.findall(r"\w+", headings)}
    described |= set(re.findall(r"\w+", kind.__doc__.splitlines()[0]))
    assert [each for each in inspect.signature(kind).parameters if each not in described] == []
