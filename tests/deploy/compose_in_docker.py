"""`make compose-test`. It takes minutes, so it has a name that `make test` does not collect."""

import shutil
import subprocess
import uuid

import pytest
from testcontainers.compose import DockerCompose

from tests.deploy.compose import ROOT, host_cli, run_a_gang
from tests.support.ports import free_ports

pytestmark = pytest.mark.timeout(1800)


def require_docker():
    if not shutil.which("docker"):
        pytest.skip("no Docker engine answers: `docker` is not on PATH")
    for command in (["docker", "version"], ["docker", "compose", "version"]):
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60)
        if answer.returncode:
            pytest.skip(f"`{' '.join(command)}` fails: {answer.stderr.strip()}")


@pytest.fixture
def compose(monkeypatch):
    require_docker()
    # A project of its own, since its volumes are deleted afterwards.
    monkeypatch.setenv("COMPOSE_PROJECT_NAME", f"lahar-test-{uuid.uuid4().hex[:8]}")
    monkeypatch.setenv("GATEWAY_PORT", str(*free_ports("127.0.0.1", 1)))
    monkeypatch.setenv("SIMULATED_NODES", "4")
    compose = DockerCompose(ROOT, "docker-compose.yml", build=True, wait=True)
    try:
        compose.start()
        yield compose
    finally:
        compose.stop(down=True)


def test_the_image_runs_a_job_for_the_hosts_cli_and_not_as_root(compose, tmp_path):
    def in_gateway(*command):
        return compose.exec_in_container(list(command), "gateway")[0]

    port = compose.get_service_port("gateway", 7410)
    run_a_gang(host_cli(tmp_path, port, lambda path: in_gateway("cat", path)))
    assert in_gateway("id", "-u").strip() == "999"
