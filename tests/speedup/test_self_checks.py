"""What differs from torchvision on this machine is found by a self-check, and falls back."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from torchvision import transforms as v1
from torchvision.transforms import v2

from cifarkit._batches.transforms.instructions import Op
from cifarkit._speedup.core import guards, self_check
from cifarkit._speedup.native import probes, torch_generator
from cifarkit._speedup.native.segment import FELL_BACK, Segment
from cifarkit._speedup.pipelines import splitting
from cifarkit.compat.torchvision import explain, fast
from systems import PILLOW_FUSES, needs_fork
from unchanged import (
    outcome,
    pil_images,
    same_both_ways,
    usual,
)


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(self_check, "_verdicts", memoryview(bytearray(2**16)).cast("Q"))
    (forget := probes.matches_pillow.cache_clear)()
    yield
    forget()


def test_an_operation_that_fails_its_probe_is_left_to_torchvision(unchecked, monkeypatch):
    def fused(self, factor):
        base, image = (np.asarray(each, float) for each in (self.degenerate, self.image))
        blended = np.float32(base + np.float32(factor) * (image - base))
        return Image.fromarray(blended.clip(0, 255).astype(np.uint8))

    monkeypatch.setattr(ImageEnhance._Enhance, "enhance", fused)
    steps = same_both_ways(lambda: v1.Compose([v1.TrivialAugmentWide()]), lambda: pil_images() * 20)
    assert 30 < steps.pop(FELL_BACK) < 75
    assert list(steps) == [""]


@pytest.mark.parametrize(
    "make",
    [
        lambda: v1.ColorJitter(contrast=(1.7, 1.7)),
        lambda: v1.ColorJitter(saturation=(1.7, 1.7)),
        lambda: v1.RandomAdjustSharpness(1.7, 1),
        lambda: v1.RandomAffine((45, 45), interpolation=v1.InterpolationMode.BILINEAR),
        lambda: v1.RandomAffine((45, 45), interpolation=v1.InterpolationMode.BICUBIC),
    ],
    ids=["contrast", "colour", "sharpness", "bilinear warp", "bicubic warp"],
)
def test_what_pillow_fuses_is_native_only_where_it_does_not(make):
    steps = same_both_ways(lambda: v1.Compose([v1.RandomApply([make()], 0.9)]))
    assert (steps.get("", 0) > 6) != PILLOW_FUSES


def test_the_probes_fail_for_just_the_operations_that_pillow_computes_differently():
    failed = [p.op for p in probes.PROBES if not probes.matches_pillow(p)]
    fused = [Op.CONTRAST, Op.SATURATION, Op.SHARPNESS, Op.WARP, Op.BOX_BLUR]
    goes_across_first = int(Image.__version__.split(".")[0]) < 13
    assert failed == fused * PILLOW_FUSES + [Op.RESIZE] * goes_across_first
    assert probes.matches_pillow(probes.PROBES[-1]) != goes_across_first


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (v1.RandomHorizontalFlip(), set()),
        (v1.ColorJitter(0.4, 0.4, 0.4, 0.1), {Op.BRIGHTNESS, Op.CONTRAST, Op.SATURATION, Op.HUE}),
        (
            v1.RandAugment(),
            {probe.op for probe in probes.PROBES} - {Op.HUE, Op.RESIZE, Op.BOX_BLUR},
        ),
    ],
)
def test_just_the_operations_that_can_be_drawn_are_probed(transform, expected, monkeypatch):
    probed, matches = set(), probes.matches_pillow
    monkeypatch.setattr(probes, "matches_pillow", lambda each: probed.add(each.op) or matches(each))
    explain(transform)
    assert probed == expected


def test_draws_in_another_order_fail_the_self_check(unchecked, monkeypatch):
    randint = torch.randint
    monkeypatch.setattr(torch, "randint", lambda *a, **k: (randint(*a, **k), randint(*a, **k))[1])
    assert same_both_ways(usual) == {
        "it differed from the installed torchvision in a self-check": 12,
        "": 36,
    }


def test_a_rare_branch_has_a_self_check_of_its_own(unchecked, monkeypatch):
    """torch 2.1 draws a choice in another way."""
    monkeypatch.setattr(torch, "multinomial", lambda p, _: torch.randint(len(p), ()))
    rare = v2.RandomApply([v2.RandomChoice([v2.RandomInvert(1), v2.RandomEqualize(1)])], 0.001)
    assert "in a self-check" in explain(rare)


@pytest.mark.parametrize("policy", [v1.TrivialAugmentWide, v1.RandAugment])
@pytest.mark.parametrize("name", list(v1.RandAugment()._augmentation_space(31, (32, 32))))
def test_a_self_check_comes_to_each_operation_of_a_policy(policy, name, unchecked, monkeypatch):
    apply = v1.autoaugment._apply_op

    def changed(image, asked, *others, **options):
        return apply(image, "Invert" if asked == name else asked, *others, **options)

    monkeypatch.setattr(probes, "matches_pillow", lambda _: True)
    monkeypatch.setattr(v1.autoaugment, "_apply_op", changed)
    monkeypatch.setattr(guards, "is_library_code", lambda _: True)  # As in another version.
    assert "in a self-check" in explain(policy())


@pytest.mark.parametrize(
    "word", [torch_generator.LOWEST_WORD, 13, 0x1234567, torch_generator.HIGHEST_WORD]
)
def test_a_constant_state_repeats_its_word(word):
    generator = torch.Generator().set_state(torch_generator.constant_state(word))
    drawn = torch.empty(99, dtype=torch.int32).random_(generator=generator)
    assert set(drawn.tolist()) == {word % 2**31}


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*worker processes")
def test_forked_workers_do_not_repeat_a_self_check(monkeypatch):
    passes, tried = splitting.agrees_on_example, []
    monkeypatch.setattr(
        splitting, "agrees_on_example", lambda *each: not tried.append(1) and passes(*each)
    )
    transform, image = fast(v1.Compose([v1.RandomCrop(31, 7)])), pil_images()[0]
    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    loader = torch.utils.data.DataLoader(
        [0], collate_fn=lambda _: (transform(image), len(tried)), **options
    )
    assert [count for _ in range(3) for _, count in loader] == [1, 0, 0]


def test_the_grey_of_pillow_simd_is_noticed(unchecked, monkeypatch):
    convert = Image.Image.convert

    def with_15_bit_weights(image, mode=None, *arguments, **options):
        if (image.mode, mode) != ("RGB", "L"):
            return convert(image, mode, *arguments, **options)
        weighted = np.asarray(image).astype(np.int64) @ [9798, 19235, 3735]
        return Image.fromarray((weighted + 0x4000 >> 15).astype(np.uint8))

    monkeypatch.setattr(Image.Image, "convert", with_15_bit_weights)
    failed = [probe.op for probe in probes.PROBES if not probes.matches_pillow(probe)]
    assert failed[:3] == [Op.CONTRAST, Op.SATURATION, Op.SATURATION]


def test_check_stops_at_the_first_difference(monkeypatch, capsys):
    monkeypatch.setenv("CIFARKIT_CHECK", "1")
    assert same_both_ways(usual) == {"": 48}
    quick, call = fast(usual()), Segment.apply
    quick(pil_images()[0])
    monkeypatch.setattr(Segment, "apply", lambda *each: call(*each) + 1e-6)
    with pytest.raises(self_check.Difference, match="the values differ"):
        outcome(quick, pil_images()[0])
    assert "RandomCrop" in capsys.readouterr().err


def test_the_self_checks_pass_where_torch_fuses_no_multiplication():
    tests = Path(__file__).with_name("test_pipelines.py")
    command = [sys.executable, "-m", "pytest", "-qx", "-pno:cacheprovider", tests, "-k", "usual"]
    env = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
