"""Coverage-guided fuzzing of the parsers that cifarkit has of its own. Needs atheris, and torch.

    python tools/fuzz.py TARGET [libFuzzer's options, such as -max_total_time=300]

Whatever the bytes, a read has to give data or a CifarError, in bounded time and memory.
"""

import gzip
import logging
import pickle
import sys
import tempfile
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["cifarkit"]):
    import cifarkit

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import other_tools
import samples

IMAGES = np.zeros((2, 3, 32, 32), np.uint8)
ROWS = samples.Split(IMAGES, np.array([1, 0]), None)
PNG = samples.png(IMAGES[0])
NAMED = {"data": IMAGES[:1].reshape(1, -1), "labels": [1], "label_names": ["a", "b"]}
SMALL = {"cat/1.png": PNG, "dog/2.png": PNG, "classes.txt": b"dog\ncat\n"}


def targets(scratch: Path) -> dict[str, tuple[str, dict[str, bytes], list[bytes]]]:
    """For each: the name of the file to fuzz, the files beside it, and its seeds."""
    tar = samples.archive(scratch / "seed", SMALL, "x" * 120 + "/", "w").read_bytes()
    cells = NAMED | {"label_names": np.array(["a", "b"], object)}
    stored = PNG[:33] + b"\0\0\x0c\x2bIDAT" + zlib.compress(bytes(3104), 0) + bytes(4) + PNG[-12:]
    others = [samples.png(IMAGES[0], kind) for kind in ("JPEG", "BMP", "GIF", "WEBP")]
    record = other_tools.example({"image": PNG, "label": 1, "coarse_label": [0]})
    header = ["label", *range(3072)]

    def tensors(torch):
        return {"x": torch.zeros(1, 3072, dtype=torch.uint8), "y": torch.ones(1)}

    return {
        "binary": ("test_batch.bin", {}, [ROWS.binary(), bytes(3074)]),
        "pickle": (
            "a.pkl",
            {},
            [pickle.dumps(v, protocol) for v in (NAMED, [(IMAGES[0], 1)]) for protocol in range(6)],
        ),
        "matlab": ("a.mat", {}, [samples.matlab(packed, **cells) for packed in (True, False)]),
        "npz": (
            "a.npz",
            {},
            [samples.npz(save, **NAMED) for save in (np.savez, np.savez_compressed)],
        ),
        "parquet": ("a.parquet", {}, [ROWS.parquet()]),
        "npy": ("y.npy", {"x.npy": other_tools.npy(IMAGES)}, [other_tools.npy(np.eye(2))]),
        "arrow": ("a.arrow", {}, [other_tools.arrow(other_tools.hub_table(ROWS, "ab"))]),
        "tfrecord": ("a.tfrecord", {}, [other_tools.tfrecord([record] * 2)]),
        "example": ("a.tfrecord", {}, [record]),
        "torch": (
            "a.pt",
            {},
            [
                other_tools.saved_by_torch(tensors, _use_new_zipfile_serialization=z)
                for z in (True, False)
            ],
        ),
        "csv": (
            "a.csv",
            {},
            [other_tools.text(r) for r in ([header, [1] * 3073], [[1] + [200] * 3072])],
        ),
        "json": ("dataset.json", {"1.png": PNG}, [b'{"labels": [["1.png", 1]]}']),
        "webdataset": ("0.tar", {}, [other_tools.tar({"a.png": PNG, "a.cls": b"1"})]),
        "image": ("cat/1.png", {}, [PNG, stored, *others]),
        "archive": (
            "cifar-10",
            {},
            [tar, gzip.compress(tar), samples.zipped(scratch / "seed", SMALL).read_bytes()],
        ),
        "table": (
            "labels.csv",
            {"1.png": PNG, "2.png": PNG},
            [
                b'A,\nid,label\n1,cat\n"2",dog\n',
                b"file;class;coarse_label\r\n1.png;0;1\r\n2.png;1;0",
            ],
        ),
        "classes": (
            "classes.txt",
            {"a.bin": ROWS.binary()},
            [
                b'Classes:\na\n"b"\n',
                b"0,a\n1,b",
                b"a;b",
                b'{"0": "a", "1": "b"}',
                b"|id|name|\n|-|-|\n|0|a|\n|1|b|",
                b",name,n\n0,a,5\n1,b,5\n2,Total,10",
            ],
        ),
    }


def main(target: str, *options: str) -> None:
    logging.disable()
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:
        name, beside, seeds = targets(Path(folder))[target]
        corpus = samples.folder(Path(folder, "corpus"), {str(k): s for k, s in enumerate(seeds)})
        data = samples.folder(Path(folder, "copy"), beside | {name: b""})

        def read(content: bytes) -> None:
            # An example gets its checksums, or else no change would reach its parser.
            wrapped = other_tools.tfrecord([content]) if target == "example" else content
            (data / name).write_bytes(wrapped)
            with suppress(cifarkit.CifarError):
                cifarkit.read(data)

        atheris.Setup(
            [sys.argv[0], str(corpus), "-timeout=20", "-rss_limit_mb=2000", *options], read
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
