"""Lists the files in each set's published python archive. It holds only data."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Edition:
    name: str
    folder: str  # What the archive unpacks to.
    batches: Mapping[str, tuple[str, ...]]  # Each split's files, which share its images equally.
    meta: str  # The file of class names.
    sha256: Mapping[str, str]  # For the batches and that file.
    strays: Mapping[str, bytes]  # The archive's other files, which hold no data.


_CIFAR10 = Edition(
    name="cifar10",
    folder="cifar-10-batches-py",
    batches={"train": tuple(f"data_batch_{k}" for k in range(1, 6)), "test": ("test_batch",)},
    meta="batches.meta",
    sha256={
        "data_batch_1": "54636561a3ce25bd3e19253c6b0d8538147b0ae398331ac4a2d86c6d987368cd",
        "data_batch_2": "766b2cef9fbc745cf056b3152224f7cf77163b330ea9a15f9392beb8b89bc5a8",
        "data_batch_3": "0f00d98ebfb30b3ec0ad19f9756dc2630b89003e10525f5e148445e82aa6a1f9",
        "data_batch_4": "3f7bb240661948b8f4d53e36ec720d8306f5668bd0071dcb4e6c947f78e9682b",
        "data_batch_5": "d91802434d8376bbaeeadf58a737e3a1b12ac839077e931237e0dcd43adcb154",
        "test_batch": "f53d8d457504f7cff4ea9e021afcf0e0ad8e24a91f3fc42091b8adef61157831",
        "batches.meta": "f962466ef690d46b226450fb9aadc74ba4bc64a76aa526b5827fe4bc5c7125cb",
    },
    strays={
        "readme.html": b'<meta HTTP-EQUIV="REFRESH" '
        b'content="0; url=http://www.cs.toronto.edu/~kriz/cifar.html">\n'
    },
)

_CIFAR100 = Edition(
    name="cifar100",
    folder="cifar-100-python",
    batches={"train": ("train",), "test": ("test",)},
    meta="meta",
    sha256={
        "train": "735e79b04f092ca3d2e6d07f368c0a7d70d48c48d28865950cc24454cf45129b",
        "test": "4b67687d9933c4db8f0831104447f15b93774f4f464bd0516f0f0f2ac83b7864",
        "meta": "a5d4786345c961390f865e93b434dbd5c6904ce880667e0cb888c97d449f28b9",
    },
    strays={"file.txt~": b""},
)

EDITIONS = {edition.name: edition for edition in (_CIFAR10, _CIFAR100)}
