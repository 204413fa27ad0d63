"""Runs the manual's `cifarkit` commands, and looks over those that install or take minutes."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

import samples
from cifarkit._cli.main import main
from manual import ROOT, code, pages_with, text_of
from processes import needs, on_loopback, python

pytestmark = pytest.mark.usefixtures("sources")

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
IN_CI = (ROOT / ".ci/run").read_text()
SAYS_IF_ON = "import sys; print('_cifarkit_startup' in sys.modules)"


def commands(page):
    lines = re.split(r"\n+| && ", code(text_of(page), "sh").strip())
    return [shlex.split(line.removeprefix(".venv/bin/"), comments=True) for line in lines]


@pytest.mark.parametrize("page", pages_with("sh"))
def test_a_pages_commands_succeed_in_their_order(page, tiny10):
    samples.archive(Path("cifar-10-python.tar.gz"), tiny10.files("python"))
    Path("train.py").write_text(SAYS_IF_ON)
    for words in commands(page):
        match words:
            case ["cifarkit", "run", *arguments]:
                if "torchrun" not in arguments:  # It has a test below.
                    assert python("-m", *words) == "True\n"
            case ["cifarkit", *arguments]:
                assert main(arguments) == 0, words
            case ["export", setting]:
                assert f"`{setting.split('=')[0]}`" in text_of("reference.md")
            case ["pip", "install", *wanted]:
                assert set(re.findall(r"\w+", " ".join(wanted))) <= {"e", *EXTRAS, *EXTRAS["bench"]}
            case ["apt", "install", *_]:
                assert page == "benchmarks.md"  # Only a peer needs the system's packages.
            case ["python", script, *arguments]:
                source = (ROOT / script).read_text()
                assert all(f'"{word}"' in source for word in arguments if word.startswith("--"))
            case _:
                assert all(word in IN_CI for word in words), words


@needs("torch")
def test_the_line_with_torchrun():
    (words,) = (words for words in commands("scripts.md") if "torchrun" in words)
    words[2:3] = sys.executable, "-m", "torch.distributed.run", *on_loopback()
    Path("train.py").write_text(SAYS_IF_ON)
    assert re.findall(r"True|False", python("-m", *words)) == ["True", "True"]


def test_the_readme_has_the_same_two_commands_for_windows_and_the_workflow_runs_the_tests():
    readme = text_of("README.md")
    posix = [line for line in code(readme, "sh").splitlines() if line.startswith("python3")]
    windows = code(readme, "bat").splitlines()
    assert [
        line.replace("python3", "python").replace("/bin/", "\\Scripts\\") for line in posix
    ] == windows
    workflow = (ROOT / ".github/workflows/tests.yml").read_text()
    assert {posix[1], windows[1]} <= set(re.findall("run: (.*)", workflow))
