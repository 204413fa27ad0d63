"""On generated files. tests/test_real_companions.py has the real ones."""

import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import cifarkit
import companion_samples
import samples
from cifarkit import DownloadError, FormatError, IntegrityError, NotFoundError, companions
from cifarkit._cli.main import main
from cifarkit._core.known_sets.companions import COMPANIONS
from cifarkit._fetching.download import retries
from hosts import Answer
from systems import needs_flock

TAR = "CIFAR-10-C.tar"


@pytest.fixture(autouse=True)
def generated(tiny10, tiny100, monkeypatch):
    return companion_samples.substitute(monkeypatch)


@pytest.fixture
def files(generated):
    return generated[0]


@pytest.fixture
def mirror(server, files, monkeypatch):
    samples.folder(server.root, files)
    monkeypatch.setenv("CIFARKIT_SOURCES", server.url)
    return server


@pytest.fixture
def ten(tiny10, tmp_path):
    source = samples.folder(tmp_path / "ten", tiny10.files("binary"))
    return cifarkit.load("cifar10", source=source, cache=False)


def fog(**where):
    return companions.corrupted("cifar10", "fog", 2, **where)


def stored(cache):
    return sorted(path.relative_to(cache).as_posix() for path in cache.rglob("*") if path.is_file())


def test_the_corruptions_are_the_tars_members():
    assert (len(companions.CORRUPTIONS), len(companions.EXTRA_CORRUPTIONS)) == (15, 4)
    names = {*companions.CORRUPTIONS, *companions.EXTRA_CORRUPTIONS, "labels"}
    for name in ("cifar10-c", "cifar100-c"):
        assert {f"{each}.npy" for each in names} == set(COMPANIONS[name].members)


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_each_severity_is_its_own_images_after_one_download(mirror, generated, cache, name):
    arrays = generated[1][name]
    for corruption in ("fog", "saturate"):
        for severity in range(1, 6):
            got = companions.corrupted(name, corruption, severity=severity)
            indices = np.s_[10 * severity - 10 : 10 * severity]
            assert np.array_equal(
                got.arrays("NHWC", "uint8")[0], arrays[f"{corruption}.npy"][indices]
            )
            assert np.array_equal(got.labels, arrays["labels.npy"][indices])
            assert got.ids.tolist() == list(range(10))
    assert got.origin == f"{name}-c/saturate-5"
    assert len(mirror.asked) == 1
    assert stored(cache) == [f"{name}-c.cifarkit/CIFAR-{name[5:]}-C.tar"]


@pytest.mark.parametrize("version", ["v6", "v4"])
def test_cifar10_1_has_cifar10s_classes_and_statistics(mirror, generated, ten, version):
    got = pickle.loads(pickle.dumps(companions.cifar10_1(version)))
    images, labels = generated[1][version]
    assert np.array_equal(got.arrays("NHWC", "uint8")[0], images)
    assert (got.labels.tolist(), got.classes) == (labels.tolist(), ten.test.classes)
    standard = cifarkit.Normalize(*cifarkit._core.known_sets.catalog.ENTRIES["cifar10"].standard)
    assert np.array_equal(got.arrays(normalize="standard")[0], got.arrays(normalize=standard)[0])


def test_labels_follow_the_images_of_any_selection(mirror, ten):
    indices = [9, 5, 5, 0, 3]
    whole = companions.noisy_labels(ten.train, "worst")
    some = companions.noisy_labels(ten.train.select(indices), "worst")
    assert (some.labels.tolist(), some.ids.tolist()) == (whole.labels[indices].tolist(), indices)
    assert companions.duplicates(ten.test.select(indices)).tolist() == [
        False,
        True,
        True,
        False,
        True,
    ]
    assert np.flatnonzero(companions.label_errors(ten.test.select(indices))).tolist() == [3]
    soft = companions.soft_labels(ten.test.select(indices))
    assert (soft.shape, soft.dtype, soft.flags.writeable) == ((10, 10), np.float32, True)
    assert np.array_equal(soft, np.load(mirror.root / "cifar10h-probs.npy").astype("f4"))


def test_other_data_is_refused_before_any_download(mirror, ten, synthetic):
    copy = cifarkit.Dataset(ten.test.images, ten.test.labels, ten.test.classes)
    others = [ten.train, copy, synthetic.test, fog(), companions.cifar10_1()]
    mirror.asked.clear()
    for attach in (companions.soft_labels, companions.duplicates, companions.label_errors):
        for other in others:
            with pytest.raises(ValueError, match="companion set is for cifar10/test"):
                attach(other)
    for dataset, kind, words in [
        (ten.test, "worst", "is for cifar10/train or cifar100/train"),
        (ten, "worst", "must be a cifarkit.Dataset"),
        (ten.train, "noisy", "kind must be one of 'worst'"),
        (
            cifarkit.subsets.only_classes(ten.train, [3, 1], True),
            "worst",
            "change the classes afterwards",
        ),
    ]:
        with pytest.raises(ValueError, match=words):
            companions.noisy_labels(dataset, kind)
    with pytest.raises(ValueError, match="change the classes afterwards"):
        companions.soft_labels(cifarkit.subsets.only_classes(ten.test, range(9, -1, -1), True))
    with pytest.raises(ValueError, match="option must be one of 'source'"):
        companions.cifar10_1(root="data")
    for call in [("synthetic", "fog", 1), ("cifar10", "labels", 1), ("cifar10", "fog", 0)]:
        with pytest.raises(ValueError, match="must be"):
            companions.corrupted(*call)
    assert not mirror.asked


@pytest.mark.parametrize(
    "at", ["", "in/here.tar", "packed.tgz", "in", "in/CIFAR-10-C", "in/CIFAR-10-C/snow.npy"]
)
def test_a_local_cifar_c_is_read_where_it_lies(generated, files, tmp_path, cache, at):
    members = {k: companion_samples.npy(v) for k, v in generated[1]["cifar10"].items()}
    packed = companion_samples.tar(members, ".", "w:gz") if at == "packed.tgz" else b""
    samples.folder(
        tmp_path / "c", {TAR: files[TAR], "in/here.tar": files[TAR], "packed.tgz": packed}
    )
    samples.folder(tmp_path / "c/in/CIFAR-10-C", members)
    images, _ = fog(source=tmp_path / "c" / at).arrays("NHWC", "uint8")
    assert np.array_equal(images, generated[1]["cifar10"]["fog.npy"][10:20])
    assert stored(cache) == []


@pytest.mark.parametrize("at", ["", "repo/meta", "repo/meta/duplicates_cifar10_test.csv"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_small_local_files_fill_the_cache_whatever_their_line_ends(files, ten, tmp_path, at, mark):
    texts = {k: mark + v.replace(b"\n", b"\r\n") for k, v in files.items() if k.endswith("csv")}
    samples.folder(tmp_path / "c/repo/meta", texts)
    assert companions.duplicates(ten.test, source=tmp_path / "c" / at).sum() == 2
    assert companions.duplicates(ten.test, download=False).sum() == 2


@pytest.mark.parametrize("end", ["", "/", "/cifar10.1_v6_data.npy", "/cifar10.1_v4_labels.npy"])
def test_a_url_may_be_the_base_or_one_of_the_files(mirror, monkeypatch, cache, end):
    monkeypatch.setenv("CIFARKIT_SOURCES", "")
    assert len(companions.cifar10_1(source=mirror.url + end, cache=False)) == 20
    assert not cache.exists()


def test_sources_go_in_order_and_origin_is_the_authors(mirror, serve, files, ten, monkeypatch):
    wrong = serve()
    samples.folder(wrong.root, {"cifar10_mturk.json": files["cifar10_mturk.json"] + b"]"})
    errors = replace(COMPANIONS["label-errors"], origin=mirror.url)
    monkeypatch.setitem(COMPANIONS, "label-errors", errors)
    monkeypatch.setenv("CIFARKIT_SOURCES", f"local,hub,zenodo,{wrong.url}")
    with pytest.raises(
        IntegrityError, match=r"(?s)hub: has no companion.*hash differs.*Fetch http"
    ):
        companions.label_errors(ten.test)
    assert not mirror.asked
    monkeypatch.setenv("CIFARKIT_SOURCES", f"local,hub,zenodo,{wrong.url},origin")
    assert companions.label_errors(ten.test).sum() == 3


@pytest.mark.parametrize("option", ["download", "cache"])
def test_the_tar_is_not_downloaded_without_permission_or_into_memory(mirror, option):
    with pytest.raises(NotFoundError, match=f"not tried, since {option}=False"):
        fog(**{option: False})
    assert not mirror.asked


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        (lambda tar: tar[:-50_000] + b"?" + tar[-49_999:], IntegrityError),
        (lambda tar: tar[: len(tar) // 2], FormatError),
        (lambda tar: b"<html>Sign in", DownloadError),
    ],
)
def test_a_download_with_any_member_wrong_is_not_kept(mirror, files, cache, damage, kind):
    (mirror.root / TAR).write_bytes(damage(files[TAR]))
    with pytest.raises(kind):
        fog()
    assert stored(cache) == []


def test_a_cut_download_resumes_and_is_moved_not_copied(mirror, cache, monkeypatch):
    monkeypatch.setattr("cifarkit._fetching.cache.companion_entry.CompanionEntry._copy", None)
    mirror.script = [Answer(cut=2_000_000)]
    assert len(fog()) == 10
    assert mirror.starts == [0, 2_000_000 - 1024]


def test_a_cut_tar_outlasts_nine_minutes_of_zenodos_refusals(mirror, files, monkeypatch):
    waits = []
    monkeypatch.setattr(retries, "pause", lambda seconds, heartbeat: waits.append(seconds))
    monkeypatch.setattr(retries, "monotonic", lambda: sum(waits))
    mirror.script = [Answer(cut=2_000_000), *[Answer(503, headers={"Retry-After": "59"})] * 9]
    assert len(fog()) == 10
    assert (waits, mirror.sent) == ([59] * 9, len(files[TAR]) + 1024)


@pytest.mark.parametrize("locks", [True, pytest.param(False, marks=needs_flock)])
def test_many_callers_share_one_cache(mirror, cache, monkeypatch, locks):
    if not locks:
        monkeypatch.setattr("fcntl.flock", lambda *args: None)
    with ThreadPoolExecutor(6) as pool:
        found = set(pool.map(lambda _: fog().images.tobytes(), range(6)))
    assert len(found) == 1
    assert [name for name in stored(cache) if not name.endswith(".lock")] == [
        f"cifar10-c.cifarkit/{TAR}"
    ]
    assert len(mirror.asked) == 1 or not locks


def test_damage_in_the_cache_is_never_served(mirror, files, cache):
    expected = fog().images
    kept = cache / "cifar10-c.cifarkit" / TAR
    before = kept.stat()
    at = files[TAR].index(b"fog.npy") + 2000
    samples.overwrite(kept, files[TAR][:at] + bytes(8) + files[TAR][at + 8 :])
    os.utime(kept, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(IntegrityError, match=r"fog\.npy: is not the published"):
        fog(download=False)
    assert main(["cache", "check"]) == 1
    assert np.array_equal(fog().images, expected)
    assert main(["cache", "check"]) == 0


def test_the_command_gets_credits_and_removes_each_set(mirror, cache, capsys):
    def run(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    for name, companion in COMPANIONS.items():
        assert run("info", name)["cached"] == []
        assert run("download", name)["cached"] == [file.name for file in companion.files]
    assert run("info")["cached"] == list(COMPANIONS)
    sets = {each["name"]: each for each in run("info")["sets"]}
    assert "Krizhevsky" in sets["cifar10"]["citation"]
    assert "CC BY-NC 4.0" in sets["cifar10n"]["licence"] == run("info", "cifar10n")["licence"]
    assert {entry["state"] for entry in run("cache", "check")["entries"]} == {"ready"}
    run("cache", "remove", "all")
    assert list(cache.iterdir()) == []


def test_the_other_sets_folder_is_not_taken_for_a_damaged_one(generated, tmp_path, caplog):
    for name in ("cifar10", "cifar100"):
        members = {k: companion_samples.npy(v) for k, v in generated[1][name].items()}
        samples.folder(tmp_path / f"data/CIFAR-{name[5:]}-C", members)
    for name in ("cifar10", "cifar100"):
        assert len(companions.corrupted(name, "fog", 1, source=tmp_path / "data")) == 10
    assert not caplog.records


def test_the_command_says_that_a_local_tar_stays_where_it_is(files, tmp_path, capsys):
    assert main(["download", "cifar10-c", "--source", str(samples.folder(tmp_path, files))]) == 0
    assert "CIFARKIT_SOURCES" in capsys.readouterr().out
