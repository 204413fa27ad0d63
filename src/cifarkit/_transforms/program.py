"""Compiles a pipeline: checks the order of its steps, and settles each view's size and values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cifarkit._core.pixels import Conversion
from cifarkit._core.rows import SIDE, Ints
from cifarkit._transforms.dice import Dice, Samples
from cifarkit._transforms.instructions import MAX_SLOTS, Draws, Slot
from cifarkit._transforms.step import Form, Stage, Step
from cifarkit._transforms.steps.augment import Augment, Shift, as_steps
from cifarkit._transforms.steps.containers import Compose, PerImage, RandomChoice, Views
from cifarkit._transforms.steps.geometry import CenterCrop, Pad, Resize
from cifarkit._transforms.steps.mixing import CutMix, MixUp
from cifarkit._transforms.steps.tensors import Normalize, ToTensor

# A step's draws are keyed by (owner, position). The views own the numbers from _FIRST_VIEW on.
_SHARED, _MIXING, _FIRST_VIEW = range(3)
_NOWHERE = (_SHARED, 0)  # The key of a step that draws nothing.
_FIXED = ToTensor, Normalize, CenterCrop, Pad, Resize  # The steps that leave nothing to chance.

Keyed = tuple[Step, tuple[int, int]]


class _Placed(NamedTuple):
    step: Step
    key: tuple[int, int]
    form: Form  # That of its input.
    is_on_values: bool


class View:
    """The compiled steps that make one of a batch's arrays of images.

    Attributes:
        conversion: turns the bytes that the byte steps leave into values.
        padding: the value, in each channel, of an image that only fills a batch.
    """

    def __init__(self, keyed: list[Keyed], conversion: Conversion) -> None:
        form = Form(SIDE, SIDE, stays_bytes=conversion.type_name == "uint8")
        self._placed: list[_Placed] = []
        self.most_pixels = SIDE * SIDE
        early = final = conversion.normalize
        for step, key in keyed if form.stays_bytes else _with_conversion(keyed, conversion):
            after = step._after(form)
            if isinstance(step, Normalize):
                final = step._numbers
                early = final if form.stage < Stage.VALUES else Normalize(0, 1)._numbers
            self._placed.append(_Placed(step, key, form, after.stage >= Stage.VALUES))
            self.most_pixels, form = max(self.most_pixels, after.height * after.width), after
        self.conversion = conversion.varied(form.size, early)
        self.padding = conversion.varied(form.size, final).table[:, :1, np.newaxis]

    def draw(self, samples: Samples, rows: Ints, batches: Ints | None) -> Draws:
        """Returns the instructions for these samples, whose source images are `rows`.

        `batches` has each sample's step in the epoch. It is given only if the pipeline mixes.
        """
        byte_slots: list[Slot] = []
        value_slots: list[Slot] = []
        for step, key, form, is_on_values in self._placed:
            if key[0] == _MIXING and batches is not None:
                steps = np.arange(batches[0], batches[-1] + 1)
                dice = Dice(samples._replace(rows=steps, places=steps), key)
                slots = [slot.part(batches - steps[0]) for slot in step._draw(dice, form)]
            else:
                slots = step._draw(Dice(samples, key), form)
            (value_slots if is_on_values else byte_slots).extend(slots)
        return Draws(rows, byte_slots, value_slots, batches is not None, self.most_pixels)


class Program:
    """A whole pipeline, checked and ready to draw from.

    Attributes:
        views: there is one unless the pipeline has `Views`.
        gives_tuples: whether it has, so that a batch's images are a tuple.
        mixers: its `MixUp` and `CutMix` steps.
        calls_python: whether it has a `PerImage`.
        alternates: whether it has `Augment(flip="alternate")`, which needs epochs.
        is_random: whether any of its steps draws.
    """

    def __init__(self, steps: Sequence[Step], conversion: Conversion, normalizes: bool) -> None:
        """`normalizes` tells whether the loader was given `normalize=`."""
        at = next((k for k, step in enumerate(steps) if isinstance(step, Views)), len(steps))
        shared, fork, rest = steps[:at], steps[at : at + 1], steps[at + 1 :]
        own = [pipeline.transforms for views in fork for pipeline in vars(views)["pipelines"]]
        every_step = [*shared, *(step for some in own for step in some), *rest]
        leaves = list(Compose(every_step)._leaves())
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
        self.is_random = not all(
            isinstance(leaf, _FIXED) or leaf in as_steps(Augment(), scheme_1=True)
            for leaf in leaves
        )
        self.views = [
            View(_keyed(shared, _SHARED) + _keyed([*some, *rest], owner), conversion)
            for owner, some in enumerate(own or [()], _FIRST_VIEW)
        ]
        sizes = {view.conversion.size for view in self.views}
        if len(sizes) > 1 and any(isinstance(mixer, CutMix) for mixer in self.mixers):
            raise ValueError("CutMix needs views of one size, since they share the labels")
        one = np.zeros(1, np.int64)
        for view in self.views:  # This also builds the policies' tables, ahead of any thread.
            draws = view.draw(Samples(0, 0, one, one), one, None)
            if len(draws.byte_slots) + len(draws.value_slots) > MAX_SLOTS:
                raise ValueError(f"augment= has over {MAX_SLOTS} operations: use fewer")

    def classes(self, named: int, highest_label: int) -> int:
        """Returns the width of the soft labels, for a dataset that names so many classes."""
        counts = {mixer.num_classes for mixer in self.mixers if mixer.num_classes} or {named}
        if len(counts) > 1 or min(counts) <= highest_label:
            raise ValueError(
                f"num_classes must be one number above the highest label, {highest_label}, "
                f"not {' and '.join(map(str, sorted(counts)))}: leave it out"
            )
        return counts.pop()


def _keyed(steps: Sequence[Step], owner: int) -> list[Keyed]:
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
    keyed, start = list(keyed), 0
    numbers = conversion.normalize
    for needed in (ToTensor(), Normalize(numbers.mean, numbers.std)):
        kinds = [type(step) for step, _ in keyed]
        if type(needed) not in kinds:
            wants = [any(leaf._wants_values for leaf in step._leaves()) for step, _ in keyed]
            keyed.insert([*wants, True].index(True, start), (needed, _NOWHERE))
        start = [type(step) for step, _ in keyed].index(type(needed)) + 1
    return keyed


def _mixings(step: Step) -> int:
    """Returns the most times that the step can mix one batch."""
    inside = [*map(_mixings, vars(step).get("transforms", ()))]
    return max(inside) if isinstance(step, RandomChoice) else sum(inside) + isinstance(step, MixUp)


def _check_container(step: Step) -> None:
    leaves = [leaf for leaf in step._leaves() if leaf is not step]
    if fixed := [leaf for leaf in leaves if isinstance(leaf, ToTensor | Normalize)]:
        raise ValueError(f"every image needs {fixed[0]}: move it out of {type(step).__name__}")
    if len({isinstance(leaf, MixUp) for leaf in leaves}) > 1:
        raise ValueError(
            f"{step} holds mixing, which draws once a batch, and steps that draw for each image: "
            f"give each kind a {type(step).__name__} of its own"
        )
