import os
import pickle

import numpy as np
import pytest

import cifarkit
import samples
from cifarkit import CifarError, IntegrityError, NotFoundError


@pytest.mark.parametrize("edition", samples.ALL_EDITIONS)
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("sample", ["tiny10", "tiny100"])
@pytest.mark.parametrize("progress", [False, True])
def test_every_edition_gives_the_same_data(request, tmp_path, sample, packed, edition, progress):
    sample = request.getfixturevalue(sample)
    write = samples.archive if packed else samples.folder
    source = write(tmp_path / "copy", sample.files(edition))
    before = set(tmp_path.rglob("*"))
    sample.assert_is(cifarkit.load(sample.name, source=source, progress=progress))
    sample.assert_is(cifarkit.load(sample.name))
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("edition", samples.EDITIONS)
@pytest.mark.parametrize("packed", [False, True])
def test_the_other_set_is_named(tiny10, tiny100, tmp_path, refused, edition, packed):
    write = samples.archive if packed else samples.folder
    hundred = write(tmp_path / "a", tiny100.files(edition))
    refused(IntegrityError, hundred, "CIFAR-100, not CIFAR-10.", "'cifar100'", source=hundred)
    ten = write(tmp_path / "b", tiny10.files(edition))
    refused(IntegrityError, ten, "CIFAR-10, not CIFAR-100.", name="cifar100", source=ten)


@pytest.mark.parametrize("edition", samples.ALL_EDITIONS)
def test_both_sets_side_by_side(tiny10, tiny100, tmp_path, caplog, edition):
    for sample in (tiny10, tiny100):
        samples.folder(tmp_path / sample.name, sample.files(edition))
    for sample in (tiny10, tiny100):
        sample.assert_is(cifarkit.load(sample.name, source=tmp_path))
    assert not caplog.records


@pytest.mark.parametrize("edition", samples.EDITIONS)
@pytest.mark.parametrize("packed", [False, True])
def test_any_missing_file_is_named(tiny10, tmp_path, refused, edition, packed):
    files = tiny10.files(edition)
    write = samples.archive if packed else samples.folder
    for k, gone in enumerate(files):
        source = write(tmp_path / str(k), {n: c for n, c in files.items() if n != gone})
        refused(NotFoundError, source, gone.split("-")[0], "is missing", source=source)


@pytest.mark.parametrize("edition", samples.ALL_EDITIONS)
@pytest.mark.parametrize("container", [None, "w", "w:gz", "zip"])
def test_random_damage_gives_the_right_data_or_our_error(tiny10, tmp_path, edition, container):
    rng = np.random.default_rng(0)
    if container == "zip":
        victims = [samples.zipped(tmp_path / "a", tiny10.files(edition))]
    elif container:
        victims = [samples.archive(tmp_path / "a", tiny10.files(edition), mode=container)]
    else:
        victims = sorted(samples.folder(tmp_path / "a", tiny10.files(edition)).rglob("*"))
        victims = [path for path in victims if path.is_file()]
    problems = []
    for _ in range(int(os.environ.get("CIFARKIT_TEST_ROUNDS", "60"))):
        victim = rng.choice(victims)
        sound = victim.read_bytes()
        # Headers and footers are where the parsers work, so they get most of the damage.
        at = rng.choice([rng.integers(len(sound)), rng.integers(700), -1 - rng.integers(700)])
        junk = rng.bytes(rng.integers(1, 5))
        cut, inserted = sound[:at], sound[:at] + junk + sound[at:]
        victim.write_bytes([cut, inserted, cut + junk + sound[at:][len(junk) :]][rng.integers(3)])
        try:
            tiny10.assert_is(cifarkit.load("cifar10", source=tmp_path / "a", cache=False))
        except CifarError as error:
            problems.append(error.problem)
        victim.write_bytes(sound)
    assert len(problems) > 20
    assert all(str(tmp_path / "a") in problem for problem in problems)


def test_a_damaged_copy_is_skipped_with_a_warning(tiny10, tmp_path, caplog):
    files = tiny10.files("binary")
    samples.folder(tmp_path / "loose", files | {"test_batch.bin": b"cut"})
    samples.archive(tmp_path / "loose/cifar-10-binary.tar.gz", files)
    tiny10.assert_is(cifarkit.load("cifar10", source=tmp_path))
    assert "cifarkit skipped" in caplog.text
    assert "test_batch.bin" in caplog.text


def test_a_path_is_verified_even_when_the_cache_is_warm(tiny10, tmp_path):
    files = tiny10.files("binary")
    cifarkit.load("cifar10", source=samples.folder(tmp_path / "good", files))
    files["test_batch.bin"] = samples.flipped(files["test_batch.bin"], 9)
    with pytest.raises(IntegrityError):
        cifarkit.load("cifar10", source=samples.folder(tmp_path / "good-not", files))
    tiny10.assert_is(cifarkit.load("cifar10"))


def test_a_path_through_a_damaged_folder_does_not_vouch_for_it(tiny10, tmp_path):
    samples.folder(tmp_path / "good", tiny10.files("binary"))
    bad = samples.folder(tmp_path / "bad", tiny10.files("binary") | {"test_batch.bin": b""})
    cifarkit.load("cifar10", source=bad / "../good")
    with pytest.raises(IntegrityError):
        cifarkit.load("cifar10", source=bad)


def test_the_same_unchanged_files_are_not_read_again(tiny10, tmp_path, monkeypatch):
    for edition in ("binary", "python"):
        source = samples.folder(tmp_path / edition, tiny10.files(edition))
        cifarkit.load("cifar10", source=source)
        with monkeypatch.context() as patch:
            patch.delattr("cifarkit._fetching.load.find")
            tiny10.assert_is(cifarkit.load("cifar10", source=source))


def test_an_edit_that_keeps_size_and_time_is_seen(tiny10, tmp_path):
    batch = samples.folder(tmp_path, tiny10.files("binary")) / "data_batch_2.bin"
    cifarkit.load("cifar10", source=tmp_path)
    before = batch.stat()
    batch.write_bytes(samples.flipped(batch.read_bytes(), 9))
    while batch.stat().st_ctime_ns == before.st_ctime_ns:  # The clock can be coarse.
        batch.touch()
    os.utime(batch, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(IntegrityError, match="data_batch_2"):
        cifarkit.load("cifar10", source=tmp_path)


def test_the_synthetic_set_is_never_substituted_for_cifar(refused):
    cifarkit.load("synthetic", cache=False)
    refused(NotFoundError, "No source provided CIFAR-10", "cifarkit download cifar10 --source")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "CIFAR-10"}, "'cifar10', 'cifar100', 'synthetic'"),
        ({"name": ["cifar10"]}, "'cifar10', 'cifar100', 'synthetic'"),
        ({"name": "cifar10", "cache": None}, "True, False or a folder"),
        ({"name": "cifar10", "cache": ""}, "True, False or a folder"),
        ({"name": "cifar10", "source": ""}, "a path or a URL"),
        ({"name": "cifar10", "source": 5}, "a path or a URL"),
        ({"name": "cifar10", "source": "s3://bucket/x"}, "http or https"),
        ({"name": "cifar10", "source": "http:///x"}, "with a host"),
    ],
)
def test_wrong_arguments_list_the_right_ones(options, words):
    with pytest.raises(ValueError, match=words):
        cifarkit.load(**options)


def test_errors_cross_process_boundaries(refused):
    error = refused(NotFoundError, source="nowhere")
    again = pickle.loads(pickle.dumps(error))
    assert (type(again), str(again)) == (NotFoundError, str(error))
