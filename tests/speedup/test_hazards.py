"""Whatever changes what torchvision does changes what cifarkit does, from the next image on."""

import copy
import gc
import io
import os
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from cifarkit.compat.torchvision import fast
from unchanged import (
    MEAN,
    STD,
    Cutout,
    counted,
    installed,
    outcomes,
    pil_images,
    same_both_ways,
    seed_all,
    states,
    usual,
)

both_versions = pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def upside_down(module, inputs, output):
    return v1.functional.vflip(output) if isinstance(output, Image.Image) else output + 1


def replacing(owner, name, value):
    @contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, name, value, raising=False)
            yield

    return context()


def with_class(step, kind):
    return replacing(step, "__class__", kind)


CHANGES = {
    "an attribute": lambda p: replacing(p.transforms[1], "p", 1),
    "a new list": lambda p: replacing(p, "transforms", p.transforms[1:]),
    "the class": lambda p: with_class(p.transforms[1], v1.RandomVerticalFlip),
    "a hook": lambda p: p.transforms[1].register_forward_hook(upside_down),
    "an early hook": lambda p: p.transforms[3].register_forward_pre_hook(lambda _, x: x[0] + 1),
    "a hook for all": lambda p: torch.nn.modules.module.register_module_forward_hook(upside_down),
    "its forward": lambda p: replacing(p.transforms[1], "forward", v1.functional.vflip),
    "its class's forward": lambda p: replacing(type(p.transforms[1]), "forward", lambda _, x: x),
    "its class's call": lambda p: replacing(type(p.transforms[1]), "__call__", lambda _, x: x),
    "a function": lambda p: replacing(v1.functional, "to_tensor", lambda x: torch.ones(3, 2, 2)),
    "a helper": lambda p: replacing(v1._functional_pil, "hflip", lambda x: x),
    "a function of Pillow's": lambda p: replacing(ImageOps, "expand", lambda x, **_: x),
    "the default dtype": lambda p: default_dtype(torch.float64),
    "inference mode": lambda p: torch.inference_mode(),
}


@both_versions
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_in_mid_run_is_seen_and_so_is_its_end(t, change):
    def story():
        pipeline = usual(t)
        before = outcomes(pipeline)
        with change(pipeline):
            during = outcomes(pipeline)
        with counted() as steps:
            return before, during, outcomes(pipeline), steps

    *expected, _ = story()
    assert expected[0] == expected[2] != expected[1]
    with installed():
        assert story() == (*expected, {"": 48})


@both_versions
@pytest.mark.parametrize(
    "change",
    [
        lambda steps: steps[3].mean.__setitem__(0, 0.1),
        lambda steps: steps[3].std.__setitem__(2, 2),
        lambda steps: steps.insert(2, v1.RandomInvert()),
        lambda steps: steps.append(Cutout()),
        lambda steps: steps.pop(0),
    ],
)
def test_an_edit_in_place_is_seen(t, change):
    def story():
        pipeline = usual(t)
        outcomes(nested := t.Compose([pipeline]))
        change(pipeline.transforms)
        return outcomes(pipeline), outcomes(nested)

    expected = story()
    with installed():
        assert story() == expected


def test_a_later_in_place_transform_does_not_corrupt_a_shorter_segment():
    def make():
        return v1.Compose([v1.ToTensor(), v1.CenterCrop(9), v1.Normalize(MEAN, STD, inplace=True)])

    assert same_both_ways(lambda: v1.Compose([v1.ToTensor()])) == {"": 12}
    assert same_both_ways(make)[""] == 12


def test_a_transform_that_edits_a_later_one():
    def make():
        solarize = v1.RandomSolarize(0, 1)
        return v1.Compose(
            [lambda x: vars(solarize).update(threshold=x.tobytes()[0]) or x, solarize]
        )

    assert same_both_ways(make)[""] == 12


def test_an_edit_that_v2_itself_does_not_see():
    def make():
        steps = [v2.RandomResizedCrop(9, antialias=True), v2.Pad(2)]
        steps[0].ratio, steps[1].fill = (0.75, 1.334), 9
        return v2.Compose(steps)

    assert "" not in same_both_ways(make)


def test_a_default_device_is_torchvisions_to_use():
    pipeline = v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD)])
    with installed(), counted() as steps:
        pipeline(pil_images()[0])
        with torch.device("meta"):
            assert pipeline(pil_images()[0]).device.type == "cpu"
    assert steps[""] == 2


def saved(pil_image, kind):
    pil_image.save(file := io.BytesIO(), kind, dpi=(9, 9))
    return Image.open(file)


def loaded(image):
    image.load()
    return image


@both_versions
@pytest.mark.parametrize(
    ("given", "is_native"),
    [
        (lambda x: x.resize((512, 77)), True),
        (lambda x: loaded(saved(x, "PNG")), True),
        (lambda x: saved(x, "PNG"), False),  # torchvision decides when the file is read.
        (lambda x: saved(x, "JPEG").convert("RGB"), True),
        (lambda x: x.resize((513, 77)), False),
        (lambda x: x.convert("L"), False),
        (lambda x: x.convert("RGBA"), False),
        (lambda x: x.resize((9, 9)), False),  # The crop does not fit.
        (lambda x: np.asarray(x), False),
        (lambda x: torch.zeros(2, 3, 32, 32, dtype=torch.uint8), False),
        (lambda x: tv_tensors.Mask(torch.zeros(3, 32, 32, dtype=torch.uint8)), False),
        (lambda x: "no image", False),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_any_kind_of_input_gives_torchvisions_result(t, given, is_native):
    steps = same_both_ways(lambda: usual(t), lambda: [*map(given, pil_images()[:3])])
    assert (steps == {"": 12}) == is_native


def test_a_pil_image_keeps_the_details_of_its_file():
    def images():
        return [loaded(saved(each, "PNG")) for each in pil_images()]

    assert "" not in same_both_ways(lambda: v1.Compose([v1.RandomHorizontalFlip()]), images)


def test_several_inputs_go_to_torchvision():
    def make():
        pipeline = v2.Compose([v2.RandomCrop(9), v2.ToImage()])
        return lambda image: pipeline(image, image, 3)

    assert list(same_both_ways(make)) == ["it is not called with one image alone"]


@pytest.mark.parametrize(
    "step",
    [
        lambda: v1.RandomApply([v1.RandomErasing()], 0.1),
        lambda: v2.RandomChoice([v2.RandomInvert(), v1.RandomErasing(1)], [100, 1]),
        lambda: v1.RandAugment(fill=(1, 2)),
        lambda: v1.RandomApply([v1.Pad(0, fill=(1, 2))]),
        lambda: v1.Normalize(MEAN, STD),
    ],
)
def test_what_torchvision_rejects_raises_its_error_at_the_same_image(step):
    def make():
        return v1.Compose([v1.RandomHorizontalFlip(), step(), v1.ToTensor()])

    assert "Error" in str([each[0] for each in outcomes(make(), pil_images() * 30)])
    same_both_ways(make, lambda: pil_images() * 30)


def test_threads_neither_repeat_nor_skip_random_numbers():
    pipeline, image = v1.Compose([v1.RandomCrop(32, 200), v1.ToTensor()]), pil_images()[0]
    seed_all(0)
    for _ in range(2000):
        torch.randint(9, (2,))
    expected, interval = states(), sys.getswitchinterval()
    seed_all(0)
    sys.setswitchinterval(1e-6)
    try:
        with installed(), ThreadPoolExecutor(4) as pool:
            list(pool.map(pipeline, [image] * 2000))
    finally:
        sys.setswitchinterval(interval)
    assert states() == expected


def test_each_result_has_memory_of_its_own():
    for pipeline in (usual(), v1.Compose([v1.RandomCrop(32, 4)])):
        expected = [pipeline(each) for each in (seed_all(0), pil_images())[1]]
        kept = [*map(fast(pipeline), (seed_all(0), pil_images())[1])]
        assert all(map(np.array_equal, kept, expected))
    fast(usual())(pil_images()[0]).resize_(5000)  # Memory that NumPy had lent could not grow.


@both_versions
def test_nothing_of_ours_stays_on_a_pipeline_and_nothing_keeps_it(t):
    pipeline = usual(t)
    pipeline.transforms.append(own := Cutout())
    before = pickle.dumps(pipeline)
    with installed():
        outcomes(pipeline)
        assert pickle.dumps(pipeline).count(b"cifarkit") == 0
        assert len(pickle.dumps(pipeline)) == len(before)
        assert outcomes(copy.deepcopy(pipeline)) == outcomes(pipeline)
    alive = weakref.ref(own)
    del pipeline, own
    gc.collect()
    assert alive() is None


def test_fast_is_like_its_pipeline_and_patches_nothing():
    methods, pipeline = vars(v1.Compose).copy(), usual()
    quick = pickle.loads(pickle.dumps(fast(fast(pipeline))))
    assert b"_speedup" not in pickle.dumps(quick)
    quick.transforms = quick.transforms[1:]
    with counted() as steps:
        assert outcomes(quick) == outcomes(v1.Compose(pipeline.transforms[1:]))
    assert (steps, vars(v1.Compose)["__call__"]) == ({"": 36}, methods["__call__"])
    with pytest.raises(ValueError, match="must be a torchvision pipeline"):
        fast([])


def test_a_hook_on_a_compose_runs_once():
    def make():
        pipeline = usual(v2)
        pipeline.register_forward_hook(upside_down)
        return pipeline

    assert same_both_ways(make) == {"": 48}
    assert outcomes(fast(make())) == outcomes(make())


def test_uninstall_puts_everything_back_and_a_users_patch_stays(monkeypatch):
    owners = v1.Compose, v2.Compose, sys.modules["torchvision.datasets.cifar"]
    before = [vars(each).copy() for each in owners], dict(os.environ), list(sys.meta_path)
    with installed(), installed():
        assert vars(v1.Compose)["__call__"] is not before[0][0]["__call__"]
    assert ([vars(each).copy() for each in owners], dict(os.environ), sys.meta_path) == before
    monkeypatch.setattr(v1.Compose, "__call__", lambda self, image: 7)
    with installed():
        assert usual()(pil_images()[0]) == 7


def test_it_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("CIFARKIT_NATIVE", "0")
    assert same_both_ways(usual) == {"CIFARKIT_NATIVE is 0": 48}
