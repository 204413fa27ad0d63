"""The tables of the published policies. They hold the arguments of each `Operation`."""

import re
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

Arguments = dict[str, Any]
# For each of torchvision's operations: its magnitudes, and whether they can be negated.
Space = dict[str, tuple[list[float] | None, bool]]
# An entry of AutoAugment: operations, each with its probability and the index of its magnitude.
SubPolicy = Sequence[tuple[str, float, int | None]]

ENHANCERS = ("Brightness", "Color", "Contrast", "Sharpness")

# The searched policies of Cubuk et al. (2019). Each entry is two operations, and each operation is
# a name, a probability in tenths, and a magnitude from 0 to 9 where it takes one.
AUTOAUGMENT = {
    "imagenet": """
        Posterize 4 8 + Rotate 6 9, Solarize 6 5 + AutoContrast 6, Equalize 8 + Equalize 6,
        Posterize 6 7 + Posterize 6 6, Equalize 4 + Solarize 2 4, Equalize 4 + Rotate 8 8,
        Solarize 6 3 + Equalize 6, Posterize 8 5 + Equalize 10, Rotate 2 3 + Solarize 6 8,
        Equalize 6 + Posterize 4 6, Rotate 8 8 + Color 4 0, Rotate 4 9 + Equalize 6,
        Equalize 0 + Equalize 8, Invert 6 + Equalize 10, Color 6 4 + Contrast 10 8,
        Rotate 8 8 + Color 10 2, Color 8 8 + Solarize 8 7, Sharpness 4 7 + Invert 6,
        ShearX 6 5 + Equalize 10, Color 4 0 + Equalize 6, Equalize 4 + Solarize 2 4,
        Solarize 6 5 + AutoContrast 6, Invert 6 + Equalize 10, Color 6 4 + Contrast 10 8,
        Equalize 8 + Equalize 6
    """,
    "cifar10": """
        Invert 1 + Contrast 2 6, Rotate 7 2 + TranslateX 3 9, Sharpness 8 1 + Sharpness 9 3,
        ShearY 5 8 + TranslateY 7 9, AutoContrast 5 + Equalize 9, ShearY 2 7 + Posterize 3 7,
        Color 4 3 + Brightness 6 7, Sharpness 3 9 + Brightness 7 9, Equalize 6 + Equalize 5,
        Contrast 6 7 + Sharpness 6 5, Color 7 7 + TranslateX 5 8, Equalize 3 + AutoContrast 4,
        TranslateY 4 3 + Sharpness 2 6, Brightness 9 6 + Color 2 8, Solarize 5 2 + Invert 0,
        Equalize 2 + AutoContrast 6, Equalize 2 + Equalize 6, Color 9 9 + Equalize 6,
        AutoContrast 8 + Solarize 2 8, Brightness 1 3 + Color 7 0, Solarize 4 5 + AutoContrast 9,
        TranslateY 9 9 + TranslateY 7 9, AutoContrast 9 + Solarize 8 3, Equalize 8 + Invert 1,
        TranslateY 7 9 + AutoContrast 9
    """,
    "svhn": """
        ShearX 9 4 + Invert 2, ShearY 9 8 + Invert 7, Equalize 6 + Solarize 6 6,
        Invert 9 + Equalize 6, Equalize 6 + Rotate 9 3, ShearX 9 4 + AutoContrast 8,
        ShearY 9 8 + Invert 4, ShearY 9 5 + Solarize 2 6, Invert 9 + AutoContrast 8,
        Equalize 6 + Rotate 9 3, ShearX 9 4 + Solarize 3 3, ShearY 8 8 + Invert 7,
        Equalize 9 + TranslateY 6 6, Invert 9 + Equalize 6, Contrast 3 3 + Rotate 8 4,
        Invert 8 + TranslateY 0 2, ShearY 7 6 + Solarize 4 8, Invert 6 + Rotate 8 4,
        ShearY 3 7 + TranslateX 9 3, ShearX 1 6 + Invert 6, Solarize 7 2 + TranslateY 6 7,
        ShearY 8 4 + Invert 8, ShearX 7 9 + TranslateY 8 3, ShearY 8 5 + AutoContrast 7,
        ShearX 7 2 + Invert 1
    """,
}


def sub_policies(name: str) -> list[SubPolicy]:
    def operation(name: str, tenths: str, level: str = "0") -> tuple[str, float, int]:
        return name, int(tenths) / 10, int(level)

    pairs = AUTOAUGMENT[name].split(",")
    return [[operation(*each.split()) for each in pair.split("+")] for pair in pairs]


def torchvision_space(
    bins: int,
    translate: Sequence[float],
    shear: float = 0.3,
    rotate: float = 30,
    enhance: float = 0.9,
    bits: tuple[int, int] = (8, 4),
) -> Space:
    """Returns torchvision v1's operations, each with `bins` magnitudes up to these ones."""
    names = "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", *ENHANCERS
    ends = zip(names, (shear, shear, *translate, rotate, *[enhance] * 4), strict=True)
    lost = np.arange(bins, dtype=np.float32) / np.float32((bins - 1) / (bits[0] - bits[1]))
    return {
        "Identity": (None, False),
        **{name: (_linspace(0, end, bins), True) for name, end in ends},
        "Posterize": ((bits[0] - np.rint(lost)).tolist(), False),
        "Solarize": (_linspace(255, 0, bins), False),
        "AutoContrast": (None, False),
        "Equalize": (None, False),
    }


def arguments_of(space: Space, name: str, bins: slice, math: ModuleType) -> Arguments:
    """Returns one of torchvision's operations, at some of its magnitudes."""
    magnitudes, signed = space[name]
    if magnitudes is None:
        return {"name": name}
    magnitudes = magnitudes[bins]
    if name.startswith("Shear"):
        magnitudes = [math.shears_through_degrees(x)[name == "ShearY"] for x in magnitudes]
    elif name.startswith("Translate"):
        magnitudes = [int(x) for x in magnitudes]
    elif name in ENHANCERS:
        magnitudes = [1 + x for x in magnitudes]
    return {"name": name, "magnitude": magnitudes, "signed": signed}


def fixmatch(m: int) -> list[Arguments]:
    """Returns FixMatch-pytorch's 14 operations, at the levels from 1 to `m` - 1 of 10."""
    levels = range(1, m)
    shares = [level * 0.3 / 10 for level in levels]
    rows: list[Arguments] = [
        *({"name": name} for name in ("Identity", "AutoContrast", "Equalize")),
        *({"name": n, "magnitude": [k * 0.9 / 10 + 0.05 for k in levels]} for n in ENHANCERS),
        {"name": "Posterize", "magnitude": [4 + level * 4 // 10 for level in levels]},
        {"name": "Solarize", "magnitude": [256 - level * 256 // 10 for level in levels]},
        {"name": "Rotate", "magnitude": [3 * level for level in levels], "signed": True},
        *({"name": f"Shear{axis}", "magnitude": shares, "signed": True} for axis in "XY"),
    ]
    move = {"magnitude": shares, "signed": True, "relative": True, "whole": True}
    return [row | {"p": 0.5} for row in rows + [{"name": f"Translate{a}"} | move for a in "XY"]]


def timm(config: str) -> tuple[list[Arguments], dict[str, Any]]:
    """Returns the 15 operations of timm's RandAugment, and the policy's other arguments."""
    settings = {"m": 10.0, "n": 2.0, "p": 0.5, "mstd": 0.0, "inc": 0.0}
    first, *parts = str(config).split("-")
    found = [re.fullmatch(r"(m|n|inc)(\d+)|(p|mstd)(\d+\.?\d*)", part) for part in parts]
    if first != "rand" or not all(found):
        raise ValueError(
            "config must be like 'rand-m9-mstd0.5-inc1', with any of m, n, p, mstd and inc, "
            f"not {config!r}: write any other policy with Policy([...])"
        )
    settings |= {each[1] or each[3]: float(each[2] or each[4]) for each in found if each}
    rising = bool(settings["inc"])
    ranges: list[Arguments] = [
        {"name": "Rotate", "magnitude": 0, "to": 30, "signed": True},
        {"name": "Posterize", "magnitude": 4 * rising, "to": 4 * (not rising), "whole": True},
        {"name": "Solarize", "magnitude": 256 * rising, "to": 256 * (not rising), "whole": True},
        {"name": "SolarizeAdd", "magnitude": 0, "to": 110, "whole": True},
        *({"name": n, "magnitude": 1 if rising else 0.1, "to": 1.9} for n in ENHANCERS),
        *({"name": f"Shear{axis}", "magnitude": 0, "to": 0.3, "signed": True} for axis in "XY"),
        *({"name": f"Translate{a}", "magnitude": 0, "to": 0.45, "signed": True} for a in "XY"),
    ]
    level, level_std = settings["m"] / 10, settings["mstd"] / 10
    is_even = settings["mstd"] > 100  # That is timm's way to ask for any level up to m.
    if is_even and level > 1:
        raise ValueError(f"with mstd over 100, m must be at most 10, not as in {config!r}")
    for row in ranges:
        row["relative"] = row["name"].startswith("Translate")
        row["signed"] = row.get("signed", rising and row["name"] in ENHANCERS)
        if is_even:
            row["to"] = row["magnitude"] + (row["to"] - row["magnitude"]) * level
    rows = [*({"name": name} for name in ("AutoContrast", "Equalize", "Invert")), *ranges]
    options = {} if is_even else {"level": level, "level_std": level_std}
    return [row | {"p": settings["p"]} for row in rows], {"n": int(settings["n"]), **options}


def _linspace(start: float, stop: float, count: int) -> list[float]:
    """Returns `torch.linspace` as it is on x86-64 with AVX2, whatever this processor is.

    That works in float32, from the nearer end, with one rounding for each multiplication and sum.
    """
    first, last = np.float32(start), np.float32(stop)
    step, k = float((last - first) / np.float32(count - 1)), np.arange(count)
    exact = np.where(k < count // 2, float(first) + step * k, float(last) - step * k[::-1])
    return exact.astype(np.float32).tolist()
