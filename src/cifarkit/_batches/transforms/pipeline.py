"""Compiles a loader's pipeline: checks the order of its transforms, and writes the programs."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.builtin.augment import Shift
from cifarkit._batches.transforms.builtin.colour import RandomGrayscale
from cifarkit._batches.transforms.builtin.containers import PerImage, RandomChoice, Views
from cifarkit._batches.transforms.builtin.erasing import RandomErasing
from cifarkit._batches.transforms.builtin.mixing import CutMix, MixUp
from cifarkit._batches.transforms.builtin.tensors import Normalize, ToTensor, _ToTensorAt
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.program import INPUTS, Input
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._batches.transforms.rng import CounterRng
from cifarkit._batches.transforms.torchvision_table import TABLE, Randomness
from cifarkit._core.arrays import SIDE
from cifarkit._core.pixels import Conversion

# Each transform draws from a random stream of its own, whose key is (owner, position). The owner
# is the part before `Views`, the mixing, or one of the views, which count up from _FIRST_VIEW.
_SHARED, _MIXING, _FIRST_VIEW = range(3)
_NO_DRAWS = (_SHARED, 0)  # The key of a transform that draws nothing.

KeyedTransform = tuple[Transform, tuple[int, int]]


class View:
    """The compiled transforms that make one of a batch's arrays of images.

    Attributes:
        program: draws an image's instructions.
        mixing: draws a batch's one mixing instruction, which is an input of `program`, or is None.
        conversion: turns the result of the uint8 instructions into floats.
        padding: the value, in each channel, of an image that only fills up a batch.
        most_pixels: the size of the largest image between two transforms.
    """

    def __init__(self, keyed: list[KeyedTransform], conversion: Conversion) -> None:
        spec = ImageSpec(SIDE, SIDE, stays_uint8=conversion.type_name == "uint8")
        out, self.mixing, self.most_pixels = ProgramBuilder(), None, SIDE * SIDE
        # The kernel normalises as it converts to floats, unless erasing or mixing comes between.
        in_conversion = overall = conversion.normalize
        for transform, key in keyed if spec.stays_uint8 else _with_conversion(keyed, conversion):
            after = transform._output_spec(spec)
            if isinstance(transform, Normalize):
                overall = transform._numbers
                in_conversion = Normalize(0, 1)._numbers if spec.is_overwritten else overall
            if key[0] == _MIXING:
                by_batch = ProgramBuilder()
                transform._draw(by_batch, CounterRng(by_batch, *key), spec)
                self.mixing = by_batch.build()
                out.emit(*map(out.input, range(Input.MIXING, INPUTS)))
            else:
                transform._draw(out, CounterRng(out, *key), spec)
            self.most_pixels, spec = max(self.most_pixels, after.height * after.width), after
        self.program = out.build()
        self.conversion = conversion.with_size(spec.size, in_conversion)
        self.padding = conversion.with_size(spec.size, overall).table[:, :1, np.newaxis]


class Pipeline:
    """A whole pipeline, checked and ready to draw from.

    Attributes:
        views: there is one unless the pipeline has `Views`.
        gives_tuples: whether it has `Views`, so that a batch's images are a tuple.
        mixers: its `MixUp` and `CutMix` transforms.
        calls_python: whether it has a `PerImage`.
        alternates: whether it has `Augment(flip="alternate")`, which needs epochs.
        is_random: whether any of its transforms draws random numbers.
    """

    def __init__(
        self, transforms: Sequence[Transform], conversion: Conversion, normalizes: bool
    ) -> None:
        """`normalizes` tells whether the loader was given `normalize=`."""
        before, branches, after = split_at_views(transforms)
        in_branches = [each for branch in branches for each in branch]
        everything = [*before, *in_branches, *after]
        leaves = [leaf for each in everything for leaf in each._leaves()]
        if normalizes and any(isinstance(leaf, Normalize) for leaf in leaves):
            raise ValueError("augment= has a Normalize already: leave out either it or normalize=")
        for each in everything:
            _check_container(each)
        if any(map(_count_mixings, in_branches)):
            raise ValueError("the views share one set of labels: put the mixing after Views")
        if sum(map(_count_mixings, everything)) > 1:
            raise ValueError("a batch can be mixed once: use RandomChoice([MixUp(), CutMix()])")

        self.gives_tuples = any(isinstance(each, Views) for each in transforms)
        self.mixers = [leaf for leaf in leaves if isinstance(leaf, MixUp)]
        self.calls_python = any(isinstance(leaf, PerImage) for leaf in leaves)
        self.alternates = any(isinstance(s, Shift) and s.flip == "alternate" for s in leaves)
        self.is_random = any(map(_is_random, everything))
        self.views = [
            View(_with_keys(before, _SHARED) + _with_keys(branch + after, owner), conversion)
            for owner, branch in enumerate(branches, _FIRST_VIEW)
        ]
        sizes = {view.conversion.size for view in self.views}
        if len(sizes) > 1 and any(isinstance(mixer, CutMix) for mixer in self.mixers):
            raise ValueError("CutMix needs views of one size, since they share the labels")

    def classes(self, named: int, highest_label: int) -> int:
        """Returns the width of the soft labels, for a dataset that names that many classes."""
        counts = {mixer.num_classes for mixer in self.mixers if mixer.num_classes} or {named}
        if len(counts) > 1 or min(counts) <= highest_label:
            raise ValueError(
                f"num_classes must be one number above the highest label, {highest_label}, "
                f"not {' and '.join(map(str, sorted(counts)))}: leave it out"
            )
        return counts.pop()


def split_at_views(
    transforms: Sequence[Transform],
) -> tuple[list[Transform], list[list[Transform]], list[Transform]]:
    """Returns the transforms before `Views`, those of each view, and those after it."""
    for index, each in enumerate(transforms):
        if isinstance(each, Views):
            branches = [list(pipeline.transforms) for pipeline in each.pipelines]
            return list(transforms[:index]), branches, list(transforms[index + 1 :])
    return list(transforms), [[]], []


def find_unclear_erasing(transforms: Sequence[Transform]) -> RandomErasing | None:
    """Returns an erasing whose value could be a uint8 colour or a float, if nothing says which.

    A `ToTensor` on either side says so, and so does a `Normalize` before it. 0 is always a float.
    """
    if any(isinstance(each, ToTensor) for each in transforms):
        return None
    for transform in takewhile(lambda each: not isinstance(each, Normalize), transforms):
        for leaf in transform._leaves():
            if isinstance(leaf, RandomErasing) and any(leaf._colour or ()):
                return leaf
    return None


def first_to_need_floats(transforms: list[Transform], start: int) -> int:
    """Returns the index of the first such transform from `start` on, or else the list's length."""
    needs = (any(leaf._needs_floats for leaf in each._leaves()) for each in transforms[start:])
    return start + [*needs, True].index(True)


def _is_random(transform: Transform) -> bool:
    if isinstance(transform, Shift):
        return bool(transform.shift or transform.flip)
    if isinstance(transform, RandomGrayscale):  # torchvision's Grayscale(3) becomes one with p=1.
        return transform.p != 1
    facts = TABLE.get(type(transform).__name__)  # cifarkit's own transforms have no row.
    return facts.randomness is not Randomness.NONE if facts else not isinstance(transform, ToTensor)


def _with_keys(transforms: Sequence[Transform], owner: int) -> list[KeyedTransform]:
    """Pairs each transform with its key. Conversions take no position, so they change no draw."""
    keyed: list[KeyedTransform] = []
    position = 0
    for each in transforms:
        keyed.append((each, (_MIXING, 0) if _count_mixings(each) else (owner, position)))
        position += not isinstance(each, ToTensor | Normalize)
    return keyed


def _with_conversion(keyed: list[KeyedTransform], conversion: Conversion) -> list[KeyedTransform]:
    """Adds `ToTensor` and `Normalize` where they are not written, before any erasing or mixing."""
    transforms = [each for each, _ in keyed]
    if erasing := find_unclear_erasing(transforms):
        raise ValueError(
            f"nothing says whether the value of {erasing} is a uint8 colour or a float: add "
            "ToTensor() after it for a colour from 0 to 255, or before it (and before any other "
            "erasing or mixing) for a float"
        )
    keyed, normalize, start = list(keyed), conversion.normalize, 0
    for each in transforms:
        if isinstance(each, _ToTensorAt):
            keyed.insert(each.index, (ToTensor(), _NO_DRAWS))
    for needed in (ToTensor(), Normalize(normalize.mean, normalize.std)):
        transforms = [each for each, _ in keyed]
        if type(needed) in (kinds := [*map(type, transforms)]):
            index = kinds.index(type(needed))
        else:
            index = first_to_need_floats(transforms, start)
            keyed.insert(index, (needed, _NO_DRAWS))
        start = index + 1
    return keyed


def _count_mixings(transform: Transform) -> int:
    """Returns the most times that the transform can mix one batch."""
    inside = [*map(_count_mixings, vars(transform).get("transforms", ()))]
    if isinstance(transform, RandomChoice):
        return max(inside)
    return sum(inside) + isinstance(transform, MixUp)


def _check_container(container: Transform) -> None:
    name = type(container).__name__
    leaves = [leaf for leaf in container._leaves() if leaf is not container]
    if conversions := [leaf for leaf in leaves if isinstance(leaf, ToTensor | Normalize)]:
        raise ValueError(f"every image needs {conversions[0]}: move it out of {name}")
    if len({isinstance(leaf, MixUp) for leaf in leaves}) > 1:
        raise ValueError(
            f"{container} holds mixing, which draws once a batch, and transforms that draw for "
            f"each image: give each kind a {name} of its own"
        )
