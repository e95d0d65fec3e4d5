"""Workers and the binder are killed or stall."""

from dataclasses import replace

import grpc
import pytest

from lahar.client import AsyncClient, DeadlineError, Placed
from tests.agents.support import (
    NOWHERE,
    SMALL,
    kill,
    nodes_of_pods,
    page,
    paused,
    request,
    wait_for_workers,
    workers_of,
)
from tests.support.waiting import eventually


def test_the_other_worker_knows_a_killed_ones_pods_and_keeps_its_deadlines(
    stack, client, connections, namespace
):
    doomed, other = connections
    placed = doomed.place(request(namespace, request_id="kept"))
    calls = [doomed.begin(request(namespace, NOWHERE), timeout=2) for _ in range(8)]
    eventually(lambda: len(nodes_of_pods(client, namespace)) == 9)
    kill(doomed.pid)

    assert {call.code() for call in calls} == {grpc.StatusCode.UNAVAILABLE}
    repeat = other.place(request(namespace, request_id="kept"))
    assert (repeat.uid, repeat.node, repeat.created) == (placed.uid, placed.node, False)
    assert page(stack, "/readyz")[0] == 200
    eventually(lambda: nodes_of_pods(client, namespace) == {placed.name: placed.node})
    wait_for_workers(stack)
    assert other.pid in workers_of(stack) and doomed.pid not in workers_of(stack)


async def test_no_pod_is_lost_or_doubled_when_every_worker_is_killed(
    stack, client, namespace, whole_node, background
):
    """A blocking call waits for room, and a stream of each client is under way."""
    wait_for_workers(stack)
    waits_in = f"{namespace}-waits"
    client.place(whole_node, namespace=waits_in, name="first")
    waiting = background(client.place, whole_node, namespace=waits_in)
    eventually(lambda: len(nodes_of_pods(client, waits_in)) == 2)

    pods = [replace(SMALL, annotations={"lahar/run-for": "1s"})] * 400
    blocking = client.place_many(pods, namespace=namespace, window=100)
    async with AsyncClient(
        token=stack.token, agent_address=stack.agent_address, agent_connections=3
    ) as other:
        awaited = other.place_many(pods, namespace=namespace, window=100)
        ours, theirs = [next(blocking)], [await anext(awaited)]
        kill(*workers_of(stack))
        eventually(lambda: page(stack, "/readyz")[0] == 503)
        theirs += [each async for each in awaited]
        ours += blocking

    for results in (ours, theirs):
        assert sorted(index for index, _ in results) == list(range(400))
        assert [each for _, each in results if not isinstance(each, Placed)] == []
    assert nodes_of_pods(client, namespace) == {pod.name: pod.node for _, pod in ours + theirs}
    client.delete("pod", "first", namespace=waits_in, grace_period=0)
    assert not waiting.result().created
    eventually(lambda: nodes_of_pods(client, waits_in) == {waiting.result().name: namespace})


def test_a_client_gives_up_on_workers_that_do_not_answer(stack, client, namespace, background):
    wait_for_workers(stack)
    client.place(SMALL, namespace=namespace)
    with paused(*workers_of(stack)):
        call = background(client.place, SMALL, namespace=namespace, timeout=0.05)
        ((_, streamed),) = client.place_many([SMALL], namespace=namespace, timeout=0.05)
        for error in (call.exception(), streamed):
            assert isinstance(error, DeadlineError) and "did not answer in time" in str(error)


def test_no_pod_is_created_after_its_deadline_while_the_binder_is_away(
    stack, client, namespace, background
):
    wait_for_workers(stack)
    with paused(stack.process.pid):  # So that it starts no new binder yet.
        kill(stack.pids["binder"])
        patient = background(client.place, SMALL, namespace=namespace, name="patient")
        with pytest.raises(DeadlineError):
            client.place(SMALL, namespace=namespace, name="hasty", timeout=0.5)
    assert patient.result().created
    assert list(nodes_of_pods(client, namespace)) == ["patient"]


def test_no_pod_is_created_after_its_deadline_by_a_binder_that_stalled(stack, client, namespace):
    wait_for_workers(stack)
    client.place(SMALL, namespace=namespace, name="before")
    with paused(stack.pids["binder"]), pytest.raises(DeadlineError):
        client.place(SMALL, namespace=namespace, name="hasty", timeout=0.3)
    client.place(SMALL, namespace=namespace, name="later")
    assert list(nodes_of_pods(client, namespace)) == ["before", "later"]
