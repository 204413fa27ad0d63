"""Transforms that mark where uint8 becomes floats, and where those are normalised."""

from collections.abc import Sequence

from cifarkit._batches.transforms.arguments import as_tuple
from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.instructions import Op
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._batches.transforms.rng import Rng
from cifarkit._core import pixels


class ToTensor(Transform):
    """Turns uint8 into floats from 0 to 1. A loader with a float dtype also does so without it.

    >>> augment = [T.ToTensor(), T.Normalize(0.5, 0.5)]
    """

    def __init__(self) -> None:
        pass

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        require_floats(self, spec)
        return spec._replace(stage=max(spec.stage, Stage.FLOAT))

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        pass


class _ToTensorAt(ToTensor):
    """A view's marker for a `ToTensor` at `index` among the transforms that the views share.

    Only `_stored/erasing.py` makes one, for a pickle whose views became floats at different places.
    """

    def __init__(self, index: int) -> None:
        self.index = index


class Normalize(Transform):
    """Gives (x - mean) / std, where x runs from 0 to 1. It takes the place of `normalize=`.

    >>> augment = T.Normalize((0.49, 0.48, 0.45), (0.25, 0.24, 0.26))

    Args:
        mean, std: one number, or one for each channel.
        inplace: has no effect. It is accepted because torchvision has it.
    """

    _needs_floats = True

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self._numbers = pixels.Normalize(as_tuple("mean", mean, 1, 3), as_tuple("std", std, 1, 3))
        self.mean, self.std = self._numbers.mean, self._numbers.std

    @classmethod
    def of(cls, dataset: pixels.HasImages) -> "Normalize":
        """Measures the mean and std of each channel, as `cifarkit.Normalize.of` does.

        Args:
            dataset: the `Dataset` to measure, usually the training set.
        """
        measured = pixels.Normalize.of(dataset)
        return cls(measured.mean, measured.std)

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        require_floats(self, spec)
        if spec.stage == Stage.NORMALIZED:
            raise ValueError(f"{self} would normalise a second time: keep one Normalize")
        return spec._replace(stage=Stage.NORMALIZED, normalize=self._numbers)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        if spec.is_overwritten:  # Otherwise the kernel normalises as it converts to floats.
            out.emit(Op.NORMALIZE, *self.mean, *self.std)


def require_floats(transform: Transform, spec: ImageSpec) -> None:
    if spec.stays_uint8:
        raise ValueError(f"{transform} gives floats: leave it out, or choose a float dtype")
