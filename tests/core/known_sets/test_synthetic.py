import numpy as np
import pytest

import cifarkit
from cifarkit._core.known_sets import catalog


@pytest.fixture(scope="module")
def synthetic():
    return cifarkit.load("synthetic", cache=False, download=False)  # Checks the pinned hashes.


def test_it_is_balanced_and_named(synthetic):
    assert np.bincount(synthetic.train.labels).tolist() == [1000] * 10
    assert np.bincount(synthetic.test.labels).tolist() == [200] * 10
    assert repr(synthetic.test) == "<Dataset synthetic/test: 2,000 images, 10 classes>"
    assert len({image.tobytes() for split in synthetic for image in split.images}) == 12_000


def test_sky_ground_and_sun_reveal_a_wrong_axis(synthetic):
    mean = synthetic.train.images.mean(0)
    assert mean[:, 0, 31].argmax() == 2  # Sky.
    assert mean[:, 31, 0].argmax() == 1  # Ground.
    assert mean[:, 3, 4].argmin() == 2  # Sun.


def test_the_standard_normalisation_is_the_synthetic_sets_mean_and_std(synthetic):
    measured = cifarkit.Normalize.of(synthetic.train)
    expected = catalog.ENTRIES["synthetic"].standard
    np.testing.assert_allclose([measured.mean, measured.std], expected, rtol=0, atol=1e-8)


def test_a_small_network_learns_it_from_augmented_batches(synthetic):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 5, 2), nn.ReLU()),
        *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, 10)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    augment = cifarkit.Augment(shift=2, flip=True)
    loader = cifarkit.Loader(
        synthetic.train, 64, shuffle=True, augment=augment, normalize="standard"
    )
    for _ in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(torch.from_numpy(x)), torch.from_numpy(y)).backward()
            optimizer.step()
    x, y = synthetic.test.arrays(normalize="standard")
    assert (model(torch.from_numpy(x)).argmax(1).numpy() == y).mean() > 0.9
