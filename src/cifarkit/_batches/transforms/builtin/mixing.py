"""Transforms that mix each image with its partner, the one before it. They draw once a batch."""

from cifarkit._batches.transforms.base import Transform
from cifarkit._batches.transforms.builtin.tensors import require_floats
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.instructions import Op
from cifarkit._batches.transforms.program_builder import (
    ProgramBuilder,
    floor,
    maximum,
    minimum,
    sqrt,
    to_float32,
)
from cifarkit._batches.transforms.rng import Rng
from cifarkit._core.arguments import check_int, check_number


class MixUp(Transform):
    """Blends each image with its partner (arXiv 1710.09412). Labels become float32 (N, classes).

    >>> augment = T.MixUp(alpha=0.2)

    Args:
        alpha: the image's own share is drawn from Beta(alpha, alpha).
        num_classes: by default, the number of the dataset's classes.
        labels_getter: must be "default". It is accepted because torchvision has it.
    """

    _needs_floats = True

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: object = "default",
    ) -> None:
        if labels_getter != "default":
            raise ValueError("the loader knows its labels: leave out labels_getter")
        self.alpha = check_number("alpha", alpha, 1e-6, 1e6)
        self.num_classes = None if num_classes is None else check_int("num_classes", num_classes, 1)

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        require_floats(self, spec)
        if spec.stage == Stage.UINT8:
            raise ValueError(f"{self} works on floats: move it after ToTensor")
        return spec._replace(is_overwritten=True)

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        out.emit(Op.MIXUP, to_float32(rng.dirichlet(self.alpha, 2)[0]))


class CutMix(MixUp):
    """Pastes a box from each image's partner (arXiv 1905.04899).

    The labels are mixed by the box's area, after it has been clipped at the edge.

    >>> augment = T.CutMix(alpha=1.0)

    Args:
        alpha, num_classes, labels_getter: as for `MixUp`.
    """

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        half_side = sqrt(rng.dirichlet(self.alpha, 2)[1]) / 2  # As a share of the image's side.
        spans = []
        for length in spec.size:
            centre, reach = rng.below(length), floor(half_side * length)
            spans.append((maximum(centre - reach, 0), minimum(centre + reach, length)))
        (top, bottom), (left, right) = spans
        share = 1 - (bottom - top) * (right - left) / (spec.height * spec.width)
        out.emit(Op.CUTMIX, share, top, left, bottom, right)
