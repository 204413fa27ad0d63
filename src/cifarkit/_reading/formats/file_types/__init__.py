"""Lists the types of file that hold many images. Each has a module that decodes it."""

from cifarkit._reading.formats.file_types import (
    arrow,
    binary,
    csv,
    matlab,
    npy,
    python,
    tfrecord,
    torch,
)

FILE_TYPES = {
    "binary": binary.FILE_TYPE,
    "python": python.FILE_TYPE,
    "matlab": matlab.FILE_TYPE,
    "parquet": arrow.PARQUET,
    "npz": npy.NPZ,
    "npy": npy.NPY,
    "arrow": arrow.ARROW,
    "tfrecord": tfrecord.FILE_TYPE,
    "torch": torch.FILE_TYPE,
    "csv": csv.FILE_TYPE,
}
