"""What the client itself sees to when it places pods. tests/agents has the rest."""

import socket
import threading
from dataclasses import replace
from itertools import count, islice

import pytest

from lahar.client import (
    AccessDeniedError,
    AgentPod,
    AsyncClient,
    Client,
    InvalidRequestError,
    LaharError,
    Placed,
    PlaceRequest,
    UnavailableError,
)
from tests.agents.support import SMALL
from tests.support.waiting import eventually

BRIEF = replace(SMALL, annotations={"lahar/run-for": "1ms"})


@pytest.fixture(autouse=True)
def home(stack, monkeypatch):
    monkeypatch.setenv("LAHAR_HOME", str(stack.home))
    for name in ("LAHAR_ADDRESS", "LAHAR_AGENT_ADDRESS", "LAHAR_TOKEN", "LAHAR_CA_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def client(home):
    with Client(agent_connections=2) as client:
        yield client


def test_the_agent_scheduler_alone_may_be_known(stack, namespace, monkeypatch, tmp_path):
    monkeypatch.setenv("LAHAR_HOME", str(tmp_path))
    monkeypatch.setenv("LAHAR_AGENT_ADDRESS", stack.agent_address)
    with Client(token=stack.token) as client:
        assert client.place(BRIEF, namespace=namespace).created
        with pytest.raises(UnavailableError, match="no stack is running"):
            client.list("pods")


def test_pods_for_another_gateway_do_not_go_to_the_stack_of_the_home(stack, namespace):
    with Client(stack.address) as client:
        assert client.place(BRIEF, namespace=namespace).created
    other = stack.address.replace("127.0.0.1", "localhost")
    with Client(other) as client, pytest.raises(UnavailableError, match="LAHAR_AGENT_ADDRESS"):
        client.place(BRIEF, namespace=namespace)


def test_the_gateway_is_not_taken_for_the_agent_scheduler(stack):
    with Client(agent_address=stack.address) as client, pytest.raises(LaharError) as refusal:
        client.place(BRIEF)
    assert "is it another service" in str(refusal.value)


async def test_a_wrong_token_is_raised_by_both_clients():
    with Client(token="wrong") as client, pytest.raises(AccessDeniedError):
        list(client.place_many([BRIEF] * 500))
    async with AsyncClient(token="wrong") as client:
        with pytest.raises(AccessDeniedError):
            await anext(client.place_many([BRIEF] * 500))


def test_a_service_that_stays_away_is_raised():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with Client(agent_address=f"127.0.0.1:{unheard.getsockname()[1]}") as client:
            with pytest.raises(UnavailableError, match="no Lahar answers"):
                client.place(BRIEF, timeout=0.3)
            with pytest.raises(UnavailableError, match="no Lahar answers"):
                list(client.place_many((BRIEF for _ in count()), timeout=0.3))


def test_a_bad_pod_gets_its_own_error_and_the_others_their_nodes(client, namespace):
    pods = {
        "not a str": "busybox",
        "not both": PlaceRequest(BRIEF, name="a", request_id="b"),
        "command must be a list": AgentPod(command="sleep 1"),
        "cannot send the pod": AgentPod(env={"PORT": 80}),
        "not JSON serializable": {"spec": object()},
        "larger than the limit": AgentPod(env={"A": "x" * 2**23}),
        "pod.resources[cpu]": AgentPod(resources={"cpu": "lots"}),
    }
    results = dict(client.place_many([*pods.values(), BRIEF], namespace=namespace, window=2))
    assert isinstance(results.pop(len(pods)), Placed)
    for index, cause in enumerate(pods):
        assert isinstance(results[index], InvalidRequestError) and cause in str(results[index])


def test_large_pods_are_split_over_messages(client, namespace):
    large = replace(BRIEF, env={"A": "x" * 2**20}, queue="A B")
    errors = [str(error) for _, error in client.place_many([large] * 5, namespace=namespace)]
    assert [error.partition(":")[0] for error in errors] == ["pod.queue"] * 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pods": BRIEF}, "not one AgentPod"),
        ({"pods": {"kind": "Pod"}}, "not one dict"),
        ({"pods": [], "window": 0}, "window"),
        ({"pods": [], "timeout": 0}, "timeout"),
        ({"pods": [], "timeout": 3601}, "timeout"),
    ],
)
def test_wrong_arguments_are_named(client, arguments, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        list(client.place_many(**arguments))


def test_pods_are_taken_only_as_the_window_allows_and_leaving_ends_all_threads(client, namespace):
    assert list(client.place_many([])) == []
    client.place(BRIEF, namespace=namespace)
    threads, taken = set(threading.enumerate()), count()
    results = client.place_many((BRIEF for _ in taken), namespace=namespace, window=4)
    assert len(list(islice(results, 10))) == 10
    results.close()
    assert next(taken) <= 14
    eventually(lambda: set(threading.enumerate()) <= threads)
