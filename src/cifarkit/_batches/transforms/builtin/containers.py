"""Transforms that hold other transforms, or a user's own function."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cifarkit._batches.transforms.arguments import as_tuple, check_probability, check_size
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.entry import Entry, transforms_of
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import Op
from cifarkit._batches.transforms.program import Call
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._batches.transforms.rng import Rng
from cifarkit._batches.transforms.translate import check_size_and_depth, entries_of
from cifarkit._core.arguments import check_number
from cifarkit._core.arrays import Uint8Array


class Compose(Transform):
    """Applies `transforms` in order. They may be cifarkit's, or torchvision's from v1 or v2.

    >>> augment = T.Compose([T.RandomCrop(32, 4), T.RandomHorizontalFlip()])
    """

    def __init__(self, transforms: Sequence[object]) -> None:
        self._extent, self._given = check_size_and_depth(transforms), entries_of(transforms)
        self.transforms = transforms_of(self._given)

    def _leaves(self) -> Iterator[Transform]:
        return (leaf for transform in self.transforms for leaf in transform._leaves())

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        """Checks a branch of a random container. A top-level `Compose` is flattened instead."""
        sizes = {spec.size}
        for transform in self.transforms:
            spec = transform._output_spec(spec)
            sizes.add(spec.size)
        if len(sizes) > 1 and any(isinstance(leaf, PerImage) for leaf in self._leaves()):
            raise ValueError(
                "RandomApply or RandomChoice cannot hold both a PerImage and a change of size: "
                "change the size before or after it"
            )
        return spec

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        for number, transform in enumerate(self.transforms):
            if number:
                spec = self.transforms[number - 1]._output_spec(spec)
            transform._draw(out, rng.part(number), spec)


class RandomChoice(Transform):
    """Applies one of `transforms`, chosen evenly or by the weights `p`. All must give one size.

    >>> augment = T.RandomChoice([T.MixUp(), T.CutMix()])
    """

    def __init__(self, transforms: Sequence[object], p: Sequence[float] | None = None) -> None:
        if not (isinstance(transforms, list | tuple) and transforms):
            raise ValueError(f"transforms must be a list of one or more, not {transforms!r}")
        self._extent = check_size_and_depth(transforms, depth=1)
        self.transforms = tuple(Compose([each]) for each in transforms)
        given = [1] * len(transforms) if p is None else as_tuple("p", p, len(transforms))
        weights = [check_number("p", weight, 0) for weight in given]
        if not any(weights):
            raise ValueError("at least one weight in p must be above 0")
        # v2 has divided them by their sum already. Rounding makes both spellings the same.
        total = 1 if math.isclose(math.fsum(weights), 1) else math.fsum(weights)
        self.p = tuple(round(weight / total, 12) for weight in weights)

    def _leaves(self) -> Iterator[Transform]:
        return (leaf for transform in self.transforms for leaf in transform._leaves())

    def _branches(self) -> Sequence[Sequence[Entry]]:
        return [branch._given for branch in self.transforms]

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        return _common_spec(self, [transform._output_spec(spec) for transform in self.transforms])

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        for number in out.cases(rng.choice(self.p), len(self.p)):
            self.transforms[number]._draw(out, rng.part(number), spec)


class RandomApply(Transform):
    """Applies all of `transforms` with probability `p`, or none. They must keep the size.

    >>> augment = T.RandomApply([T.ColorJitter(0.4)], p=0.8)
    """

    def __init__(self, transforms: Sequence[object], p: float = 0.5) -> None:
        self._extent, self._body = check_size_and_depth(transforms, depth=1), Compose(transforms)
        self.transforms, self.p = self._body.transforms, check_probability(p)

    def _leaves(self) -> Iterator[Transform]:
        return self._body._leaves()

    def _branches(self) -> Sequence[Sequence[Entry]]:
        return [self._body._given]

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        after = self._body._output_spec(spec)
        return _common_spec(self, [after] if self.p == 1 else [after, spec])

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        with out.when(rng.chance(self.p)):
            self._body._draw(out, rng, spec)


class Views(Transform):
    """Makes one view of every image with each of `pipelines`. A batch's images are then a tuple.

    The views share the transforms before this one, with their random draws. Those after it are
    applied to each view, and `MixUp` or `CutMix` there mixes all of the views alike.

    >>> augment = T.Views([], [T.RandAugment()])
    """

    def __init__(self, *pipelines: object) -> None:
        if not pipelines:
            raise ValueError("give one pipeline or more")
        self._extent = check_size_and_depth(pipelines, depth=1)
        self.pipelines = tuple(Compose([each]) for each in pipelines)

    def _branches(self) -> Sequence[Sequence[Entry]]:
        return [pipeline._given for pipeline in self.pipelines]

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        raise ValueError("a pipeline can have one Views, outside any RandomApply or RandomChoice")


class PerImage(Transform):
    """Calls `function(image, rng)` on each image. It is slow, but the batches are reproducible.

    >>> augment = T.PerImage(lambda image, rng: np.rot90(image, rng.integers(4)))

    Args:
        function: gets a uint8 (H, W, 3) array of its own and a seeded NumPy generator, and returns
            such an array or a PIL image. It must take all of its randomness from `rng`.
        size: the (height, width) that it returns, if that is not the size that it gets.
    """

    def __init__(
        self,
        function: Callable[[Uint8Array, "np.random.Generator"], Any],
        size: int | Sequence[int] | None = None,
    ) -> None:
        if not callable(function):
            raise ValueError(f"function must take (image, rng), and {function!r} is not callable")
        self.function = function
        self.size = None if size is None else check_size("size", size)

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        return self.size or spec.size

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        out.emit(Op.CALL, len(out.calls), rng.seed())
        out.calls.append(Call(self.function, spec.size, self._size_after(spec)))


def _common_spec(transform: Transform, specs: list[ImageSpec]) -> ImageSpec:
    if len(sizes := {f"{spec.height} x {spec.width}" for spec in specs}) > 1:
        raise ValueError(
            f"{transform} would make images of {' or '.join(sorted(sizes))} pixels: "
            "end each of its branches with a Resize or a crop to one size"
        )
    return max(specs)._replace(is_overwritten=any(spec.is_overwritten for spec in specs))
