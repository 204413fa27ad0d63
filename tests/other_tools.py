"""Writes the copies that other tools leave on a disk. It shares no code with the product.

Each writer takes a split's name, its images and the class names, and returns files by their paths.
"""

import gzip
import io
import json
import pickle
import struct
import tarfile

import google_crc32c
import numpy as np
import pyarrow as pa
import pytest

import samples


def smooth_images(count, seed=0):
    """Smooth images, in which neighbours are alike as in a photograph, and no two axes are."""
    steps = np.random.default_rng(seed).normal(size=(count, 3, 32, 32))
    waves = steps.cumsum(axis=2).cumsum(axis=3)
    return np.clip(128 + 5 * waves, 0, 255).astype(np.uint8)


def nhwc(images):
    return np.ascontiguousarray(images.transpose(0, 2, 3, 1))


def text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()


def npy(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


def tar(members):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as packed:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            packed.addfile(member, io.BytesIO(content))
    return out.getvalue()


def saved_by_torch(make, **options):
    torch = pytest.importorskip("torch")
    torch.save(make(torch), out := io.BytesIO(), **options)
    return out.getvalue()


def arrow(table, new=pa.ipc.new_stream):
    with new(out := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return out.getvalue()


def _number(value):
    groups = [value % 2**64 >> shift & 127 for shift in range(0, (value % 2**64).bit_length(), 7)]
    return bytes([group | 128 for group in groups[:-1]] + (groups[-1:] or [0]))


def _message(*parts):
    return b"".join(_number(8 * k + 2) + _number(len(part)) + part for k, part in parts)


def example(features):
    def feature(value):
        if isinstance(value, bytes):
            return _message((1, _message((1, value))))
        if np.asarray(value).dtype.kind == "f":
            return _message((2, _message((1, np.asarray(value, "<f4").tobytes()))))
        return _message((3, _message((1, b"".join(map(_number, np.ravel(value).tolist()))))))

    entries = [(1, _message((1, k.encode()), (2, feature(v)))) for k, v in features.items()]
    return _message((1, _message(*entries)))


def tfrecord(records):
    def checked(content):
        crc = google_crc32c.value(content)
        return content + struct.pack("<I", (crc // 2**15 + crc * 2**17 + 0xA282EAD8) % 2**32)

    return b"".join(checked(struct.pack("<Q", len(each))) + checked(each) for each in records)


def hub_table(data, classes):
    cells = [{"bytes": samples.png(image), "path": None} for image in data.images]
    info = {"info": {"features": {"label": {"names": list(classes), "_type": "ClassLabel"}}}}
    return pa.table(
        {"img": cells, "label": data.labels}, metadata={"huggingface": json.dumps(info)}
    )


def datasets_cache(split, data, classes):
    home = "uoft-cs___cifar10/plain_text/0.0.0/0b27"
    return {
        f"{home}/cifar10-{split}.arrow": arrow(hub_table(data, classes)),
        f"{home}/cache-0123456789abcdef.arrow": arrow(pa.table({"indices": [1, 0]})),
        f"{home}/dataset_info.json": b"{}",
    }


def tfds(split, data, classes):
    records = [
        example({"id": b"%d" % k, "label": label, "image": samples.png(data.images[k])})
        for k, label in enumerate(data.labels)
    ]
    return {
        f"cifar10/3.0.2/cifar10-{split}.tfrecord-00000-of-00002": tfrecord(records[:1]),
        f"cifar10/3.0.2/cifar10-{split}.tfrecord-00001-of-00002": tfrecord(records[1:]),
        "cifar10/3.0.2/label.labels.txt": text(zip(classes)),
    }


def npy_pair(split, data, classes):
    arrays = {f"x_{split}": nhwc(data.images) / np.float32(255), "classes": np.array(classes)}
    arrays[f"y_{split}"] = np.eye(len(classes))[data.labels]
    return {f"{name}.npy": npy(array) for name, array in arrays.items()}


def airbench(split, data, classes):
    def tensors(torch):
        images, labels = torch.tensor(nhwc(data.images)), torch.tensor(data.labels)
        return {"images": images, "labels": labels, "classes": list(classes)}

    return {f"cifar10/{split}.pt": saved_by_torch(tensors)}


def darknet(split, data, classes):
    names = [f"cifar/{split}/{k}_{classes[label]}.png" for k, label in enumerate(data.labels)]
    files = dict(zip(names, map(samples.png, data.images), strict=True))
    return files | {"cifar/labels.txt": text(zip(classes))}


def diffusion(split, data, classes):
    names = [f"cifar_{split}/{classes[label]}_{k:05}.png" for k, label in enumerate(data.labels)]
    return dict(zip(names, map(samples.png, data.images), strict=True))


def stylegan(split, data, classes):
    names = [f"{k // 4:05}/img{k:08}.png" for k in range(len(data.labels))]
    files = dict(zip(names, map(samples.png, data.images), strict=True))
    files["dataset.json"] = json.dumps(
        {"labels": list(zip(names, data.labels.tolist(), strict=True))}
    ).encode()
    return {f"{split}/{name}": content for name, content in files.items()}


def webdataset(split, data, classes, pattern="{split}/{k}.tar"):
    shards = [{}, {}]
    for k, label in enumerate(data.labels):
        sample = {"png": samples.png(data.images[k]), "cls": b"%d" % label}
        shards[k > 0] |= {f"{999 - k}.{kind}": content for kind, content in sample.items()}
    files = {pattern.format(split=split, k=k): tar(shard) for k, shard in enumerate(shards)}
    return files | {"classnames.txt": text(zip(classes))}


def webdataset_by_name(split, data, classes):
    return webdataset(split, data, classes, "cifar10-{split}-{k:06}.tar")


def pixel_csv(split, data, classes):
    header = ["id", *(f"pixel_{k}" for k in range(3072)), "label"]
    cells = ([k, *x.ravel(), classes[data.labels[k]]] for k, x in enumerate(data.images))
    return {f"{split}.csv": text([header, *cells])}


def pixel_parquet(split, data, classes):
    import pyarrow.parquet as pq

    columns = {f"a{k}": pa.array(x) for k, x in enumerate(data.images.reshape(-1, 3072).T)}
    table = pa.table({"class": data.labels, **dict(sorted(columns.items()))})
    pq.write_table(table, out := io.BytesIO(), write_page_checksum=True)
    return {f"{split}.parquet": out.getvalue()}


def gzipped_batch(split, data, classes):
    name = {"train": "data_batch_1", "test": "test_batch"}[split]
    return {f"{name}.bin.gz": gzip.compress(data.binary())}


def gzipped_tuple(split, data, classes):
    return {f"{split}.pkl.gz": gzip.compress(pickle.dumps((nhwc(data.images), data.labels)))}


WRITERS = [
    *(datasets_cache, tfds, npy_pair, airbench, darknet, diffusion, stylegan),
    *(webdataset, webdataset_by_name, pixel_csv, pixel_parquet, gzipped_batch, gzipped_tuple),
]


def both_splits(writer, sample):
    train, test = (writer(s, getattr(sample, s), sample.classes) for s in ("train", "test"))
    return train | test
