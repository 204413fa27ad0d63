"""The report's figures are right. Clocks here are fake, and advance only when a test says so."""

import multiprocessing
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageOps
from torch.utils.data import DataLoader
from torchvision import transforms as T

import cifarkit
from cifarkit._speedup.calls import call
from cifarkit._speedup.core import report, self_check
from cifarkit._speedup.core.stats import (
    SAMPLE_EVERY,
    WAIT_UNITS,
    CostKey,
    LoaderKey,
    SegmentKey,
    WaitKey,
    stats,
)
from cifarkit._speedup.dataloader import waiting
from cifarkit._speedup.pipelines import comparison, costs
from cifarkit.compat.torchvision import explain, fast
from unchanged import installed, seed_all, states

IMAGE = Image.new("RGB", (32, 32), (1, 2, 3))
NAMES = "RandomCrop", "ToTensor", "Cutout"


class Clock:
    def __init__(self):
        self.milliseconds = 0


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(waiting, "perf_counter_ns", lambda: clock.milliseconds * 10**6)
    for module in (costs, call):
        monkeypatch.setattr(module, "cpu_seconds", lambda: clock.milliseconds / 1000)
    return clock


def counts_of(function):
    before = stats.with_workers()
    with installed():
        function()
    return stats.with_workers() - before


def words(text):
    return " ".join(text.split())


def example_counts(waited=4.0, cutout_seconds=40e-6, workers=2):
    loader = "CIFAR10, shuffled, batch size 128", workers
    figures = 391, round(waited * 1e9), 36 * 10**9
    counts = Counter({WaitKey(*loader, u): n for u, n in zip(WAIT_UNITS, figures, strict=True)})
    counts[LoaderKey(*loader, "torch", "its transform Cutout is not native")] = 1
    counts[SegmentKey(NAMES, 0, 2, "")] = counts[SegmentKey(NAMES, 2, 3, report.OWN_CODE)] = 50_000
    for names, position, seconds in (NAMES, 2, cutout_seconds), (NAMES[:2], None, 100e-6):
        counts[CostKey(names, position, "samples")] = 10
        counts[CostKey(names, position, "nanoseconds")] = round(seconds * 1e10)
    return counts


def test_the_manual_shows_the_report_of_these_counts():
    from manual import code, text_of

    text = report.format_run(example_counts())
    assert text in code(text_of("scripts.md"), "text")
    for figure in ("391 4.00 s 10.0%", "50,000 ~0.040", "about 7 s", "about 2.00 s"):
        assert figure in words(text)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"waited": 1}, "Loading is not the bottleneck"),
        ({}, "use Cutout in a cifarkit Loader, which changes seeded results."),
        ({"cutout_seconds": 1e-6}, "more workers, if you have idle cores, which changes seeded"),
        ({"cutout_seconds": 1e-6, "workers": 0}, "try num_workers=2, which changes seeded"),
    ],
)
def test_the_advice_follows_the_counts(changes, advice):
    assert advice in words(report.format_run(example_counts(**changes)).partition("Advice")[2])


def test_long_names_and_reasons_fit_a_terminal():
    counts = example_counts()
    counts[SegmentKey(("Long" * 30,), 0, 1, "because " * 30)] = 10**12
    counts[WaitKey("Long" * 30, 64, "batches")] = 10**9
    assert max(map(len, report.format_run(counts).splitlines())) == 80


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_waiting_and_training_are_timed_separately(clock, is_interrupted):
    class Slow:
        def __len__(self):
            return 12

        def __getitem__(self, index):
            clock.milliseconds += 250
            if is_interrupted and index == 11:
                raise KeyboardInterrupt
            return index

    def train():
        try:
            for _ in DataLoader(Slow(), 4):
                clock.milliseconds += 3000
        except KeyboardInterrupt:
            assert is_interrupted

    figures = "2 3.00 s 33.3%" if is_interrupted else "3 3.00 s 25.0%"
    expected = f"Slow, in order, batch size 4 0 {figures} Batches made by torch, because Slow is"
    assert expected in words(report.format_run(counts_of(train)))


@pytest.mark.parametrize("ending", [[], [T.ToTensor()]], ids=["last", "in the middle"])
def test_own_transforms_are_timed_one_by_one_and_never_run_again(clock, ending):
    calls = Counter()

    def taking(milliseconds):
        def own(image):
            calls[milliseconds] += 1
            clock.milliseconds += milliseconds
            return image

        return own

    pipeline, images = T.Compose([T.RandomCrop(8), taking(2), taking(5), *ending]), 2 * SAMPLE_EVERY
    text = report.format_run(counts_of(lambda: [pipeline(IMAGE) for _ in range(images)]))
    assert f"own 0 {images} ~2.000 own 0 {images} ~5.000" in words(text)
    assert calls == {2: images, 5: images}


def test_the_estimate_times_torchvision_and_draws_from_no_rng(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(costs, "cpu_seconds", lambda: next(ticks) / 1000)  # 1 ms for a transform.
    monkeypatch.setattr(self_check, "_verdicts", [0] * 1000)
    pipeline = T.Compose([T.RandomCrop(30, 1), T.RandomVerticalFlip(), T.ToTensor()])

    def run():
        seed_all(0)
        return [pipeline(IMAGE).sum().item() for _ in range(100)], states()

    found = []
    text = report.format_run(counts_of(lambda: found.append(run())))
    assert found == [run()]
    assert "about 0.3 s of CPU time" in words(text)


def test_the_estimate_never_runs_an_own_branch(monkeypatch):
    monkeypatch.setattr(self_check, "_verdicts", [0] * 1000)
    calls = []
    own = T.RandomApply([lambda image: calls.append(1) or image], 0.5)
    pipeline = T.Compose([T.RandomCrop(30), own, T.ToTensor()])

    def run():
        seed_all(0)
        for _ in range(20):
            pipeline(IMAGE)

    counts = counts_of(run)
    with_cifarkit = len(calls)
    run()
    assert len(calls) == 2 * with_cifarkit > 0
    assert counts[CostKey(("RandomCrop", "RandomApply", "ToTensor"), None, "samples")] == 8


def test_single_calls_are_timed_whether_native_or_not(clock, monkeypatch):
    monkeypatch.setattr(call, "_TIMING_PERIOD", 100)

    def run():
        for _ in range(100):
            assert ImageOps.autocontrast(IMAGE) == ImageOps.autocontrast(IMAGE, cutoff=2)

    counts = counts_of(run)
    assert counts[CostKey(("ImageOps.autocontrast",), None, "samples")] == 8
    assert counts[CostKey(("ImageOps.autocontrast",), 0, "samples")] in (1, 2)


class Flips:
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return fast(T.Compose([T.RandomVerticalFlip(), np.array]))(IMAGE)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
@pytest.mark.parametrize("is_persistent", [False, True])
def test_a_script_gets_its_workers_counts_and_their_files_do_not_pile_up(is_persistent):
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("there is no fork")
    options = {"persistent_workers": is_persistent, "multiprocessing_context": "fork"}
    loader = DataLoader(Flips(), 2, num_workers=2, **options)
    text = words(report.format_run(counts_of(lambda: [list(loader) for _ in range(3)])))
    assert "Flips, in order, batch size 2 2 9 " in text
    assert "RandomVerticalFlip 18 0" in text
    assert len(list(stats._workers_folder.glob("*.counts"))) == 2


def test_the_verdict_counts_the_images_that_were_compared(monkeypatch):
    compared = []
    monkeypatch.setenv("CIFARKIT_CHECK", "1")
    monkeypatch.setattr(comparison, "check_image", lambda *arguments: compared.append(arguments))
    pipeline = T.Compose([T.RandomCrop(8), T.ToTensor()])
    verdict = report.format_check(counts_of(lambda: [pipeline(IMAGE) for _ in range(7)]))
    assert len(compared) == 7
    assert verdict == "cifarkit: --check compared 7 images, and found no difference."
    assert "compared nothing" in report.format_check(Counter())


def test_a_prompt_shows_the_tables_as_print_does():
    for text in (explain(T.ToTensor()), cifarkit.compat.report()):
        assert repr(text) == str(text)
