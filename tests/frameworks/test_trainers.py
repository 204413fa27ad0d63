"""The loader under torchrun, Lightning, JAX and Keras, and the examples."""

from pathlib import Path

import pytest

import cifarkit
from batches import DATASET, digest, training
from processes import apart, needs, python, torchrun

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


@needs("torch")
def test_three_ranks_under_torchrun_train_and_evaluate_as_one_process():
    import torch

    torchrun(job := Path(__file__).with_name("ddp_job.py"), 3)
    python(job)

    single, *ranks = (torch.load(f"rank-{rank}.pt") for rank in ("none", 0, 1, 2))
    assert sorted(index for rank in ranks for index in rank["seen"]) == list(range(50))
    assert single["totals"][2] == 50
    for rank in ranks:
        assert rank["alone"] == 50
        for name in ("weights", "totals"):
            torch.testing.assert_close(rank[name], single[name], rtol=1e-10, atol=1e-12)


@needs("lightning")
def test_lightning_fits_and_resumes_from_any_checkpoint():
    def job():
        import pathlib

        import lightning
        import torch

        import cifarkit
        from batches import digest, training

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer, self.seen, self.validated = torch.nn.Linear(3072, 100), [], 0

            def training_step(self, batch):
                self.seen.append(digest([batch]))
                return torch.nn.functional.cross_entropy(self.layer(batch[0].flatten(1)), batch[1])

            def validation_step(self, batch):
                self.validated += len(batch[0])

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.01)

        def fit(*callbacks, checkpoint=None):
            model = Model()
            # Lightning loads the state, and so the seed, only of a checkpoint that a step saved.
            seed = None if checkpoint and "end" not in checkpoint.name else 0
            loaders = [training(batch_size=20, kind=cifarkit.torch.Loader, seed=seed) for _ in "ab"]
            options = {"accelerator": "cpu", "logger": False, "num_sanity_val_steps": 0}
            options |= {"callbacks": list(callbacks), "enable_checkpointing": bool(callbacks)}
            trainer = lightning.Trainer(max_epochs=3, enable_progress_bar=False, **options)
            trainer.fit(model, *loaders, ckpt_path=checkpoint)
            return model

        save = lightning.pytorch.callbacks.ModelCheckpoint
        steps = save("saved", "{step}", save_top_k=-1, every_n_train_steps=1)
        whole = fit(steps, save("saved", "{step}-end", save_top_k=-1))
        saved = pathlib.Path("saved").glob("step=[1-6]*.ckpt")
        resumed = {path.name: fit(checkpoint=path).seen for path in saved}
        return whole.seen, whole.validated, resumed

    seen, validated, resumed = apart(job)
    loader = training(batch_size=20)
    assert seen == [digest([batch]) for _ in range(3) for batch in loader]
    assert (validated, len(resumed)) == (3 * 50, 8)
    assert resumed == {path: seen[int(path.split("=")[1][0]) :] for path in resumed}


@needs("torch")
def test_scripts_can_read_what_they_read_of_a_dataloader():
    loaders = [
        training(kind=cifarkit.torch.Loader, **options)
        for options in ({}, {"drop_last": True, "rank": 2, "world_size": 3}, {"steps": 100})
    ]
    found = [(len(each.sampler), each.drop_last, each.num_workers) for each in loaders]
    assert found == [(50, False, 0), (16, True, 0), (800, False, 0)]
    loaders[0].num_workers = 4
    assert loaders[0].replace(transform=lambda x: x * 1j).batch(0, 0)[0].is_complex()
    with pytest.raises(AttributeError, match=r"replace\(drop_last="):
        loaders[0].drop_last = True
    assert loaders[1].replace(drop_last=False, pad_last=True).drop_last is False
    with pytest.raises(ValueError, match="device must be"):
        loaders[0].replace(device="gpu")


@needs("torch")
def test_a_torch_that_cannot_use_this_numpy_is_named_on_import():
    def message():
        import torch

        def from_numpy(array):  # This is what torch 2.2 does with NumPy 2.
            raise RuntimeError("Numpy is not available")

        torch.from_numpy = from_numpy
        try:
            import cifarkit.torch  # noqa: F401
        except ImportError as error:
            return str(error)

    assert "pip install 'torch>=2.3'" in apart(message)


@needs("jax")
def test_jax_compiles_once_and_its_arrays_outlive_later_batches():
    def job():
        import jax

        from batches import LARGER, training

        shapes = []

        @jax.jit
        def count(images, labels):
            shapes.append(images.shape)
            return (labels != -100).sum()

        loader = training(LARGER, 64, layout="NHWC", pad_last=True)
        kept = [(jax.device_put(x), x.copy()) for x, _, _ in loader]
        seen = sum(int(count(x, y)) for x, y, _ in loader)
        return shapes, seen, all(bool((held == copy).all()) for held, copy in kept)

    assert apart(job) == [[[64, 32, 32, 3]], 1700, True]


@pytest.mark.parametrize(
    "backend", [pytest.param(name, marks=needs("keras", name)) for name in ("jax", "torch")]
)
def test_keras_gets_the_loaders_epochs_and_counts_no_padding(backend):
    def job():
        import keras
        import numpy as np

        import cifarkit
        from batches import DATASET, training

        def model():
            keras.utils.set_random_seed(0)
            layers = [keras.layers.Flatten(), keras.layers.Dense(len(DATASET.classes), "softmax")]
            network = keras.Sequential([keras.Input((32, 32, 3)), *layers])
            loss = "sparse_categorical_crossentropy"
            network.compile(keras.optimizers.SGD(0.002), loss, metrics=["accuracy", loss])
            return network

        fitted, stepped = model(), model()
        loader, twin = training(seed=None), training(layout="NHWC")
        batches = cifarkit.keras.dataset(loader)
        loader.load_state_dict(training().state_dict())
        loader.set_epoch(4)
        twin.set_epoch(4)
        for epochs in (2, 1):
            fitted.fit(batches, epochs=epochs, shuffle=False, verbose=0)
        fitted.fit(batches, epochs=14, steps_per_epoch=1, shuffle=False, verbose=0)
        for x, y, _ in [batch for _ in range(5) for batch in twin]:
            stepped.train_on_batch(x, y)
        gap = np.abs(fitted.get_weights()[0] - stepped.get_weights()[0]).max()

        def scores(**options):
            data = cifarkit.keras.dataset(cifarkit.Loader(DATASET, 16, **options))
            return fitted.evaluate(data, verbose=0)[1:], len(fitted.predict(data, verbose=0))

        plain = fitted.evaluate(*DATASET.arrays("NHWC"), verbose=0)[1:]
        return float(gap), loader.state_dict()["epoch"], plain, scores(), scores(pad_last=True)

    gap, epoch, plain, unpadded, padded = apart(job, KERAS_BACKEND=backend)
    assert gap < 1e-6
    assert epoch == 9
    assert unpadded == [pytest.approx(plain, 1e-5), len(DATASET)]
    assert padded == [pytest.approx(plain, 1e-5), len(DATASET)]


@needs("keras", "torch")
def test_an_omitted_layout_follows_keras():
    def job():
        import keras
        import pytest

        import cifarkit
        from batches import DATASET
        from cifarkit._batches.loader import ranks

        def batches(**options):
            return cifarkit.keras.dataset(cifarkit.torch.Loader(DATASET, 8, **options))

        with pytest.raises(ValueError, match="say which layout"):
            batches(transform=abs)
        weights = batches(pad_last=True, rank=1, world_size=2)[3][2].tolist()
        shapes = []
        for mode in ("channels_last", "channels_first"):
            keras.config.set_image_data_format(mode)
            options = [{}, {"channels_last": True}, {"layout": "NCHW"}, {"layout": "NHWC"}]
            shapes.append([batches(**each)[0][0].shape[1] for each in options])
        ranks.count = lambda: 2
        with pytest.raises(ValueError, match="same seed= to the loader in every process"):
            batches(shuffle=True, world_size=1)
        return shapes, weights

    shapes, weights = apart(job, KERAS_BACKEND="torch")
    assert shapes == [[32, 32, 3, 32], [3, 3, 3, 32]]
    assert weights == [1] + [0] * 7


@needs("lightning")
def test_lightning_follows_growing_epochs_or_is_refused():
    def job():
        import lightning
        import pytest
        import torch

        import cifarkit
        from batches import DATASET

        def growing():
            return cifarkit.torch.Loader(DATASET, 5, sampler=lambda epoch: range(10 * (epoch + 1)))

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight, self.seen = torch.nn.Parameter(torch.zeros(())), [0, 0, 0]

            def train_dataloader(self):
                (loader := growing()).set_epoch(self.current_epoch)
                return loader

            def training_step(self, batch):
                self.seen[self.current_epoch] += len(batch[1])
                return self.weight * batch[0].mean()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        def fit(**options):
            options |= {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
            trainer = lightning.Trainer(max_epochs=3, enable_progress_bar=False, **options)
            trainer.fit(model := Model())
            return model.seen

        with pytest.raises(ValueError, match="reload_dataloaders_every_n_epochs=1"):
            fit()
        return fit(reload_dataloaders_every_n_epochs=1)

    assert apart(job) == [10, 20, 30]


@needs("keras", "jax")
def test_keras_refuses_epochs_that_it_would_cut_short():
    def message():
        import cifarkit
        from batches import DATASET

        loader = cifarkit.Loader(DATASET, 5, sampler=lambda epoch: range(10 * (epoch + 1)))
        loader.set_epoch(1)
        try:
            cifarkit.keras.dataset(loader)[0]
        except ValueError as error:
            return str(error)

    assert "first epoch's length" in apart(message, KERAS_BACKEND="jax")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("torch", marks=needs("torch")),
        pytest.param("jax", marks=needs("jax", "optax")),
        pytest.param("keras", marks=needs("jax", "keras")),
    ],
)
def test_the_examples_learn_the_synthetic_set(name):
    output = python(EXAMPLES / f"train_{name}.py", "synthetic", "--epochs=1", KERAS_BACKEND="jax")
    assert float(output.split("test accuracy")[1]) > 0.7


@needs("torch")
@pytest.mark.parametrize("name", ["simclr", "fixmatch"])
def test_the_examples_with_few_labels_or_none_learn_the_synthetic_set(name):
    output = python(EXAMPLES / f"{name}.py", "synthetic", "--steps=25")
    assert float(output.split("test accuracy")[1]) > 0.9
