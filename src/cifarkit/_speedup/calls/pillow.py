"""The native versions of Pillow's functions, under Pillow's own names for their parameters.

Each gets an image that `pil_size` or `is_small_rgb_array` has accepted. It returns its result, or
the reason for leaving the call to Pillow. None of them raises for a bad argument: Pillow does.
A check of a number is written so that NaN fails it.
"""

import math
from typing import Any

import numpy as np
import PIL
from PIL import Image, ImageFilter

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.instructions import BOUNDS, MAX_SIDE, Op, pack_rgb
from cifarkit._speedup.calls.call import UNKNOWN_ARGUMENTS
from cifarkit._speedup.native.images import PilImage
from cifarkit._speedup.native.pil_memory import kernel, native
from cifarkit._speedup.native.probes import failed_probes

Outcome = PilImage | str

UNKNOWN_IMAGE = "it gets something other than plain RGB images of one size"
HAS_INFO = "its image has a file's metadata"
DIFFERS = "this operation failed its self-check"
NO_GAIN = "Pillow is as fast with these arguments"

_INTEGERS = {int, np.int64, np.int32}
NUMBERS = {*_INTEGERS, float, np.float64, np.float32}
_ENUMS = {int, Image.Resampling, Image.Transform}
_NEAREST, _BICUBIC = Image.Resampling.NEAREST, Image.Resampling.BICUBIC
_AFFINE = Image.Transform.AFFINE
_FILTERS = {_NEAREST: 0, Image.Resampling.BILINEAR: 1, _BICUBIC: 2}  # The kernel's numbers.
# Looking up a member of an enum would take a tenth of a cheap call's time.
_AUTOCONTRAST, _EQUALIZE, _TONE, _WARP = Op.AUTOCONTRAST, Op.EQUALIZE, Op.TONE, Op.WARP
_MAX_SIGMA = BOUNDS["sigma"][1]
# Without AVX2, Pillow is as fast at copying more pixels than this.
_MAX_COPIED_PIXELS = math.inf if cpu.IN_USE == "c-avx2" else 48 * 48
# A nearest resize beats Pillow's only where AVX2 shuffles a source line within one register.
_SHUFFLED_WIDTH = 32 if cpu.IN_USE == "c-avx2" else None
_WARNS_OF_MODE = PIL.__version__.startswith("11.3.")  # Its `fromarray` deprecates that argument.


def _differs(op: Op, *arguments: float) -> bool:
    """Returns whether a probe that is about this instruction has failed."""
    return any(probe.covers(*arguments) for probe in failed_probes[op])


# ---- ImageOps ----


def autocontrast(image: Any, cutoff: Any = 0) -> Outcome:
    if type(cutoff) not in NUMBERS or cutoff:
        return UNKNOWN_ARGUMENTS
    return kernel.render_pil(image, _AUTOCONTRAST) or UNKNOWN_IMAGE


def equalize(image: Any, mask: Any = None) -> Outcome:
    if mask is not None:
        return UNKNOWN_ARGUMENTS
    return kernel.render_pil(image, _EQUALIZE) or UNKNOWN_IMAGE


def solarize(image: Any, threshold: Any = 128) -> Outcome:
    if not (type(threshold) in NUMBERS and -1e9 < threshold < 1e9):
        return UNKNOWN_ARGUMENTS
    if not 0 <= threshold <= 256:  # Every level is inverted, or none is.
        threshold = 0 if threshold < 0 else 256
    return kernel.render_pil(image, _TONE, 0, 0, 8, threshold) or UNKNOWN_IMAGE


def posterize(image: Any, bits: Any) -> Outcome:
    if not (type(bits) in _INTEGERS and 1 <= bits <= 8):  # Pillow's versions disagree about 0.
        return UNKNOWN_ARGUMENTS
    return kernel.render_pil(image, _TONE, 0, 0, bits, 256) or UNKNOWN_IMAGE


def invert(image: Any) -> Outcome:
    return kernel.render_pil(image, _TONE, 0, 0, 8, 0) or UNKNOWN_IMAGE


# ---- ImageEnhance ----
# An enhancer's constructor makes `degenerate`, which is the result for a factor of 0. `enhance`
# then calls `blend`. The two stay apart, since a script can edit either image in between.


def color_init(self: Any, image: Any) -> str | None:
    reason = _set_up(self, image, _without_colour(image, Op.SATURATION))
    if not reason:
        self.intermediate_mode = "L"
    return reason


def contrast_init(self: Any, image: Any) -> str | None:
    return _set_up(self, image, _without_colour(image, Op.CONTRAST))


def brightness_init(self: Any, image: Any) -> str | None:
    return _set_up(self, image, native.black_pil(native.pil_size(image)))


def sharpness_init(self: Any, image: Any) -> str | None:
    return _set_up(self, image, kernel.render_pil(image, Op.SHARPNESS, 0) or UNKNOWN_IMAGE)


def _without_colour(image: Any, op: Op) -> Outcome:
    if not (result := kernel.render_pil(image, op, 0)):
        return UNKNOWN_IMAGE
    if failed_probes[Op.SATURATION] and _differs(Op.SATURATION, 0):
        return DIFFERS
    # Pillow converts to grey here, and that also converts some kinds of metadata.
    return HAS_INFO if result.info else result


def _set_up(enhancer: Any, image: Any, degenerate: Outcome) -> str | None:
    if type(degenerate) is str:
        return degenerate
    if type(enhancer).__module__ != "PIL.ImageEnhance":
        return "it is called for a subclass"
    enhancer.image, enhancer.degenerate = image, degenerate
    return None


def blend(im1: Any, im2: Any, alpha: Any) -> Outcome:
    if not (type(alpha) in NUMBERS and 0 <= alpha <= 1000):
        return UNKNOWN_ARGUMENTS
    return kernel.blend_pil(im1, im2, alpha) or UNKNOWN_IMAGE


# ---- Geometry ----


def transform(
    self: Any,
    size: Any,
    method: Any,
    data: Any = None,
    resample: Any = _NEAREST,
    fill: Any = 1,
    fillcolor: Any = None,
) -> Outcome:
    own_size = native.pil_size(self)
    is_affine = type(method) in _ENUMS and method == _AFFINE and type(data) in (tuple, list)
    is_matrix = is_affine and len(data) == 6 and NUMBERS.issuperset(map(type, data))
    if not (is_matrix and type(size) is tuple and as_size(size) == own_size):
        return UNKNOWN_ARGUMENTS
    return _warp(self, own_size, data, resample, fillcolor)


def rotate(
    self: Any,
    angle: Any,
    resample: Any = _NEAREST,
    expand: Any = False,
    center: Any = None,
    translate: Any = None,
    fillcolor: Any = None,
) -> Outcome:
    """With a centre or a translation, Pillow's `rotate` runs, and calls the native `transform`."""
    size = native.pil_size(self)
    is_plain = type(expand) in (bool, int) and not expand and center is translate is None
    if not (is_plain and type(angle) in NUMBERS and -1e9 < angle < 1e9):
        return UNKNOWN_ARGUMENTS
    if (angle := angle % 360.0) % 90 == 0:
        return NO_GAIN
    radians = -math.radians(angle)
    cos, sin = round(math.cos(radians), 15), round(math.sin(radians), 15)
    x, y = size[0] / 2, size[1] / 2  # The centre stays where it is.
    matrix = cos, sin, x - (cos * x + sin * y), -sin, cos, y - (cos * y - sin * x)
    return _warp(self, size, matrix, resample, fillcolor)


def _warp(image: Any, size: tuple[int, int], matrix: Any, resample: Any, fillcolor: Any) -> Outcome:
    a, b, c, d, e, f = matrix
    # Within these limits, no position overflows 16.16 fixed point. Pillow avoids that beyond them.
    is_moderate = -16 < a < 16 and -16 < b < 16 and -16 < d < 16 and -16 < e < 16
    is_moderate = is_moderate and -8192 < c < 8192 and -8192 < f < 8192
    filter_number = _FILTERS.get(resample) if type(resample) in _ENUMS else None
    colour = 0 if fillcolor is None else _packed_colour(fillcolor)
    if not is_moderate or filter_number is None or colour is None:
        return UNKNOWN_ARGUMENTS
    if not filter_number and size[0] * size[1] > _MAX_COPIED_PIXELS:
        return NO_GAIN
    if failed_probes[_WARP] and _differs(_WARP, filter_number):
        return DIFFERS
    return kernel.render_pil(image, _WARP, filter_number, colour, a, b, c, d, e, f) or UNKNOWN_IMAGE


def resize(
    self: Any, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
) -> Outcome:
    own_size = native.pil_size(self)
    if type(resample) in _ENUMS and resample == _NEAREST and own_size[0] != _SHUFFLED_WIDTH:
        return NO_GAIN
    resample, size = _BICUBIC if resample is None else resample, as_size(size)
    filter_number = _FILTERS.get(resample) if type(resample) in _ENUMS else None
    if filter_number is None or not (size and box is reducing_gap is None):
        return UNKNOWN_ARGUMENTS
    if size == own_size:
        return NO_GAIN
    return resize_box(self, size[1], size[0], 0, 0, own_size[1], own_size[0], filter_number)


def resize_box(image: Any, *arguments: int) -> Outcome:
    """Crops and then resizes. The arguments are those of `Op.RESIZE`."""
    top, left, bottom, right = arguments[2:6]
    # Some versions of Pillow swap the two passes for such an image.
    if bottom - top > 100 * (right - left):
        return "its image is very narrow"
    if failed_probes[Op.RESIZE] and _differs(Op.RESIZE, *arguments):
        return DIFFERS
    return kernel.render_pil(image, Op.RESIZE, *arguments) or UNKNOWN_IMAGE


def as_size(size: Any) -> tuple[int, int] | None:
    if type(size) not in (tuple, list) or len(size) != 2:
        return None
    width, height = size
    are_integers = type(width) is type(height) is int
    fits = are_integers and 0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE
    return (width, height) if fits else None


def _packed_colour(colour: Any) -> int | None:
    if type(colour) is not tuple or len(colour) != 3:
        return 0 if type(colour) is int and colour == 0 else None
    red, green, blue = colour
    is_uint8 = type(red) is type(green) is type(blue) is int and 0 <= red | green | blue <= 255
    return pack_rgb(colour) if is_uint8 else None


# ---- Others ----


def apply_filter(self: Any, filter: Any) -> Outcome:  # noqa: A002
    if type(filter) is not ImageFilter.GaussianBlur or len(vars(filter)) != 1:
        return "its filter is not a GaussianBlur"
    radius: Any = vars(filter).get("radius")
    is_python_number = type(radius) in (int, float)  # Pillow may refuse NumPy's.
    if not (is_python_number and 0 < radius <= _MAX_SIGMA):
        return UNKNOWN_ARGUMENTS
    if failed_probes[Op.BOX_BLUR]:
        return DIFFERS
    return kernel.render_pil(self, Op.BOX_BLUR, radius) or UNKNOWN_IMAGE


def point(self: Any, lut: Any, mode: Any = None) -> Outcome:
    """Runs Pillow's own lookup, without first rounding each entry. That is most of its time."""
    if not (mode is None and type(lut) is list and len(lut) == 3 * 256):
        return UNKNOWN_ARGUMENTS
    try:
        table = bytes(lut)
    except (TypeError, ValueError):
        return "its table has other numbers than integers from 0 to 255"
    result: PilImage = self._new(self.im.point(table, None))
    return result


def is_small_rgb_array(obj: Any) -> bool:
    if type(obj) is not np.ndarray or obj.ndim != 3 or obj.dtype.char != "B":
        return False
    height, width, channels = obj.shape
    fits = 0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE and height * width <= _MAX_COPIED_PIXELS
    return bool(channels == 3 and fits)


def fromarray(obj: Any, mode: Any = None) -> Outcome:
    if not (mode is None or (type(mode) is str and mode == "RGB" and not _WARNS_OF_MODE)):
        return UNKNOWN_ARGUMENTS
    image: PilImage = kernel.array_to_pil(obj)
    return image
