import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import FormatError, IntegrityError


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("edition", samples.EDITIONS)
@pytest.mark.parametrize("sample", ["tiny10", "tiny100"])
def test_images_in_any_order_and_any_files_are_put_back(request, tmp_path, sample, edition, cached):
    sample = request.getfixturevalue(sample)
    suffix = {"binary": ".bin", "python": ".pkl", "parquet": ".parquet"}[edition]
    rng = np.random.default_rng(0)
    for trial, names in enumerate(
        (["train", "test"], ["train", "val", "test"], ["part-0", "part-1", "part-2"], ["a", "b"])
    ):
        cuts = np.sort(rng.choice(range(1, 60), len(names) - 1, replace=False))
        parts = zip(names, np.split(rng.permutation(60), cuts), strict=True)
        files = {
            name + suffix: getattr(sample.everything[indices], edition)() for name, indices in parts
        }
        source = samples.folder(tmp_path / str(trial), files)
        sample.assert_is(cifarkit.load(sample.name, source=source, cache=cached and source / "c"))


def test_class_folders_are_read_again_only_after_a_change(tiny100, tmp_path, refused, monkeypatch):
    samples.folder(tmp_path, tiny100.files("folder"))
    tiny100.assert_is(cifarkit.load("cifar100", source=tmp_path, cache="c"))
    with monkeypatch.context() as patch:
        patch.delattr("cifarkit._fetching.load.find")
        cifarkit.load("cifar100", source=tmp_path, cache="c")
    next(tmp_path.glob("test/*/*")).write_bytes(samples.png(samples.pixels(1)[0]))
    with pytest.raises(IntegrityError, match="1 altered"):
        cifarkit.load("cifar100", source=tmp_path, cache="c")


@pytest.mark.parametrize("shift", [0, 1])
def test_labels_are_stored_as_they_were_proven(tiny10, tmp_path, refused, shift):
    """Beside one name that is not official, the others still decide."""
    arrays = {"x": tiny10.everything.images, "y": tiny10.everything.labels + shift}
    samples.folder(tmp_path, {"a.npz": samples.npz(**arrays, classes=["none", *tiny10.classes])})
    if shift:
        tiny10.assert_is(cifarkit.load("cifar10", source=tmp_path, cache=False))
    else:
        refused(IntegrityError, "relabelled", source=tmp_path)


def test_a_lossy_copy_is_refused_with_its_report(tiny10, tmp_path, refused):
    samples.folder(tmp_path, tiny10.files("folder", "JPEG"))
    refused(IntegrityError, "10 altered", "lossy files (JPEG)", "cifarkit.read()", source=tmp_path)


def test_superclasses_alone_are_not_the_official_data(tiny100, tmp_path, refused):
    samples.folder(tmp_path / "a", tiny100.files("binary"))
    coarse = [d.coarse() for d in cifarkit.load("cifar100", source=tmp_path, cache=False)]
    cifarkit.write(tuple(coarse), tmp_path / "b")
    refused(IntegrityError, "relabelled", name="cifar100", source=tmp_path / "b")


@pytest.mark.parametrize("content", [b"", b"\x80\2}cut", b"one\ntwo\n"])
def test_a_damaged_class_list_does_not_spoil_intact_data(tiny10, tmp_path, content):
    samples.folder(tmp_path, tiny10.files("python") | {"batches.meta": content})
    tiny10.assert_is(cifarkit.load("cifar10", source=tmp_path))


@pytest.mark.parametrize(("at", "what"), [(3073 * 4, "relabelled"), (3073 * 4 + 1, "altered")])
def test_a_flipped_byte_is_traced_to_its_file(tiny10, tmp_path, refused, at, what):
    files = tiny10.files("binary")
    # Two batches under each other's names must not mislead it.
    first, last = "data_batch_1.bin", "data_batch_5.bin"
    files[first], files[last] = files[last], files[first]
    for name, content in files.items():
        samples.folder(tmp_path, files | {name: samples.flipped(content, at)})
        error = refused(IntegrityError, source=tmp_path)
        assert error.problem.startswith(f"{tmp_path / name}: modified")
        assert f"1 {what}" in error.problem


@pytest.mark.parametrize("edition", samples.EDITIONS)
@pytest.mark.parametrize(
    ("column", "value", "kind", "words"),
    [
        ("labels", 100, FormatError, "image 7 has the label 100"),
        ("coarse", 20, FormatError, "image 7 has the coarse label 20"),
        ("images", 0, IntegrityError, "1 altered (index 7)"),
    ],
)
def test_a_wrong_sample_is_traced_to_its_file(
    tiny100, tmp_path, refused, edition, column, value, kind, words
):
    getattr(tiny100.test, column)[7] = value
    samples.folder(tmp_path, tiny100.files(edition))
    refused(kind, tmp_path / "test", words, name="cifar100", source=tmp_path)


@pytest.mark.parametrize("offset", [256, -256])
def test_a_label_that_is_right_only_modulo_256_is_refused(tiny10, tmp_path, refused, offset):
    tiny10.test.labels[0] += offset
    samples.folder(tmp_path, tiny10.files("python"))
    refused(FormatError, "image 0 has the label", "outside 0 to", source=tmp_path)


def test_coarse_labels_are_checked(tiny100, tmp_path, refused):
    tiny100.train.coarse[3] ^= 1
    samples.folder(tmp_path, tiny100.files("binary"))
    refused(
        IntegrityError,
        "train.bin: modified",
        "1 relabelled (index 3)",
        name="cifar100",
        source=tmp_path,
    )


@pytest.mark.parametrize("count", [9, 0])
def test_a_file_truncated_between_records_is_not_read_as_a_shorter_dataset(
    tiny10, tmp_path, refused, count
):
    files = tiny10.files("binary")
    files["data_batch_3.bin"] = files["data_batch_3.bin"][: count * 3073]
    samples.folder(tmp_path, files)
    refused(
        IntegrityError,
        f"data_batch_3.bin: holds {count} images",
        "1 missing" if count else "",
        source=tmp_path,
    )


def test_a_duplicated_batch_file_is_refused(tiny10, tmp_path, refused):
    files = tiny10.files("binary")
    samples.folder(tmp_path, files | {"data_batch_2.bin": files["data_batch_1.bin"]})
    refused(IntegrityError, "data_batch_2.bin", "10 missing", "10 duplicated", source=tmp_path)
