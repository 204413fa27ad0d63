"""The cache gives back the very kernel that would be compiled, or else it is compiled anew."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import cifarkit
from cifarkit._batches.kernels.cuda import binaries, compiler
from cifarkit._cli.main import main
from processes import apart

pytestmark = pytest.mark.usefixtures("nvrtc")

SOURCES = {
    "kernel.cu": b'#include "n.cuh"\n__global__ void f(int *x) { *x = N; }',
    "n.cuh": b"#define N 1",
}


@pytest.fixture
def fetch(cache, monkeypatch):
    """Returns a small kernel as a new process would get it, and whether it was compiled."""
    compiled, calls = compiler.compile_kernel, []
    monkeypatch.setattr(compiler, "sources", lambda: SOURCES)
    monkeypatch.setattr(
        compiler, "compile_kernel", lambda name: calls.append(name) or compiled(name)
    )

    def call(capability=86):
        calls.clear()
        return binaries.binary_for.__wrapped__(capability, lambda: cache), bool(calls)

    return call


def files(cache):
    return sorted(cache.glob("cuda-kernels.cifarkit/*"))


@pytest.mark.parametrize("capability", [86, 990], ids=["machine code", "PTX"])
def test_it_is_compiled_once(fetch, capability):
    binary, was_compiled = fetch(capability)
    assert was_compiled
    assert binary == compiler.compile_kernel(compiler.architecture_for(capability))
    assert fetch(capability) == (binary, False)


def test_the_cache_key_covers_everything_that_affects_the_binary(fetch, cache, monkeypatch):
    def as_another_build(texts, architecture):
        return inner(texts, architecture).replace(b"Build ID: ", b"Build ID: 1")

    inner, first = compiler._run_nvrtc, fetch()[0]
    assert fetch(89)[1]
    for name, value in [
        ("sources", lambda: SOURCES | {"n.cuh": b"#define N 2"}),
        ("_EXACT", ()),
        ("_run_nvrtc", as_another_build),
    ]:
        with monkeypatch.context() as changed:
            changed.setattr(compiler, name, value)
            assert fetch()[1], name
    assert (fetch(), len(files(cache))) == ((first, False), 5)


@pytest.mark.parametrize("damage", ["empty", "cut", "longer", "a bit", "another kernel's"])
def test_a_damaged_file_is_replaced(fetch, cache, damage):
    (binary, _), _ = fetch(86), fetch(89)
    sound, other = (file.read_bytes() for file in files(cache))
    damaged = {
        "empty": b"",
        "cut": sound[:-1],
        "longer": sound + b"\0",
        "a bit": sound[:99] + bytes([sound[99] ^ 1]) + sound[100:],
        "another kernel's": other,
    }
    files(cache)[0].write_bytes(damaged[damage])
    assert [fetch(), fetch()] == [(binary, True), (binary, False)]


def test_a_cache_that_cannot_be_written_is_still_read(fetch, cache, monkeypatch):
    def read_only(path):
        raise PermissionError(path)

    binary, _ = fetch()
    monkeypatch.setattr(binaries, "open_atomic", read_only)
    assert fetch() == (binary, False)
    assert [fetch(89)[1], fetch(89)[1], len(files(cache))] == [True, True, 1]


def test_a_blocked_cache_path_only_causes_recompiling(fetch, cache):
    cache.write_text("a file, where the folder should be")
    binary, _ = fetch()
    cache.unlink()
    fetch()
    (file,) = files(cache)
    file.unlink()
    file.mkdir()
    assert (fetch(), files(cache)) == ((binary, True), [file])


def test_processes_that_race_each_get_the_whole_kernel(fetch, cache):
    def job(sources):
        from cifarkit._batches.kernels.cuda import binaries, compiler
        from cifarkit._core.cache_roots import default_root

        compiler.sources, found = lambda: sources, set()
        for _ in range(10):
            found.add(binaries.binary_for.__wrapped__(86, default_root).hex())
            for file in default_root().glob("*/*.kernel"):
                file.unlink(missing_ok=True)
        return [*found]

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(apart, [job] * 3, [SOURCES] * 3))
    assert files(cache) == []
    assert results == [[fetch()[0].hex()]] * 3


def test_the_cache_command_sees_only_sets(fetch, cache, capsys):
    cifarkit.load("synthetic")
    fetch()
    for action in (["list"], ["check"], ["remove", "all"]):
        assert main(["cache", *action, "--json"]) == 0
        entries = json.loads(capsys.readouterr().out)["entries"]
        assert [entry["name"] for entry in entries] == ["synthetic"]
    assert not fetch()[1]
