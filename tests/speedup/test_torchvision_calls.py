"""Compares torchvision's functions, and its transforms outside a Compose, with the originals."""

import random
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, _functional_pil, v2
from torchvision.transforms import functional as F

from cifarkit._batches.transforms.instructions import Op
from cifarkit._speedup.calls import functional_patches
from cifarkit._speedup.core.stats import stats
from cifarkit._speedup.native.probes import failed_probes
from cifarkit._speedup.pipelines import cache, payoff
from unchanged import (
    MEAN,
    STD,
    installed,
    mixed_script,
    odd_script,
    outcome,
    outcomes,
    pil_images,
    random_script,
    seed_all,
    trace,
)

pytestmark = pytest.mark.filterwarnings("ignore")
ODD = [None, "3", True, -1, 0, 2.0, 600, np.int64(3), [], (1, 2, 3)]


@pytest.fixture(autouse=True)
def patch_every_function(monkeypatch):
    """Earlier tests can hold the functions, which would then stay unpatched."""
    monkeypatch.setattr(functional_patches, "is_held_by_script", lambda *arguments: False)


@contextmanager
def native_calls():
    """Installs cifarkit, and gives a counter that afterwards has the native calls by name."""
    before, found = stats.snapshot(), Counter()
    with installed():
        yield found
    for key, count in (stats.snapshot() - before).items():
        found[key.names[0]] += count * (key.is_call and not key.reason)


def one_by_one(pipeline):
    def apply(image):
        for transform in pipeline.transforms:
            image = transform(image)
        return image

    return apply


@pytest.mark.parametrize("script", [random_script, mixed_script, odd_script])
def test_transforms_outside_a_compose_give_the_same(script):
    expected = [trace(seed, one_by_one, script) for seed in range(12)]
    with native_calls() as calls:
        assert [trace(seed, one_by_one, script) for seed in range(12)] == expected
    assert len(+calls) > 5


@pytest.mark.parametrize("container", [v1.RandomChoice, v1.RandomOrder])
def test_what_a_container_with_pythons_rng_draws_is_native(container):
    pipeline = v1.Compose([container([v1.RandomCrop(20), v1.RandomEqualize(), lambda x: x])])
    images = pil_images() * 3
    expected = outcomes(pipeline, images)
    with native_calls() as calls:
        assert outcomes(pipeline, images) == expected
    assert set(+calls) == {"RandomCrop", "RandomEqualize"}


def random_input(rng, kinds):
    height, width = rng.choice([(32, 32), (32, 32), (21, 45), (1, 7), (3, 3), (3, 513)])
    spread = rng.choice([1, 5, 256, 256])
    pixels = np.random.default_rng(rng.getrandbits(32)).integers(0, spread, (height, width, 3), "B")
    image, tensor = Image.fromarray(pixels), torch.tensor(pixels).permute(2, 0, 1)
    tensor = rng.choice([tensor, tensor.contiguous(), tensor.contiguous()])
    if rng.random() < 0.2:
        image.info["dpi"] = 72, 72
    odd = [image.convert("L"), image.convert("RGBA"), pixels[::-1], pixels / 255, tensor[None]]
    inputs = {"pil": image, "array": pixels, "uint8": tensor, "float": tensor / 255}
    if rng.random() < 0.2:
        return rng.choice([*odd, tensor.double() / 255, tensor[:1] / 255, *inputs.values()])
    return inputs[rng.choice(kinds)]


def random_call(name, rng):
    """Returns an input, and the other arguments."""

    def or_odd(*options):
        return rng.choice(ODD if rng.random() < 0.04 else options)

    if name == "resized_crop":
        box = [or_odd(*range(low, high)) for low, high in [(0, 9), (0, 9), (1, 27), (1, 27)]]
        size = or_odd((32, 32), [224, 224], (9, 50), box[2:], [16])
        filters = [InterpolationMode.BILINEAR, InterpolationMode.BICUBIC] * 5
        options = [or_odd(*filters, *InterpolationMode), or_odd(True)][: rng.randrange(3)]
        return random_input(rng, ["pil"]), [*box, size, *options]
    if name == "adjust_hue":
        kind = rng.choice([float, float, np.float32, np.float64])
        return random_input(rng, ["pil"]), [or_odd(kind(rng.uniform(-0.55, 0.55)), -0.5, 0.2)]
    if name == "normalize":
        numbers = or_odd(MEAN, [0.5], torch.tensor(MEAN)), or_odd(STD, np.array(STD), (1, 0, 1))
        return random_input(rng, ["float"]), [*numbers, or_odd(False, False, True)]
    if name == "to_pil_image":
        mode = rng.choice([[], [], [], ["RGB"], ["HSV"], ["L"]])
        return random_input(rng, ["array", "uint8", "float"]), mode
    return random_input(rng, ["pil", "pil", "array"]), []


@pytest.mark.parametrize(
    "name",
    ["to_tensor", "pil_to_tensor", "to_pil_image", "normalize", "resized_crop", "adjust_hue"],
)
def test_a_function_gives_the_same(name):
    def call(seed):
        image, arguments = random_call(name, random.Random(seed))
        seed_all(0)
        return outcome(lambda image: getattr(F, name)(image, *arguments), image)

    expected = [call(seed) for seed in range(200)]
    with native_calls() as calls:
        assert [call(seed) for seed in range(200)] == expected
    differs_here = name == "adjust_hue" and failed_probes[Op.HUE]
    assert calls[f"functional.{name}"] > 10 or differs_here


def test_our_patches_do_not_hide_a_users_patch(monkeypatch):
    def resized_crop(image):
        return F.resized_crop(image, 1, 2, 20, 21, (9, 9))

    callers = [lambda image: F.to_tensor(image), v1.ToTensor(), v1.Compose([v1.ToTensor()])]
    with installed():
        for caller in (*callers, resized_crop):
            outcomes(caller)
        monkeypatch.setattr(_functional_pil, "get_image_num_channels", lambda image: 5)
        monkeypatch.setattr(_functional_pil, "crop", lambda *arguments: 1 / 0)
        assert [outcomes(caller)[0][0] for caller in callers] == ["RuntimeError"] * 3
        assert outcomes(resized_crop)[0][0] == "ZeroDivisionError"


def test_inference_mode_marks_only_the_tensors_that_are_made_in_it():
    image, to_tensor = pil_images()[0], v1.ToTensor()
    with native_calls() as calls:
        for is_on in [True, False, False, True, False] * 8:
            with torch.inference_mode(is_on):
                assert to_tensor(image).is_inference() == is_on
    assert calls["ToTensor"] == 40


def test_hooks_and_wrappers_run_once_for_each_call():
    seen, hooked, image = [], v1.RandomCrop(9), pil_images()[0]
    hooked.register_forward_hook(lambda *arguments: seen.append("hook"))
    with installed(), pytest.MonkeyPatch.context() as patch:
        ours = v1.CenterCrop.__call__
        patch.setattr(v1.CenterCrop, "__call__", lambda *both: seen.append("call") or ours(*both))
        hooked(image), v1.CenterCrop(9)(image)
    assert seen == ["hook", "call"]
    assert "__call__" not in vars(v1.RandomCrop)


def test_a_pipeline_that_falls_back_makes_no_single_calls(monkeypatch):
    monkeypatch.setattr(payoff, "IS_IGNORED", False)
    images, before = pil_images()[:3], stats.snapshot()
    with installed():
        outcomes(v1.Compose([v1.RandomCrop(9), v1.ToTensor()]), images)
    assert {key.names for key in stats.snapshot() - before} == {("RandomCrop", "ToTensor")}


def test_arguments_that_never_come_again_stay_out_of_the_cache(monkeypatch):
    monkeypatch.setattr(payoff, "IS_IGNORED", False)
    image = pil_images()[0]
    with installed():
        for degrees in range(50):
            v1.RandomRotation(degrees)(image)
    assert not cache.routes


def tensor_steps(image: torch.Tensor) -> torch.Tensor:
    cropped = F.resized_crop(image, 1, 2, 20, 21, [9, 9], antialias=True)
    return F.normalize(cropped, [0.5], [0.25])


@pytest.mark.parametrize("convert", [torch.jit.script, partial(torch.compile, backend="eager")])
def test_scripting_and_compiling_still_work(convert):
    image = torch.rand(3, 32, 32)
    transforms = [v1.Normalize(MEAN, STD), v1.CenterCrop([9, 9]), v2.Normalize(MEAN, STD)]
    callables = [tensor_steps, torch.nn.Sequential(*transforms[:2]), *transforms]
    expected = [each(image) for each in callables]
    with installed():
        assert all(map(torch.equal, [convert(each)(image) for each in callables], expected))
        assert torch.equal(convert(F.normalize)(image, list(MEAN), list(STD)), expected[2])


def test_a_compiled_transform_is_still_one_graph():
    def resized_crop(image):
        return F.resized_crop(image, 1, 2, 20, 21, [9, 9], antialias=True)

    image = torch.rand(3, 32, 32)
    with installed():
        for each in (v1.CenterCrop(9), v1.Pad(1), resized_crop):
            compiled = torch.compile(each, backend="eager", fullgraph=True)
            assert torch.equal(compiled(image), each(image))


def test_functions_can_be_pickled_whenever_they_were_imported():
    script = """
import pickle, cifarkit.compat
from torchvision.transforms import functional, v2
from torchvision.transforms.functional import to_tensor
cifarkit.compat.install()
functions = [to_tensor, functional.pil_to_tensor, v2.functional.pil_to_tensor]
assert pickle.loads(pickle.dumps(functions)) == functions
assert [hasattr(each, "__wrapped__") for each in functions] == [False, True, True]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
