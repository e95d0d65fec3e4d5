"""A stack that cannot start says why in one line, and leaves nothing behind."""

import socket

from tests.support.ports import free_ports
from tests.support.redis_process import RedisProcess
from tests.support.stack import Stack, run_lahar
from tests.support.stack_fixtures import simulated_job


def refusal(home, *flags):
    result = run_lahar(home, "up", *flags, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert not (home / "address").exists() and not (home / "services.json").exists()
    (line,) = result.stderr.splitlines()
    return line


def test_a_busy_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert f"127.0.0.1:{port}: address already in use" in refusal(tmp_path, "--port", port)


def test_redis_being_down(tmp_path):
    (port,) = free_ports("127.0.0.1", 1)
    line = refusal(tmp_path, "--port", 0, "--redis", f"redis://:hunter2@127.0.0.1:{port}")
    assert line == f"error: Redis at redis://127.0.0.1:{port} cannot be reached"


def test_a_redis_that_could_lose_jobs(tmp_path):
    with RedisProcess(tmp_path, "--appendfsync", "everysec") as redis:
        assert "appendfsync everysec" in refusal(tmp_path, "--port", 0, "--redis", redis.url)


def test_a_bad_scheduler_config(tmp_path):
    (tmp_path / "bad.conf").write_text("actions: allocate\ntiers:\n- plugins:\n  - name: gnag\n")
    line = refusal(tmp_path, "--port", 0, "--config", tmp_path / "bad.conf")
    assert line.startswith("error: batch-scheduler cannot start: ") and "'gang'" in line


def test_a_damaged_store(tmp_path):
    (tmp_path / "redis/appendonlydir").mkdir(parents=True)
    (tmp_path / "redis/appendonlydir/appendonly.aof.manifest").write_text("nonsense\n")
    line = refusal(tmp_path, "--port", 0)
    assert line.startswith("error: redis cannot start: ") and line.endswith("logs/redis.log")


def test_a_home_that_is_a_file(tmp_path):
    (tmp_path / "file").touch()
    assert f"cannot use {tmp_path}/file" in refusal(tmp_path / "file", "--port", 0)


def test_a_stack_runs_on_the_users_own_redis(tmp_path):
    with RedisProcess(tmp_path) as redis:
        with Stack(tmp_path / "home", "--simulated-nodes", 1, "--redis", redis.url) as stack:
            stack.client.apply(simulated_job("train"))
            stack.client.wait("job", "train", "Running", timeout=30)
            assert "redis" not in stack.services
        assert stack.process.returncode == 0
