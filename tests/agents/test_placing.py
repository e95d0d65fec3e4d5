"""Pods that find room at once, and repeats of their requests."""

from dataclasses import replace

import grpc
import pytest

from lahar.client import AgentPod, AlreadyExistsError, AsyncClient, Client, PlaceRequest
from lahar.runtime.channels import bearer
from lahar.v1 import agent_pb2 as pb
from lahar.v1.gateway_pb2 import ExplainRequest
from lahar.v1.scheduler_pb2_grpc import SchedulerStub
from tests.agents.support import SMALL, metric, nodes_of_pods, page, request
from tests.support.objects import agent_pod, manifest, queue
from tests.support.stack_fixtures import ON_A_SIMULATED_NODE, ON_THIS_MACHINE


def test_a_typed_pod_is_stored_on_its_node_with_all_its_fields(client, namespace):
    client.apply(queue(namespace), manifest("PriorityClass", namespace, value=7))
    pod = replace(
        SMALL,
        command=["serve", "é $(x)"],
        env={"A": "b"},
        working_dir="/srv",
        resources={"cpu": 0.5, "nvidia.com/gpu": 1},
        labels={"user": "a"},
        annotations={"note": "b"},
        queue=namespace,
        priority_class=namespace,
    )
    placed = client.place(pod, namespace=namespace)
    stored = client.get("pod", placed.name, namespace=namespace)
    metadata, spec = stored["metadata"], stored["spec"]
    assert (placed.namespace, placed.created, placed.warnings) == (namespace, True, ())
    assert (metadata["uid"], spec["nodeName"]) == (placed.uid, placed.node)
    assert (metadata["labels"], metadata["annotations"]["note"]) == ({"user": "a"}, "b")
    assert metadata["annotations"]["scheduling.volcano.sh/queue-name"] == namespace
    assert (spec["priorityClassName"], spec["schedulerName"]) == (namespace, "agent-scheduler")
    (main,) = spec["containers"]
    assert (main["command"], main["workingDir"]) == (pod.command, "/srv")
    assert main["env"] == [{"name": "A", "value": "b"}]
    assert main["resources"]["limits"] == {"nvidia.com/gpu": "1"}


def test_a_manifest_gives_its_own_name_or_prefix_and_gets_its_warnings(client, namespace):
    pod = agent_pod("own", namespace=namespace, nodeSelector=ON_A_SIMULATED_NODE, novelty=1)
    del pod["spec"]["schedulerName"]
    placed = client.place(pod)
    assert (placed.namespace, placed.name) == (namespace, "own")
    assert [warning.partition(":")[0] for warning in placed.warnings] == ["manifest.spec.novelty"]
    assert not client.place(pod).created
    pod["metadata"] = {"generateName": "tool-"}
    first, second = (client.place(pod, namespace=namespace).name for _ in range(2))
    assert first != second and first.startswith("tool-")


def test_an_agent_pod_runs_on_this_machine(stack, client, namespace):
    pod = AgentPod(
        command=["sh", "-c", "echo $WORD"], env={"WORD": "hi"}, node_selector=ON_THIS_MACHINE
    )
    placed = client.place(pod, namespace=namespace)
    client.wait("pod", placed.name, "Succeeded", namespace=namespace, timeout=30)
    assert b"".join(client.logs(placed.name, namespace=namespace)) == b"hi\n"
    _, row = stack.run("get", "pods", "-n", namespace, "-o", "wide").stdout.splitlines()
    assert {placed.name, placed.node} <= set(row.split())


def test_an_applied_pod_is_placed_too(client, namespace):
    client.apply(agent_pod("plain", namespace=namespace, nodeSelector=ON_A_SIMULATED_NODE))
    pod = client.wait("pod", "plain", "Running", namespace=namespace, timeout=30)
    assert pod["spec"]["nodeName"].startswith("sim-")


@pytest.mark.parametrize("identity", [{"name": "mine"}, {"request_id": "turn 7 of ü"}])
def test_a_repeat_gets_the_same_pod_and_another_request_is_refused(client, namespace, identity):
    first = client.place(SMALL, namespace=namespace, **identity)
    assert client.place(SMALL, namespace=namespace, **identity) == replace(first, created=False)
    with pytest.raises(AlreadyExistsError, match=f"{namespace}/{first.name} already exists"):
        client.place(replace(SMALL, image="other"), namespace=namespace, **identity)
    assert nodes_of_pods(client, namespace) == {first.name: first.node}
    assert client.place(SMALL, namespace=f"{namespace}-2", **identity).created


def test_a_name_is_free_again_once_its_pod_is_deleted(client, namespace):
    first = client.place(SMALL, namespace=namespace, name="mine")
    client.delete("pod", "mine", namespace=namespace, grace_period=0)
    second = client.place(SMALL, namespace=namespace, name="mine")
    assert second.created and second.uid != first.uid


def test_repeats_that_reach_all_workers_at_once_make_one_pod(client, connections, namespace):
    calls = [
        [each.begin(request(namespace, request_id=str(number))) for each in connections * 2]
        for number in range(40)
    ]
    answers = [[call.result() for call in repeats] for repeats in calls]
    for repeats in answers:
        assert len({(each.uid, each.node) for each in repeats}) == 1
        assert sum(each.created for each in repeats) == 1
    assert nodes_of_pods(client, namespace) == {first.name: first.node for first, *_ in answers}


def test_a_stream_numbers_its_results_over_all_messages(connection, namespace):
    messages = [
        [request(namespace, name="a"), request(namespace, name="B")],
        [],
        [request(namespace, name="c", timeout_seconds=0), request(namespace, name="a")],
    ]
    responses = connection.stream(pb.PlaceStreamRequest(requests=each) for each in messages)
    results = sorted((each for some in responses for each in some.results), key=lambda r: r.index)
    assert [(each.index, each.placed.name, each.failure.message[:5]) for each in results] == [
        (0, "a", ""),
        (1, "", "name:"),
        (2, "", "timeo"),
        (3, "a", ""),
    ]


def test_a_burst_of_ten_thousand_loses_none(stack, namespace):
    with Client(
        stack.address, stack.token, agent_address=stack.agent_address, agent_connections=4
    ) as client:
        results = list(client.place_many([SMALL] * 10_000, namespace=namespace, window=10_000))
        assert sorted(index for index, _ in results) == list(range(10_000))
        assert [each for _, each in results if isinstance(each, Exception)] == []
        assert nodes_of_pods(client, namespace) == {pod.name: pod.node for _, pod in results}


async def test_the_async_client_places_one_and_many(stack, namespace):
    where = {"agent_address": stack.agent_address, "agent_connections": 2}
    async with AsyncClient(token=stack.token, **where) as client:
        first = await client.place(SMALL, namespace=namespace, request_id="first")
        pods = [PlaceRequest(SMALL, request_id="first"), *[SMALL] * 20]
        results = client.place_many(pods, namespace=namespace, window=4)
        placed = {index: pod async for index, pod in results}
    assert placed[0] == replace(first, created=False)
    assert len({pod.uid for pod in placed.values()}) == 21


def test_metrics_add_up_all_workers(stack, connections, namespace):
    def counts():
        calls = metric(stack, "lahar_rpc_total", method="Place", code="OK")
        return calls, metric(stack, "lahar_agent_streamed_total", code="OK")

    calls, streamed = counts()
    for connection in connections:
        connection.place(request(namespace))
        list(connection.stream([pb.PlaceStreamRequest(requests=[request(namespace)] * 3)]))
    assert counts() == (calls + 2, streamed + 6)
    assert page(stack, "/readyz")[0] == page(stack, "/healthz")[0] == 200


def test_only_the_user_may_place_and_only_the_gateway_may_ask_why(stack, connection, namespace):
    def code_of(call, message, token):
        return call.future(message, metadata=bearer(token) if token else (), timeout=30).code()

    gateways = (stack.home / "service-tokens/gateway").read_text()
    place, explain = connection.stub.Place, SchedulerStub(connection.channel).Explain
    assert code_of(place, request(namespace), None) == grpc.StatusCode.UNAUTHENTICATED
    assert code_of(place, request(namespace), "wrong") == grpc.StatusCode.UNAUTHENTICATED
    assert code_of(place, request(namespace), gateways) == grpc.StatusCode.PERMISSION_DENIED
    assert code_of(explain, ExplainRequest(), stack.token) == grpc.StatusCode.PERMISSION_DENIED
    stream = connection.stub.PlaceStream(
        iter([pb.PlaceStreamRequest(requests=[request(namespace)])])
    )
    assert stream.code() == grpc.StatusCode.UNAUTHENTICATED
    assert stack.client.list("pods", namespace=namespace) == []
