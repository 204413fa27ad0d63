"""Checks a pipeline of transforms, and writes the program that draws their random parameters."""

# Defining a transform registers it. Translating and unpickling look them up by name, so all are
# needed, even in a program that never imports `cifarkit.transforms`.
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
