"""Images whose labels are in their names, in a dataset.json or in a file beside each."""

import json

import numpy as np
import pytest

import cifarkit
import other_tools
import samples
from cifarkit import FormatError
from cifarkit._core.system.files import File

IMAGES = samples.pixels(12)
FILES = [samples.png(image) for image in IMAGES]
NAMES, NUMBERS = ["frog", "truck", "cat"] * 4, [6, 9, 3] * 4


def named(pattern, names=NAMES):
    return {pattern.format(k=k, name=name): FILES[k] for k, name in enumerate(names)}


@pytest.mark.parametrize("folder", ["", "images/", "test/"])
@pytest.mark.parametrize("form", ["{k}_{name}", "{name}_{k:05}", "{name}.{k}", "img{k}-{name}"])
def test_the_class_in_the_files_name(read, caplog, tiny10, folder, form):
    samples.assert_holds(read(named(f"{folder}{form}.png")), IMAGES, NUMBERS, tiny10.classes)
    assert caplog.messages == []


def test_other_words_in_file_names_are_classes_only_by_a_list(read):
    files = named("{name}_{k}.png", ["red_fox", "c2", "red_fox"])
    with pytest.raises(FormatError, match=r"(?s)may not be classes: c2, red_fox.*classes\.txt"):
        read(files)
    dataset = read(files | {"classes.txt": b"c2\nred_fox\n"})
    samples.assert_holds(dataset, IMAGES[:3], [1, 0, 1], ["c2", "red_fox"])


@pytest.mark.parametrize(
    "form",
    ["cifar10_{k:02}_{name}", "img_{k}_label_{name}", "{name}_img{k:05}", "f3a{k:x}c_{name}"],
)
@pytest.mark.parametrize("labels", [NUMBERS, range(11, -1, -1), range(50, 62)])
def test_an_image_number_in_a_file_name_is_not_a_class(read, form, labels):
    files = named(f"train/{form}.png", labels) | named(f"test/{form}.png", labels[:5])
    for split in ("train", "test"):
        with pytest.raises(FormatError, match=r"(?s)may not be classes.*labels\.csv"):
            read(files, split)


def test_numbers_that_count_within_each_class_are_not_classes(read):
    with pytest.raises(FormatError, match="may not be classes"):
        read({f"img_{k // 3}_{k % 3}.png": file for k, file in enumerate(FILES)})


def test_a_class_may_have_a_number_in_its_name(read):
    classes = ["class_3", "class_6", "class_9"]
    files = named("{name}_{k}.png", classes) | {"classes.txt": "\n".join(classes).encode()}
    samples.assert_holds(read(files), IMAGES[:3], [0, 1, 2], classes)


def test_class_folders_go_before_file_names(read):
    files = {"dog/cat_1.png": FILES[0], "dog/ship_2.png": FILES[1]}
    assert read(files).labels.tolist() == [5, 5]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (named("sample_{k}.png"), "have no labels"),
        (named("{name}_s_{k:06}.png"), "have no labels"),
        (named("{name}_{k}.png", ["train", "test"]), "have no labels"),
        (named("{k}_{name}.png") | {"grid.png": FILES[0]}, r"grid\.png: has no class in its name"),
    ],
)
def test_names_that_tell_no_class(read, files, words):
    with pytest.raises(FormatError, match=words):
        read(files)


@pytest.mark.parametrize(
    "names",
    [
        ["000000/000000.png", "001000/001000.png", "002000/002000.png"],
        ["00000/img00000999.png", "00001/img00001000.png"],
        ["000000/000001.png", "000002/000002.png", "000002/000003.png"],
        ["train/batch_0/a.png", "train/batch_1/b.png"],
        ["fold_0/a.png", "fold_1/b.png"],
    ],
)
@pytest.mark.parametrize("others", [{}, {"dataset.json": b'{"labels": null}'}])
def test_numbered_buckets_are_not_classes(read, names, others):
    with pytest.raises(FormatError, match=f"its {len(names)} images have no labels"):
        read(dict.fromkeys(names, FILES[0]) | others)


def test_padded_class_numbers_are_still_classes(read):
    files = {"00000/00000_00001.png": FILES[0], "00002/00000_00001.png": FILES[1]}
    assert read(files).labels.tolist() == [0, 2]


def test_stylegans_zip(tmp_path):
    names = [f"{k // 1000:05}/img{k:08}.png" for k in range(994, 1006)]
    files = dict(zip(names, FILES, strict=True))
    pairs = list(zip(names, NUMBERS, strict=True))

    def read(labels):
        content = json.dumps({"labels": labels}).encode()
        return cifarkit.read(samples.zipped(tmp_path / "c.zip", files | {"dataset.json": content}))

    for labels in (pairs[::-1], dict(pairs)):
        samples.assert_holds(read(labels), IMAGES, NUMBERS)
    with pytest.raises(FormatError, match="has no row for"):
        read(pairs[1:])
    with pytest.raises(FormatError, match="entry 12 is not a file's name and one label"):
        read([*pairs[:-1], [names[-1], [0.5, 0.5]]])


def test_webdataset_with_json_labels_and_when_unpacked(read):
    members = {}
    for k, label in enumerate(NUMBERS):
        members |= {f"{k}.png": FILES[k], f"{k}.json": b'{"label": %d}' % label}
    samples.assert_holds(read({"shard-0000.tar": other_tools.tar(members)}), IMAGES, NUMBERS)
    files = named("test/{k}.png") | {f"test/{k}.cls": b"%d\n" % n for k, n in enumerate(NUMBERS)}
    samples.assert_holds(read(files, "test"), IMAGES, NUMBERS)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ({"b.png": FILES[1]}, "1 images and 0 labels"),
        ({"b.cls": b"1"}, "0 images and 1 labels"),
        ({"b.png": FILES[1], "b.cls": b""}, "does not hold one label"),
    ],
)
def test_a_webdataset_sample_that_is_not_whole(read, last, words):
    first = {"a.png": FILES[0], "a.cls": b"0"}
    with pytest.raises(FormatError, match=words):
        read({"train.tar": other_tools.tar(first | last)})
    with pytest.raises(FormatError, match=words):
        read({"train/0.tar": other_tools.tar(first), "train/1.tar": other_tools.tar(last)})


def test_kaggles_folder_after_dive_into_deep_learning(read, caplog):
    files = {"trainLabels.csv": other_tools.text([("id", "label"), *enumerate(NAMES)])}
    files |= named("train/{k}.png") | named("train_valid_test/train_valid/{name}/{k}.png")
    for k, name in enumerate(NAMES):
        files[f"train_valid_test/{'valid' if k < 3 else 'train'}/{name}/{k}.png"] = FILES[k]
    files |= dict.fromkeys(["test/0.png", "train_valid_test/test/unknown/0.png"], FILES[5])
    samples.assert_holds(read(files), IMAGES, NUMBERS)
    assert "train_valid_test: it repeats the ids" in caplog.text
    for split, indices in {
        "train": np.s_[3:],
        "validation": np.s_[:3],
        "train_valid": np.s_[:],
    }.items():
        samples.assert_holds(
            read(files, split, "train_valid_test"), IMAGES[indices], NUMBERS[indices]
        )


def test_a_join_on_repeated_file_names_does_not_compare_every_pair(read, monkeypatch):
    paths = [f"train/c{k}/images/0.png" for k in range(300)]
    files = dict.fromkeys(paths, FILES[0])
    files["labels.csv"] = other_tools.text(
        [("path", "label"), *zip(paths, range(300), strict=True)]
    )
    looks, folder = [], File.folder
    monkeypatch.setattr(File, "folder", property(lambda f: looks.append(f) or folder.fget(f)))
    assert read(files).labels.tolist() == list(range(300))
    assert len(looks) < 30 * len(paths)
