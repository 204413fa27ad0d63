"""Native code is prepared only where it saves time. The tests use a fake clock."""

import random

import pytest
from torchvision import transforms as v1

from cifarkit._speedup.pipelines import cache, executor, payoff, splitting
from unchanged import counted, installed, outcomes, pil_images, usual


@pytest.fixture
def prepared(monkeypatch):
    """Lists what gets prepared. Each transform takes 50 microseconds, and a segment 10."""
    now, found, prepare = [0.0], [], splitting.prepare

    def clock(step):
        return lambda: now.__setitem__(0, now[0] + step) or now[0]

    def listing(transforms, key):
        found.append(len(transforms))
        now[0] += 0.02
        return prepare(transforms, key)

    monkeypatch.setattr(payoff, "IS_IGNORED", False)
    monkeypatch.setattr(executor, "perf_counter", clock(50e-6))
    monkeypatch.setattr(payoff, "perf_counter", clock(10e-6))
    monkeypatch.setattr(splitting, "prepare", listing)
    return found


def run(make_pipeline, count, size=32):
    image = pil_images(size, size)[0]
    with installed(), counted() as ran:
        for number in range(count):
            make_pipeline(number)(image)
    return ran


def test_a_pipeline_that_is_built_for_each_image_is_prepared_once(prepared):
    assert run(lambda _: usual(), 100) == {payoff.STILL_TIMING: 4 * 32, "": 4 * 68}
    assert prepared == [4]


def test_each_of_many_clients_with_their_own_mean_becomes_native(prepared):
    def client(number):
        return v1.Compose([*usual().transforms[:3], v1.Normalize(number / 999, 1)])

    clients = [*map(client, range(20))]
    assert run(lambda number: clients[number // 200], 4000)[""] == 20 * 168 * 4


def test_sampled_transforms_are_never_prepared(prepared):
    transforms = [v1.RandomPosterize(bits, 1) for bits in range(1, 6)]
    rng = random.Random(0)
    assert list(run(lambda _: v1.Compose(rng.sample(transforms, 3)), 2000)) == [payoff.STILL_TIMING]
    assert prepared == []


@pytest.mark.parametrize(("images", "expected"), [(20, []), (80, [2])])
def test_a_pipeline_that_keeps_changing_loses_at_most_one_preparation(prepared, images, expected):
    run(lambda number: v1.Compose([v1.RandomSolarize(number // images), v1.ToTensor()]), 1000)
    assert prepared == expected


def test_a_cheap_transform_of_a_large_image_is_left_to_torchvision(prepared):
    flip = v1.Compose([v1.RandomHorizontalFlip()])
    assert run(lambda _: flip, 200, size=224) == {payoff.STILL_TIMING: 16, payoff.NO_GAIN: 184}
    assert prepared == []


def test_skipped_images_get_the_same_results_and_follow_a_patch(prepared, monkeypatch):
    flip, images = v1.Compose([v1.RandomHorizontalFlip()]), pil_images(224, 224) * 3
    expected = outcomes(flip, images)
    with installed(), counted() as ran:
        assert outcomes(flip, images) == expected
        with monkeypatch.context() as patching:
            patching.setattr(v1.RandomHorizontalFlip, "__call__", lambda self, image: "patched")
            assert flip(images[0]) == "patched"
    assert ran[payoff.NO_GAIN] == len(images) + 1 - 16


def test_a_segment_that_turns_out_no_faster_is_not_used(prepared, monkeypatch):
    monkeypatch.setattr(payoff, "seconds_saved", lambda *_: 0)
    pipeline = v1.Compose([v1.ToTensor()])
    assert run(lambda _: pipeline, 200) == {payoff.STILL_TIMING: 128, payoff.NO_GAIN: 72}


def test_the_caches_are_bounded(prepared, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_ENTRIES", 10)
    run(lambda number: v1.Compose([v1.RandomSolarize(number)]), 50)
    assert 0 < len(cache.choices) <= 10


def test_greyscale_images_skip_the_lookup_and_a_rare_one_does_not(prepared, monkeypatch):
    pipeline = v1.Compose([v1.RandomCrop(32, 4), v1.ToTensor(), v1.Normalize(0.5, 0.5)])
    rgb = pil_images(32, 32)[0]
    grey, looked_up, look_up = rgb.convert("L"), [], executor.run
    expected = outcomes(pipeline, [grey] * 200)
    with installed():
        for _ in range(1000):
            pipeline(rgb)
        monkeypatch.setattr(executor, "run", lambda *given: looked_up.append(1) or look_up(*given))
        for image in [grey, rgb, rgb] * 20:
            pipeline(image)
        assert len(looked_up) == 60
        assert outcomes(pipeline, [grey] * 200) == expected
        looked_up.clear()  # By now, Normalize has been timed on the grey tensors.
        assert outcomes(pipeline, [grey] * 200) == expected
    assert len(looked_up) <= 1
