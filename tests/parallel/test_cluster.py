"""A real Dask scheduler and worker processes, on loopback."""

import os
import socket
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import arena.parallel.cluster
from arena.storage.run_reader import RunReader
from tests.waiting import wait_until

ISLANDS = "evolve --islands 3 --set population=48 --set migration=4 --seed 2"


@pytest.fixture(scope="module")
def dask():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options) as cluster:
        yield cluster


@pytest.mark.parametrize(
    "command",
    [
        "tournament sentry hunter ranger --games 20",
        "study survival --seeds 2 --generations 3 --set population=16",
    ],
)
def test_cluster_result_equals_local_result(thinktank, dask, command):
    assert thinktank.get_json(f"{command} --cluster {dask.scheduler_address}") == thinktank.get_json(command)


def test_league_checksum_on_cluster_equals_local_checksum(thinktank, dask):
    command = f"{ISLANDS} --variant showman --set population=72 --set life=6 --set race_games=1 --generations 6"
    remote = thinktank.get_json(f"{command} --out remote.run --cluster {dask.scheduler_address}")
    assert remote["checksum"] == thinktank.get_json(f"{command} --out local.run")["checksum"]


class WorkerKiller(WorkerPlugin):
    """Logs the key and process ID of every task execution, and kills the process of the first before it can report."""

    def __init__(self, log_path):
        self.log_path = log_path

    def transition(self, key, start, finish, **kwargs):
        if finish == "executing":
            with self.log_path.open("a") as log:
                print(key, os.getpid(), file=log)
            if self.log_path.read_text().splitlines()[0] == f"{key} {os.getpid()}":
                os._exit(1)  # its nanny then starts another worker


def test_worker_exit_and_replacement_do_not_change_run(thinktank, dask, tmp_path):
    log_path, original_workers = tmp_path / "executions.log", set(dask.scheduler.workers)
    command = f"{ISLANDS} --generations 12"
    with Client(dask, set_as_default=False) as client:
        client.register_plugin(WorkerKiller(log_path), name="killer")
        try:
            remote = thinktank.get_json(f"{command} --out remote.run --cluster {dask.scheduler_address}")
            wait_until(lambda: set(dask.scheduler.workers) - original_workers)
        finally:
            client.unregister_worker_plugin("killer")
    executions = [entry.split() for entry in log_path.read_text().splitlines()]
    interrupted_key = executions[0][0]
    assert len({process_id for key, process_id in executions if key == interrupted_key}) == 2
    local = thinktank.get_json(f"{command} --out local.run")
    assert (remote["checksum"], remote["tank_ticks"]) == (local["checksum"], local["tank_ticks"])


def test_version_mismatch_is_rejected_and_run_can_resume(thinktank, dask, working_directory, monkeypatch):
    monkeypatch.setattr(arena.parallel.cluster, "get_engine_version", lambda: "older")
    command = f"{ISLANDS} --out my.run --generations 9"
    assert "install the same version" in thinktank.get_error(f"{command} --cluster {dask.scheduler_address}")
    assert RunReader(working_directory / "my.run").read_generation().number == 0
    assert thinktank.get_json(f"{command} --resume")["checksum"] == thinktank.get_json(f"{command} --force")["checksum"]


def test_scheduler_without_workers_gives_error_with_remedy(thinktank, monkeypatch):
    monkeypatch.setattr(arena.parallel.cluster, "_WORKER_TIMEOUT_SECONDS", 0.5)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        assert "dask worker" in thinktank.get_error(f"tournament sentry hunter --cluster {empty.scheduler_address}")


def test_unreachable_scheduler_gives_error_with_remedy(thinktank, monkeypatch):
    monkeypatch.setattr(arena.parallel.cluster, "_CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed_socket.getsockname()[1]}"
        assert "dask scheduler" in thinktank.get_error(f"tournament sentry hunter --cluster {address}")


@pytest.mark.parametrize(
    ("missing", "code", "extra"),
    [
        (
            "distributed",
            "from arena.cli import run_command; run_command('study --cluster {address}'.split())",
            "cluster",
        ),
        ("gymnasium", "import arena; arena.env", "env"),
        ("pettingzoo", "import arena; arena.env.parallel_env", "env"),
    ],
)
def test_missing_extra_error_gives_install_command(missing, code, extra):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        code = code.format(address=f"tcp://127.0.0.1:{closed_socket.getsockname()[1]}")
        script = f"import sys; sys.modules[{missing!r}] = None; {code}"
        process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f'pip install "thinktank-arena[{extra}]"' in process.stderr


def test_non_scheduler_port_gives_error_with_remedy(thinktank, dask, monkeypatch):
    monkeypatch.setattr(arena.parallel.cluster, "_CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        ports = silent_server.getsockname()[1], dask.scheduler.http_server.port
        for address in *(f"tcp://127.0.0.1:{port}" for port in ports), next(iter(dask.scheduler.workers)):
            assert "not the dashboard's" in thinktank.get_error(f"tournament sentry hunter --cluster {address}")
