"""Images in class folders, or with a label table."""

import os
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, ImageFile

import cifarkit
import samples
from cifarkit import FormatError
from cifarkit._reading.formats.parsing import images
from systems import symlink

IMAGES = samples.pixels(12)
FILES = [samples.png(image) for image in IMAGES]
NAMES = ["frog", "truck", "cat"] * 4
NUMBERS = [6, 9, 3] * 4
ROWS = [f"{k + 1},{name}" for k, name in enumerate(NAMES)]


def lines(*rows):
    return "".join(f"{row}\n" for row in rows).encode()


def flat(folder="train/"):
    return {f"{folder}{k + 1}.png": file for k, file in enumerate(FILES)}


def by_class(*names, top=""):
    return {f"{top}{name}/{k}.png": FILES[k] for k, name in enumerate(names)}


def kaggle(*rows):
    submission = lines("id,label", *(f"{k + 1},cat" for k in range(12)))
    tables = {"trainLabels.csv": lines("id,label", *rows), "sampleSubmission.csv": submission}
    return flat() | flat("test/") | tables


@pytest.mark.parametrize(
    ("names", "numbers", "count"),
    [
        (["Truck", "cat", "airplane"], [9, 3, 0], 10),
        (["train", "Maple tree", "apple"], [90, 47, 0], 100),
        (["trees", "large man-made outdoor things"], [17, 9], 20),
        (["fox", "cat", "dog"], [2, 0, 1], 3),
        (["10", "2", "0"], [10, 2, 0], 11),
        (["ship"], [8], 10),
        (["caf%E9", "caf%E8"], [1, 0], 2),
    ],
)
@pytest.mark.parametrize("top", ["", "test/", "a/train/train/"])
def test_class_folders_get_their_numbers(read, top, names, numbers, count):
    dataset = read(by_class(*names, top=top))
    samples.assert_holds(dataset, IMAGES[: len(names)], numbers)
    assert len(dataset.classes) == count


def test_a_split_that_lacks_a_class_is_numbered_like_the_others(read):
    files = by_class("cat", "dog", "fox", top="train/") | by_class("dog", top="val/")
    samples.assert_holds(read(files, "validation"), IMAGES[:1], [1], ["cat", "dog", "fox"])


def test_a_class_list_gives_the_order_also_from_one_folder_up(read):
    files = by_class("ant", "bee", top="train/") | {"classes.txt": b"bee\nwasp\nAnt\n"}
    for at in ("", "train"):
        samples.assert_holds(read(files, at=at), IMAGES[:2], [2, 0], ["bee", "wasp", "Ant"])
    with pytest.raises(FormatError, match="'ant' is not in the list"):
        read(files | {"classes.txt": b"wasp\nbee\n"})


def test_superclass_folders(read):
    dataset = read(by_class("trees/oak_tree", "vehicles_1/train", top="train/"))
    assert (dataset.labels.tolist(), dataset.coarse().labels.tolist()) == ([52, 90], [17, 18])


def test_the_order_is_by_class_and_then_by_name_as_people_count(read):
    files = {"b/x1.png": FILES[2], "a/x10.png": FILES[1], "a/x9": FILES[0], "a/notes.txt": b"mine"}
    samples.assert_holds(read(files), IMAGES[:3], [0, 0, 1])


@pytest.mark.parametrize(
    ("kind", "options", "lossy"),
    [
        *((kind, {}, False) for kind in ("BMP", "TIFF", "PPM")),
        ("WEBP", {"lossless": True}, False),
        *((kind, {}, True) for kind in ("WEBP", "JPEG", "GIF")),
    ],
)
def test_an_images_type_is_told_by_its_content(read, kind, options, lossy):
    dataset = read({"cat/a.png": samples.png(IMAGES[0], kind, **options)})
    assert np.array_equal(dataset.images, IMAGES[:1]) != lossy
    assert cifarkit.verify(dataset).cause == (f"lossy files ({kind})" if lossy else None)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("dog/big.jpg", samples.png(Image.new("RGB", (224, 224))), "is 224 x 224 pixels"),
        ("dog/empty.png", b"", "is empty"),
        ("dog/cut.png", FILES[0][:900], "is damaged"),
        ("dog/a.heic", b"\0\0\0\x18ftypheic", "is not an image of a known type"),
        ("dog/more/a.png", FILES[0], "lies deeper"),
        ("bird.zip", b"PK\x05\x06" + bytes(18), "is still packed"),
        ("dog/a.tga", b"\0\0\2" + bytes(15), "is not an image of a known type"),
        ("loose.png", FILES[0], "is not in a class folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_image_is_skipped(read, name, content, words):
    with pytest.raises(FormatError, match=f"{name.replace('/', '.')}: {words}"):
        read(by_class("cat", "dog", top="train/") | {f"train/{name}": content}, "train")


@pytest.mark.parametrize(
    ("split", "at"), [(None, ""), ("train", ""), (None, "train"), (None, "trainLabels.csv")]
)
def test_kaggle_is_joined_on_id(read, tiny10, split, at):
    dataset = read(kaggle(*sorted(ROWS, reverse=True)), split, at)
    samples.assert_holds(dataset, IMAGES, NUMBERS, tiny10.classes)


@pytest.mark.parametrize(("split", "at"), [("test", ""), (None, "test")])
def test_kaggles_test_folder_is_refused(read, split, at):
    with pytest.raises(FormatError, match=r"Kaggle's test folder .* not the CIFAR test set"):
        read(kaggle(*ROWS), split, at)


def test_kaggle_alone_is_not_all_of_cifar(tiny10, tmp_path, refused):
    files = {f"train/{k + 1}.png": samples.png(x) for k, x in enumerate(tiny10.train.images)}
    rows = [f"{k + 1},{tiny10.classes[label]}" for k, label in enumerate(tiny10.train.labels)]
    samples.folder(tmp_path, kaggle(*rows) | files)
    assert cifarkit.verify(cifarkit.read(tmp_path)).verdict == "official"
    refused(FormatError, "the test split is missing", "Kaggle's test folder", source=tmp_path)


@pytest.mark.parametrize(
    ("folder", "table", "ids"),
    [
        ("", "labels.csv", "{}"),
        ("images/", "labels.csv", "{}.png"),
        ("images/", "metadata.csv", "./images/{}.png"),
        ("a/images/", "a/labels.txt", "images\\{}.PNG"),
        ("train/", "train/metadata.csv", "{:05}"),
        ("train/train/", "train.csv", "{}.0"),
        ("train_imgs/", "train.csv", "{}"),
        ("trees/train/", "trees/train.csv", "{}"),
    ],
)
def test_where_a_table_can_be_and_how_it_names_images(read, folder, table, ids):
    rows = [f"{label},{ids.format(k + 1)}" for k, label in enumerate(NUMBERS)]
    samples.assert_holds(
        read(flat(folder) | {table: lines("label,file_name", *rows)}), IMAGES, NUMBERS
    )


def test_a_zip_for_each_split_beside_its_table(tmp_path):
    samples.zipped(tmp_path / "train.zip", flat(), top="")
    (tmp_path / "trainLabels.csv").write_bytes(lines("id,label", *ROWS))
    for path in (tmp_path, tmp_path / "train.zip"):
        samples.assert_holds(cifarkit.read(path), IMAGES, NUMBERS)


def test_one_table_for_several_splits(read):
    rows = [f"{split}/{row}" for split in ("train", "test") for row in ROWS]
    files = flat() | flat("test/")
    assert (
        read(files | {"labels.csv": lines("path,label", *rows)}, "test").labels.tolist() == NUMBERS
    )
    with pytest.raises(FormatError, match="fits both"):
        read(files | {"labels.csv": lines("id,label", *ROWS)}, "test")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (ROWS[:-1], r"has no row for .*12\.png"),
        ([*ROWS, "13,cat"], "line 14 has the id '13', but no image has that id"),
        ([*ROWS, "2,cat"], "line 14 has the id '2', as line 3 has"),
        ([*ROWS[:-1], "12,"], "line 13 has no label"),
        ([*ROWS[:-1], "12,cat,dog"], "line 13 has more cells"),
    ],
)
def test_a_table_that_does_not_fit(read, rows, words):
    with pytest.raises(FormatError, match=words):
        read(kaggle(*rows), "train")


def test_a_table_and_class_folders_have_to_agree(read):
    files = by_class("cat", "dog", "dog")
    assert read(files | {"labels.csv": lines("id,label", "0,Cat", "1,dog", "2,dog")}).labels[0] == 3
    assert read(files | {"predictions.csv": lines("id,label", "0,ship")}).labels[0] == 3
    for rows in (["0,dog", "1,cat", "2,cat"], ["0,cat", "1,dog", "2,cat"]):
        files["labels.csv"] = lines("id,label", *rows)
        with pytest.raises(FormatError, match="disagrees with the folders"):
            read(files)
    assert read(files, at="labels.csv").labels.tolist() == [3, 5, 3]


def test_a_table_counts_whatever_its_name_and_whatever_lies_around(read):
    shards = {f"train/batch_{k % 2}/{k + 1}.png": file for k, file in enumerate(FILES)}
    others = flat("unlabeled/") | {"figures/loss.png": samples.png(Image.new("RGB", (64, 48)))}
    files = shards | others | {"train.csv": lines("id,label", *ROWS)}
    samples.assert_holds(read(files, "train"), IMAGES, NUMBERS)


def test_a_files_name_counts_for_more_than_an_id(read):
    rows = [f"{12 - k},{k + 1}.png,{name}" for k, name in enumerate(NAMES)]
    files = flat("images/") | {"a.csv": lines("id,filename,label", *rows)}
    samples.assert_holds(read(files | {"classes.txt": b"cat\nfrog\ntruck"}), IMAGES, [1, 2, 0] * 4)


@pytest.mark.parametrize(
    "tables",
    [
        {"train.csv": lines("id,label", *ROWS[:8]), "test.csv": lines("id,label", *ROWS[8:])},
        {
            "a.csv": lines(
                "id,label,split",
                *(f"{r},{'test' if k > 7 else 'Train'}" for k, r in enumerate(ROWS)),
            )
        },
    ],
)
def test_one_folder_for_the_images_of_several_splits(read, tables):
    samples.assert_holds(read(flat("images/") | tables, "train"), IMAGES[:8], NUMBERS[:8])
    samples.assert_holds(read(flat("images/") | tables, "test"), IMAGES[8:], NUMBERS[8:])


def test_the_test_labels_never_fit_the_training_images(read):
    with pytest.raises(FormatError, match="have no labels"):
        read(flat() | {"test_labels.csv": lines("id,label", *ROWS)})


def test_a_word_among_numeric_labels_is_refused(read):
    with pytest.raises(FormatError, match="'NA' among numbers"):
        read(kaggle(*(f"{k + 1},{label}" for k, label in enumerate([*NUMBERS[1:], "NA"]))))


def test_an_unlabelled_folder_is_not_a_class_of_the_other_split(read):
    files = by_class("ant", "owl", top="train/") | by_class("images", top="test/")
    assert read(files).classes == ("ant", "owl")
    with pytest.raises(FormatError, match="have no labels"):
        read(files, "test")


@pytest.mark.parametrize("other", ["train (1)", "train.bak", "training"])
def test_a_second_folder_for_a_split_adds_no_images(read, other):
    files = by_class("ant", "owl", top="train/") | by_class("owl", "ant", "owl", top=f"{other}/")
    assert (len(read(files, "train")), len(read(files, other))) == (2, 3)


def test_a_folder_for_each_set_is_ambiguous(read):
    files = by_class("cat", "dog", top="cifar10_train/") | by_class("bee", top="cifar100_train/")
    with pytest.raises(FormatError, match="both CIFAR-10 and CIFAR-100"):
        read(files, "train")


def test_a_class_folder_that_is_a_link_to_nowhere(tmp_path):
    symlink(samples.folder(tmp_path, by_class("cat", "dog")) / "bird", "gone")
    with pytest.raises(cifarkit.NotFoundError, match="bird: cannot be read"):
        cifarkit.read(tmp_path)


def test_splits_that_are_still_packed(tiny10, tmp_path):
    for split in ("train", "test"):
        files = {n: c for n, c in tiny10.files("folder").items() if n.startswith(split)}
        samples.zipped(tmp_path / f"cifar10_{split}.zip", files, top="")
    tiny10.assert_is(cifarkit.load("cifar10", source=tmp_path))
    samples.folder(tmp_path, files)
    assert [len(cifarkit.read(tmp_path, split)) for split in ("train", "test")] == [50, 10]


@pytest.mark.parametrize(
    "rows",
    [
        [f"{row},a note" for row in ROWS],
        ["id,fold", *ROWS],
        [f"{k + 1}.png,0.{k + 1}" for k in range(12)],
        [f"{name},{k + 1}.png" for k, name in enumerate(NAMES)],
    ],
    ids=["three columns", "another header", "scores", "ids last"],
)
def test_one_folder_of_images_is_not_a_class(read, rows):
    with pytest.raises(FormatError, match=r"12 images have no labels\. labels\.csv has no header"):
        read(flat("images/") | {"labels.csv": lines(*rows)})


@pytest.mark.parametrize("at", ["", "train", "train_labels.txt"])
@pytest.mark.parametrize("form", ["{},{}", "{}.png;{};;", "train/{}.png {}", "{}.png\t{}"])
@pytest.mark.parametrize("labels", [NAMES, NUMBERS])
def test_a_table_with_no_header(read, caplog, at, form, labels):
    rows = [form.format(k + 1, label) for k, label in enumerate(labels)][::-1]
    files = flat() | flat("test/") | {"train_labels.txt": lines("Mine", "", *rows)}
    samples.assert_holds(read(files, at=at), IMAGES, NUMBERS)
    assert "train_labels" not in caplog.text


@pytest.mark.parametrize(
    ("rows", "words"), [(ROWS[:-1], "has no row for"), ([*ROWS, "13,cat"], "but no image has")]
)
def test_a_table_with_no_header_names_exactly_the_images(read, rows, words):
    with pytest.raises(FormatError, match=words):
        read(flat("images/") | {"train.csv": lines(*rows)})


def test_a_table_with_no_header_replaces_no_other_labels(read):
    folds = {"folds.csv": lines(*(f"{k}.png,{k % 2}" for k in range(1, 13)))}
    assert read(kaggle(*ROWS) | folds).labels.tolist() == NUMBERS
    files = {f"{name}/{k + 1}.png": FILES[k] for k, name in enumerate(NAMES)} | folds
    assert read(files).labels.tolist() == NUMBERS
    assert read(files, at="folds.csv").labels.tolist() == [1, 0] * 6


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP"])
def test_a_truncated_image_is_refused_even_if_the_process_has_told_pillow_not_to(
    read, monkeypatch, kind
):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    file = samples.png(IMAGES[0], kind)
    with pytest.raises(FormatError, match="is damaged"):
        read({f"train/cat/1.{kind}": file[:-300], f"train/dog/2.{kind}": file})
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_sixteen_bit_colour_is_refused(read):
    def chunk(body):
        return (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)

    header = b"IHDR" + (32).to_bytes(4) * 2 + bytes([16, 2, 0, 0, 0])
    pixels = b"IDAT" + zlib.compress((b"\0" + b"\0\xff" * 96) * 32)
    file = FILES[0][:8] + b"".join(map(chunk, [header, pixels, b"IEND"]))
    with pytest.raises(FormatError, match="8 bits for each channel"):
        read({"train/cat/1.png": file, "train/dog/2.png": FILES[0]})


def test_jpeg_inside_tiff_counts_as_lossy(read):
    file = samples.png(IMAGES[0], "TIFF", compression="jpeg")
    assert read({"train/cat/1.tif": file, "train/dog/2.tif": file})._storage.stored.lossy == "JPEG"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP"])
def test_random_damage_is_refused_alike_whatever_pillow_has_been_told(monkeypatch, kind):
    def decoded(content, is_lenient):
        monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", is_lenient)
        with suppress(images.UndecodableError):
            return images.decode([content], 1, "file")[0].tobytes()
        return bytes(3072)

    file, rng = samples.png(IMAGES[0], kind), np.random.default_rng(0)
    assert decoded(file, True) == decoded(file, False) != bytes(3072)
    for at in rng.integers(1, len(file), int(os.environ.get("CIFARKIT_TEST_ROUNDS", "40"))):
        for content in (file[:at], file[:at] + bytes([file[at] ^ 255]) + file[at + 1 :]):
            assert decoded(content, True) in (decoded(content, False), decoded(file, False)), at


def test_other_threads_keep_pillows_setting_during_a_read(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    files = (FILES[0] for _ in range(3) if ImageFile.LOAD_TRUNCATED_IMAGES)
    assert np.array_equal(images.decode(files, 3, "files")[0], IMAGES[[0, 0, 0]])
