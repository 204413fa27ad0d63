import errno
import os
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import CifarError, Dataset, FormatError

FORMATS = ["binary", "python", "parquet", "folder", "npz"]
NAMES = [
    *(
        "cat",
        "Dog",
        "train",
        "test",
        "label",
        "7",
        "0",
        "a b",
        " a",
        "b.",
        "é",
        "日本",
        "%41",
        "_x",
    ),
    *(
        "../../up",
        "/root",
        "a/b",
        "a\\b",
        "..",
        ".",
        ".hidden",
        "CON",
        "nul.txt",
        "x~",
        "Thumbs.db",
    ),
    *("=1+1", "@SUM(A1)", "a,b", "a;b", 'say "hi"', '"', "# note", "ends:", "<b>", "0,x", "sep=;"),
]


@pytest.mark.parametrize("name", ["CONIN$", "conout$.a", "COM¹", "nul .txt", "AIRPLA~1"])
def test_a_name_that_windows_reserves_is_escaped(name):
    mine = Dataset(samples.pixels(2, 0), [0, 1], ["airplanes", name])
    cifarkit.write(mine, "out", "folder")
    same(cifarkit.read("out"), mine)
    assert name not in [path.name for path in Path("out/train").iterdir()]


def same(read, written):
    samples.assert_holds(read, written.images, written.labels, written.classes)


def tree(top):
    return {path: path.is_file() and path.read_bytes() for path in top.rglob("*")}


@pytest.mark.parametrize("format_", FORMATS)
def test_any_dataset_comes_back_and_stays_in_its_folder(tmp_path, format_):
    rng = np.random.default_rng(0)
    for trial in range(int(os.environ.get("CIFARKIT_TEST_ROUNDS", "60"))):
        names = rng.choice(NAMES, rng.integers(1, 6), replace=False).tolist()
        count = rng.integers(1, 14)
        mine = Dataset(samples.pixels(count, trial), rng.integers(0, len(names), count), names)
        split = rng.choice(["train", "validation", "test"])
        path = tmp_path / str(trial) / "a/b/out"
        cifarkit.write(mine, path, format_, str(split))
        same(cifarkit.read(path), mine)
        same(cifarkit.read(path, str(split)), mine)
        assert [p for p in tree(tmp_path / str(trial)) if not p.is_relative_to(path)] == [
            path.parent.parent,
            path.parent,
        ]


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize("name", ["tiny10", "tiny100"])
def test_official_splits_come_back_official(request, tmp_path, name, format_):
    sample = request.getfixturevalue(name)
    source = samples.folder(tmp_path / "in", sample.files("binary"))
    splits = cifarkit.load(sample.name, source=source, cache=False)
    cifarkit.write(splits, tmp_path / "out", format_)
    for split, dataset in splits._asdict().items():
        same(again := cifarkit.read(tmp_path / "out", split), dataset)
        if name == "tiny100":
            same(again.coarse(), dataset.coarse())
    sample.assert_is(cifarkit.load(sample.name, source=tmp_path / "out"))


@pytest.mark.parametrize("format_", FORMATS)
def test_ones_own_coarse_labels_follow_a_selection(read, tmp_path, format_):
    arrays = {"x": samples.pixels(4), "y": [0, 0, 1, 2], "coarse_y": [1, 0, 0, 1]}
    mine = read(samples.npz(**arrays, classes=list("abc"), coarse_classes=["=x", "y"]))
    mine = pickle.loads(pickle.dumps(mine.select([3, 1, 0])))
    cifarkit.write(mine, tmp_path / "out", format_)
    again = cifarkit.read(tmp_path / "out")
    same(again, mine)
    samples.assert_holds(again.coarse(), mine.images, [1, 0, 1], ["=x", "y"])
    assert not any(b"=" in table.read_bytes() for table in tmp_path.rglob("*.csv"))


@pytest.mark.parametrize("format_", ["binary", "python", "parquet", "npz"])
@pytest.mark.parametrize("count", [0, 10_001])
def test_an_empty_dataset_and_one_larger_than_a_batch_file(tmp_path, format_, count):
    cifarkit.write(mine := samples.dataset(count), tmp_path / "out", format_)
    same(cifarkit.read(tmp_path / "out"), mine)


@pytest.mark.parametrize(
    ("encoding", "key"), [("ASCII", str), ("latin1", str), ("bytes", str.encode)]
)
def test_plain_pickle_opens_ours_as_it_does_the_official_files(tmp_path, encoding, key):
    cifarkit.write(mine := samples.dataset(), tmp_path, "python")
    batch, meta = (
        pickle.loads((tmp_path / name).read_bytes(), encoding=encoding)
        for name in ("data_batch_1", "batches.meta")
    )
    np.testing.assert_array_equal(batch[key("data")], mine.images.reshape(10, 3072), strict=True)
    assert batch[key("labels")] == mine.labels.tolist()
    assert meta[key("label_names")] == list(map(key, mine.classes))


def test_numpy_opens_our_npz(tmp_path):
    cifarkit.write(mine := samples.dataset(), tmp_path / "a.npz", "npz", "test")
    with np.load(tmp_path / "a.npz") as arrays:
        assert np.array_equal(arrays["x_test"], mine.images.transpose(0, 2, 3, 1))
        assert (arrays["y_test"].tolist(), *arrays["classes"]) == (mine.labels.tolist(), *"abc")


@pytest.mark.parametrize(
    ("format_", "names", "label", "words"),
    [
        ("binary", list(map(str, range(300))), 256, "up to 255, not 256"),
        ("binary", ["a\nb"], 0, "line breaks"),
        ("folder", ["a", "A"], 0, "letter case"),
        ("folder", ["a", ""], 0, "1 to 255 bytes"),
        ("folder", ["a" * 256], 0, "1 to 255 bytes"),
        ("npz", ["a\0"], 0, "invalid Unicode"),
        ("parquet", ["\ud800"], 0, "invalid Unicode"),
    ],
)
def test_what_a_format_cannot_hold(tmp_path, format_, names, label, words):
    with pytest.raises(FormatError, match=words):
        cifarkit.write(Dataset(samples.pixels(1), [label], names), tmp_path / "out", format_)
    assert tree(tmp_path) == {}


@pytest.mark.parametrize(
    ("format_", "name"), [*((f, "out") for f in FORMATS), ("parquet", "a.parquet")]
)
def test_nothing_is_overwritten_unless_asked(tmp_path, format_, name):
    path, old = tmp_path / name, samples.dataset(10_001 if format_ == "binary" else 12)
    cifarkit.write(old, path, format_)
    before, new = tree(tmp_path), old.select([2, 1]).with_labels([0, 1], ["x", "y"])
    with pytest.raises(FileExistsError, match="overwrite=True") as caught:
        cifarkit.write(new, path, format_)
    assert isinstance(caught.value, CifarError)
    assert tree(tmp_path) == before
    cifarkit.write(new, path, format_, "train", overwrite=True)
    same(cifarkit.read(path), new)


@pytest.mark.parametrize("format_", FORMATS[:-1])
def test_a_folder_keeps_its_other_split_and_its_other_files(tmp_path, format_):
    (tmp_path / "notes.txt").write_text("mine")
    train, test = samples.dataset(5), samples.dataset(4)
    cifarkit.write(train, tmp_path, format_)
    for overwrite in (False, True):
        cifarkit.write(test, tmp_path, format_, "test", overwrite)
    same(cifarkit.read(tmp_path, "train"), train)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    if format_ != "parquet":  # Where one list of classes serves both.
        with pytest.raises(CifarError, match="a train split with other classes"):
            cifarkit.write(
                test.with_labels(test.labels, list("xyz")), tmp_path, format_, "test", True
            )


@pytest.mark.parametrize("format_", FORMATS[:-1])
def test_overwrite_removes_nothing_of_another_kind(tiny100, tmp_path, format_):
    mine = {"test/test_model.py": b"mine", "train/cat/notes.txt": b"mine"}
    samples.folder(tmp_path, mine)
    for data in (
        samples.dataset(),
        Dataset(tiny100.test.images, tiny100.test.labels, tiny100.classes),
    ):
        with suppress(FileExistsError):
            cifarkit.write((data, data), tmp_path, format_, "train", overwrite=True)
        assert all((tmp_path / name).read_bytes() == b"mine" for name in mine)


@pytest.mark.parametrize(
    ("format_", "written", "renamed"),
    [
        ("parquet", "validation-00000-of-00001.parquet", "val.parquet"),
        ("parquet", "validation-00000-of-00001.parquet", "validation-0-of-1-0a1b2c3d.parquet"),
        ("folder", "validation", "val"),
    ],
)
def test_the_same_split_under_another_name_is_in_the_way(tmp_path, format_, written, renamed):
    cifarkit.write(samples.dataset(9), tmp_path, format_, "validation")
    (tmp_path / written).rename(tmp_path / renamed)
    with pytest.raises(FileExistsError, match=renamed):
        cifarkit.write(samples.dataset(4), tmp_path, format_, "validation")
    cifarkit.write(samples.dataset(4), tmp_path, format_, "validation", overwrite=True)
    assert len(cifarkit.read(tmp_path)) == 4


def test_a_new_list_of_classes_does_not_rename_another_splits(tmp_path):
    samples.folder(tmp_path, {"test/0/a.png": samples.png(samples.pixels(1)[0])})
    with pytest.raises(FileExistsError, match="holds a test split"):
        cifarkit.write(samples.dataset(), tmp_path, "folder")


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("step", ["fsync", "rename"])
def test_a_failure_at_any_step_changes_nothing(tmp_path, monkeypatch, format_, exists, step):
    path, new = tmp_path / "out", samples.dataset(4).with_labels([0, 0, 1, 1], ["x", "y"])
    if exists:
        cifarkit.write(samples.dataset(), path, format_)
    before, calls = tree(tmp_path), []

    def failing(real):
        def call(*args):
            calls.append(real)
            if len(calls) == fail_at:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*args)

        return call

    for name in ["fsync"] if step == "fsync" else ["rename", "replace"]:
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    fail_at = 0
    while fail_at := fail_at + 1:
        calls.clear()
        try:
            cifarkit.write(new, path, format_, "train", overwrite=True)
            break
        except CifarError:
            assert tree(tmp_path) == before
    assert fail_at > 1
    same(cifarkit.read(path), new)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ((samples.dataset(), "out", "csv"), "'binary', 'python', 'parquet', 'folder', 'npz'"),
        ((samples.dataset(), "out", "npz", "val"), "'train', 'validation', 'test'"),
        ((samples.dataset(), "out.npz"), "ends in .npz"),
        ((samples.dataset(), ""), "must be a path"),
        ((samples.pixels(1), "out"), "a Dataset or Splits"),
        (
            ((samples.dataset(), samples.dataset().with_labels([0] * 10, ["x"])), "out"),
            "same classes",
        ),
    ],
)
def test_wrong_arguments(args, words):
    with pytest.raises(ValueError, match=words):
        cifarkit.write(*args)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("format_", FORMATS[:-1])
def test_an_omitted_split_follows_the_origin(synthetic, format_):
    train, test = synthetic.train.select(slice(5)), synthetic.test.select(slice(3))
    for dataset in (train, test):
        cifarkit.write(dataset, "out", format_, overwrite=True)
    same(cifarkit.read("out", "train"), train)
    same(cifarkit.read("out", "test"), test)


def test_data_with_no_origin_overwrites_only_a_split_that_is_named():
    cifarkit.write((train := samples.dataset(5), samples.dataset(3)), "out")
    test = cifarkit.read("out", "test").select([1])
    with pytest.raises(ValueError, match='split="test"'):
        cifarkit.write(test, "out", overwrite=True)
    cifarkit.write(test, "out", split="test", overwrite=True)
    same(cifarkit.read("out", "train"), train)
    same(cifarkit.read("out", "test"), test)


def test_swapped_splits_are_refused(synthetic):
    with pytest.raises(ValueError, match=r"write \(train, test\)"):
        cifarkit.write(synthetic[::-1], "out")
