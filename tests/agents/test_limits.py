"""A stack of its own, with a config and a low limit, which is also killed whole."""

import itertools
from dataclasses import replace

import pytest

from lahar.client import Client, OverloadedError, PlaceRequest
from lahar.v1 import agent_pb2 as pb
from tests.agents.support import (
    SERVICE,
    SMALL,
    WORKERS,
    kill,
    paused,
    request,
    violations,
    workers_of,
)
from tests.support.stack import Stack, is_alive
from tests.support.waiting import eventually

LIMIT = 20
# As an editor on Windows saves it.
PACKING = (
    "\ufeffactions: allocate\r\ntiers:\r\n- plugins: [{name: predicates}, {name: binpack}]\r\n"
)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "agent.conf"
    config.write_bytes(PACKING.encode())
    flags = ("--simulated-nodes", 4, "--agent-workers", WORKERS, "--agent-config", config)
    limit = {"LAHAR_MOST_OPEN_REQUESTS": str(LIMIT)}
    with Stack(tmp_path_factory.mktemp("limited"), *flags, env=limit) as stack:
        yield stack
        assert violations(stack.client) == []


def test_the_config_chooses_the_nodes(client, namespace):
    pod = replace(SMALL, resources={"cpu": 4})
    assert len({client.place(pod, namespace=namespace).node for _ in range(6)}) == 1


def test_requests_beyond_the_limit_are_refused_and_the_rest_succeed(client, namespace, whole_node):
    client.place(whole_node, namespace=namespace, name="first")
    pods = [replace(whole_node, resources={"cpu": "10m"})] * (LIMIT + 5)
    results = client.place_many(pods, namespace=namespace)
    refused = dict(itertools.islice(results, 5))
    assert list(refused) == list(range(LIMIT, LIMIT + 5))
    assert {type(error) for error in refused.values()} == {OverloadedError}
    with pytest.raises(OverloadedError, match=f"limit of {LIMIT} requests open"):
        client.place(SMALL, namespace=namespace)

    client.delete("pod", "first", namespace=namespace, grace_period=0)
    assert [pod.node for _, pod in results] == [namespace] * LIMIT
    assert client.place(SMALL, namespace=namespace).created


def test_a_stream_whose_caller_does_not_read_is_not_read_either(stack, connection, namespace):
    message = pb.PlaceStreamRequest(requests=[request(namespace, timeout_seconds=-1)] * 1000)
    sent, seen = [], []

    def endless():
        while True:
            sent.append(None)
            yield message

    def has_stopped():
        """Others are served meanwhile, which also shows that the worker has had its turns."""
        connection.place(request(namespace, name="other"))
        seen.append(len(sent))
        return len(seen) > 10 and seen[-10] == seen[-1]

    stream = connection.stream(endless())
    eventually(has_stopped)
    # Reading sets it going again, with nothing left out.
    count = 1000 * (len(sent) + 1)
    indexes = (result.index for response in stream for result in response.results)
    assert list(itertools.islice(indexes, count)) == list(range(count))
    stream.cancel()


def test_workers_die_with_their_parent_and_what_they_acknowledged_is_stored(
    stack, client, namespace
):
    pods = [PlaceRequest(SMALL, request_id=str(number)) for number in range(LIMIT)]
    workers = workers_of(stack)
    before = dict(client.place_many(pods, namespace=namespace))
    assert len(workers) == WORKERS
    with paused(stack.process.pid):  # Or it would end them itself.
        kill(stack.pids[SERVICE])
        eventually(lambda: not any(map(is_alive, workers)))
        stack.kill()

    stack.start()
    with Client(token=stack.token, agent_address=stack.agent_address) as again:
        after = dict(again.place_many(pods, namespace=namespace))
    assert after == {index: replace(pod, created=False) for index, pod in before.items()}
