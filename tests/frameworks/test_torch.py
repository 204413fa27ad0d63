import pickle

import numpy as np
import pytest

from batches import DX, DY, EVERYTHING, FLIP, INDEX, LARGER, augment_draws, bits, training
from cifarkit import Augment, Normalize

torch = pytest.importorskip("torch")

import cifarkit.torch  # noqa: E402


def tensors(*args, **options):
    return training(*args, kind=cifarkit.torch.Loader, **options)


@pytest.mark.parametrize("pad", ["zeros", "reflect"])
def test_given_the_draws_the_images_are_torchvisions(pad):
    functions = pytest.importorskip("torchvision.transforms.functional")
    augment, normalize = Augment(shift=4, flip=True, pad=pad), Normalize([0.4, 0.5, 0.6], 0.25)
    loader = tensors(LARGER, 1700, augment=augment, dtype="uint8")
    ((raw, _, _),) = loader
    ((floats, _, _),) = tensors(LARGER, 1700, augment=augment, normalize=normalize)
    draws = augment_draws(loader)[:, [INDEX, DY, DX, FLIP]]
    assert len(np.unique(draws[:, 1:], axis=0)) == 162
    for k, (index, dy, dx, flip) in enumerate(draws.tolist()):
        image = functions.to_pil_image(torch.from_numpy(LARGER[index][0]))
        image = functions.pad(image, 4, padding_mode=pad.replace("zeros", "constant"))
        image = functions.crop(image, 4 + dy, 4 + dx, 32, 32)
        image = functions.hflip(image) if flip else image
        assert torch.equal(raw[k], functions.pil_to_tensor(image))
        expected = functions.normalize(functions.to_tensor(image), normalize.mean, normalize.std)
        assert (floats[k] - expected).abs().max() <= 1e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, "bfloat16"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_tensors_are_the_numpy_batches_rounded_once(dtype, channels_last):
    options = {"augment": EVERYTHING, "normalize": "imagenet", "pad_last": True}
    form = torch.channels_last if channels_last else torch.contiguous_format
    loader = tensors(dtype=dtype, channels_last=channels_last, **options)
    for got, (x, y, ids) in zip(loader, training(**options), strict=True):
        x = torch.from_numpy(x).to(torch.bfloat16 if dtype == "bfloat16" else dtype)
        torch.testing.assert_close(got, (x, torch.tensor(y), torch.tensor(ids)), rtol=0, atol=0)
        assert got[0].is_contiguous(memory_format=form)


def test_a_tensor_is_the_kernels_output_and_keeps_it(monkeypatch):
    loader = tensors(LARGER, 64, channels_last=True, dtype="bfloat16")
    ((pool, _),) = loader._host._pools
    addresses, empty = set(), pool.empty

    def recording(shape):
        addresses.add((array := empty(shape)).ctypes.data)
        return array

    monkeypatch.setattr(pool, "empty", recording)
    kept = [(x.detach()[1:], x[1:].clone(), x.data_ptr()) for x, _, _ in loader]
    list(loader)
    assert all(torch.equal(view, copy) and address in addresses for view, copy, address in kept)


def test_a_device_with_no_kernel_gets_batches_from_the_host():
    # Meta tensors have shapes and no values, so anything that would wait for one raises.
    loader = tensors(augment=EVERYTHING, pad_last=True, device="meta")
    assert [(x.device.type, x.shape) for x, _, _ in loader] == [("meta", (8, 3, 32, 32))] * 7
    assert len(list(pickle.loads(pickle.dumps(loader)))) == 7
    assert loader.route == ("host", "only NVIDIA's GPUs have a kernel")
    assert tensors().route == tensors(device=None).route == ("host", "the device is the CPU")


def test_state_passes_between_numpy_and_torch_and_through_a_checkpoint(tmp_path):
    loader = training()
    batches = iter(loader)
    next(batches)
    torch.save({"loader": loader.state_dict()}, tmp_path / "checkpoint")
    other = tensors(channels_last=True)
    other.load_state_dict(torch.load(tmp_path / "checkpoint", weights_only=True)["loader"])
    assert bits(other) == bits(batches)


def test_transform_gets_tensors_and_torchs_generator_is_left_alone():
    before = torch.get_rng_state()
    loader = tensors(transform=lambda x: torch.nn.functional.interpolate(x, 64))
    assert next(iter(loader))[0].shape == (8, 3, 64, 64)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dtype": torch.int64}, "dtype must be .* 'bfloat16'"),
        ({"device": "gpu"}, "device must be"),
        *[
            ({"device": name}, f"this machine has, not '{name}': .*device=None")
            for name in ("cuda:99", "mps:1", "xpu:99", "hpu")
        ],
        *[
            ({"device": "mps", "dtype": dtype}, "has no float64")
            for dtype in ("float64", np.float64, torch.float64)
        ],
        ({"channels_last": True, "layout": "NHWC"}, "leave out layout"),
        ({"rank": 1}, "rank must be"),
    ],
)
def test_wrong_arguments_are_refused_at_once(options, words):
    with pytest.raises(ValueError, match=words):
        tensors(**options)


def test_a_position_remembers_its_global_batch_when_ranks_come_or_go(monkeypatch):
    loader = tensors(drop_last=True)
    loader.load_state_dict(loader.state_dict() | {"step": 1})
    with monkeypatch.context() as joined:
        joined.setattr(cifarkit.torch.Loader, "_ranks", lambda _: {"rank": 1, "world_size": 2})
        with pytest.raises(ValueError, match="global_batch_size is 8 in the state and 16 here"):
            next(iter(loader))
        loader.set_epoch(1)
        assert len(list(loader)) == 3
    assert loader.state_dict()["global_batch_size"] == 16


def test_a_world_size_with_no_rank_is_not_taken_for_rank_0():
    with pytest.raises(ValueError, match="needs rank="):
        list(tensors(world_size=2))


def test_a_dataloaders_arguments_get_advice_and_a_subclass_may_take_them():
    class Tolerant(cifarkit.torch.Loader):
        def __init__(self, *args, num_workers=0, **options):
            super().__init__(*args, **options)

    assert len(Tolerant(LARGER, 100, num_workers=2, device="cpu")) == 17
    with pytest.raises(TypeError, match=r"no num_workers=: .*threads=.* no pin_memory=: .*device="):
        cifarkit.torch.Loader(LARGER, 8, num_workers=2, pin_memory=True)
