"""The CLI as a process: standard streams, compilation notices and exit status."""

import os
import signal
import subprocess
import sys

import pytest

PROGRAM = [sys.executable, "-c", "from arena.cli import main; main()"]
FAKE_CLI_SOURCE = """
import sys, threading, time
from importlib import import_module
from arena.cli import main
from classifier.jit import kernel
from classifier.jit.cache import call_on_compile

@kernel
def echo_first(x): return x
@kernel
def echo_second(x): return x

def compile_both():
    echo_first(1), echo_second(1)

def start_slow_compile():
    started = threading.Event()
    call_on_compile(lambda: (started.set(), time.sleep(90)))
    threading.Thread(target=echo_first, args=[1]).start()
    started.wait()

def wait_for_signal():
    try:
        start_slow_compile()
        print("ready", flush=True)
        for _ in range(1800):  # as in wait_for_result: one long sleep would miss a signal that came just before it
            time.sleep(0.05)
    finally:
        print("cleaned up")

import_module("arena.cli.settings").settings = command = globals()[sys.argv.pop()]
command.__name__ = "settings"
main()
"""


@pytest.fixture
def fake_cli(working_directory, monkeypatch):
    (working_directory / "fake_cli.py").write_text(FAKE_CLI_SOURCE)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(working_directory / "cache"))
    return [sys.executable, "-Bc", "import fake_cli", "settings"]


def test_compilation_logs_one_notice_and_cache_hit_logs_none(fake_cli, working_directory, monkeypatch):
    def capture_stderr():
        return subprocess.run([*fake_cli, "compile_both"], capture_output=True, text=True, check=True).stderr

    assert (
        capture_stderr()
        == "thinktank: compiling a part of the engine; each part compiles once, when it is first needed\n"
    )
    assert capture_stderr() == ""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(working_directory / "fake_cli.py" / "cache"))
    assert "at every start" in capture_stderr()


def test_exit_does_not_wait_for_compilation(fake_cli):
    subprocess.run([*fake_cli, "start_slow_compile"], check=True, timeout=60)
    with subprocess.Popen([*fake_cli, "wait_for_signal"], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stdout.read()) == (130, "cleaned up\n")


def test_legacy_encoding_uses_ascii_substitutes():
    command = [*PROGRAM, "tournament", "hunter", "sentry", "--games", "2"]
    assert b" - " in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp932"})


@pytest.mark.parametrize("command", ["settings", "--help", "--version"])
def test_closed_pipe_prints_no_error(command):
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*PROGRAM, command], stdout=writer, stderr=subprocess.PIPE).stderr == b""
    os.close(writer)
