"""Replaces the functions of `torchvision.transforms.functional` that gain from native code.

A conversion runs as the transform that does nothing but call it, as `ToTensor` calls `to_tensor`.
"""

import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import _functional_pil, functional

from cifarkit._batches.transforms.instructions import Op
from cifarkit._speedup.calls import pillow
from cifarkit._speedup.calls.call import UNKNOWN_ARGUMENTS, Arguments, NativeCall
from cifarkit._speedup.calls.pillow_patches import observe
from cifarkit._speedup.calls.transform_call import TransformCall
from cifarkit._speedup.core.patching import Function, Patch, is_held_by_script, replace
from cifarkit._speedup.core.switch import is_being_traced
from cifarkit._speedup.native import pil_memory
from cifarkit._speedup.native.images import PilImage
from cifarkit._speedup.native.probes import failed_probes, probe_image

_BILINEAR, _BICUBIC = v1.InterpolationMode.BILINEAR, v1.InterpolationMode.BICUBIC
_NORMALIZE_ATTRIBUTES = vars(v1.Normalize(0, 1))


def patches(_torchvision: ModuleType) -> Iterator[Patch]:
    makers: dict[str, Function] = {
        "to_tensor": partial(_replace_conversion, v1.ToTensor()),
        "pil_to_tensor": partial(_replace_conversion, v1.PILToTensor()),
        "to_pil_image": partial(_replace_conversion, v1.ToPILImage()),
        "normalize": _replace_normalize,
    }
    if pil_memory.IS_SUPPORTED:
        makers["resized_crop"] = _RESIZED_CROP.replacement_for
        makers["adjust_hue"] = _ADJUST_HUE.replacement_for
    for name, make_replacement in makers.items():
        modules = _modules_with(name)
        if is_held_by_script(functional, name, len(modules)):
            continue
        for _, _, replacement in replace(functional, name, make_replacement):
            # With these, `torch.jit.script` compiles the original in place of the replacement.
            attributes = vars(replacement)
            attributes["__script_if_tracing_wrapper"] = True
            attributes["__original_fn"] = original = attributes["__wrapped__"]
            # `torch.compile` does so too. In torch 2.1, it then reads the replacement's defaults.
            replacement.__defaults__ = original.__defaults__
            yield from ((module, name, replacement) for module in modules)


def _modules_with(name: str) -> list[ModuleType]:
    """Returns torchvision's modules that have this function. Those of v2 import some by name."""
    modules = [each for key, each in sys.modules.copy().items() if key.startswith("torchvision.")]
    return [each for each in modules if each and vars(each).get(name) is vars(functional)[name]]


def _replace_conversion(transform: Any, original: Function) -> Function:
    calls = TransformCall(f"functional.{original.__name__}", lambda _, image: original(image))

    def convert(*arguments: Any, **keywords: Any) -> Any:
        if is_being_traced() or len(arguments) != 1 or keywords or calls.is_skipped():
            return original(*arguments, **keywords)
        return calls.run(transform, arguments[0])

    return convert


def _replace_normalize(original: Function) -> Function:
    def plain(transform: Any, tensor: Any) -> Any:
        return original(tensor, transform.mean, transform.std, transform.inplace)

    calls = TransformCall("functional.normalize", plain)

    def normalize(tensor: Any, mean: Any, std: Any, inplace: Any = False) -> Any:
        if is_being_traced() or calls.is_skipped():
            return original(tensor, mean, std, inplace)
        transform = object.__new__(v1.Normalize)  # Its constructor takes longer than the kernel.
        transform.__dict__.update(_NORMALIZE_ATTRIBUTES, mean=mean, std=std, inplace=inplace)
        return calls.run(transform, tensor)

    return normalize


def _resized_crop(
    img: Any,
    top: Any,
    left: Any,
    height: Any,
    width: Any,
    size: Any,
    interpolation: Any = _BILINEAR,
    antialias: Any = True,
) -> pillow.Outcome:
    is_smooth = interpolation is _BILINEAR or interpolation is _BICUBIC
    are_integers = type(top) is type(left) is type(height) is type(width) is int
    if not (is_smooth and are_integers and antialias is True and (size := pillow.as_size(size))):
        return UNKNOWN_ARGUMENTS
    (image_width, image_height), bottom, right = img.size, top + height, left + width
    if not (0 <= top < bottom <= image_height and 0 <= left < right <= image_width):
        return "its box is empty, or reaches outside the image"
    if size == (height, width):
        return pillow.NO_GAIN
    filter_number = 1 if interpolation is _BILINEAR else 2
    return pillow.resize_box(img, *size, top, left, bottom, right, filter_number)


def _adjust_hue(img: Any, hue_factor: Any) -> pillow.Outcome:
    if not (type(hue_factor) in pillow.NUMBERS and -0.5 <= hue_factor <= 0.5):
        return UNKNOWN_ARGUMENTS
    if failed_probes[Op.HUE]:
        return pillow.DIFFERS
    if img.info:  # torchvision's result keeps none of it.
        return pillow.HAS_INFO
    shift = int(hue_factor * 255) % 256
    return pil_memory.kernel.render_pil(img, Op.HUE, shift) or pillow.UNKNOWN_IMAGE


def _is_small_pil_image(image: Any) -> object:
    return type(image) is PilImage and pil_memory.native.pil_size(image)


def _resized_crop_examples() -> Iterator[Arguments]:
    with_info = probe_image().copy()
    with_info.info["dpi"] = 72, 72
    yield probe_image(), 3, 5, 20, 31, (40, 32)
    yield with_info, 0, 9, 33, 47, [24, 19], _BICUBIC


_RESIZED_CROP = NativeCall(
    "functional.resized_crop",
    _is_small_pil_image,
    0,
    _resized_crop,
    _resized_crop_examples,
    observe,
    [
        (owner, name)
        for owner in (functional, _functional_pil, PilImage)
        for name in ("crop", "resize")
    ],
)
_ADJUST_HUE = NativeCall(
    "functional.adjust_hue",
    _is_small_pil_image,
    0,
    _adjust_hue,
    lambda: ((probe_image(), factor) for factor in (0.13, -0.31)),
    observe,
    [
        (_functional_pil, "adjust_hue"),
        (PilImage, "convert"),
        (PilImage, "split"),
        (Image, "merge"),
    ],
)
