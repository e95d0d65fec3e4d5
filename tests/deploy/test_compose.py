"""docker-compose.yml, as far as it can be run with no Docker engine."""

import json

import pytest

from lahar.client import AgentPod, Client
from lahar.runtime.settings import CERTIFICATES, SERVICES
from tests.deploy.compose import TOKEN_FILE, ComposeProcesses, compose_config, host_cli, run_a_gang
from tests.deploy.settings import unknown_variables
from tests.support.objects import agent_pod


@pytest.fixture(scope="module")
def services():
    return compose_config()["services"]


@pytest.fixture
def stack(tmp_path_factory):
    stack = ComposeProcesses(tmp_path_factory.mktemp("compose"))
    yield stack
    stack.kill()


def test_it_has_every_standalone_service(services):
    assert set(services) == {*SERVICES, CERTIFICATES, "redis"}


def test_every_variable_is_a_setting_of_its_service(services):
    for name in (*SERVICES, CERTIFICATES):
        assert services[name]["command"] == ["serve", name]
        assert not unknown_variables(name, services[name]["environment"]), name


@pytest.mark.parametrize(
    ("variables", "ports"),
    [({}, ("7418", "7410")), ({"AGENT_PORT": "8418", "GATEWAY_PORT": "8410"}, ("8418", "8410"))],
)
def test_only_what_users_call_is_published_and_only_on_loopback(variables, ports):
    published = [
        (name, each["host_ip"], each["published"])
        for name, service in compose_config(**variables)["services"].items()
        for each in service.get("ports", ())
    ]
    assert sorted(published) == [
        ("agent-scheduler", "127.0.0.1", ports[0]),
        ("gateway", "127.0.0.1", ports[1]),
    ]


def test_from_empty_volumes_it_runs_a_job_for_the_hosts_cli_and_keeps_it(stack, tmp_path):
    stack.up()
    lahar = host_cli(tmp_path, stack.port, stack.read)
    run_a_gang(lahar)
    assert "token" in lahar("get", "jobs", env={"LAHAR_TOKEN": "wrong"}, check=False).stderr
    token, ca_file = stack.read(TOKEN_FILE), tmp_path / "ca.crt"
    with Client(token=token, ca_file=ca_file, agent_address=stack.agent_address) as client:
        assert client.place(AgentPod(image="sandbox")).node.startswith("sim-")
    lahar("apply", "-f", "-", input=json.dumps(agent_pod("huge", cpu=9999)))
    assert "9999" in lahar("explain", "pod/huge").stdout.replace(",", "")

    stack.kill()
    stack.up()

    job = json.loads(lahar("get", "job", "gang", "-o", "json").stdout)
    assert job["status"]["state"]["phase"] == "Completed"
