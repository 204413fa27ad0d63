"""Compares a GPU's batches with the CPU's."""

import torch

import cifarkit.torch
from batches import training


def loader(dataset, batch_size=8, device="cuda", **options):
    return training(dataset, batch_size, cifarkit.torch.Loader, device=device, **options)


def tensors_of(batch):
    images, *rest = batch
    return [*(images if isinstance(images, tuple) else [images]), *rest]


def describe(batches):
    """Each tensor's type, shape, strides and bytes."""
    return [
        [(t.dtype, t.shape, t.stride(), _bytes(t)) for t in tensors_of(batch)] for batch in batches
    ]


def _bytes(tensor):
    return tensor.cpu().flatten().view(torch.uint8).numpy().tobytes()


def assert_as_on_the_cpu(dataset, batch_size=8, built_on="device", **options):
    on_gpu = loader(dataset, batch_size, **options)
    assert on_gpu.route.built_on == built_on, on_gpu.route.reason
    found = describe(on_gpu)
    assert found
    is_same = found == describe(loader(dataset, batch_size, **options | {"device": "cpu"}))
    assert is_same, options  # pytest would take minutes to explain how the bytes differ.
