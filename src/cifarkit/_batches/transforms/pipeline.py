"""Compiles a loader's pipeline: checks the order of its steps, and writes each view's program."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.builtin.augment import Shift
from cifarkit._batches.transforms.builtin.colour import RandomGrayscale
from cifarkit._batches.transforms.builtin.containers import PerImage, RandomChoice, Views
from cifarkit._batches.transforms.builtin.erasing import RandomErasing
from cifarkit._batches.transforms.builtin.mixing import CutMix, MixUp
from cifarkit._batches.transforms.builtin.tensors import Normalize, ToTensor
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.program import INPUTS, Input
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._batches.transforms.rng import CounterRng
from cifarkit._batches.transforms.torchvision_table import TABLE, Randomness
from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import SIDE

# A step's draws are keyed by (owner, position). The views own the numbers from _FIRST_VIEW on.
_SHARED, _MIXING, _FIRST_VIEW = range(3)
_NOWHERE = (_SHARED, 0)  # The key of a step that draws nothing.

Keyed = tuple[Transform, tuple[int, int]]


class UnclearScaleError(ValueError):
    """Nothing says on which scale an erasing's value is. `stored_erasing` migrates such pickles."""


class View:
    """The compiled steps that make one of a batch's arrays of images.

    Attributes:
        program: draws an image's instructions.
        mixing: draws a batch's one instruction, which `program` gets as an input, or is None.
        conversion: turns the bytes that the instructions on bytes leave into values.
        padding: the value, in each channel, of an image that only fills a batch.
        most_pixels: the size of the largest image between two steps.
    """

    def __init__(self, keyed: list[Keyed], conversion: Conversion) -> None:
        spec = ImageSpec(SIDE, SIDE, stays_uint8=conversion.type_name == "uint8")
        out, self.mixing, self.most_pixels = ProgramBuilder(), None, SIDE * SIDE
        early = final = conversion.normalize
        for step, key in keyed if spec.stays_uint8 else _with_conversion(keyed, conversion):
            after = step._output_spec(spec)
            if isinstance(step, Normalize):
                final = step._numbers
                early = Normalize(0, 1)._numbers if spec.is_overwritten else final
            if key[0] == _MIXING:
                by_batch = ProgramBuilder()
                step._draw(by_batch, CounterRng(by_batch, *key), spec)
                self.mixing = by_batch.build()
                out.emit(*map(out.input, range(Input.MIXING, INPUTS)))
            else:
                step._draw(out, CounterRng(out, *key), spec)
            self.most_pixels, spec = max(self.most_pixels, after.height * after.width), after
        self.program = out.build()
        self.conversion = conversion.with_size(spec.size, early)
        self.padding = conversion.with_size(spec.size, final).table[:, :1, np.newaxis]


class Pipeline:
    """A whole pipeline, checked and ready to draw from.

    Attributes:
        views: there is one unless the pipeline has `Views`.
        gives_tuples: whether it has, so that a batch's images are a tuple.
        mixers: its `MixUp` and `CutMix` steps.
        calls_python: whether it has a `PerImage`.
        alternates: whether it has `Augment(flip="alternate")`, which needs epochs.
        is_random: whether any of its steps draws.
    """

    def __init__(
        self, steps: Sequence[Transform], conversion: Conversion, normalizes: bool
    ) -> None:
        """`normalizes` tells whether the loader was given `normalize=`."""
        at = next((k for k, step in enumerate(steps) if isinstance(step, Views)), len(steps))
        shared, fork, rest = steps[:at], steps[at : at + 1], steps[at + 1 :]
        own = [pipeline.transforms for views in fork for pipeline in vars(views)["pipelines"]]
        every_step = [*shared, *(step for some in own for step in some), *rest]
        leaves = [leaf for step in every_step for leaf in step._leaves()]
        if normalizes and any(isinstance(leaf, Normalize) for leaf in leaves):
            raise ValueError("augment= has a Normalize already: leave out that, or normalize=")
        for step in every_step:
            _check_container(step)
        if any(_mixings(step) for some in own for step in some):
            raise ValueError("the views share one set of labels: put the mixing step after Views")
        if sum(map(_mixings, every_step)) > 1:
            raise ValueError("a batch can be mixed once: use RandomChoice([MixUp(), CutMix()])")

        self.gives_tuples = bool(fork)
        self.mixers = [leaf for leaf in leaves if isinstance(leaf, MixUp)]
        self.calls_python = any(isinstance(leaf, PerImage) for leaf in leaves)
        self.alternates = any(isinstance(s, Shift) and s.flip == "alternate" for s in leaves)
        self.is_random = any(map(_is_random, every_step))
        self.views = [
            View(_keyed(shared, _SHARED) + _keyed([*some, *rest], owner), conversion)
            for owner, some in enumerate(own or [()], _FIRST_VIEW)
        ]
        sizes = {view.conversion.size for view in self.views}
        if len(sizes) > 1 and any(isinstance(mixer, CutMix) for mixer in self.mixers):
            raise ValueError("CutMix needs views of one size, since they share the labels")

    def classes(self, named: int, highest_label: int) -> int:
        """Returns the width of the soft labels, for a dataset that names so many classes."""
        counts = {mixer.num_classes for mixer in self.mixers if mixer.num_classes} or {named}
        if len(counts) > 1 or min(counts) <= highest_label:
            raise ValueError(
                f"num_classes must be one number above the highest label, {highest_label}, "
                f"not {' and '.join(map(str, sorted(counts)))}: leave it out"
            )
        return counts.pop()


def _is_random(step: Transform) -> bool:
    if isinstance(step, Shift):
        return bool(step.shift or step.flip)
    if isinstance(step, RandomGrayscale):  # torchvision's Grayscale(3) becomes one with p=1.
        return step.p != 1
    facts = TABLE.get(type(step).__name__)  # cifarkit's own transforms have no row.
    return facts is None or facts.randomness is not Randomness.NONE


def _keyed(steps: Sequence[Transform], owner: int) -> list[Keyed]:
    """Gives each step its key. Where the conversion is written changes no other step's draws."""
    keyed: list[Keyed] = []
    position = 0
    for step in steps:
        is_conversion = isinstance(step, ToTensor | Normalize)
        keyed.append((step, (_MIXING, 0) if _mixings(step) else (owner, position)))
        position += not is_conversion
    return keyed


def _with_conversion(keyed: list[Keyed], conversion: Conversion) -> list[Keyed]:
    """Adds `ToTensor` and `Normalize` where they are not written, before any erasing or mixing."""
    keyed, numbers, start = list(keyed), conversion.normalize, 0
    if erasing := unclear_erasing([step for step, _ in keyed]):
        raise UnclearScaleError(
            f"nothing says whether the value of {erasing} is a uint8 colour or a float: add "
            "ToTensor() after it for a colour from 0 to 255, or before it (and before any other "
            "erasing or mixing) for a float"
        )
    for needed in (ToTensor(), Normalize(numbers.mean, numbers.std)):
        steps = [step for step, _ in keyed]
        if type(needed) in (kinds := [*map(type, steps)]):
            at = kinds.index(type(needed))
        else:
            keyed.insert(at := first_to_need_floats(steps, start), (needed, _NOWHERE))
        start = at + 1
    return keyed


def unclear_erasing(steps: Sequence[Transform]) -> RandomErasing | None:
    """Returns an erasing whose value could be a uint8 colour or a float, if nothing says which.

    A `ToTensor` on either side says so, and so does a `Normalize` before it. 0 is always a float.
    """
    if any(isinstance(step, ToTensor) for step in steps):
        return None
    for step in takewhile(lambda step: not isinstance(step, Normalize), steps):
        for leaf in step._leaves():
            if isinstance(leaf, RandomErasing) and any(leaf._colour or ()):
                return leaf
    return None


def first_to_need_floats(steps: list[Transform], start: int) -> int:
    """Returns the place of that step from `start` on, or else the place after the last."""
    needs = (any(leaf._needs_floats for leaf in step._leaves()) for step in steps[start:])
    return start + [*needs, True].index(True)


def _mixings(step: Transform) -> int:
    """Returns the most times that the step can mix one batch."""
    inside = [*map(_mixings, vars(step).get("transforms", ()))]
    return max(inside) if isinstance(step, RandomChoice) else sum(inside) + isinstance(step, MixUp)


def _check_container(step: Transform) -> None:
    leaves = [leaf for leaf in step._leaves() if leaf is not step]
    if fixed := [leaf for leaf in leaves if isinstance(leaf, ToTensor | Normalize)]:
        raise ValueError(f"every image needs {fixed[0]}: move it out of {type(step).__name__}")
    if len({isinstance(leaf, MixUp) for leaf in leaves}) > 1:
        raise ValueError(
            f"{step} holds mixing, which draws once a batch, and steps that draw for each image: "
            f"give each kind a {type(step).__name__} of its own"
        )
