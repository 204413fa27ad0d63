import tarfile
import zipfile
from pathlib import Path

import pytest

import cifarkit
import samples
from cifarkit import FormatError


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
    refused(FormatError, f"{source}: is not a valid archive: it is cut short", source=source)
    source.write_bytes(samples.flipped(content, -6))
    refused(FormatError, f"{source}: is not a valid archive", source=source)


@pytest.mark.parametrize("at", [0, 100, -100])
def test_a_plain_tar_that_breaks_at_a_header_is_not_read_as_a_smaller_dataset(tiny10, tmp_path, at):
    source = samples.archive(tmp_path / "a", tiny10.files("folder"), mode="w")
    with tarfile.open(source) as tar:
        header = tar.getmembers()[30].offset
    content = source.read_bytes()
    source.write_bytes(samples.flipped(content, header + at) if at > 0 else content[: header + at])
    with pytest.raises(FormatError, match="is not a valid archive"):
        cifarkit.read(source, "train")


def test_an_archive_inside_an_archive(tiny10, tmp_path):
    inner = samples.archive(tmp_path / "inner", tiny10.files("python")).read_bytes()
    source = samples.zipped(tmp_path / "archive.zip", {"cifar-10-python.tar.gz": inner}, top="")
    tiny10.assert_is(cifarkit.load("cifar10", source=source))


@pytest.mark.parametrize("top", ["../../", "{}/", ".keras/"])
@pytest.mark.parametrize("pack", [samples.archive, samples.zipped])
def test_no_member_is_written_wherever_it_points(tiny10, tmp_path, top, pack):
    (tmp_path / "a/b").mkdir(parents=True)
    source = pack(tmp_path / "a/b/c", tiny10.files("binary"), top.format(tmp_path))
    before = samples.snapshot(tmp_path), samples.snapshot(Path.cwd())
    assert len(cifarkit.read(source, "train")) == 50
    assert (samples.snapshot(tmp_path), samples.snapshot(Path.cwd())) == before


def test_links_are_not_followed(tiny10, tmp_path, refused):
    loose = samples.folder(tmp_path / "loose", tiny10.files("binary"))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for file in loose.iterdir():
            link = tarfile.TarInfo(file.name)
            link.type, link.linkname = tarfile.SYMTYPE, str(file)
            tar.addfile(link)
    refused(FormatError, "is a link", source=tmp_path / "a.tar")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as out:
        link = zipfile.ZipInfo("test_batch.bin")
        link.external_attr = 0o120777 << 16
        out.writestr(link, str(loose / "test_batch.bin"))
    refused(FormatError, "is a link", source=tmp_path / "a.zip")
