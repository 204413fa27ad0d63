"""Checks a pipeline of steps, and writes its draws as a program. It touches no pixel."""

# Defining a step registers it. Translating and unpickling look steps up by name, so they need all
# of them, even in a program that never imports `cifarkit.transforms`.
from cifarkit._batches.transforms.builtin import (  # noqa: F401
    augment,
    colour,
    containers,
    erasing,
    geometry,
    mixing,
    named_policies,
    operations,
    policy,
    tensors,
    warps,
)
