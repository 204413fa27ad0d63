"""What a release has stored must open for good. Add examples to stored/, and never change one."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

import cifarkit
import samples
from batches import EVERYTHING, NEW_IN_FORMAT_2, STORED_STEPS, digest, training
from cifarkit._core.known_sets import catalog

STORED = Path(__file__).with_name("stored")


def shorten_synthetic(monkeypatch, splits):
    """Makes these few images the whole set."""
    facts = {
        name: catalog.Split(len(split), samples.digest(split.images), samples.digest(split.labels))
        for name, split in zip(catalog.SPLITS, splits, strict=True)
    }
    entry = replace(catalog.ENTRIES["synthetic"], splits=facts)
    monkeypatch.setitem(catalog.ENTRIES, "synthetic", entry)


def test_cache_format_1(synthetic, monkeypatch, cache):
    expected = [split.select(np.s_[:2]) for split in synthetic]
    shorten_synthetic(monkeypatch, expected)
    shutil.copytree(STORED / "cache-1", cache)
    monkeypatch.delattr("cifarkit._fetching.load.synthetic")  # Opened, and not made anew.
    for got, split in zip(cifarkit.load("synthetic"), expected, strict=True):
        assert np.array_equal(got.images, split.images)
        assert np.array_equal(got.labels, split.labels)
    stored, now = (
        json.loads((root / "synthetic.cifarkit/manifest.json").read_text())
        for root in (STORED / "cache-1", cache)
    )
    assert len(now.pop("crc32")) == 2
    assert now | {"files": list(now["files"])} == stored | {"files": list(stored["files"])}


def test_loader_state_format_1(synthetic):
    state = json.loads((STORED / "state-1.json").read_text())
    options = {"augment": EVERYTHING, "normalize": cifarkit.Normalize(0.5, 0.25)}
    loader = training(synthetic.test.select(np.s_[:40]), seed=np.int64(7), **options)
    loader.load_state_dict(state)
    assert json.loads(json.dumps(loader.state_dict())) == state | NEW_IN_FORMAT_2
    assert digest(loader) == "0458c87cafefcd39"


def test_loader_state_format_2(synthetic):
    state = json.loads((STORED / "state-2.json").read_text())
    options = {
        "augment": STORED_STEPS,
        "sampler": cifarkit.samplers.Weighted(range(40)),
        "steps": 6,
    }
    loader = cifarkit.Loader(synthetic.test.select(np.s_[:40]), 8, seed=7, **options)
    loader.load_state_dict(state)
    assert (loader.state_dict(), digest(loader)) == (state, "f5e79a0f53e2af62")


def test_subset_format_1(synthetic):
    subset = cifarkit.subsets.load(STORED / "subset-1.json", synthetic.test)
    assert (subset.ids.tolist(), subset.labels.tolist()) == ([1999, 4, 4, 70], [1, 0, 1, 1])
    assert subset.classes == ("no", "ja\u0142")
    assert np.array_equal(subset.images, synthetic.test.images[[1999, 4, 4, 70]])
    cifarkit.subsets.save(subset, "again.json")
    assert json.loads(Path("again.json").read_text()) == json.loads(
        (STORED / "subset-1.json").read_text()
    )
