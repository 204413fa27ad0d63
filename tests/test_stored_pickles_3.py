"""Commit 08f59e2 stored these pickles and states. They must open, and give the same batches."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image

import cifarkit
import released
import released_3
import samples
from cifarkit import samplers
from cifarkit import transforms as T
from pipelines import digest
from processes import apart, needs
from test_stored_pickles import STORED, stored

DIGESTS = json.loads((STORED / "batches-3.json").read_text())
STATES = json.loads((STORED / "states-3.json").read_text())
MARKS = {"numpy": (), "torch": needs("torchvision")}


def each_loader(suffix=""):
    cases = [
        pytest.param(kind, name, marks=marks)
        for kind, marks in MARKS.items()
        for name in DIGESTS[kind + suffix]
    ]
    return pytest.mark.parametrize(("kind", "name"), cases)


def resume(loader, state):
    """Loads the state, and follows the error's advice where the releases erased differently."""
    try:
        loader.load_state_dict(state)
    except ValueError as error:
        if 'load state | {"augment": loader.state_dict()["augment"]}' not in str(error):
            raise
        loader.load_state_dict(state | {"augment": loader.state_dict()["augment"]})


@pytest.fixture(scope="module")
def folder_with_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    cifarkit.load("synthetic", cache=folder / "cache")
    return folder


@pytest.fixture(autouse=True)
def beside_the_cache(isolated, folder_with_cache, monkeypatch):
    """The pickles name their pixels by the relative path cache/synthetic.cifarkit."""
    monkeypatch.chdir(folder_with_cache)


@pytest.fixture(params=["as stored", "pickled again"])
def opened(request):
    if request.param == "as stored":
        return lambda name: stored(name, "pickles-3")
    return lambda name: pickle.loads(pickle.dumps(stored(name, "pickles-3")))


def test_cached_datasets(opened, synthetic):
    datasets, (train, test) = opened("datasets"), synthetic
    assert isinstance(datasets["splits"], cifarkit.Splits)
    for got, expected in [
        (datasets["whole"], test),
        (datasets["selection"], train.select([9, 2, 2])),
        (datasets["relabelled"], test.select([5, 1]).with_labels([1, 0], ["no", "yes"])),
        (datasets["splits"].train, train.select([0, 1])),
        (datasets["splits"].test, test.select([2, 3])),
    ]:
        samples.assert_holds(got, expected.images, expected.labels, expected.classes)
        assert (got.ids.tolist(), got.origin) == (expected.ids.tolist(), expected.origin)


def test_a_torch_checkpoint_that_holds_a_dataset(synthetic):
    torch = pytest.importorskip("torch")
    checkpoint = torch.load(STORED / "pickles-3/checkpoint.pt", weights_only=False)
    expected = synthetic.train.split(20)[1]
    samples.assert_holds(checkpoint["held_out"], expected.images, expected.labels)
    assert checkpoint["weights"].tolist() == [0, 1, 2]


@each_loader()
def test_a_loaders_first_epoch(opened, kind, name):
    assert digest(opened(f"{kind}-loaders")[name]) == DIGESTS[kind][name]["first epoch"]


@each_loader()
def test_a_state_resumes_in_the_pickled_loader(opened, kind, name):
    loader = opened(f"{kind}-loaders")[name]
    resume(loader, STATES[kind][name])
    assert digest(loader) == DIGESTS[kind][name]["resumed"]


@each_loader()
def test_a_state_resumes_after_the_changelogs_upgrade_steps(synthetic, kind, name):
    loader_class = cifarkit.torch.Loader if kind == "torch" else cifarkit.Loader
    settings = getattr(released_3, f"{kind}_settings")()[name]
    if name.startswith("ends in"):
        settings |= {"dtype": "float32"}
    elif name.startswith("nearest Resize"):
        to_image, resize, *rest = settings["augment"].transforms
        settings |= {"augment": [resize, to_image, *rest], "dtype": "float32"}
    elif name in ("erasing with 2.5", "erasing with 2.5, normalized", "erasing with 128") or (
        name.endswith(" erasing with 2.5")
    ):
        # This release wrote these values as uint8, which the state alone cannot tell.
        settings |= {"augment": [settings["augment"], T.ToTensor()]}
    loader = released_3.loader(loader_class, synthetic.test, settings)
    resume(loader, STATES[kind][name])
    assert digest(loader) == DIGESTS[kind][name]["resumed"]


@each_loader(" under way")
def test_a_loader_continues_from_its_position(opened, kind, name):
    loader = opened(f"{kind}-loaders-under-way")[name]
    expected, state = DIGESTS[f"{kind} under way"][name], loader.state_dict()
    assert [state["epoch"], state["step"]] == expected["position"]
    assert [digest(loader), digest(loader)] == expected["next two passes"]


@needs("torchvision")
@pytest.mark.parametrize("name", DIGESTS["augmented datasets"])
def test_an_augmented_datasets_items(opened, name):
    items = released.fetched(opened("augmented-datasets")[name])
    assert digest(items) == DIGESTS["augmented datasets"][name]


@needs("keras", "jax")
def test_keras_datasets_in_mid_epoch():
    def remaining_batches():
        from pipelines import digest
        from test_stored_pickles import stored

        return {
            name: digest(batches[step] for step in range(1, len(batches)))
            for name, batches in stored("keras-datasets", "pickles-3").items()
        }

    assert apart(remaining_batches, KERAS_BACKEND="jax") == DIGESTS["keras"]


@needs("torchvision")
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_fast_pipeline_and_a_drop_in_give_torchvisions_items(opened, synthetic, version):
    import torch

    def under_one_seed(make):
        torch.manual_seed(3)
        return digest([(make(),) for _ in range(20)] + [(torch.get_rng_state(),)])

    image = Image.fromarray(synthetic.test.images[1].transpose(1, 2, 0))
    plain, fast = released_3.plain_pipelines()[version], opened("fast-pipelines")[version]
    dataset = opened("torchvision-datasets")[version]
    expected = under_one_seed(lambda: plain(image))
    assert under_one_seed(lambda: fast(image)) == expected
    assert under_one_seed(lambda: dataset[1][0]) == expected
    assert repr(fast).startswith("fast(Compose(")
    assert [label for _, label in dataset] == synthetic.test.labels[:2].tolist()
    assert len(dataset.classes) == {"v1": 10, "v2": 100}[version]


def test_the_chainer_drop_in(opened, synthetic):
    image, label = opened("chainer-dataset")[1]
    expected = synthetic.test.images[1].astype(np.float16) * np.float16(1 / 255)
    assert (image.tobytes(), label) == (expected.tobytes(), synthetic.test.labels[1])


def test_both_normalize_classes_an_augment_and_the_samplers(opened):
    assert opened("settings") == [
        cifarkit.Normalize((0.1, 0.2, 0.3), 0.25),
        T.Normalize((0.1, 0.2, 0.3), 0.25),
        cifarkit.Augment(shift=2, flip="alternate", cutout=5),
        samplers.Balanced(5),
        samplers.Weighted([1, 2, 3], 7),
        samplers.Repeated(2),
    ]


def test_reports(opened, synthetic):
    verified = synthetic.test, synthetic.test.select([0, 0, 5]), samples.dataset(3)
    assert opened("reports") == [cifarkit.verify(dataset) for dataset in verified]


def test_errors(opened):
    errors = opened("errors")
    for error in errors.values():
        assert isinstance(error, cifarkit.CifarError)
        assert (error.problem, error.advice) == ("What went wrong.", "What to do.")
    for name in ("DownloadError", "FormatError", "IntegrityError", "NotFoundError"):
        assert type(errors[name]) is getattr(cifarkit, name)
    assert isinstance(errors["OutOfMemoryError"], MemoryError)
