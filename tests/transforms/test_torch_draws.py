"""On torch's generator, a step draws torchvision's parameters and leaves its state."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.instructions import WIDTH, Draws, Op
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._batches.transforms.translate import from_torchvision
from pipelines import hard_images, samples
from systems import PILLOW_FUSES

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
pytest.importorskip("cifarkit._batches.kernels._native")

from cifarkit._speedup.core.fallback import FallBack  # noqa: E402
from cifarkit._speedup.native.torch_generator import engine_of  # noqa: E402
from cifarkit._speedup.native.torch_rng import TorchRng  # noqa: E402

COUNT = int(os.environ.get("CIFARKIT_TEST_ROUNDS", 2000))
IMAGE = hard_images(20, 27)[11]
PIL_IMAGE = Image.fromarray(IMAGE.transpose(1, 2, 0))
both_versions = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
needs_params = pytest.mark.skipif(
    not hasattr(v2.Transform, "make_params"), reason="this torchvision keeps its draws private"
)
ENHANCERS = {"Brightness": Op.BRIGHTNESS, "Contrast": Op.CONTRAST, "Color": Op.SATURATION}
FUSED = Op.CONTRAST, Op.SATURATION, Op.SHARPNESS


def made(text, version):
    return eval(text, vars(v1) | vars(version))


def followed(theirs, given, stage=Stage.UINT8, call=None):
    """Yields our instructions for each image, a kernel for them, and then torchvision's result."""
    step, out, spec = from_torchvision(theirs), ProgramBuilder(), ImageSpec(*IMAGE.shape[1:], stage)
    step._draw(out, TorchRng(out), spec)
    kernel = cpu.kernel_for(out.build(), cpu.UINT8.with_size(step._output_spec(spec).size))
    lines, fell_back = np.empty((1, kernel.program.max_instructions, WIDTH)), 0
    torch.manual_seed(0)
    for _ in range(COUNT):
        before = torch.Generator().set_state(torch.get_rng_state())
        done = kernel.native.draw(lines, samples(1), engine_of(torch.default_generator))
        result = (call or theirs)(given)
        if done is None:
            fell_back += 1
            continue
        torch.empty(done // 2, dtype=torch.int32).random_(generator=before)
        assert torch.equal(before.get_state(), torch.get_rng_state())
        yield lines[0, lines[0, :, 0] != Op.SKIP], kernel, result
    assert fell_back <= 2


@pytest.fixture
def numbers(monkeypatch):
    """Collects each factor and matrix that Pillow is given, as the start of an instruction."""
    seen, enhance, transform = [], ImageEnhance._Enhance.enhance, Image.Image.transform

    def enhancing(self, factor):
        seen.append([ENHANCERS.get(type(self).__name__, Op.SHARPNESS), factor])
        return enhance(self, factor)

    def transforming(self, size, method, data, *others, **options):
        seen.append([Op.WARP, *data])
        return transform(self, size, method, data, *others, **options)

    monkeypatch.setattr(ImageEnhance._Enhance, "enhance", enhancing)
    monkeypatch.setattr(Image.Image, "transform", transforming)
    return seen


TRANSFORMS = [
    *("RandomHorizontalFlip()", "RandomVerticalFlip(0.3)", "RandomGrayscale(1)", "Grayscale(3)"),
    *("RandomInvert(0)", "RandomSolarize(99)", "RandomPosterize(3, 0.9)", "RandomEqualize()"),
    *("RandomAutocontrast()", "RandomAdjustSharpness(2)"),
    *("RandomCrop((20, 27), 4)", "RandomCrop((20, 27), (4, 0))", "RandomCrop((20, 27))"),
    "RandomCrop((30, 9), (1, 2, 3, 4), True, padding_mode='reflect')",
    *("RandomResizedCrop(32)", "RandomResizedCrop(24, (0.7, 1), (1.5, 3))"),
    *("ColorJitter(0.4, 0.4, 0.4, 0.1)", "ColorJitter(contrast=0.5, hue=0.5)", "ColorJitter()"),
    *("RandomRotation(200)", "RandomRotation((5, 5), center=(3, 4))", "RandomAffine(5)"),
    *(
        "RandomAffine(5, (0, 0), (1, 1), 0)",
        "RandomAffine(99, (0.1, 0.3), (0.5, 2), (-9, 9, 0, 30))",
    ),
    *(f"AutoAugment(AutoAugmentPolicy.{name})" for name in ("CIFAR10", "SVHN", "IMAGENET")),
    *("RandAugment()", "RandAugment(3, 16, fill=9)", "TrivialAugmentWide()"),
    "RandomApply([RandomInvert(), Compose([RandomCrop((20, 27), 2), RandomEqualize()])], 0.7)",
]


@pytest.mark.parametrize(
    ("text", "version"),
    [
        *((text, version) for text in TRANSFORMS for version in (v1, v2)),
        ("RandomChoice([RandomInvert(), RandomRotation(9), Grayscale(3)], [1, 2, 4])", v2),
    ],
    ids=lambda each: each if isinstance(each, str) else f"v{1 + (each is v2)}",
)
def test_transforms_on_pil_images(text, version, numbers):
    if text.startswith("RandomChoice") and torch.__version__ < "2.6":
        pytest.skip("torch 2.1 draws a choice in another way, so there it fails its trial")
    for lines, kernel, result in followed(made(text, version), PIL_IMAGE):
        ours = [[op, *a[2:]] if op == Op.WARP else [op, a[0]] for op, *a in lines.tolist()]
        assert [each for each in numbers if each not in ours] == []
        numbers.clear()
        out = np.empty(kernel.conversion.shape, np.uint8)
        kernel.render([out], IMAGE[None], Draws(np.zeros(1, np.int64), lines[None]))
        if not (PILLOW_FUSES and np.isin(lines[:, 0], FUSED).any()):
            assert np.array_equal(out.transpose(1, 2, 0), result)


@both_versions
@pytest.mark.parametrize(
    "text",
    [
        "RandomErasing(value=7)",
        "RandomErasing(1, (0.5, 1), (0.1, 2), 7)",  # Most tries fail.
    ],
)
def test_erased_boxes(text, version):
    blank = torch.full(IMAGE.shape, 9.0)
    for lines, _, result in followed(made(text, version), blank, Stage.FLOAT):
        erased = np.zeros(IMAGE.shape, bool)
        for top, left, bottom, right in lines[:, 1:5].astype(int):
            erased[:, top:bottom, left:right] = True
        assert np.array_equal(erased, result != 9)


@both_versions
@needs_params
def test_a_blurs_deviation(version):
    theirs = version.GaussianBlur(3, (0.2, 3))

    def sigma(_):
        return theirs.get_params(0.2, 3) if version is v1 else theirs.make_params([])["sigma"][0]

    for ((*_, falloff),), _, expected in (
        (x[:, :4], *y) for x, *y in followed(theirs, 0, call=sigma)
    ):
        assert np.float32(math.sqrt(-0.5 / math.log(falloff))) == expected


@pytest.mark.parametrize("text", ["AugMix()", "RandomErasing(value='random')"])
def test_transforms_that_need_normal_numbers_are_refused(text):
    step, out = from_torchvision(made(text, v1)), ProgramBuilder()
    with pytest.raises(FallBack, match="normal distribution"):
        step._draw(out, TorchRng(out), ImageSpec(32, 32, Stage.FLOAT))


@pytest.mark.skipif("ATEN_CPU_CAPABILITY" in os.environ, reason="this is that run already")
def test_all_of_this_where_torch_fuses_no_multiplication():
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", __file__]
    env = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
