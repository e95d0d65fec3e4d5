"""One running stack, in a home whose path is too long for a Unix socket."""

import stat
import urllib.request

import psutil
import pytest
import redis

from lahar.runtime.settings import SERVICES
from tests.support.stack import Stack
from tests.support.stack_fixtures import simulated_job
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    home = tmp_path_factory.mktemp("home") / ('it\'s a $long, "odd" naïve path ' * 4)
    with Stack(home, "--simulated-nodes", 3) as stack:
        yield stack


def test_when_it_says_ready_the_queue_and_the_nodes_exist(stack):
    assert stack.output.startswith(f"Lahar is ready at {stack.address}\n")
    assert stack.client.get("queue", "default")
    assert len(stack.client.list("nodes")) == 3


def test_every_service_has_a_log_and_metrics(stack):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for name in SERVICES:
        assert f'"service": "{name}"' in (stack.home / f"logs/{name}.log").read_text()
        with opener.open(f"http://{stack.services[name]['metrics_address']}/metrics") as page:
            assert b"lahar_rpc" in page.read()


def test_redis_wants_a_password_that_only_the_owner_can_read(stack):
    with pytest.raises(redis.AuthenticationError):
        redis.from_url(f"redis://{stack.services['redis']['address']}", retry=None).ping()
    config = stack.home / "redis/redis.conf"
    assert stat.S_IMODE(config.stat().st_mode) == 0o600
    password = config.read_text().partition("requirepass ")[2].strip()
    for pid in stack.pids.values():
        assert password not in " ".join(psutil.Process(pid).cmdline())


def test_a_second_stack_in_the_same_home_is_refused(stack):
    result = stack.run("up", "--port", 0, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and f"already running in {stack.home}" in line
    assert "sim-00000" in stack.run("get", "nodes").stdout


@pytest.mark.parametrize("name", [*SERVICES, "redis"])
def test_a_killed_process_comes_back_at_its_address_and_jobs_run(stack, name):
    before = stack.services
    stack.crash(name)
    stack.client.apply(simulated_job(f"after-{name}", run_for="0s"))
    stack.client.wait("job", f"after-{name}", "Completed", timeout=60)

    after = stack.services
    assert after.pop(name)["address"] == before.pop(name)["address"]
    assert after == before
    eventually(lambda: f"warning {name}: was killed by signal 9; restarting" in stack.output)
