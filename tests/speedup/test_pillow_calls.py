"""Compares each of Pillow's patched functions with the original."""

import io
import os
import pickle
import random
import subprocess
import sys
import warnings
from collections import Counter

import numpy as np
import pytest
import torchvision  # Pillow is patched along with it.
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

import cifarkit.compat
from cifarkit._batches.transforms.instructions import Op
from cifarkit._speedup.calls import pillow
from cifarkit._speedup.core import report, self_check
from cifarkit._speedup.core.stats import stats
from cifarkit._speedup.core.switch import unpatched
from cifarkit._speedup.native import pil_memory
from systems import PILLOW_FUSES

ROUNDS = 2 * int(os.environ.get("CIFARKIT_TEST_ROUNDS", 150))
ODD = [None, "3", True, -1, 0, 1e-30, 257, 1e9, 10**30, float("nan"), float("inf"), (1, 2), 2.0]
INFOS = [{"dpi": (72, 72), "list": [1]}, {"transparency": (1, 2, 3)}, {"icc_profile": b"x"}]
NOISE = np.random.default_rng(0).integers(0, 256, (24, 37, 3), np.uint8)


@pytest.fixture(autouse=True)
def installed():
    cifarkit.compat.install()
    yield
    cifarkit.compat.uninstall()


def counted(function):
    """Returns how often each (name, reason) was counted during the call."""
    before = stats.snapshot()
    function()
    counts = stats.snapshot() - before
    return Counter({(key.names[key.start], key.reason): count for key, count in counts.items()})


def random_pixels(rng, size=None):
    sides = rng.choices([[32], range(1, 9), range(9, 70), [224, 512, 513]], [8, 3, 8, 0.5], k=2)
    width, height = size or map(rng.choice, sides)
    numpy_rng = np.random.default_rng(rng.getrandbits(32))
    low = numpy_rng.integers(0, 256, 3) * rng.choice([0, 1, 1])
    spread = rng.choice([1, 2, 5, 40, 256, 256, 256])  # From constant to noise.
    pixels = (low + numpy_rng.integers(0, spread, (height, width, 3))).clip(0, 255)
    if rng.random() < 0.1:
        pixels[numpy_rng.random((height, width)) < 0.95] = rng.choice([0, 255])
    return pixels.astype(np.uint8)


def random_image(rng, size=None):
    pixels = random_pixels(rng, size)
    image = Image.frombytes("RGB", pixels.shape[1::-1], pixels.tobytes())
    match rng.randrange(30):
        case 0 | 1 | 2:
            return image.convert(rng.choice(["L", "RGBA", "P", "1", "F", "HSV", "YCbCr", "RGBX"]))
        case 3 | 4 | 5:
            image.info.update(pickle.loads(pickle.dumps(rng.choice(INFOS))))
        case 6 | 7:
            image.save(file := io.BytesIO(), rng.choice(["PNG", "BMP"]))
            image = Image.open(file)
            if rng.random() < 0.5:
                image.load()
        case 8:
            image.readonly = 1
        case 9:
            image.close()
        case 10:
            return rng.choice([image.crop((0, 0, 0, 3)), image.im, pixels, None])
    return image


def or_odd(rng, value):
    return rng.choice(ODD) if rng.random() < 0.04 else value


def number(rng, low, high):
    value = rng.uniform(low, high)
    kind = rng.choice([float, float, int, np.float64, np.float32, np.int64])
    return or_odd(rng, kind(rng.choice([value, value, round(value, 1), round(value)])))


def some_of(rng, **keywords):
    return {name: or_odd(rng, value) for name, value in keywords.items() if rng.random() < 0.6}


def rarely(rng, **keywords):
    return {name: or_odd(rng, value) for name, value in keywords.items() if rng.random() < 0.06}


def a_filter(rng):
    return rng.choice([int, Image.Resampling])(rng.choice([0, 0, 2, 2, 2, 3, 3, 3, 1, 4]))


def warp_options(rng):
    colour = tuple(rng.choices(range(256), k=3))
    fill = rng.choice([*[colour] * 8, None, 0, 128, "red", (1, 2, 3, 4), (0, 300, -1), (1.0, 2, 3)])
    return some_of(rng, resample=a_filter(rng), fillcolor=fill)


def transform(rng, image):
    reach = rng.choice([0.3, 0.3, 2, 20])
    matrix = [1, 0, 0, 0, 1, 0]
    for k in rng.sample(range(6), rng.choice([1, 1, 2, 6])):
        limit = reach * rng.choice([30, 30, 500]) if k % 3 == 2 else reach
        matrix[k] = number(rng, -limit, limit)
    size = rng.choice([*[image.size] * 9, list(image.size), (9, 5), (32.0, 32.0)])
    method = rng.choice([*[Image.Transform.AFFINE, 0] * 8, Image.Transform.PERSPECTIVE, None])
    data = rng.choice([*[tuple, list] * 5, np.array, lambda six: six[:5], lambda six: [*six, 0, 0]])
    return image.transform(size, method, data(matrix), **warp_options(rng), **rarely(rng, fill=0))


def rotate(rng, image):
    angle = rng.choice([number(rng, -30, 30), number(rng, -999, 999), 15 * rng.randint(-30, 30)])
    others = rarely(rng, expand=True, center=(3, 4.5), translate=(2, -1), unknown=1)
    return image.rotate(angle, **warp_options(rng), **others)


def resize(rng, image):
    sides = [rng.choice([rng.randint(1, 80), rng.randint(1, 80), 32, 224, 512]) for _ in range(2)]
    sides[1] = rng.choice([sides[1], sides[1], image.size[1]])
    size = rng.choice([*[tuple(sides)] * 9, sides, np.array(sides), image.size, (0, 4), (513, 2.0)])
    others = rarely(rng, box=(0, 0, 1, 1), reducing_gap=1.0)
    return image.resize(size, **some_of(rng, resample=a_filter(rng)), **others)


def blur(rng, image):
    radius = rng.choice([number(rng, 0, 2), number(rng, 0.1, 2), number(rng, 0, 20)])
    if not image.size[0] or (isinstance(radius, int | float) and not radius < 1e6):
        return image.copy()  # Pillow 10 and 11 themselves crash when they blur these.
    others = [ImageFilter.GaussianBlur, ImageFilter.SMOOTH, ImageFilter.BoxBlur(1), None]
    return image.filter(rng.choice([*[ImageFilter.GaussianBlur(radius)] * 16, *others]))


def enhance(name):
    def call(rng, image):
        enhancer = getattr(ImageEnhance, name)(image)
        if rng.random() < 0.2:
            image.paste(rng.randrange(256), (0, 0, 3, 2))
        assert enhancer.image is image
        assert vars(enhancer).keys() - {"intermediate_mode"} == {"image", "degenerate"}
        return rng.choice([enhancer.degenerate, *[enhancer.enhance(number(rng, -0.1, 2))] * 4])

    return call


def point(rng, image):
    table = rng.choices(range(256), k=rng.choice([768] * 9 + [256]))
    if rng.random() < 0.3:
        table[rng.randrange(256)] = rng.choice([*ODD, 2.5, 3.5, np.int64(9), np.float32(7.7)])
    kinds = [*[list] * 9, tuple, np.array, lambda table: table.__getitem__]
    return image.point(rng.choice(kinds)(table), **rarely(rng, mode="L"))


def fromarray(rng, _image):
    views = [
        *[lambda hwc: hwc] * 4,
        lambda hwc: hwc.transpose(2, 0, 1).copy().transpose(1, 2, 0),
        lambda hwc: hwc[::-1, ::2, ::-1],
        lambda hwc: np.broadcast_to(hwc[:1, :, :1], hwc.shape),
        lambda hwc: rng.choice([hwc[..., 0], hwc[..., :2], hwc[:0], hwc[None], hwc.tolist()]),
        lambda hwc: hwc.astype(rng.choice([np.int8, bool, np.float32])),
    ]
    array = rng.choice(views)(pixels := random_pixels(rng))
    image = Image.fromarray(array, *rng.choice([(), (), (), (None,), ("RGB",), ("HSV",), (3,)]))
    pixels += 1  # This shows whether the two share memory.
    return image


CALLS = {
    "ImageOps.autocontrast": lambda rng, image: ImageOps.autocontrast(
        image, **some_of(rng, cutoff=0), **rarely(rng, ignore=0, preserve_tone=True)
    ),
    "ImageOps.equalize": lambda rng, image: ImageOps.equalize(image, **some_of(rng, mask=None)),
    "ImageOps.solarize": lambda rng, image: ImageOps.solarize(
        image, **some_of(rng, threshold=number(rng, -50, 300))
    ),
    "ImageOps.posterize": lambda rng, image: ImageOps.posterize(image, number(rng, 0, 9.5)),
    "ImageOps.invert": lambda rng, image: (
        ImageOps.invert(image) if rng.random() < 0.9 else ImageOps.invert(image=image)
    ),
    **{f"ImageEnhance.{n}": enhance(n) for n in ("Color", "Contrast", "Brightness", "Sharpness")},
    "Image.blend": lambda rng, image: Image.blend(
        image, random_image(rng, rng.choice([*[image.size] * 9, (2, 3)])), number(rng, -0.2, 3)
    ),
    "Image.transform": transform,
    "Image.rotate": rotate,
    "Image.resize": resize,
    "Image.point": point,
    "Image.filter": blur,
    "Image.fromarray": fromarray,
}


def described(image):
    if not isinstance(image, Image.Image):
        return None
    is_unread = bool(getattr(image, "tile", None))
    facts = (
        type(image),
        sorted(vars(image)),
        image.mode,
        image.size,
        image.info,
        image.palette is None,
    )
    try:
        return *facts, is_unread, image.readonly, image.tobytes()
    except ValueError:
        return "closed"


def observe(call, seed):
    """Returns all that a script can observe of one call, on an image and arguments of that seed."""
    rng = random.Random(seed)
    image = random_image(rng)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(rng, image)
        except Exception as error:
            return type(error), described(image)
    facts = described(result), described(image), [each.category for each in caught]
    if described(image) in (None, "closed"):
        return facts
    shared = [key for key, value in image.info.items() if result.info.get(key) is value]
    return facts, result is image, result.im is image.im, result.info is image.info, shared


@pytest.mark.parametrize("name", CALLS)
def test_a_call_does_what_the_original_does(name):
    def compare():
        for seed in range(ROUNDS):
            found = observe(CALLS[name], f"{name} {seed}")
            with unpatched():
                assert found == observe(CALLS[name], f"{name} {seed}"), seed

    native = counted(compare)[name, ""]
    if PILLOW_FUSES and name in ("Image.blend", "Image.filter"):
        assert native == 0
    else:
        assert native > ROUNDS / (40 if PILLOW_FUSES else 8)


@pytest.mark.parametrize(("setting", "value"), [("alignment", 64), ("block_size", 4096)])
def test_rows_that_are_padded_or_in_several_blocks(setting, value):
    usual = getattr(Image.core, f"get_{setting}")()
    getattr(Image.core, f"set_{setting}")(value)
    try:
        pixels = np.tile(NOISE, (3, 1, 1))
        counts = counted(lambda: pixels.__setitem__(..., ImageOps.invert(Image.fromarray(pixels))))
    finally:
        getattr(Image.core, f"set_{setting}")(usual)
    assert np.array_equal(pixels, 255 - np.tile(NOISE, (3, 1, 1)))
    assert counts["ImageOps.invert", ""] == 1


def test_the_kernel_takes_only_images_that_it_can_read():
    image, kernel = Image.fromarray(NOISE), pil_memory.kernel
    others = [image.convert(mode) for mode in ("L", "RGBA", "HSV", "F")]
    others += [Image.new("RGB", size) for size in ((0, 3), (513, 3), (3, 513))]
    for other in [*others, Image.Image(), image.im, NOISE, None]:
        assert kernel.render_pil(other, Op.HFLIP) is None
        assert kernel.blend_pil(image, other, 0.5) is kernel.blend_pil(other, image, 0.5) is None
    assert kernel.blend_pil(image, Image.new("RGB", (24, 37)), 0.5) is None
    for instruction in [
        (Op.RESIZE, 513, 4, 0, 0, 9, 9, 1),
        (Op.RESIZE, 4, 4, 0, 0, 25, 9, 1),
        (99,),
    ]:
        with pytest.raises(ValueError, match="out of range"):
            kernel.render_pil(image, *instruction)
    for array in (NOISE[..., :2], NOISE[0], NOISE.astype(np.int16)):
        with pytest.raises(ValueError, match="must be uint8"):
            kernel.array_to_pil(array)


def test_a_call_keeps_nothing_alive():
    image = Image.fromarray(NOISE)
    image.info["dpi"] = 72, 72
    before = sys.getrefcount(image), sys.getrefcount(image.im)
    results = [ImageOps.invert(image), Image.blend(image, image, 0.5), Image.fromarray(NOISE)]
    after = sys.getrefcount(image), sys.getrefcount(image.im)
    results.append(image.copy())
    assert after == before
    assert len({(sys.getrefcount(each), sys.getrefcount(each.im)) for each in results}) == 1


def test_a_users_patch_of_what_the_original_calls_takes_effect(monkeypatch):
    image = Image.fromarray(NOISE)
    inverted = ImageOps.invert(image)
    with monkeypatch.context() as patch:
        patch.setattr(Image.Image, "point", lambda self, table: "patched")
        assert ImageOps.invert(image) == "patched"
        assert counted(lambda: ImageOps.invert(image)) == {
            ("ImageOps.invert", "Image.point has been patched"): 1
        }
    assert counted(lambda: ImageOps.invert(image)) == {("ImageOps.invert", ""): 1}
    image.point = lambda table: inverted
    assert ImageOps.invert(image) is inverted


def test_the_off_switch(monkeypatch):
    monkeypatch.setenv("CIFARKIT_NATIVE", "0")
    assert counted(lambda: Image.fromarray(NOISE)) == {
        ("Image.fromarray", "CIFARKIT_NATIVE is 0"): 1
    }


def test_a_call_that_fails_its_self_check_is_left_to_pillow(monkeypatch):
    monkeypatch.setattr(self_check, "passes_once", lambda key, check: check())
    monkeypatch.setattr(pillow, "_EQUALIZE", Op.HFLIP)
    image = Image.fromarray(NOISE)
    with unpatched():
        expected = ImageOps.equalize(image)
    assert ImageOps.equalize(image) == expected
    assert counted(lambda: ImageOps.equalize(image)) == {
        ("ImageOps.equalize", "it failed its self-check"): 1,
        # Pillow's own `equalize` then calls this.
        ("Image.point", "its table has other numbers than integers from 0 to 255"): 1,
    }


def test_check_compares_every_call_with_the_original(monkeypatch):
    monkeypatch.setenv("CIFARKIT_CHECK", "1")
    cifarkit.compat.uninstall()
    cifarkit.compat.install()
    image = Image.fromarray(NOISE)
    ImageEnhance.Color(ImageOps.equalize(image)).enhance(0.5)
    monkeypatch.setattr(pillow, "_EQUALIZE", Op.HFLIP)
    with pytest.raises(self_check.Difference, match=r"ImageOps\.equalize"):
        ImageOps.equalize(image)


def run(script):
    command = [sys.executable, "-c", f"import _cifarkit_startup.hooks as h; h.enable()\n{script}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_pillow_alone_imports_nothing_more():
    script = """
import sys
from PIL import Image, ImageOps
ImageOps.invert(Image.new("RGB", (32, 32)))
print({"torch", "numpy", "cifarkit"} & set(sys.modules))
"""
    assert run(script) == "set()"


def test_functions_can_be_pickled_whenever_they_were_imported():
    script = """
import pickle
from PIL.ImageOps import invert
import torchvision
from PIL.ImageOps import equalize
print([pickle.loads(pickle.dumps(f)) is f for f in (invert, equalize)])
print(hasattr(equalize, "__wrapped__"))
"""
    assert run(script).splitlines() == ["[True, True]", "True"]


def test_the_report_has_one_table_for_all_calls():
    before = stats.snapshot()
    image = Image.fromarray(NOISE)
    ImageOps.autocontrast(ImageOps.autocontrast(image), cutoff=2)
    table = report.format_run(stats.snapshot() - before).split("\n\n")[1]
    assert [row.split()[:3] for row in table.splitlines()[2:5]] == [
        ["Image.fromarray", "1", "0"],
        ["Image.point", "1", "0"],  # Pillow's own `autocontrast` calls this.
        ["ImageOps.autocontrast", "1", "1"],
    ]


def test_with_an_unknown_pillow_only_pipelines_that_end_in_tensors_are_native(monkeypatch):
    cifarkit.compat.uninstall()
    monkeypatch.setattr(pil_memory, "IS_SUPPORTED", False)
    cifarkit.compat.install()
    image, v1 = Image.fromarray(NOISE), torchvision.transforms
    assert not counted(lambda: ImageOps.invert(image))
    crop, to_tensor = v1.CenterCrop(20), v1.ToTensor()
    assert v1.Compose([crop])(image) == crop(image)
    assert v1.Compose([crop, to_tensor])(image).equal(to_tensor(crop(image)))
    assert counted(lambda: v1.Compose([crop, to_tensor])(image)) == {("CenterCrop", ""): 1}
