"""Ports, log files and the search for Redis, each without a stack."""

import json
import socket
from contextlib import ExitStack

import pytest

from lahar.api.errors import LaharError
from lahar.runtime.settings import SERVICES
from lahar.standalone import addresses, conda, programs
from lahar.standalone.journal import Journal
from tests.support.ports import free_ports


def test_only_the_gateways_port_can_be_busy(monkeypatch):
    defaults = dict(zip(SERVICES, free_ports("127.0.0.1", len(SERVICES)), strict=True))
    monkeypatch.setattr(addresses, "default_port", defaults.get)
    with socket.create_server(("127.0.0.1", defaults["binder"])), ExitStack() as cleanup:
        ports = addresses.reserve_ports(SERVICES, None, cleanup).services
    assert [name for name in defaults if ports[name].rpc != defaults[name]] == ["binder"]


def test_a_log_is_bounded_and_only_its_troubles_reach_the_terminal(tmp_path, capsys):
    journal = Journal("binder", tmp_path, file_bytes=1000)
    for number in range(500):
        journal.receive(b'{"event": "fine", "level": "info", "number": %d}\n' % number)
    trouble = json.dumps({"event": "waiting", "level": "warning", "cause": "no \x1b[2JRedis"})
    journal.receive(trouble[:20].encode())
    journal.receive(trouble[20:].encode() + b"\n")
    journal.close()

    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 3000
    assert (tmp_path / "binder.log").read_text().endswith(f"{trouble}\n")
    (shown,) = capsys.readouterr().err.splitlines()
    assert shown.endswith(" warning binder: waiting (cause: no \\x1b[2JRedis)")


def write_redis(folder, version):
    folder.mkdir(parents=True)
    (folder / "redis-server").write_text(f"#!/bin/sh\necho Redis server v={version} bits=64\n")
    (folder / "redis-server").chmod(0o755)
    return folder / "redis-server"


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(conda.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")


def test_a_recent_redis_on_path_is_used(bare_machine, tmp_path):
    assert write_redis(tmp_path / "bin", "10.0.1") == programs.find_redis_server()


def test_an_old_redis_is_passed_over_and_being_offline_is_one_line(
    bare_machine, monkeypatch, tmp_path
):
    write_redis(tmp_path / "bin", "6.2.14")
    (port,) = free_ports("127.0.0.1", 1)
    monkeypatch.setattr(conda, "CHANNEL", f"http://127.0.0.1:{port}/channel")
    with pytest.raises(LaharError, match=r"\Acannot fetch Redis .* or pass --redis URL\Z"):
        programs.find_redis_server()
    assert [file.suffix for file in (tmp_path / "cache").iterdir()] == [".lock"]


def test_an_interrupted_fetch_is_begun_again_and_a_whole_one_never(bare_machine, monkeypatch):
    fetches = []

    async def install(packages, draft, prefix, downloads):
        fetches.append(write_redis(draft / "bin", "8.0.0"))
        if len(fetches) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(conda, "_install", install)
    with pytest.raises(KeyboardInterrupt):
        programs.find_redis_server()
    assert programs.find_redis_server() == programs.find_redis_server()
    assert len(fetches) == 2


async def test_a_program_is_fetched_for_a_caller_in_an_event_loop(bare_machine, monkeypatch):
    async def install(packages, draft, prefix, downloads):
        write_redis(draft / "bin", "8.0.0")

    monkeypatch.setattr(conda, "_install", install)
    assert programs.find_redis_server().is_file()
