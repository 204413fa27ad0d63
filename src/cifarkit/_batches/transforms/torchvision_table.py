"""Holds what cifarkit knows about each of torchvision's transforms, in one table.

A row is for both v1 and v2, and for cifarkit's transform of the same name if there is one.
"""

from enum import Enum, IntEnum, auto
from typing import NamedTuple


class Api(IntEnum):
    """Which of torchvision's two sets of transforms an object is from. They draw differently."""

    NONE = 0
    V1 = 1
    V2 = 2


class Randomness(Enum):
    """What is random about a transform."""

    NONE = auto()
    WHETHER_TO_APPLY = auto()  # With p=1, nothing is random.
    RANGES = auto()  # It draws one number from each of its `ranges`, and nothing else.
    OTHER = auto()  # It also draws a position, an order, an operation or the like.
    MADE_FOR_BATCHES = auto()  # It draws as intended when it is called on a whole batch.


class Facts(NamedTuple):
    """One row of the table.

    Attributes:
        ranges: the arguments that are (lowest, highest) ranges to draw from.
        is_conversion: each output value depends only on the input value and on its channel.
        changes_only_type: it changes the image's Python type, and none of its pixels.
        gives_uint8_tensor: it turns a PIL image into a uint8 tensor.
        exact_on_tensors: torchvision gives the same pixels for a tensor as for a PIL image.
        inexact_because: why cifarkit cannot give torchvision's exact pixels, or "" if it can.
        commutes_with_normalize: moving it past `Normalize` changes only rounding and borders.
        advice: what to write instead, if a loader refuses it.
    """

    randomness: Randomness = Randomness.NONE
    ranges: tuple[str, ...] = ()
    is_conversion: bool = False
    changes_only_type: bool = False
    gives_uint8_tensor: bool = False
    exact_on_tensors: bool = False
    inexact_because: str = ""
    commutes_with_normalize: bool = False
    advice: str = ""


_NONE, _WHETHER_TO_APPLY, _RANGES, _OTHER, _MADE_FOR_BATCHES = Randomness
_VARIES = "its pixels vary with the processor"
_ONE_VIEW_FOR_EACH_CROP = "use Views, with a PerImage(function, size) for each crop"
_NEEDS_FLOATS = "pass it as transform=, which gets the floats"

TABLE = {
    # Containers
    "Compose": Facts(),
    "RandomApply": Facts(_WHETHER_TO_APPLY),
    "RandomChoice": Facts(_OTHER),
    # Geometry
    "RandomCrop": Facts(_OTHER, exact_on_tensors=True, commutes_with_normalize=True),
    "CenterCrop": Facts(exact_on_tensors=True, commutes_with_normalize=True),
    "Pad": Facts(exact_on_tensors=True, commutes_with_normalize=True),
    "Resize": Facts(commutes_with_normalize=True),
    "RandomResizedCrop": Facts(_OTHER, ("scale", "ratio"), commutes_with_normalize=True),
    "RandomHorizontalFlip": Facts(_WHETHER_TO_APPLY, exact_on_tensors=True),
    "RandomVerticalFlip": Facts(_WHETHER_TO_APPLY, exact_on_tensors=True),
    "RandomRotation": Facts(_RANGES, ("degrees",), commutes_with_normalize=True),
    "RandomAffine": Facts(_OTHER, ("degrees", "scale", "shear"), commutes_with_normalize=True),
    # Colour
    "ColorJitter": Facts(_OTHER, ("brightness", "contrast", "saturation", "hue")),
    "RandomGrayscale": Facts(_WHETHER_TO_APPLY),
    "Grayscale": Facts(
        advice="use Grayscale(3), and keep one channel of each batch with transform="
    ),
    "RandomSolarize": Facts(_WHETHER_TO_APPLY, exact_on_tensors=True),
    "RandomPosterize": Facts(_WHETHER_TO_APPLY, exact_on_tensors=True),
    "RandomInvert": Facts(_WHETHER_TO_APPLY, exact_on_tensors=True),
    "RandomAutocontrast": Facts(_WHETHER_TO_APPLY),
    "RandomEqualize": Facts(_WHETHER_TO_APPLY, exact_on_tensors=True),
    "RandomAdjustSharpness": Facts(_WHETHER_TO_APPLY),
    "GaussianBlur": Facts(
        _RANGES, ("sigma",), inexact_because=_VARIES, commutes_with_normalize=True
    ),
    # Policies
    "AutoAugment": Facts(_OTHER),
    "RandAugment": Facts(_OTHER),
    "TrivialAugmentWide": Facts(_OTHER),
    "AugMix": Facts(_OTHER, inexact_because=_VARIES),
    # Erasing and mixing
    "RandomErasing": Facts(_OTHER, exact_on_tensors=True),
    "MixUp": Facts(_MADE_FOR_BATCHES, inexact_because="it mixes a batch"),
    "CutMix": Facts(_MADE_FOR_BATCHES, inexact_because="it mixes a batch"),
    # Conversions
    "ToTensor": Facts(is_conversion=True),
    "Normalize": Facts(is_conversion=True),
    "ToDtype": Facts(is_conversion=True),
    "ConvertImageDtype": Facts(is_conversion=True),
    "ToImage": Facts(is_conversion=True, changes_only_type=True, gives_uint8_tensor=True),
    "PILToTensor": Facts(is_conversion=True, changes_only_type=True, gives_uint8_tensor=True),
    "ToPureTensor": Facts(is_conversion=True, changes_only_type=True),
    "ToPILImage": Facts(is_conversion=True, changes_only_type=True),
    "Identity": Facts(is_conversion=True, changes_only_type=True),
    # cifarkit has no transform for these.
    "RandomOrder": Facts(_OTHER, advice="use Compose, or a RandomChoice among the orders"),
    "FiveCrop": Facts(advice=_ONE_VIEW_FOR_EACH_CROP),
    "TenCrop": Facts(advice=_ONE_VIEW_FOR_EACH_CROP),
    "LinearTransformation": Facts(advice=_NEEDS_FLOATS),
    "GaussianNoise": Facts(_MADE_FOR_BATCHES, advice=_NEEDS_FLOATS),
    "JPEG": Facts(_RANGES, ("quality",)),
    "ScaleJitter": Facts(_OTHER),
    "ElasticTransform": Facts(_OTHER),
}


def facts_of(transform: object) -> Facts:
    """Returns the row for a transform's class. An unknown class gets a row of defaults."""
    name = type(transform).__name__
    return TABLE.get(name) or Facts(_OTHER if name.startswith("Rand") else _NONE)
