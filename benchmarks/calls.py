"""Measures single calls of library functions, plainly and under `install()`.

usage: python benchmarks/calls.py [SIDE ...]

It prints microseconds of CPU time for each call, on a square RGB image of each side.
"""

import sys
import time
from timeit import Timer

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms import functional

import cifarkit.compat

CALLS = [
    "Image.fromarray(array)",
    "ImageOps.autocontrast(image)",
    "ImageOps.equalize(image)",
    "ImageOps.solarize(image, 100)",
    "ImageOps.posterize(image, 4)",
    "ImageOps.invert(image)",
    "ImageEnhance.Brightness(image).enhance(1.37)",
    "ImageEnhance.Color(image).enhance(1.37)",
    "ImageEnhance.Contrast(image).enhance(1.37)",
    "ImageEnhance.Sharpness(image).enhance(1.37)",
    "image.rotate(17)",
    "image.rotate(17, Image.BICUBIC, fillcolor=(128, 128, 128))",
    "image.transform(image.size, Image.AFFINE, (1, 0, 5, 0, 1, 0))",
    "image.transform(image.size, Image.AFFINE, (1, 0, 0, 0.2, 1, 0))",
    "image.transform(image.size, Image.AFFINE, (1, 0.2, 0, 0, 1, 0), Image.BILINEAR)",
    "image.resize((40, 40), Image.NEAREST)",
    "image.resize((40, 40), Image.BILINEAR)",
    "image.resize((256, 256), Image.NEAREST)",
    "image.resize((256, 256), Image.BICUBIC)",
    "image.point(table)",
    "image.filter(ImageFilter.GaussianBlur(1.5))",
    "functional.adjust_hue(image, 0.1)",
    "np.clip(40, 0, 32)",
    "ImageOps.invert(grey)",  # This one is not native, and shows what asking costs.
]


def microseconds(call: str, side: int) -> float:
    array = np.random.default_rng(0).integers(20, 230, (side, side, 3), np.uint8)
    image = Image.fromarray(array)
    names = {"array": array, "image": image, "grey": image.convert("L"), "table": [7] * 768}
    names |= {"np": np, "functional": functional}
    names |= {each.__name__[4:]: each for each in (Image, ImageEnhance, ImageFilter, ImageOps)}
    timer = Timer(call, timer=time.process_time, globals=names)
    timer.timeit(1)  # The self-checks run now.
    count = max(1, int(0.003 / (timer.timeit(3) / 3 + 1e-6)))
    return min(timer.repeat(5, count)) / count * 1e6


def main() -> None:
    sides = [int(side) for side in sys.argv[1:]] or [32, 224]
    print("| call |", " | ".join(f"{side}: plain | cifarkit" for side in sides), "|")
    print("|---|" + "--:|--:|" * len(sides))
    for call in CALLS:
        times = []
        for side in sides:
            times.append(microseconds(call, side))
            cifarkit.compat.install()
            times.append(microseconds(call, side))
            cifarkit.compat.uninstall()
        print(f"| `{call}` |", " | ".join(f"{each:,.1f}" for each in times), "|", flush=True)


if __name__ == "__main__":
    main()
