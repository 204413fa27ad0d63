"""A new user's usual mistakes each get the next step."""

import subprocess
import sys

import pytest

import cifarkit
import samples
from cifarkit._cli.main import main

MINE = samples.dataset()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cifarkit.read("CIFAR-100"), "cifarkit.load('cifar100')"),
        (lambda: cifarkit.load("cifar10", source="hub"), "CIFARKIT_SOURCES=hub"),
        (lambda: cifarkit.load("cifar10", source="host/cifar"), "starts with http://"),
        (lambda: cifarkit.load("cifar10", source=r"C:\Users\me@corp\typo"), "Check the path"),
        (lambda: cifarkit.load("cifar10", download="no"), "download must be one of False, True"),
        (lambda: cifarkit.companions.cifar10_1(download="no"), "download must be one of"),
        (lambda: cifarkit.load("cifar10-c"), "cifarkit.companions"),
        (lambda: cifarkit.write(MINE, "mine.npz"), "needs format='npz'"),
        (lambda: cifarkit.write(MINE, "mine.tar.gz", "binary"), "pack it afterwards"),
        (lambda: cifarkit.Loader(MINE, 2)[0], "place of a DataLoader"),
        (
            lambda: cifarkit.Loader(MINE, 20, drop_last=True).batch(0, 0),
            "too few images for a batch of 20",
        ),
        (lambda: cifarkit.Loader(MINE, 2, num_workers=4), "no num_workers=: leave it out"),
        (lambda: cifarkit.Loader(MINE, 2, num_workers=4, pin_memory=True), 'device="cuda"'),
        (lambda: cifarkit.Loader(MINE, 2).replace(num_workers=0), "threads="),
        (lambda: cifarkit.Loader(MINE, 2, generator=None), "pass seed="),
        (lambda: cifarkit.Loader(MINE, 2, device="cuda"), "use cifarkit.torch.Loader"),
        (lambda: cifarkit.Loader(MINE, 2, shufle=True), "unexpected keyword argument 'shufle'"),
    ],
)
def test_the_message_has_the_next_step(call, words):
    with pytest.raises((cifarkit.CifarError, TypeError, ValueError)) as caught:
        call()
    assert words in str(caught.value)


def test_a_cache_folder_as_source(tmp_path):
    (tmp_path / "cifar10.cifarkit").mkdir()
    with pytest.raises(cifarkit.NotFoundError, match="set CIFARKIT_CACHE to"):
        cifarkit.load("cifar10", source=tmp_path / "cifar10.cifarkit")


def test_the_test_split_saved_as_train_fails_verification(synthetic):
    cifarkit.write(synthetic.test, "copy", "binary", split="train")
    assert main(["verify", "copy", "--split", "train"]) == 1


def test_a_path_that_the_console_cannot_show(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    monkeypatch.setenv("CIFARKIT_CACHE", "\u0142")
    command = [sys.executable, "-m", "cifarkit", "info"]
    assert b"\\u0142" in subprocess.run(command, capture_output=True, check=True).stdout


def test_torch_idioms_get_an_error_that_says_what_to_write():
    for name, words in [("targets", "dataset.labels"), ("data", "dataset.images")]:
        with pytest.raises(AttributeError, match=words):
            getattr(MINE, name)
    data = pytest.importorskip("torch.utils.data")
    for wrapper, words in [
        (data.Subset(MINE, [0]), "select"),
        (data.ConcatDataset([MINE]), "concat"),
    ]:
        with pytest.raises(ValueError, match=words):
            cifarkit.Loader(wrapper, 2)
