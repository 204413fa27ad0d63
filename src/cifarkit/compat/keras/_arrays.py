"""Converts datasets to the shapes that Keras returns."""

import json
import sys

from cifarkit._core.arrays import Array
from cifarkit._core.dataset import Dataset
from cifarkit._fetching.sources.local import keras_home

Pair = tuple[Array, Array]


def to_arrays(dataset: Dataset, label_dtype: str) -> Pair:
    channels_first = _data_format() == "channels_first"
    images, labels = dataset.arrays("NCHW" if channels_first else "NHWC", "uint8")
    return images, labels.astype(label_dtype).reshape(-1, 1)


def _data_format() -> object:
    """Returns Keras's image data format without importing Keras, which takes seconds."""
    if keras := sys.modules.get("keras"):
        return keras.backend.image_data_format()
    try:
        return json.loads((keras_home() / "keras.json").read_bytes())["image_data_format"]
    except (OSError, ValueError, LookupError, TypeError):  # Keras too ignores a broken file.
        return "channels_last"
