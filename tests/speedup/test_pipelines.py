"""A pipeline gives the same results, and leaves the same RNG states, with and without cifarkit."""

import multiprocessing
import os
from multiprocessing import forkserver

import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from cifarkit._speedup.native import images as native_images
from cifarkit._speedup.pipelines import splitting
from cifarkit.compat.torchvision import explain, fast
from systems import PILLOW_FUSES
from unchanged import (
    MEAN,
    STD,
    Counted,
    Cutout,
    Traces,
    TwoViews,
    branching_script,
    counted,
    edit,
    float_script,
    installed,
    mixed_script,
    odd_script,
    outcome,
    outcomes,
    pil_images,
    random_script,
    same_both_ways,
    seed_all,
    states,
    trace,
)

ROUNDS = int(os.environ.get("CIFARKIT_TEST_ROUNDS", 160))
IMAGES = int(os.environ.get("CIFARKIT_TEST_IMAGES", 100))  # For each usual recipe.
pytestmark = pytest.mark.filterwarnings("ignore")  # torchvision warns of some of these pipelines.


@pytest.mark.parametrize("first", range(0, ROUNDS, 20))
@pytest.mark.parametrize(
    "script", [random_script, mixed_script, odd_script, float_script, branching_script]
)
def test_random_scripts(script, first, monkeypatch):
    if script in (
        mixed_script,
        float_script,
    ):  # The self-check would hide a fault, by falling back.
        monkeypatch.setattr(splitting, "passes_once", lambda key, self_check: True)
    with counted() as steps:
        for seed in range(first, first + 20):
            expected = trace(seed, script=script)
            with installed():
                assert trace(seed, script=script) == expected, seed
            if seed % 4 == 0:
                assert trace(seed, fast, script) == expected, seed
    assert steps[""] > 0.2 * sum(steps.values())
    assert [reason for reason in steps if "cannot read" in reason] == []


@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
def test_floats_are_native_after_a_users_transform(t):
    for last in (t.Normalize(MEAN, STD), t.RandomErasing(), t.ToPILImage()):
        steps = same_both_ways(lambda last=last: t.Compose([v1.ToTensor(), Cutout(), last]))
        assert steps[""] == 2 * len(pil_images())


@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
def test_a_branch_that_is_not_native_is_left_only_when_it_is_drawn(t):
    def make():
        own.append(Counted())
        steps = [t.RandomCrop(32, 4), t.RandomApply(own[-1:], 0.3), v1.ToTensor()]
        return t.Compose([*steps, t.Normalize([0.5], [0.5])])

    own, count = [], len(pil_images())
    steps = same_both_ways(make)
    assert 0 < own[0].calls == own[1].calls < count
    assert steps[""] == 4 * count - own[0].calls

    def after_an_edit():
        outcomes(pipeline := make())
        pipeline.transforms[-1].mean[0] = 0.1
        return outcomes(pipeline)

    expected = after_an_edit()
    with installed():
        assert after_an_edit() == expected


def test_gradients_pass_through_floats():
    image = torch.rand(3, 8, 8, requires_grad=True)
    with installed():
        v1.Compose([v1.Normalize(0, 0.5)])(image).sum().backward()
    assert (image.grad == 2).all()


def floats_for(kind):
    return v2.ToDtype({kind: torch.float32, "others": None}, scale=True)


@pytest.mark.parametrize("kind", [tv_tensors.Image, torch.Tensor])
@pytest.mark.parametrize("middle", [v1.Pad(4), v2.Pad(4), v2.ToPureTensor()], ids=repr)
def test_a_conversion_gets_the_class_that_the_transform_before_it_gives(middle, kind):
    steps = same_both_ways(lambda: v1.Compose([v2.ToImage(), middle, floats_for(kind)]))
    assert steps == {"": 3 * len(pil_images())}


def test_a_class_that_varies_is_found_without_the_self_check(monkeypatch):
    """A flipped image is no `Image`, and so ends as floats from 0 to 255."""
    monkeypatch.setattr(splitting, "passes_once", lambda key, self_check: True)
    end = [floats_for(tv_tensors.Image), v2.ToDtype(torch.float32), v2.ToPureTensor()]
    same_both_ways(lambda: v1.Compose([v2.ToImage(), v1.RandomHorizontalFlip(), *end]))


def test_a_change_of_torchvisions_return_type_is_followed():
    pipeline = v1.Compose([v2.ToImage(), v1.CenterCrop(20), floats_for(tv_tensors.Image)])

    def before_and_after():
        before = outcomes(pipeline)
        with tv_tensors.set_return_type("TVTensor"):
            return before, outcomes(pipeline)

    expected = before_and_after()
    assert expected[0] != expected[1]
    with installed():
        assert before_and_after() == expected


def test_a_torch_without_dlpacks_c_api_is_native_too(monkeypatch):
    monkeypatch.setattr(native_images, "NEEDS_EXPORT", True)
    steps = same_both_ways(lambda: v1.Compose(usual(v2)["plain"]))
    assert steps == {"": 5 * len(pil_images())}


@pytest.mark.parametrize("method", [None, *multiprocessing.get_all_start_methods()])
def test_random_scripts_in_workers(method, request):
    def two_epochs(method):
        data, workers = Traces(range(1000, 1016)), 2 * bool(method)
        seed_all(0)
        loader = DataLoader(data, None, True, num_workers=workers, multiprocessing_context=method)
        loader.collate_fn, found = tuple, []
        for epoch in range(1 + (method in (None, "fork"))):  # The others take seconds to start.
            found += list(loader)
            for pipeline in data.pipelines:
                edit(pipeline, epoch)
        return [each[0] for each in found], states(), sum(each[1] for each in found)

    if method == "forkserver":  # One that an earlier test has started knows nothing of cifarkit.
        forkserver._forkserver._stop()
        request.addfinalizer(forkserver._forkserver._stop)
    with installed():
        *ours, native_steps = two_epochs(method)
    *theirs, _ = two_epochs(method and "fork" if hasattr(os, "fork") else method)
    assert ours[0] == theirs[0][: len(ours[0])]
    assert len(ours[0]) < len(theirs[0]) or ours[1] == theirs[1]
    assert native_steps > 100


def usual(t):
    cropped = [t.RandomCrop(32, padding=4), t.RandomHorizontalFlip()]
    floats = [v1.ToTensor()] if t is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    end = [*floats, t.Normalize(MEAN, STD)]
    jitter = t.RandomApply([t.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    crop = t.RandomResizedCrop(32, (0.2, 1), antialias=True)
    return {
        "plain": [*cropped, *end],
        "trivial": [*cropped, t.TrivialAugmentWide(), *end, t.RandomErasing()],
        "rand": [t.RandAugment(), *cropped, *end],
        "auto": [*cropped, t.AutoAugment(t.AutoAugmentPolicy.CIFAR10), *end],
        "simclr": [crop, cropped[1], jitter, t.RandomGrayscale(0.2), *end],
        "224": [t.Resize(224, t.InterpolationMode.BICUBIC, antialias=True), cropped[1], *end],
        "rotated": [*cropped, t.RandomRotation(15), *end],
        "on tensors": [floats[0], *cropped, *end[1:]],
        "erased early": [*floats, t.RandomErasing(), end[-1]],
    }


@pytest.mark.parametrize("name", usual(v1))
@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
def test_the_usual_recipes_are_native_from_end_to_end(t, name):
    pipeline = t.Compose(usual(t)[name])
    views = TwoViews(pipeline)
    seed_all(0)
    expected = [outcome(views, image) for image in pil_images() * 3]
    with installed(), counted() as steps:
        seed_all(0)
        assert [outcome(views, image) for image in pil_images() * 3] == expected
    if PILLOW_FUSES and name in ("trivial", "rand", "auto", "simclr"):
        assert steps[""] > 72
    else:
        assert steps == {"": 72 * len(pipeline.transforms)}


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
def test_angles_whose_sines_differ_between_systems(t, mode):
    style = {"interpolation": t.InterpolationMode(mode)}
    steps = [t.RandomRotation((angle, angle), **style) for angle in (45, -45, 135, -135)]
    steps += [t.RandomAffine((45, 45), **style), t.RandomAffine(0, shear=[45] * 4, **style)]

    def of_each_angle():
        seed_all(0)
        pipelines = [t.Compose([step]) for step in steps]
        return [outcome(pipeline, image) for pipeline in pipelines for image in pil_images()]

    expected = of_each_angle()
    with installed(), counted() as ways:
        assert of_each_angle() == expected
    assert (PILLOW_FUSES and mode != "nearest") or ways[""] == len(expected)


@pytest.mark.parametrize("name", usual(v1))
@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
def test_the_usual_recipes_on_real_images(t, name, cifar10):
    pipeline, images = t.Compose(usual(t)[name]), cifar10.train.images.transpose(0, 2, 3, 1)
    quick = fast(pipeline)
    torch.manual_seed(list(usual(t)).index(name) + 100 * (t is v2))
    with counted() as steps:
        for k in range(IMAGES):
            image, before = Image.fromarray(images[k % len(images)]), torch.get_rng_state()
            ours, after = quick(image), torch.get_rng_state()
            torch.set_rng_state(before)
            assert ours.numpy().tobytes() == pipeline(image).numpy().tobytes(), k
            assert torch.equal(after, torch.get_rng_state()), k
    assert steps[""] > 0.5 * sum(steps.values())


def test_explain_names_each_transform_and_calls_none_of_the_users():
    def fail(image):
        pytest.fail("it was called")

    steps = [v1.RandomCrop(32, 4), v1.GaussianBlur(3), v1.RandomChoice([v1.RandomInvert()])]
    steps += [v1.Lambda(fail), v1.ToTensor(), Cutout(), v1.Normalize(MEAN, STD)]
    before = states()
    assert explain(v1.Compose(steps)).splitlines() == [
        "transform     native  why not",
        "RandomCrop    yes",
        "GaussianBlur  no      its pixels vary with the processor",
        "RandomChoice  no      it draws from Python's generator",
        "Lambda        no      it is not torchvision's code",
        "ToTensor      yes",
        "Cutout        no      it is not torchvision's code (in a Loader, use Cutout)",
        "Normalize     yes",
    ]
    assert states() == before
    assert explain(v1.ToTensor()).split()[-2:] == ["ToTensor", "yes"]
    assert "not torchvision's code" in explain(TwoViews(fail))
