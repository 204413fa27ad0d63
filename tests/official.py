"""What the tests on the published files share."""

import subprocess
import sys

import pytest

import samples

# (pixels, labels, coarse labels), stated here apart from the catalog.
HASHES = {
    "cifar10/train": (
        "9d5c2eddadb0deff02c14c350c0385aab7b1d5ff1edfeb4997c8dc8644960111",
        "2b7cd2f24487317614016b72ffd53071c3062f592f0eb300c18a770d41ae1253",
    ),
    "cifar10/test": (
        "177777c33ba79825320efa646ad04a94bdc3c80e4ebe3bd21724f8cdfd4b9d56",
        "cec8a24a1e92aa2ecaa0bbd3dbfa86bf6cd8759fbd209a832824c8cf0afca9d5",
    ),
    "cifar100/train": (
        "de64658905c6b161606e3649ddafce7cf86c7634a0cf9116d518e64ef46a33c5",
        "9f11b9f97aad759ba6df0a33e3218b01d8deaf4ed3a14aa1185d69b9ad7ebcb3",
        "1804078d4e89b6b90bd5da6ffead1404596f6eecba15ceb8d95b6a09dfbba4c0",
    ),
    "cifar100/test": (
        "83c56492b2c11211ad1bb2dbd4f2eef4170a0441e41a41f3039c3144b1f5a511",
        "4dad7d09c7c97d33f6cb928d705cf4196221316fd6e31bdd978a08ed9103ee0b",
        "48df17fb3bf299f43dd7e131db11ca0ea8b07d750be8b6dcf7ad6ff1b4cc721d",
    ),
}
PIXELS = HASHES["cifar10/train"][0], HASHES["cifar10/test"][0]


def hashes(dataset):
    coarse = [dataset.coarse().labels] if len(dataset.classes) == 100 else []
    return tuple(map(samples.digest, [dataset.images, dataset.labels, *coarse]))


def need_training_split(real, name):
    if name == "cifar100" and not (real / "cifar-100-binary/train.bin").exists():
        pytest.skip("the real files lack CIFAR-100's training split")


def load_apart(name, **options):
    """Loads in a new process, with warnings as errors, and checks its peak memory on Linux."""
    code = f"import cifarkit; cifarkit.load({name!r}, **{options!r})\n"
    if sys.platform == "linux":  # Not getrusage, which would count this process's peak too.
        code += (
            "with open('/proc/self/status') as status: lines = [s.split() for s in status]\n"
            "peak = next(int(words[1]) * 1024 for words in lines if words[0] == 'VmHWM:')\n"
            "assert peak < 500e6, peak"
        )
    done = subprocess.run([sys.executable, "-Werror", "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
