"""The disk cache of kernels, tested in subprocesses."""

import os
import subprocess
import sys

import pytest


def test_editing_callee_in_another_file_recompiles_caller(working_directory):
    files = {
        "__init__": "",
        "deep": "AMOUNT = 1\n",
        "callee": "from classifier.jit import inline\nfrom toy import deep\n"
        "@inline\ndef more(x): return x + deep.AMOUNT\n",
        "caller": "from classifier.jit import kernel\nfrom toy.callee import more\n"
        "@kernel\ndef call(x): return more(x)\n",
    }
    (working_directory / "toy").mkdir()
    for name, text in files.items():
        (working_directory / "toy" / f"{name}.py").write_text(text)

    def get_result_and_cache_hits():
        script = "from toy.caller import call; print(call(1), len(call.stats.cache_hits))"
        environment = os.environ | {"XDG_CACHE_HOME": str(working_directory / "cache")}
        return subprocess.check_output([sys.executable, "-Bc", script], env=environment, text=True).split()

    get_result_and_cache_hits()
    assert get_result_and_cache_hits() == ["2", "1"]
    (working_directory / "toy" / "deep.py").write_text("AMOUNT = 5\n")
    assert get_result_and_cache_hits()[0] == "6"


SCRIPT = """
from classifier.jit import kernel
from classifier.jit.cache import call_on_compile, is_compiling
@kernel
def call(x): return x + 1
seen = []
call_on_compile(lambda: seen.append(is_compiling()))
print(call(1), seen, is_compiling())
"""
COMPILED, LOADED = "2 [True] False", "2 [] False"


@pytest.fixture
def run_script(working_directory):
    (working_directory / "toy.py").write_text(SCRIPT)

    def run_script(**variables):
        environment = (
            os.environ | {"XDG_CACHE_HOME": str(working_directory / "cache"), "NUMBA_CACHE_DIR": ""} | variables
        )
        return subprocess.check_output([sys.executable, "-Bc", "import toy"], env=environment, text=True).strip()

    return run_script


def test_installations_of_identical_source_share_the_cache(run_script, working_directory, monkeypatch):
    assert run_script() == COMPILED
    (working_directory / "second").mkdir()
    (working_directory / "second" / "toy.py").write_text(SCRIPT)
    monkeypatch.chdir(working_directory / "second")
    assert run_script() == LOADED


def corrupt_machine_code(content):
    offset = content.find(b"\x7fELF") + 64 if b"\x7fELF" in content else len(content) // 2
    return content[:offset] + b"\xcc" * 200 + content[offset + 200 :]


def test_corrupt_cache_files_are_replaced(run_script, working_directory):
    assert run_script() == COMPILED
    for suffix, corrupt in ("nbi", lambda _: b""), ("nbc", lambda _: b""), ("nbc", corrupt_machine_code):
        (file,) = working_directory.rglob(f"*.{suffix}")
        file.write_bytes(corrupt(file.read_bytes()))
        assert run_script() == COMPILED
    assert run_script() == LOADED


def test_kernel_runs_uncached_if_directory_is_not_writable(run_script, working_directory):
    (working_directory / "cache").write_text("a regular file blocks the directory even for root")
    assert run_script() == COMPILED
    assert not list(working_directory.rglob("*.nb?"))


def test_numba_cache_dir_is_used_and_only_stale_digests_are_removed(run_script, working_directory):
    cache_directory = working_directory / "chosen" / "classifier-kernels"
    stale, recent, foreign = (
        cache_directory / ("a" * 16) / "x.nbi",
        cache_directory / ("b" * 16) / "x.nbi",
        cache_directory / ("c" * 16) / "notes.txt",
    )
    others = cache_directory / "mine" / "x.nbi", cache_directory.parent / ("d" * 16) / "x.nbi"
    for file in stale, recent, foreign, *others:
        file.parent.mkdir(parents=True)
        file.touch()
        if file != recent:
            os.utime(file.parent, (0, 0))
    assert run_script(NUMBA_CACHE_DIR=str(cache_directory.parent)) == COMPILED
    assert not stale.parent.exists()
    assert all(file.exists() for file in (recent, foreign, *others))
    (compiled,) = working_directory.rglob("*.nbc")
    assert compiled.parents[2] == cache_directory
    os.utime(compiled.parents[1], (0, 0))
    assert run_script(NUMBA_CACHE_DIR=str(cache_directory.parent)) == LOADED
    assert compiled.parents[1].stat().st_mtime > 0
