import tarfile

import pytest

import cifarkit
import samples
from cifarkit import FormatError, NotFoundError


@pytest.mark.parametrize("top", ["", "./", "a/b/"])
@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_content_decides_whatever_the_name_and_top_folder(tiny10, tmp_path, top, mode):
    files = tiny10.files("binary") | {"._test_batch.bin": b"resource fork"}
    source = samples.archive(tmp_path / "cifar-100-python.tar.gz", files, top, mode)
    tiny10.assert_is(cifarkit.load("cifar10", source=source))


def test_a_part_of_a_copy_ahead_of_a_whole_one(tiny10, tmp_path):
    files = tiny10.files("binary") | {"sample/test_batch.bin": tiny10.test[:2].binary()}
    tiny10.assert_is(cifarkit.load("cifar10", source=samples.archive(tmp_path / "a", files)))


def test_both_sets_in_one_archive(tiny10, tiny100, tmp_path):
    files = {f"{s.name}/{n}": c for s in (tiny10, tiny100) for n, c in s.files("parquet").items()}
    source = samples.archive(tmp_path / "both.tgz", files)
    for sample in (tiny10, tiny100):
        sample.assert_is(cifarkit.load(sample.name, source=source))


@pytest.mark.parametrize("edition", samples.EDITIONS)
def test_damage_is_blamed_on_the_archive(tiny10, tmp_path, refused, edition):
    source = samples.archive(tmp_path / "a.tar.gz", tiny10.files(edition))
    content = source.read_bytes()
    source.write_bytes(content[: len(content) // 2])
    refused(FormatError, f"{source}: the archive is cut short", source=source)
    source.write_bytes(samples.flipped(content, -6))
    refused(FormatError, f"{source}: the archive is damaged", source=source)


@pytest.mark.parametrize(("content", "words"), [(b"", "empty"), (b"<!DOCTYPE html>", "DOCTYPE")])
def test_not_an_archive(tiny10, tmp_path, refused, content, words):
    source = samples.folder(tmp_path, {"a.tar.gz": content}) / "a.tar.gz"
    refused(FormatError, source, "is not a .tar.gz", words, source=source)


def test_links_are_not_followed(tiny10, tmp_path, refused):
    loose = samples.folder(tmp_path / "loose", tiny10.files("binary"))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for file in loose.iterdir():
            link = tarfile.TarInfo(file.name)
            link.type, link.linkname = tarfile.SYMTYPE, str(file)
            tar.addfile(link)
    refused(NotFoundError, "holds no CIFAR files", source=tmp_path / "a.tar")
