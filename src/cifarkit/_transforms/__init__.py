"""Turns a pipeline of steps into instructions. Only this folder draws; kernels only execute."""

# Defining a step registers it. Translating and unpickling look steps up by name, so they need all
# of them, even in a program that never imports `cifarkit.transforms`.
from cifarkit._transforms.steps import (  # noqa: F401
    augment,
    colour,
    containers,
    erasing,
    geometry,
    mixing,
    named_policies,
    policy,
    tensors,
    warps,
)
