"""`AugmentedDataset` inside a real DataLoader, and under the trainers that rebuild one."""

import json
import multiprocessing
import pickle
from pathlib import Path

import numpy as np
import pytest

import cifarkit
from batches import DATASET, EVERYTHING, bits
from cifarkit import Augment
from cifarkit import transforms as T
from processes import apart, needs, torchrun

torch = pytest.importorskip("torch")
DataLoader, AugmentedDataset = torch.utils.data.DataLoader, cifarkit.torch.AugmentedDataset
POLICY = [T.RandomCrop(32, 4), T.TrivialAugmentWide(), T.RandomErasing()]


@pytest.mark.parametrize(
    "options",
    [
        {"augment": POLICY, "normalize": "imagenet", "with_ids": True},
        {"augment": [*POLICY, T.MixUp()], "dtype": torch.bfloat16, "layout": "NHWC"},
        {"augment": T.Views(POLICY, [T.Resize((20, 40))]), "dtype": "uint8"},
    ],
)
def test_the_default_collate_gives_a_loaders_batch_for_torchs_next_seed(options):
    indices = [7, 49, 7, 0, 23]
    torch.manual_seed(3)
    seed = int(torch.empty((), dtype=torch.int64).random_())
    expected = cifarkit.torch.Loader(DATASET.select(indices), 5, seed=seed, **options).batch(0, 0)
    batches = iter(DataLoader(AugmentedDataset(DATASET, **options), batch_sampler=[indices]))
    torch.manual_seed(3)
    torch.testing.assert_close(next(batches), expected, rtol=0, atol=0)


def test_items_are_like_torchvisions_and_a_fixed_pipeline_draws_nothing():
    data = AugmentedDataset(DATASET, augment=[T.Resize(32), T.ToTensor()])
    before = torch.get_rng_state()
    images, labels = zip(*data, strict=True)
    assert bits([(torch.stack(images), labels)]) == bits([DATASET.arrays()])
    assert torch.equal(torch.get_rng_state(), before)
    assert {type(label) for label in labels} == {int}
    assert data[-1][0].equal(data[torch.tensor(49)][0])
    assert data.__getitems__([]) == []


def test_keys_make_dicts():
    data = AugmentedDataset(DATASET, keys=("pixel_values", "labels"))
    batch = next(iter(DataLoader(pickle.loads(pickle.dumps(data)), 50)))
    assert list(batch) == ["pixel_values", "labels"]
    assert bits([batch.values()]) == bits([DATASET.arrays()])


def test_inside_subset_and_random_split_a_batch_is_one_call(monkeypatch):
    data, calls = AugmentedDataset(DATASET, dtype="uint8", with_ids=True), []
    fetch = data.__getitems__
    data.__getitems__ = lambda indices: calls.append(indices) or fetch(indices)
    part, _ = torch.utils.data.random_split(torch.utils.data.Subset(data, range(10, 40)), [20, 10])
    ((images, labels, ids),) = DataLoader(part, 20)
    assert calls == [ids.tolist()] == [[10 + k for k in part.indices]]
    assert bits([(images, labels)]) == bits([(DATASET.images[ids], DATASET.labels[ids])])


METHODS = sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})


@pytest.mark.parametrize("method", METHODS)
def test_workers_draw_different_numbers_that_the_seed_reproduces(method):
    def job(method, quickest):
        import torch

        import cifarkit
        from batches import DATASET, EVERYTHING, digest

        data = cifarkit.torch.AugmentedDataset(DATASET.select([0] * 16), augment=EVERYTHING)
        runs = []
        for context, seed in [(method, 0), (quickest, 0), (quickest, 1)]:
            torch.manual_seed(seed)
            options = {"multiprocessing_context": context, "persistent_workers": True}
            loader = torch.utils.data.DataLoader(data, 4, num_workers=2, **options)
            runs.append([digest([batch]) for _ in range(2) for batch in loader])
        return runs

    first, again, other = apart(job, method, METHODS[0])
    assert (first, len({*first, *other})) == (again, 16)


def test_an_image_twice_in_a_batch_is_augmented_twice():
    items = AugmentedDataset(DATASET, augment=EVERYTHING).__getitems__([3] * 8)
    assert len({image.numpy().tobytes() for image, _ in items}) == 8


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="flip=True"):
        AugmentedDataset(DATASET, augment=Augment(flip="alternate"))
    for keys in ["xy", ("x",), ("x", "x"), ("x", "y", "z")]:
        with pytest.raises(ValueError, match="keys must be"):
            AugmentedDataset(DATASET, keys=keys)
    with pytest.raises(IndexError, match="from 0 to 49, not 50"):
        AugmentedDataset(DATASET).__getitems__([0, 50])
    data = AugmentedDataset(DATASET, augment=T.MixUp())
    with pytest.raises(TypeError, match="takes one index"):
        data[:3]
    with pytest.raises(TypeError, match="WeightedRandomSampler"):
        next(iter(DataLoader(data, 4, sampler=cifarkit.samplers.Balanced())))
    for name in ("targets", "transform", "augment", "dtype"):
        with pytest.raises(AttributeError, match="with_labels"):
            setattr(data, name, None)


def one_class_each(augment):
    """Image k is all of one grey, 5 * k, and has label k."""
    images = np.arange(0, 250, 5, dtype=np.uint8).repeat(3072).reshape(50, 3, 32, 32)
    return AugmentedDataset(
        cifarkit.Dataset(images, range(50), map(str, range(50))), augment=augment
    )


@pytest.mark.parametrize("mixing", [T.MixUp(alpha=9), T.CutMix(alpha=9)], ids=str)
def test_a_lone_item_is_mixed_with_a_random_partner(mixing):
    data = one_class_each(mixing)
    torch.manual_seed(0)
    ((images, labels),) = DataLoader(data + data, 100)
    own = labels[torch.arange(100), torch.arange(100) % 50]
    assert ((own > 0) & (own < 1)).all()
    partners = labels.scatter(1, torch.arange(100)[:, None] % 50, 0).argmax(1)
    assert len(set(partners.tolist())) > 30
    torch.testing.assert_close(images.mean((1, 2, 3)), labels @ torch.arange(0, 250, 5.0) / 255)
    torch.manual_seed(0)
    assert torch.equal(next(iter(DataLoader(data + data, 100)))[0], images)


def test_a_lone_items_partner_comes_from_its_own_subset():
    subset, data = torch.utils.data.Subset, one_class_each(T.MixUp(alpha=9))
    part = subset(subset(data, range(10, 30)), [0, 5, 19])
    labels = torch.stack([(part + part)[k % 6][1] for k in range(60)])
    assert labels.sum(0).nonzero().ravel().tolist() == [10, 15, 29]
    assert (labels.count_nonzero(1) == 2).all()
    with pytest.raises(ValueError, match=r"outside this Subset.*dataset.select"):
        subset(data + data, [1, 2])[0]


def test_random_containers_of_fixed_transforms_draw_for_each_item():
    data = AugmentedDataset(DATASET, augment=T.RandomApply([T.CenterCrop(20), T.Pad(6)]))
    torch.manual_seed(0)
    assert len({data[0][0].sum().item() for _ in range(20)}) == 2


@needs("accelerate")
def test_accelerate_on_two_ranks_does_as_with_an_ordinary_dataset():
    torchrun(Path(__file__).with_name("accelerate_job.py"), 2)
    for rank in range(2):
        ordinary, plain, augmented = json.loads(Path(f"rank-{rank}.json").read_text()).values()
        assert plain == ordinary
        assert augmented.pop("weights") != ordinary.pop("weights")
        assert augmented == ordinary
        assert sorted(plain["gathered"]) == sorted([*range(50)] * 2)
        assert plain["rates"][6] == pytest.approx(0.01 * 12 / 26)  # That is after one epoch of two.
        assert (len(plain["rest"]), plain["rest"][0][0]) == (4, 24 + 4 * rank)


@needs("accelerate", "transformers")
def test_the_hugging_face_trainer_resumes_in_mid_epoch():
    def job():
        import torch
        import transformers

        import cifarkit
        from batches import DATASET, EVERYTHING, digest

        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.seen = torch.nn.Linear(3072, 3), []

            def forward(self, pixel_values, labels, ids):
                self.seen.append([ids.tolist(), digest([[pixel_values, labels]])])
                scores = self.layer(pixel_values.flatten(1))
                return {"loss": torch.nn.functional.cross_entropy(scores, labels)}

        def seen(data, folder):
            options = {"per_device_train_batch_size": 8, "num_train_epochs": 2, "save_steps": 3}
            options |= {"use_cpu": True, "report_to": [], "disable_tqdm": True}
            runs = []
            for checkpoint in (None, f"{folder}/checkpoint-3", f"{folder}/checkpoint-9"):
                arguments = transformers.TrainingArguments(folder, **options)
                transformers.Trainer(model := Model(), arguments, train_dataset=data).train(
                    checkpoint
                )
                runs.append(model.seen)
            return runs

        keys, (images, labels) = ("pixel_values", "labels", "ids"), DATASET.arrays()
        items = zip(torch.from_numpy(images), labels.tolist(), range(50), strict=True)
        sets = [[dict(zip(keys, item, strict=True)) for item in items]]
        for augment in (None, EVERYTHING):
            sets.append(
                cifarkit.torch.AugmentedDataset(DATASET, augment=augment, with_ids=True, keys=keys)
            )
        return [seen(data, f"run-{k}") for k, data in enumerate(sets)]

    ordinary, plain, augmented = apart(job, HF_HUB_OFFLINE="1")
    assert plain == ordinary
    whole, *resumed = ([ids for ids, _ in run] for run in augmented)
    assert (whole, resumed) == ([ids for ids, _ in ordinary[0]], [whole[3:], whole[9:]])
    assert len({pixels for _, pixels in augmented[0] + ordinary[0]}) == 28


@needs("lightning")
def test_fabric_on_two_ranks_does_as_with_an_ordinary_dataset():
    torchrun(Path(__file__).with_name("fabric_job.py"), 2)
    ranks = [json.loads(Path(f"rank-{rank}.json").read_text()) for rank in range(2)]
    assert [found["ours"] for found in ranks] == [found["ordinary"] for found in ranks]
    first, second = (found["ours"]["ids"] for found in ranks)
    assert sorted(first[:25] + second[:25]) == list(range(50))
    assert first[:25] != first[25:]


@needs("opacus")
def test_opacus_samples_as_from_an_ordinary_dataset_empty_batches_included():
    def job():
        import opacus
        import torch

        import cifarkit
        from batches import DATASET, EVERYTHING, digest

        def run(data):
            torch.manual_seed(0)
            model = torch.nn.Linear(3072, 3)
            model, optimizer, loader = (
                engine := opacus.PrivacyEngine(accountant="rdp")
            ).make_private(
                module=model,
                optimizer=torch.optim.SGD(model.parameters(), 0.01),
                data_loader=torch.utils.data.DataLoader(
                    data, 2, generator=torch.Generator().manual_seed(1)
                ),
                noise_multiplier=1.0,
                max_grad_norm=1.0,
            )
            shapes = []
            for images, labels in [*loader, *loader]:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(images), labels).backward()
                optimizer.step()
                shapes.append([*images.shape, str(labels.dtype)])
            return shapes, engine.get_epsilon(1e-3), digest([[next(model.parameters()).detach()]])

        ordinary = torch.utils.data.TensorDataset(*map(torch.from_numpy, DATASET.arrays("flat")))
        ours = [
            cifarkit.torch.AugmentedDataset(DATASET, augment=a, layout="flat")
            for a in (None, EVERYTHING)
        ]
        return [run(data) for data in (ordinary, *ours)]

    ordinary, plain, augmented = apart(job)
    assert plain == ordinary
    assert (augmented[:2], augmented[2] != ordinary[2]) == (ordinary[:2], True)
    assert [0, 3072, "torch.int64"] in plain[0]


@pytest.mark.parametrize("augment", [T.RandomCrop(32, 4), T.Views([], T.Resize(8)), T.MixUp()])
def test_an_item_owns_its_memory(augment):
    data = AugmentedDataset(DATASET, augment=[augment, T.RandomErasing()])
    for images, label in (data[3], *data.__getitems__(range(50))):
        tensors = [*(images if isinstance(images, tuple) else [images]), label]
        for tensor in filter(torch.is_tensor, tensors):
            assert tensor.untyped_storage().nbytes() == tensor.nbytes
            assert len(pickle.dumps(tensor)) < tensor.nbytes + 1000


def test_a_subclasss_getitem_is_used_for_batches_too():
    class ByItem(AugmentedDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[1] + 100

    expected, data = (DATASET.labels[:8] + 100).tolist(), ByItem(DATASET)
    assert [data[k] for k in range(8)] == expected
    assert next(iter(DataLoader(data, 8))).tolist() == expected
