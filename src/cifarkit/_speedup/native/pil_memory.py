"""Lets the kernel read and write the memory of RGB PIL images, with no copy in between.

A PIL image keeps its pixels in a C object, `image.im`, which is called its core here. The kernel
takes a core in place of an array, and checks it in kernels/native/pillow.h. That relies on private
parts of Pillow, so use `kernel` and `native` only if `IS_SUPPORTED`.
"""

from operator import attrgetter
from typing import Any

import numpy as np
from PIL import Image

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.instructions import Op

_BLANK = Image.new("RGB", (1, 1))
_CORE_NAME = "_im" if "_im" in vars(_BLANK) else "im"  # From Pillow 11 on, `im` is a property.

Core = type(_BLANK.im)
core_of = attrgetter(_CORE_NAME)  # For a closed or unread image, it returns something else.
# The C module and a uint8 kernel, which _native.pyi describes. Without a C kernel, they are None.
native: Any = vars(cpu).get("_native")
kernel: Any = native and vars(cpu.kernel_for(cpu.NO_PROGRAM)).get("native")


def _set_up() -> bool:
    """Describes Pillow to the kernel. Then it tells whether the two agree on a known image."""
    pixels = np.arange(45, dtype=np.uint8).reshape(3, 5, 3)
    try:
        native.describe_pillow(Image.Image, Core, vars(_BLANK), _CORE_NAME, vars(Image)["core"].new)
        ours, theirs = kernel.array_to_pil(pixels), Image.frombytes("RGB", (5, 3), pixels.tobytes())
        has_same_attributes = vars(ours) | {_CORE_NAME: core_of(theirs)} == vars(theirs)
        return bool(has_same_attributes and ours == theirs == kernel.render_pil(theirs, Op.SKIP))
    except (AttributeError, TypeError, ValueError):
        return False


IS_SUPPORTED = _set_up()
