"""Follows the text of docs/repeating.md, with none of cifarkit's code, and gets the same draws."""

import itertools
import math
from statistics import NormalDist
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import cifarkit
import samples
from cifarkit import samplers
from cifarkit import transforms as T
from manual import code, section
from processes import needs

exec(code(section("repeating.md", "Keys and words"), "python"), vars(spec := SimpleNamespace()))

SEED, EPOCH, COUNT = 2**64 - 5, 3, 20
DATA = samples.dataset(COUNT)


def word(place, owner, position, *path, draw=0):
    return spec.word([SEED, EPOCH, 13, owner, position, *path, -2 - draw], place)


def batch(step=0, size=COUNT, **options):
    return cifarkit.Loader(DATA, size, seed=SEED, **{"dtype": "uint8"} | options).batch(EPOCH, step)


def crop(image, top, left):
    return np.pad(image, [(0, 0), (4, 4), (4, 4)])[:, top : top + 32, left : left + 32]


def choice(weights, word):
    return int(np.argmax(np.cumsum(weights) / sum(weights) > spec.unit(word)))


def uniform(low, high, word):
    return float(np.float32(spec.unit(word) * (high - low) + low))


def test_scheme_1():
    images, _ = batch(shuffle=True, augment=cifarkit.Augment(shift=4, flip=True, cutout=8))
    for actual, index in zip(images, spec.permutation([SEED, EPOCH, 1], COUNT), strict=True):
        top, left, flips, y, x = (
            spec.below(spec.word([SEED, EPOCH, purpose], index), limit)
            for purpose, limit in [(2, 9), (3, 9), (4, 2), (6, 32), (7, 32)]
        )
        image = crop(DATA.images[index], top, left)[..., :: -1 if flips else 1]
        image[:, max(y - 4, 0) : y + 4, max(x - 4, 0) : x + 4] = 0
        np.testing.assert_array_equal(actual, image)


def test_a_crop_and_a_flip_on_one_rank_with_a_fixed_number_of_steps():
    augment = [T.Compose([T.RandomCrop(32, 4)]), T.ToTensor(), T.RandomHorizontalFlip(0.4)]
    options = {"shuffle": True, "steps": 2, "rank": 1, "world_size": 2, "dtype": "float32"}
    images, _ = batch(step=1, size=8, augment=augment, **options)
    for actual, place in zip(images, range(17, 32, 2), strict=True):
        number, position = divmod(EPOCH * 32 + place, COUNT)
        index = spec.permutation([SEED, number, 1], COUNT)[position]
        top, left = (spec.below(word(place, 0, 0, draw=draw), 9) for draw in (0, 1))
        flips = spec.unit(word(place, 0, 1)) < 0.4
        image = crop(DATA.images[index], top, left)[..., :: -1 if flips else 1]
        np.testing.assert_array_equal(np.rint(actual * 255), image)


@needs("torchvision")
def test_an_augment_in_a_list_after_torchvisions_conversions():
    from torchvision.transforms import v2

    conversions = [v2.ToImage(), v2.Identity(), v2.ToPILImage()]
    images, _ = batch(augment=[*conversions, cifarkit.Augment(shift=4, flip=True)])
    for place, actual in enumerate(images):
        top, left, flips = (
            spec.below(word(place, 0, 0, draw=draw), limit) for draw, limit in enumerate([9, 9, 2])
        )
        expected = crop(DATA.images[place], top, left)[..., :: -1 if flips else 1]
        np.testing.assert_array_equal(actual, expected)


def test_views_and_containers():
    first = T.RandomApply([T.CenterCrop(32), T.RandomInvert()], p=0.7)
    second = T.RandomChoice([T.CenterCrop(32), T.RandomInvert()], p=[1, 3])
    views, _ = batch(
        augment=[T.RandomHorizontalFlip(), T.Views(first, second), T.RandomVerticalFlip()]
    )
    for place, image in enumerate(DATA.images):
        shared = image[..., :: -1 if spec.unit(word(place, 0, 0)) < 0.5 else 1]
        inverts = [
            spec.unit(word(place, 2, 0)) < 0.7 and spec.unit(word(place, 2, 0, 1)) < 0.5,
            choice([1, 3], word(place, 3, 0)) == 1 and spec.unit(word(place, 3, 0, 1, 0)) < 0.5,
        ]
        for view in (0, 1):
            flips = spec.unit(word(place, 2 + view, 1)) < 0.5
            expected = (255 - shared if inverts[view] else shared)[:, :: -1 if flips else 1]
            np.testing.assert_array_equal(views[view][place], expected)


def test_uniform_draws_and_an_order():
    images, _ = batch(augment=[T.ColorJitter(0.5, 0, 0.5), T.RandomRotation(30)])
    orders = list(itertools.permutations([(0, ImageEnhance.Brightness), (2, ImageEnhance.Color)]))
    for place, actual in enumerate(images):
        image = Image.fromarray(DATA.images[place].transpose(1, 2, 0))
        for draw, enhancer in orders[spec.below(word(place, 0, 0, draw=4), 2)]:
            image = enhancer(image).enhance(uniform(0.5, 1.5, word(place, 0, 0, draw=draw)))
        image = image.rotate(uniform(-30, 30, word(place, 0, 1)))
        np.testing.assert_array_equal(actual.transpose(1, 2, 0), image)


def gamma(alpha, step, *path):
    d = alpha + 1 - 1 / 3
    for attempt in range(100):
        first, second = (word(step, 1, 0, *path, attempt, draw=draw) for draw in (0, 1))
        x = NormalDist().inv_cdf((spec.below(first, 65536) + 0.5) / 65536)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(1 - spec.unit(second)) < x * x / 2 + d * (1 - v + math.log(v)):
            return d * v * (1 - spec.unit(word(step, 1, 0, *path))) ** (1 / alpha)
    raise AssertionError("every attempt was rejected")


@pytest.mark.parametrize("step", range(5))
def test_mixup_draws_from_a_beta_distribution(step):
    _, labels = batch(step, 4, augment=[T.RandomCrop(32, 4), T.MixUp(alpha=0.8)], dtype="float32")
    own, other = (gamma(0.8, step, -2, k) for k in (0, 1))
    assert labels[1, DATA.labels[4 * step + 1]] == pytest.approx(own / (own + other), rel=1e-5)


def test_samplers():
    def sampled(sampler):
        return batch(sampler=sampler, with_ids=True)[2].tolist()

    order = spec.permutation([SEED, EPOCH, 1], COUNT)
    assert sampled(samplers.Repeated(3)) == [order[j // 3] for j in range(COUNT)]

    weights = np.arange(COUNT)
    chosen = [choice(weights, spec.word([SEED, EPOCH, 14], j)) for j in range(COUNT)]
    assert sampled(samplers.Weighted(weights)) == chosen

    shuffled = spec.permutation([SEED, EPOCH, 14], COUNT)
    classes = spec.permutation([SEED, EPOCH, 15], 3)
    members = [[index for index in shuffled if DATA.labels[index] == c] for c in classes]
    balanced = [members[t % 3][t // 3 % len(members[t % 3])] for t in order]
    assert sampled(samplers.Balanced()) == balanced
