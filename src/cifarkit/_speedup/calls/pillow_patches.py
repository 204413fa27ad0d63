"""Lists the functions of Pillow's that have a native version, with their self-checks.

They are patched when torchvision is imported, and not when Pillow is. Importing cifarkit takes many
times as long as importing Pillow, and a process that does not train must not pay for that.
"""

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps, ImageStat

from cifarkit._speedup.calls import pillow
from cifarkit._speedup.calls.call import Arguments, NativeCall
from cifarkit._speedup.core.patching import Function, Patch, is_held_by_script, replace
from cifarkit._speedup.native import pil_memory
from cifarkit._speedup.native.images import PilImage
from cifarkit._speedup.native.probes import ROUND_FACTORS, probe_image


def _images() -> list[PilImage]:
    with_info = probe_image().crop((0, 0, 23, 17))
    with_info.info.update(dpi=(72, 72), comments=["first"])
    return [probe_image(), with_info]


def _on_images(*rests: Arguments) -> Iterator[Arguments]:
    return ((image, *rest) for image in _images() for rest in rests)


def _rotations() -> Iterator[Arguments]:
    return _on_images((30,), (-7.3, Image.Resampling.BILINEAR, False, None, None, (1, 2, 3)))


def _transforms() -> Iterator[Arguments]:
    for image in _images():
        shear = image, image.size, Image.Transform.AFFINE, (1, 0.27, -2, 0, 1, 3)
        yield from (shear, (*shear, Image.Resampling.BICUBIC, 1, (1, 2, 3)))


def _resizes() -> Iterator[Arguments]:
    return _on_images(((40, 32),), ((16, 48), Image.Resampling.BILINEAR))


def _blends() -> Iterator[Arguments]:
    return ((image, image.rotate(180), each) for image in _images() for each in ROUND_FACTORS)


def _enhancers(kind: type) -> Iterator[Arguments]:
    return ((object.__new__(kind), image) for image in _images())


def _blurs() -> Iterator[Arguments]:
    return _on_images((ImageFilter.GaussianBlur(1.3),))


def _tables() -> Iterator[Arguments]:
    return _on_images(([level * 7 % 251 for level in range(3 * 256)],))


def _arrays() -> Iterator[Arguments]:
    array = np.array(_images()[0])
    yield from ((array,), (array[::-1, ::2], "RGB"))


def _methods(*names: str) -> list[tuple[object, str]]:
    return [(PilImage, name) for name in ("__init__", "_new", "load", *names)]


_NEW = [(Image, "new")]
_LOOK_UP = [*_methods("point"), (ImageOps, "_lut")]
_HISTOGRAM = [*_LOOK_UP, (PilImage, "histogram")]
_WARP = [*_methods("_Image__transformer"), *_NEW]
_FROM_BYTES = [*_methods("frombytes"), *_NEW, (Image, "frombuffer"), (Image, "frombytes")]
_CONTRAST = [*_methods("convert"), *_NEW, (ImageStat.Stat, "__init__")]
_BLUR = [*_methods(), (ImageFilter.GaussianBlur, "filter")]

# Each row has the function's owner and name, and then `native`, `examples` and `callees`.
_CALLS: list[tuple[Any, str, Function, Any, Any]] = [
    (ImageOps, "autocontrast", pillow.autocontrast, partial(_on_images, ()), _HISTOGRAM),
    (ImageOps, "equalize", pillow.equalize, partial(_on_images, ()), _HISTOGRAM),
    (ImageOps, "solarize", pillow.solarize, partial(_on_images, (), (0,), (77.5,)), _LOOK_UP),
    (ImageOps, "posterize", pillow.posterize, partial(_on_images, (1,), (8,)), _LOOK_UP),
    (ImageOps, "invert", pillow.invert, partial(_on_images, ()), _LOOK_UP),
    (Image, "blend", pillow.blend, _blends, _methods()),
    (PilImage, "transform", pillow.transform, _transforms, _WARP),
    (PilImage, "rotate", pillow.rotate, _rotations, [*_WARP, (PilImage, "transform")]),
    (PilImage, "resize", pillow.resize, _resizes, _methods()),
    (PilImage, "point", pillow.point, _tables, _methods()),
    (PilImage, "filter", pillow.apply_filter, _blurs, _BLUR),
]
# Each row has a class, and then `native` and `callees` for its constructor.
_ENHANCERS: list[tuple[type, Function, Any]] = [
    (ImageEnhance.Color, pillow.color_init, _methods("convert")),
    (ImageEnhance.Contrast, pillow.contrast_init, _CONTRAST),
    (ImageEnhance.Brightness, pillow.brightness_init, [*_methods(), *_NEW]),
    (ImageEnhance.Sharpness, pillow.sharpness_init, _methods("filter")),
]


def patches(_torchvision: ModuleType) -> Iterator[Patch]:
    for owner, name, call in _native_calls() if pil_memory.IS_SUPPORTED else ():
        if not is_held_by_script(owner, name):
            yield from replace(owner, name, call.replacement_for)


def _native_calls() -> Iterator[tuple[object, str, NativeCall]]:
    accepts = pil_memory.native.pil_size
    for owner, name, native, examples, callees in _CALLS:
        label = f"{owner.__name__.removeprefix('PIL.')}.{name}"
        yield owner, name, NativeCall(label, accepts, 0, native, examples, observe, callees)
    for kind, native, callees in _ENHANCERS:
        label, examples = f"ImageEnhance.{kind.__name__}", partial(_enhancers, kind)
        call = NativeCall(label, accepts, 1, native, examples, _observe_init, callees)
        yield kind, "__init__", call
    accepts, native = pillow.is_small_rgb_array, pillow.fromarray
    call = NativeCall("Image.fromarray", accepts, 0, native, _arrays, observe, _FROM_BYTES)
    yield Image, "fromarray", call


def observe(function: Function, arguments: Arguments, keywords: dict[str, Any]) -> object:
    return _describe(function(*arguments, **keywords))


def _observe_init(function: Function, arguments: Arguments, keywords: dict[str, Any]) -> object:
    instance = object.__new__(type(arguments[0]))
    reason = function(instance, *arguments[1:], **keywords)
    return reason or {name: _describe(value) for name, value in vars(instance).items()}


def _describe(value: Any) -> object:
    if not isinstance(value, PilImage):
        return value
    return type(value), value.mode, value.size, value.info, value.readonly, value.tobytes()
