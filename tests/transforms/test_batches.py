"""Pipelines, views and soft labels keep every promise of the loader."""

import json
import pickle
import tracemalloc
from itertools import islice

import numpy as np
import pytest
from PIL import Image, ImageOps

import cifarkit
from batches import DATASET, LARGER
from cifarkit import Augment, Loader
from cifarkit import transforms as T
from cifarkit._batches.kernels import cpu
from cifarkit._batches.loader import host
from pipelines import PINNED, digest, random_pipeline, simclr
from processes import apart, needs


def rolled(image, rng):
    return np.roll(image, rng.integers(32), axis=0)


MIXING = T.RandomChoice([T.MixUp(), T.CutMix()])
PIPELINES = {
    "policy": [T.RandomCrop(32, 4), T.TrivialAugmentWide(), T.RandomErasing(value="random")],
    "views": [T.RandomCrop(32, 4), T.Views(simclr(), T.RandomResizedCrop((9, 20)))],
    "mixing": [T.RandomCrop((30, 20)), T.RandomErasing(), T.RandomApply([MIXING], 0.8)],
    "everything": [T.RandomApply([T.PerImage(rolled)]), T.Views(simclr(), []), MIXING, T.Cutout(4)],
}
each_pipeline = pytest.mark.parametrize("augment", PIPELINES.values(), ids=PIPELINES)


def loader(augment, batch_size=12, dataset=DATASET, kind=Loader, **options):
    return kind(
        dataset,
        batch_size,
        augment=augment,
        **{"shuffle": True, "seed": 0, "with_ids": True} | options,
    )


def columns(batch):
    images, *rest = batch
    return [*(images if isinstance(images, tuple) else [images]), *rest]


@pytest.mark.parametrize("kernel", cpu.KERNELS)
@pytest.mark.parametrize("name", PINNED)
def test_the_batches_are_pinned(name, kernel, synthetic, monkeypatch):
    """Other batches need a new scheme number."""
    monkeypatch.setattr(cpu, "IN_USE", kernel)
    augment, options, expected = PINNED[name]
    batches = loader(augment, 40, synthetic.test.select(np.s_[:100]), seed=2**63 + 5, **options)
    batches.set_epoch(3)
    assert digest(batches) == expected


@each_pipeline
@pytest.mark.parametrize("last", [{}, {"drop_last": True}, {"pad_last": True}], ids=str)
@pytest.mark.parametrize(("count", "world_size"), [(50, 2), (40, 3), (37, 4), (5, 4)])
def test_all_ranks_together_give_the_batches_of_one_process(augment, last, count, world_size):
    dataset = DATASET.select(np.s_[:count])
    if count == 37 and not last:
        dataset = DATASET.select(np.s_[:41])
    if count == 5 and "drop_last" in last:
        dataset = DATASET.select(np.s_[:17])
    expected = list(loader(augment, 12, dataset, **last))
    for rank in range(world_size):
        mine = loader(augment, 12 // world_size, dataset, rank=rank, world_size=world_size, **last)
        for batch, whole in zip(mine, expected, strict=True):
            for part, column in zip(columns(batch), columns(whole), strict=True):
                np.testing.assert_array_equal(part, column[rank::world_size], strict=True)


@each_pipeline
def test_resuming_pickling_and_batch_give_the_same_batches(augment):
    first = loader(augment)
    first.set_epoch(2)
    batches = iter(first)
    list(islice(batches, 2))
    second = loader(augment)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    third = pickle.loads(pickle.dumps(second))
    by_step = [first.batch(2, transform) for transform in (2, 3, 4)]
    assert digest(batches) == digest(second) == digest(third) == digest(by_step)
    assert digest(by_step) != digest(first.batch(3, transform) for transform in (2, 3, 4))


@each_pipeline
@pytest.mark.parametrize("batch_size", [7, 300])
def test_threads_and_the_size_of_jobs_change_nothing(augment, batch_size, monkeypatch):
    options = {"dataset": LARGER.select(np.s_[:640]), "pad_last": True}
    expected = digest(loader(augment, batch_size, threads=1, **options))
    for pixels, drawn, threads in [(1, 1, 3), (20_000, 100, 2), (10**9, 8192, 2)]:
        monkeypatch.setattr(host, "_PIXELS_PER_JOB", pixels)
        monkeypatch.setattr(host, "CHUNK_SIZE", drawn)
        assert digest(loader(augment, batch_size, threads=threads, **options)) == expected


@each_pipeline
def test_each_layout_and_dtype_has_the_same_values(augment):
    *views, labels, _ = columns(loader(augment, normalize="imagenet").batch(0, 0))
    forms = {
        "NCHW": lambda x: x,
        "NHWC": lambda x: x.transpose(0, 2, 3, 1),
        "flat": lambda x: x.reshape(12, -1),
    }
    for layout, form in forms.items():
        for dtype in ("float16", "float32", "float64"):
            batch = loader(augment, normalize="imagenet", layout=layout, dtype=dtype).batch(0, 0)
            np.testing.assert_array_equal(batch[1], labels, strict=True)
            for got, view in zip(columns(batch), views, strict=False):
                tolerance = 1e-6 * (dtype == "float64")
                np.testing.assert_allclose(got, form(view).astype(dtype), 0, tolerance)
                assert (got.dtype, got.flags.c_contiguous) == (dtype, True)


def test_padding_is_black_and_has_no_label():
    views = T.Views([T.RandomInvert(1), T.Resize(9)], [T.RandomErasing(1), T.Normalize(0.5, 0.25)])
    *_, ((small, erased), labels, ids) = loader([views, T.MixUp()], pad_last=True)
    assert (small.shape, erased.shape, labels.shape) == ((12, 3, 9, 9), (12, 3, 32, 32), (12, 3))
    assert [np.unique(each[2:]).tolist() for each in (small, erased, labels, ids)] == [
        [0],
        [-2],
        [0],
        [-1],
    ]
    np.testing.assert_allclose(labels[:2].sum(axis=1), 1, atol=1e-6)


def test_an_image_is_mixed_with_the_previous_image_as_its_label_is():
    flat = np.repeat(np.arange(10, dtype=np.uint8) * 25, 3072).reshape(10, 3, 32, 32)
    dataset = cifarkit.Dataset(flat, range(10), list("abcdefghij"))
    batches = loader(T.RandomApply([MIXING]), 4, dataset)
    unmixed = 0
    for images, labels, ids in (batch for _ in range(20) for batch in batches):
        assert (labels.dtype, labels.shape) == (np.float32, (len(ids), 10))
        np.testing.assert_allclose(
            images.mean(axis=(1, 2, 3)), labels @ np.arange(10) * 25 / 255, 1e-5
        )
        own, other = labels[range(len(ids)), ids], labels[range(len(ids)), np.roll(ids, 1)]
        assert len(set(own.tolist())) == 1
        np.testing.assert_allclose(own + other, 1, 1e-6)
        unmixed += own[0] == 1
    assert 20 < unmixed < 45


def test_num_classes_sets_the_width_and_a_lone_image_is_its_own_partner():
    ((images, labels),) = Loader(DATASET.select([3]), 8, seed=0, augment=T.CutMix(num_classes=12))
    assert np.array_equal(images, DATASET.select([3]).arrays()[0])
    np.testing.assert_allclose(labels, np.eye(12)[DATASET.labels[3:4]], 1e-6)


def test_views_share_the_transforms_before_them_and_draw_their_own():
    crop = T.RandomCrop(20)
    (plain, inverted), _, _ = loader([crop, T.Views([], T.RandomInvert(1))], dtype="uint8").batch(
        0, 0
    )
    assert np.array_equal(plain, 255 - inverted)
    for augment in (T.Views(crop, crop), [T.Views([], []), crop], T.Views(*[Augment(shift=4)] * 2)):
        (one, other), _, _ = loader(augment).batch(0, 0)
        assert (one != other).any(axis=(1, 2, 3)).sum() > 9
    assert isinstance(loader(T.Views(crop)).batch(0, 0)[0], tuple)


def test_a_draw_depends_on_the_position_in_the_epoch_and_on_the_transform():
    crop, same = T.RandomCrop(20), DATASET.select([7] * 30)
    ((images, _, _),) = loader(crop, 30, same)
    assert len({image.tobytes() for image in images}) > 20
    assert np.array_equal(
        images, np.concatenate([x for x, _, _ in loader(crop, 7, same, shuffle=False)])
    )
    assert np.array_equal(images, loader([crop, T.RandomInvert(0)], 30, same).batch(0, 0)[0])


def test_where_the_conversion_is_written_changes_nothing():
    crop, erasing, numbers = T.RandomCrop(32, 4), T.RandomErasing(), (0.4, (0.2, 0.3, 0.4))
    expected = digest(loader([crop, erasing, MIXING], normalize=cifarkit.Normalize(*numbers)))
    for transforms in [
        [crop, T.ToTensor(), T.Normalize(*numbers), erasing, MIXING],
        [T.ToTensor(), crop, T.Compose([cifarkit.Normalize(*numbers), erasing]), MIXING],
    ]:
        assert digest(loader(transforms)) == expected


@pytest.mark.parametrize(
    "transform",
    [
        *(T.RandomVerticalFlip(), T.RandomCrop(32, 4, padding_mode="reflect"), T.RandomCrop(20)),
        *(T.Resize(32), T.CenterCrop(9), Augment(shift=2, pad="reflect", flip=True)),
    ],
)
def test_a_transform_that_only_moves_pixels_may_follow_normalize(transform):
    numbers = T.Normalize(0.4, 0.3)
    assert digest(loader([numbers, transform])) == digest(loader([transform, numbers]))


@pytest.mark.parametrize("kernel", cpu.KERNELS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_random_transform_that_holds_a_flip_beside_an_erasing(kernel, dtype, monkeypatch):
    monkeypatch.setattr(cpu, "IN_USE", kernel)
    either = T.RandomChoice([T.RandomHorizontalFlip(1), T.RandomErasing(1, value=2)])
    transforms = [T.ToTensor(), either, T.Normalize(0.5, 0.25)]
    ((images, _),) = Loader(DATASET, 50, seed=0, augment=transforms, dtype=dtype)
    plain = DATASET.arrays(dtype=dtype, normalize=cifarkit.Normalize(0.5, 0.25))[0]
    erased = (images == 6).any(axis=(1, 2, 3))
    assert 10 < erased.sum() < 40
    assert np.array_equal(images[~erased], plain[~erased, ..., ::-1])
    assert ((images == plain) | (images == 6))[erased].all()


def test_an_alternating_flip_in_a_list_still_swaps_each_epoch():
    batches = loader([Augment(flip="alternate"), T.Resize((32, 64), "nearest")], shuffle=False)
    assert np.array_equal(batches.batch(4, 0)[0], batches.batch(5, 0)[0][..., ::-1])


@pytest.mark.parametrize(
    ("options", "spans"),
    [
        ({"size": 4}, {(0, 2), (0, 3), *((k, k + 4) for k in range(29)), (29, 32)}),
        ({"size": (30, 31), "place": "inside"}, {(0, 30), (1, 31), (2, 32), (0, 31), (1, 32)}),
    ],
)
def test_where_a_cutout_lies(options, spans):
    white = cifarkit.Dataset(np.full((1, 3, 32, 32), 255, np.uint8), [0], ["white"]).select(
        [0] * 900
    )
    images, _, _ = loader(T.Cutout(**options, p=0.5), 900, white, normalize="symmetric").batch(0, 0)
    hidden = [np.nonzero(image[0] == 0) for image in images if not image.all()]
    assert 400 < len(hidden) < 500
    for axis in (0, 1):
        assert {(at[axis].min(), at[axis].max() + 1) for at in hidden} == spans


def test_per_image_runs_at_its_place_in_the_list():
    def top_half(image, rng):
        assert (image.shape, image.dtype, type(rng)) == ((32, 20, 3), np.uint8, np.random.Generator)
        return ImageOps.invert(Image.fromarray(image[:16]))

    transforms = [T.CenterCrop((32, 20)), T.PerImage(top_half, (16, 20)), T.RandomVerticalFlip(1)]
    images, _, ids = loader(transforms, dtype="uint8").batch(0, 0)
    assert np.array_equal(images, 255 - DATASET.images[ids, :, 15::-1, 6:26])
    for wrong in (lambda image, rng: image / 255, lambda image, rng: image[1:], lambda *_: None):
        with pytest.raises(ValueError, match=r"must return uint8 of shape \(32, 32, 3\)"):
            loader(T.PerImage(wrong)).batch(0, 0)


@pytest.mark.parametrize(
    ("augment", "change", "words"),
    [
        (T.RandomCrop(32, 2), {}, "augment is .*4, 4, 4, 4.* in the state and .*2, 2, 2, 2"),
        (Augment(shift=4), {}, "augment is .*RandomCrop.* in the state and None here"),
        (T.RandomCrop(32, 4), {"rotate": 30}, "has rotate, which this loader does not know"),
    ],
)
def test_a_state_from_other_transforms_is_refused(augment, change, words):
    with pytest.raises(ValueError, match=words):
        loader(augment).load_state_dict(loader(T.RandomCrop(32, 4)).state_dict() | change)


@pytest.mark.parametrize("seed", range(30))
def test_the_state_of_any_pipeline_is_plain_json(seed):
    state = loader(random_pipeline(seed)).state_dict()
    assert json.loads(json.dumps(state, allow_nan=False)) == state


@pytest.mark.parametrize("threads", [1, 4])
def test_at_224_a_few_buffers_serve_every_batch(threads):
    size = 256 * 3 * 224 * 224 * 4
    batches = loader(T.Resize(224, "nearest"), 256, LARGER.select(np.s_[:1536]), threads=threads)
    tracemalloc.start()
    addresses = {images.ctypes.data for _ in range(2) for images, _, _ in batches}
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(addresses) <= 4
    assert len(addresses) * size < kept <= peak < 4.6 * size


@each_pipeline
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_torch_gets_the_same_batches(augment, device):
    torch = pytest.importorskip("torch")
    options = {"dtype": torch.bfloat16, "channels_last": True, "device": device, "pad_last": True}
    tensors = loader(augment, kind=cifarkit.torch.Loader, **options)
    for got, batch in zip(tensors, loader(augment, pad_last=True), strict=True):
        *views, labels, ids = (torch.from_numpy(each).to(device) for each in columns(batch))
        expected = [*(view.bfloat16() for view in views), labels, ids]
        torch.testing.assert_close(columns(got), expected, rtol=0, atol=0)
        assert columns(got)[0].is_contiguous(memory_format=torch.channels_last)


@needs("jax", "keras")
def test_jax_and_keras_take_views_and_soft_labels():
    def train():
        import jax
        import keras

        import cifarkit
        from cifarkit import transforms as T

        data = cifarkit.load("synthetic", cache=False).test.select(slice(500))
        transforms = [T.Views(T.RandomHorizontalFlip(), T.Resize(8)), T.MixUp(alpha=0.1)]
        batches = cifarkit.Loader(
            data, 64, shuffle=True, seed=0, augment=transforms, layout="NHWC", pad_last=True
        )
        total = jax.jit(lambda views, labels: labels.sum() + 0 * views[1].sum())
        label_sum = sum(float(total(*batch)) for batch in batches)

        inputs = keras.Input((32, 32, 3)), keras.Input((8, 8, 3))
        joined = keras.layers.Concatenate()([keras.layers.Flatten()(each) for each in inputs])
        model = keras.Model(inputs, keras.layers.Dense(10, "softmax")(joined))
        model.compile("adam", "categorical_crossentropy")
        dataset = cifarkit.keras.dataset(batches)
        losses = model.fit(dataset, epochs=8, verbose=0).history["loss"]
        return round(label_sum), losses[-1] < losses[0], len(dataset[7][1])

    assert apart(train, KERAS_BACKEND="jax") == [500, True, 52]
