"""`cifarkit run` starts any command as it would have started, with cifarkit switched on."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from processes import needs
from systems import needs_signals

RUN = [
    sys.executable,
    "-c",
    "import sys, _cifarkit_startup.command as c; sys.exit(c.main())",
    "run",
]
NOTICE = "cifarkit is on. `cifarkit run --report` shows which transforms it runs natively.\n"
either_way = pytest.mark.parametrize("flags", [[], ["--report"]], ids=["alone", "with a report"])


def script(code):
    Path("train.py").write_text(code)
    return "train.py"


def run(*arguments, given="", **env):
    options = {"input": given, "capture_output": True, "text": True, "env": os.environ | env}
    return subprocess.run([*RUN, *arguments], **options, timeout=300)


@either_way
def test_arguments_streams_and_the_status_pass_through(flags):
    code = "import sys; print(sys.argv, input(), __name__); sys.exit('oh')"
    arguments = ["--report", "--", "-h", "a b", ""]
    done = run(*flags, script(code), *arguments, given="typed\n")
    assert (done.returncode, done.stdout) == (1, f"{['train.py', *arguments]} typed __main__\n")
    assert done.stderr.startswith("oh\ncifarkit: no image") if flags else done.stderr == "oh\n"
    assert run(*flags, "--", sys.executable, "-c", "exit(7)").returncode == 7


def test_a_process_without_torchvision_has_its_own_path_and_no_heavy_module():
    code = "import sys; print(sys.path, [m for m in ('numpy', 'cifarkit') if m in sys.modules])"
    plain = subprocess.run([sys.executable, script(code)], capture_output=True, text=True)
    assert run("train.py").stdout == plain.stdout
    assert plain.stdout.endswith("[]\n")
    launcher = "import sys, _cifarkit_startup.run; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", launcher], check=True)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "name a script or a command"),
        (["--report"], 2, "name a script or a command"),
        (["-m"], 2, "name a script or a command"),
        (["absent.py"], 127, "there is no script or command absent.py"),
        (["--report", "no-such-command"], 127, "there is no script or command no-such-command"),
        (["notes.txt"], 126, "notes.txt is neither a .py file nor a program"),
    ],
)
def test_what_cannot_be_run_gets_one_line(arguments, status, words):
    Path("notes.txt").touch()
    done = run(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr


@needs_signals
@either_way
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
@pytest.mark.parametrize("is_handled", [True, False])
def test_a_signal_reaches_the_script_once(flags, name, is_handled):
    handler = "lambda *_: caught.append(1)" if is_handled else "signal.SIG_DFL"
    code = f"""
import signal, sys, time
caught = []
signal.signal(signal.{name}, {handler})
print(flush=True)
while not caught: time.sleep(0.01)
time.sleep(0.1)
sys.exit(40 + len(caught))
"""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*RUN, *flags, script(code)], **pipes) as process:
        process.stdout.readline()
        process.send_signal(number := getattr(signal, name))
        assert process.wait(60) == (41 if is_handled else -number)


@needs_signals
def test_a_program_that_is_not_python_gets_the_usual_sigpipe():
    assert run("sh", "-c", "yes | head -1").stderr == ""


def test_a_sitecustomize_of_the_users_still_runs():
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("print('own'); MARK = 5")
    code = "import sitecustomize; print(sitecustomize.MARK)"
    done = run(script(code), PYTHONPATH=str(Path("own").absolute()))
    assert done.stdout.split()[-2:] == ["own", "5"]
    assert done.stderr == ""


def test_a_python_that_lacks_cifarkit_says_so_once_with_the_install_command():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    (python,) = (
        path for path in Path("bare").glob("*/python*") if path.name in ("python", "python.exe")
    )
    code = "import importlib.util as u; print(u.find_spec('_cifarkit_startup'))"
    twice = f"import subprocess as s; [s.run({[str(python), '-c', code]}) for _ in 'ab']"
    done = run(script(twice), PYTHONPATH="")
    assert (done.stdout, done.stderr.count("\n")) == ("None\nNone\n", 1)
    assert done.stderr.startswith("cifarkit is off in")
    assert "-m pip install --upgrade cifarkit" in done.stderr


@pytest.mark.parametrize("start", [["-m", "train"], ["-mtrain"], ["--report", "-m", "train"]])
def test_a_module_runs_as_under_python(start):
    script("import sys; print(__name__, sys.argv[1:], '_cifarkit_startup' in sys.modules)")
    assert run(*start, "-m", "--check").stdout == "__main__ ['-m', '--check'] True\n"


@pytest.fixture
def patched_quickly():
    """Code that gets a module patched, without the seconds that importing torchvision takes."""
    Path("keras/datasets").mkdir(parents=True)
    Path("keras/__init__.py").touch()
    Path("keras/datasets/cifar10.py").write_text("def get_file(): pass")
    return "import keras.datasets.cifar10"


@pytest.mark.parametrize("children", [0, 3])
def test_the_notice_comes_once_and_only_after_a_patch(patched_quickly, tmp_path, children):
    code = f"""
import subprocess, sys
for child in [subprocess.Popen([sys.executable, "-c", {patched_quickly!r}]) for _ in range({children})]:
    child.wait()
"""  # noqa: E501
    assert run(script(code), TMPDIR=str(tmp_path)).stderr == (NOTICE if children else "")
    assert list(tmp_path.iterdir()) == []


def test_an_empty_report_says_how_far_cifarkit_got(patched_quickly):
    for arguments, words in [
        (["-E", "-c", patched_quickly], "no Python started with cifarkit"),
        (["-c", "pass"], "no image was seen. Python started with cifarkit, but did not import"),
        (["-c", patched_quickly], "no image was seen, though cifarkit was on"),
    ]:
        report = run("--report", sys.executable, *arguments).stderr
        assert report.startswith(f"cifarkit: {words}")
        assert "PYTHONPATH" in report


TRAINING = """
import sys, torch
from PIL import Image
from torchvision import transforms as T

class Cutout:
    def __call__(self, image):
        return image

class Images(torch.utils.data.Dataset):
    augment = T.Compose([T.RandomCrop(32, 4), T.GaussianBlur(3), T.ToTensor(), Cutout()])

    def __len__(self):
        return 1200

    def __getitem__(self, index):
        return self.augment(Image.new("RGB", (32, 32), index))

if __name__ == "__main__":
    torch.manual_seed(0)
    Images()[0]
    loader = torch.utils.data.DataLoader(Images(), 100, num_workers=2, persistent_workers=True)
    print(sum(batch.sum() for batch in loader).item())
"""


@needs("torchvision", "cifarkit._batches.kernels._native")
def test_the_report_counts_the_workers_images_too():
    done = run("--report", "--check", script(TRAINING), PYTHONWARNINGS="ignore")
    assert re.search(
        r"Images, in order, batch size 100 2 12 [\d.]+ s .* "
        r"RandomCrop 1,201 0 GaussianBlur 0 1,201 ~[\d.]+ ToTensor 1,201 0 Cutout 0 1,201 .*"
        r"GaussianBlur: its pixels vary with the processor.* Run without --check.* "
        r"--check compared 1,201 images",
        " ".join(done.stderr.split()),
    )
    plain = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True)
    assert done.stdout == plain.stdout != ""


@needs_signals
@needs("torchvision", "cifarkit._batches.kernels._native")
def test_the_report_and_a_hidden_difference_survive_ctrl_c():
    code = """
import os, signal, time, torch, torchvision
from cifarkit._speedup.core import self_check
signal.signal(signal.SIGINT, lambda *_: os._exit(0))
for batch in torch.utils.data.DataLoader(range(9), 3):
    try:
        self_check.stop_at_difference("a test", "it differs")
    except BaseException:
        os.kill(os.getppid(), signal.SIGINT)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)
"""
    done = run("--report", "--check", script(code))
    assert "range, in order, batch size 3 0 1 " in " ".join(done.stderr.split())
    assert "--check failed" in done.stderr
    assert done.returncode != 0


@needs("torchvision", "cifarkit._batches.kernels._native", "IPython")
def test_the_extension_in_ipython_after_torchvision_was_imported():
    cells = """
from torchvision import transforms as T
from PIL import Image
pipeline, image = T.Compose([T.RandomCrop(8), T.ToTensor()]), Image.new("RGB", (9, 9))
%load_ext cifarkit
from cifarkit._speedup.core.stats import stats
_ = pipeline(image)
%unload_ext cifarkit
_ = pipeline(image)
print([(key.end, count) for key, count in stats.snapshot().items()])
"""
    Path("cells.ipy").write_text(cells)
    done = subprocess.run(
        [sys.executable, "-m", "IPython", "cells.ipy"], capture_output=True, text=True
    )
    notice = NOTICE.replace("cifarkit run --report", "cifarkit.compat.report()")
    assert (done.stdout, done.stderr) == ("[(2, 1)]\n", notice)
