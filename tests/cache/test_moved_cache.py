"""A pickled dataset finds its pixels wherever this machine caches that set."""

import pickle
import shutil

import numpy as np
import pytest

import cifarkit
import samples
from batches import digest
from systems import not_on_windows
from test_stored import STORED, shorten_synthetic
from test_stored_pickles import stored


@pytest.fixture
def checkpoint(source, tmp_path):
    """Comes from a machine whose cache is in a folder that this one does not have."""
    held_out = cifarkit.load("cifar10", source=source, cache=tmp_path / "old").train.select([7, 3])
    pickled = pickle.dumps({"weights": [1.0], "held_out": held_out})
    del held_out
    shutil.rmtree(tmp_path / "old")
    return pickled


@pytest.mark.parametrize("folder", [True, "chosen"], ids=["default", "cache="])
def test_a_checkpoint_opens_beside_another_cache(tiny10, source, checkpoint, folder):
    cifarkit.load("cifar10", source=source, cache=folder)
    held_out = pickle.loads(checkpoint)["held_out"]
    samples.assert_holds(held_out, tiny10.train.images[[7, 3]], tiny10.train.labels[[7, 3]])
    assert held_out.origin == "cifar10/train"
    assert b"/old/" not in pickle.dumps(held_out)  # Spawned workers need not search.


def test_with_no_cache_only_the_pixels_wait_for_a_load(tiny10, source, checkpoint):
    opened = pickle.loads(checkpoint)
    assert (opened["weights"], opened["held_out"].ids.tolist()) == ([1.0], [7, 3])
    with pytest.raises(cifarkit.NotFoundError, match=r"Call cifarkit\.load\('cifar10'\) first"):
        opened["held_out"][0]
    cifarkit.load("cifar10", source=source)
    assert np.array_equal(opened["held_out"][0][0], tiny10.train.images[7])


def test_a_damaged_file_in_the_other_cache_is_refused(checkpoint, entry):
    samples.damage_in_silence(entry / "train-images.npy")
    with pytest.raises(cifarkit.IntegrityError, match="has changed"):
        pickle.loads(checkpoint)["held_out"][0]


@not_on_windows("cannot unpickle the PosixPath of a cache on another system")
def test_the_first_releases_pickle(synthetic, monkeypatch, cache):
    expected = [split.select(np.s_[:2]) for split in synthetic]
    shorten_synthetic(monkeypatch, expected)
    shutil.copytree(STORED / "cache-1", cache)
    for got, split in zip(stored("splits-in-cache"), expected, strict=True):
        samples.assert_holds(got, split.images, split.labels)


def test_the_third_releases_datasets_and_loaders(synthetic):
    cifarkit.load("synthetic", cache="elsewhere")
    whole = stored("datasets", "pickles-3")["whole"]
    samples.assert_holds(whole, synthetic.test.images, synthetic.test.labels)
    loader = stored("numpy-loaders", "pickles-3")["nothing random"]
    assert digest(loader) == digest(
        cifarkit.Loader(synthetic.test.select_ids(loader.dataset.ids), 8)
    )
