import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cifarkit
import samples
from cifarkit._batches.kernels import cpu
from cifarkit._cli.main import main
from cifarkit._cli.recipes import RECIPES


@pytest.fixture
def run(capsys):
    def call(*args):
        assert main([*map(str, args), "--json"]) == 0
        out, err = capsys.readouterr()
        assert err == ""
        return json.loads(out)

    return call


@pytest.fixture
def source(tiny10, tiny100, tmp_path):
    return samples.folder(tmp_path, tiny10.files("binary") | tiny100.files("binary"))


def shown(result, images):
    """The numbers of the images that appear in the grid, pixel for pixel."""
    grid_image = np.asarray(Image.open(result["picture"]))[::2, ::2].transpose(2, 0, 1)
    return [
        number
        for number, image in enumerate(images)
        for y, x in np.argwhere((grid_image == image[:, :1, :1]).all(0))
        if np.array_equal(grid_image[:, y : y + 32, x : x + 32], image)
    ]


def test_demo_leaves_only_its_png():
    command = [sys.executable, "-Werror", "-m", "cifarkit", "demo"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("synthetic, not CIFAR", "images per second", cpu.IN_USE):
        assert words in done.stdout
    assert [path.name for path in Path.home().iterdir()] == ["cifarkit-demo.png"]


def test_info_before_and_after_download(run, source, cache):
    assert (run("info")["kernel"], run("info")["cached"]) == (cpu.IN_USE, [])
    before = run("info", "cifar100")
    assert (before["source"], before["next"]) == (None, "cifarkit download cifar100")
    assert not cache.exists()

    after = run("download", "cifar100", "--source", source)
    assert after == run("info", "cifar100")
    assert (after["train_images"], after["test_images"]) == (50, 10)
    assert (len(after["classes"]), len(after["superclasses"])) == (100, 20)
    assert (after["mean"][0], after["std"][0]) == (0.50707516, 0.26733429)
    assert (after["source"], after["cache"]) == (str(source), str(cache / "cifar100.cifarkit"))
    assert run("info")["cached"] == ["cifar100"]


def test_info_as_text(capsys):
    assert main(["info", "cifar10"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"train images 50,000", "std 0.2470, 0.2435, 0.2616", "source none"} <= set(lines)


def test_show(run, source, tiny10):
    def show(*args):
        return run("show", "cifar10", "--source", source, *args)

    images, labels = tiny10.train.images, tiny10.train.labels
    assert shown(show("--rows", "3-5, 49"), images) == [3, 4, 5, 49]
    expected = np.flatnonzero(np.isin(labels, [3, 5])).tolist()
    assert shown(show("--classes", "Cat,5"), images) == expected
    assert show("--split", "test")["picture"] == "cifar10-test.png"
    assert shown(show("--split", "test", "-o", "a.png"), tiny10.test.images) == list(range(10))
    assert len(shown(show("--rows", "0-9", "--augment"), images)) <= 1


@pytest.mark.parametrize("recipe", RECIPES)
def test_show_draws_each_image_and_what_a_recipe_makes_of_it(run, source, tiny10, recipe):
    def grid_image(*args):
        result = run("show", "cifar10", "--source", source, "--recipe", recipe, *args)
        return np.asarray(Image.open(result["picture"]))

    zoom = 7 if recipe == "deit" else 2
    first = grid_image("--rows", "7,3")
    tiles = [first[52:, 10 + k * (32 * zoom + 2) :][: 32 * zoom, : 32 * zoom] for k in range(7)]
    assert np.array_equal(tiles[0][::zoom, ::zoom], tiny10.train.images[7].transpose(1, 2, 0))
    assert len({tile.tobytes() for tile in tiles}) > 4
    assert np.array_equal(grid_image("--rows", "7,3"), first)
    assert not np.array_equal(grid_image("--rows", "7,3", "--seed", "1"), first)
    assert len(grid_image()) > len(first)


def test_show_by_superclass(run, source, tiny100):
    result = run("show", "cifar100", "--source", source, "--coarse", "--classes", "trees,fish")
    expected = np.flatnonzero(np.isin(tiny100.train.coarse, [17, 1])).tolist()
    assert shown(result, tiny100.train.images) == expected


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["--source", "typo"], 1, "typo: no such file"),
        (["-o", "no/such.png"], 1, "--output"),
        (["-o", "a.jpg"], 2, "end in .png"),
        (["--rows", "50"], 2, "from 0 to 49"),
        (["--rows", "5-3"], 2, "look like 0-15,100"),
        (["--classes", "kitten"], 2, "airplane, automobile"),
        (["--coarse"], 2, "needs CIFAR-100"),
    ],
)
def test_errors_go_to_standard_error(source, cache, capsys, args, status, words):
    assert main(["show", "cifar10", "--source", str(source), *args]) == status
    out, err = capsys.readouterr()
    assert out == ""
    assert words in err
    assert status == 1 or not cache.exists()  # A wrong call is refused before any loading.


def test_verify(run, tiny10, tmp_path, capsys):
    folder = samples.folder(tmp_path, tiny10.files("binary"))
    result = run("verify", folder)
    assert [(s["split"], s["verdict"], s["matches"]) for s in result["splits"]] == [
        ("train", "official", "cifar10/train"),
        ("test", "official", "cifar10/test"),
    ]
    original = tiny10.test.binary()
    tiny10.test.images[:] = tiny10.test.images[:, ::-1]
    samples.folder(folder, tiny10.files("binary"))
    assert run("verify", folder, "--split", "train")["ok"]
    assert main(["verify", str(folder)]) == 1
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {"ok no", "verdict modified", "altered 10", "cause red and blue swapped"} <= lines
    samples.folder(Path("x"), dict.fromkeys(("train.bin", "test.bin"), original))
    assert main(["verify", "x"]) == 1
    assert "called train holds test images" in capsys.readouterr().out
    assert main(["verify", "nowhere"]) == 1
    assert "no such file" in capsys.readouterr().err


def test_convert(run, source, tiny10, capsys, monkeypatch):
    monkeypatch.setenv("CIFARKIT_SOURCES", str(source))
    result = run("convert", "cifar10", "a.npz")
    assert (result["format"], result["train_images"], result["test_images"]) == ("npz", 50, 10)
    run("convert", "a.npz", "b", "--format", "folder")
    assert run("verify", "b")["ok"]
    assert main(["convert", "b", "a.npz"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    run("convert", "b", "a.npz", "--split", "test", "--overwrite")
    assert [split["matches"] for split in run("verify", "a.npz")["splits"]] == ["cifar10/test"]
    Path("mine.bin").write_bytes(tiny10.test.binary())
    assert run("convert", "mine.bin", "c.parquet")["train_images"] == 10
    assert run("convert", "mine.bin", "e", "--split", "test")["test_images"] == 10
    assert main(["convert", "b", "d.npz", "--format", "binary"]) == 2


def test_convert_overwrites_only_a_split_that_is_named(run, tiny10, capsys):
    cifarkit.write(tiny10.as_splits(), "out")
    Path("mine.bin").write_bytes(tiny10.test[:3].binary())
    assert main(["convert", "mine.bin", "out", "--overwrite"]) == 2
    assert "--split test" in capsys.readouterr().err
    run("convert", "mine.bin", "out", "--overwrite", "--split", "test")
    assert [len(cifarkit.read("out", split)) for split in ("train", "test")] == [50, 3]


def test_a_closed_pipe_gives_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "cifarkit", "info"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("args", [[], ["download"], ["info", "mnist"]])
def test_a_usage_error_exits_with_2(args):
    with pytest.raises(SystemExit, match="2"):
        main(args)
