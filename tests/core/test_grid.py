import numpy as np
import pytest

import cifarkit
from cifarkit import Loader, grid
from cifarkit import transforms as T
from cifarkit._core.grid import _captions


@pytest.fixture
def few(synthetic):
    return synthetic.test.select(np.s_[:5])


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "flat"])
@pytest.mark.parametrize(
    "normalize", [None, "standard", "legacy", cifarkit.Normalize(0.5, (1, 2, 3))]
)
def test_every_form_of_a_batch_gives_the_same_grid(few, layout, normalize, caplog):
    batch = Loader(few, 5, layout=layout, dtype="float16", normalize=normalize).batch(0, 0)
    assert grid(*batch, few.classes, normalize=normalize) == grid(
        few.images, few.labels, few.classes
    )
    assert not caplog.records


def test_the_grid_holds_each_views_pixels(few):
    views = T.Views([], [T.CenterCrop((20, 30))])
    grid_image = np.asarray(grid(Loader(few, 1, augment=views, layout="NHWC").batch(0, 0)[0]))
    image = few.images[0].transpose(1, 2, 0)
    assert np.array_equal(grid_image[52:116:2, 10:74:2], image)
    assert np.array_equal(grid_image[52:92:2, 76:136:2], image[6:26, 1:31])


def test_tensors(few):
    torch = pytest.importorskip("torch")
    images, labels = cifarkit.torch.Loader(few, 5, dtype=torch.bfloat16, channels_last=True).batch(
        0, 0
    )
    assert grid(images.requires_grad_(), labels) == grid(few.images, few.labels)


def test_captions_name_classes_shares_and_padding():
    soft = np.array([[0.25, 0, 0.75], [0, 1, 0], [0, 0, 0]])
    assert _captions(soft, 3, "abc") == ["75% c, 25% a", "100% b", "padding"]
    assert _captions(np.array([2, -100]), 2, None) == ["2", "padding"]


def test_a_forgotten_normalize_is_refused(few):
    with pytest.raises(ValueError, match=r"Give grid\(\) the normalize="):
        grid(*few.arrays(normalize="standard"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda few: grid(few.images[0]), r"not uint8 of shape \(3, 32, 32\)"),
        (lambda few: grid(few.images.astype(int)), "floats or uint8"),
        (lambda few: grid((few.images, few.images[1:])), "same number of images"),
        (lambda few: grid(few.images, few.labels[1:]), "labels must be 5"),
        (lambda few: grid(few.images, [0, 1, 2, 3, -1], few.classes), "not -1"),
        (lambda few: grid(few.images, normalize="standard"), "pass classes="),
        (lambda few: grid(few.images, few.labels, "standard"), "list of names"),
        (lambda few: grid(np.broadcast_to(few.images[0], (50_000, 3, 32, 32))), "up to 4,096"),
    ],
)
def test_wrong_arguments_are_refused(few, call, words):
    with pytest.raises(ValueError, match=words):
        call(few)
