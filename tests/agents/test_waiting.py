"""Requests that cannot be placed at once."""

from dataclasses import replace

import grpc
import pytest

from lahar.client import ConflictError, DeadlineError, NotReadyError, PlaceRequest
from tests.agents.support import NOWHERE, SMALL, metric, nodes_of_pods, request
from tests.support.objects import agent_pod, queue
from tests.support.waiting import eventually


def wait_until_stored(client, namespace, name):
    eventually(lambda: name in nodes_of_pods(client, namespace))


def test_a_request_waits_with_a_reason_and_gets_the_room_of_a_pod_that_ends(
    stack, client, namespace, whole_node, background
):
    client.place(whole_node, namespace=namespace, name="first")
    second = background(client.place, whole_node, namespace=namespace, name="second")
    wait_until_stored(client, namespace, "second")
    why = stack.run("explain", "pod/second", "-n", namespace).stdout
    assert "pod/second is waiting" in why and "cpu" in why
    assert not client.explain("pod", "first", namespace=namespace).waiting
    assert not second.done()

    client.delete("pod", "first", namespace=namespace, grace_period=0)
    assert (second.result().node, second.result().created) == (namespace, True)


def test_pods_that_end_make_room_for_a_stream_one_by_one(client, namespace, whole_node):
    brief = replace(whole_node, annotations={"lahar/run-for": "20ms"})
    results = dict(client.place_many([brief] * 5, namespace=namespace))
    assert [results[index].node for index in range(5)] == [namespace] * 5


def test_one_that_waits_holds_up_no_other_of_its_stream(client, namespace):
    first, second = client.place_many([NOWHERE, SMALL], namespace=namespace, timeout=1)
    assert (first[0], first[1].created) == (1, True)
    assert (second[0], type(second[1])) == (0, DeadlineError)
    assert "is withdrawn" in str(second[1])


def test_the_deadline_withdraws_the_pod_and_says_why(client, namespace, whole_node):
    client.place(whole_node, namespace=namespace, name="first")
    with pytest.raises(DeadlineError, match=f"{namespace}/late .* is withdrawn: .*cpu"):
        client.place(whole_node, namespace=namespace, name="late", timeout=1)
    assert nodes_of_pods(client, namespace) == {"first": namespace}


def test_the_deadline_of_a_gated_pod_names_the_gate(client, namespace):
    pod = agent_pod("gated", namespace=namespace, schedulingGates=[{"name": "approval"}])
    with pytest.raises(DeadlineError, match=r"withdrawn: .*(gate|approval)"):
        client.place(pod, timeout=0.5)


def test_a_cancelled_calls_pod_waits_on_for_a_repeat(
    stack, client, connection, namespace, whole_node
):
    def open_requests():
        return metric(stack, "lahar_agent_open_requests")

    client.place(whole_node, namespace=namespace, name="first")
    call = connection.begin(request(namespace, whole_node, name="left"))
    wait_until_stored(client, namespace, "left")
    eventually(lambda: open_requests() == 1)
    call.cancel()
    eventually(lambda: open_requests() == 0)
    client.delete("pod", "first", namespace=namespace, grace_period=0)
    repeat = client.place(whole_node, namespace=namespace, name="left")
    assert (repeat.node, repeat.created) == (namespace, False)


def test_a_cancelled_calls_pod_goes_at_its_deadline(client, connection, namespace):
    call = connection.begin(request(namespace, NOWHERE, name="left"), timeout=1.5)
    wait_until_stored(client, namespace, "left")
    call.cancel()
    client.wait_deleted("pod", "left", namespace=namespace, timeout=20)
    assert call.code() == grpc.StatusCode.CANCELLED


def test_deleting_a_pod_that_waits_ends_its_call(client, namespace, background):
    call = background(client.place, NOWHERE, namespace=namespace, name="unwanted")
    wait_until_stored(client, namespace, "unwanted")
    client.delete("pod", "unwanted", namespace=namespace)
    with pytest.raises(ConflictError, match="unwanted was deleted while it waited"):
        call.result()
    assert nodes_of_pods(client, namespace) == {}


def test_a_repeat_does_not_bring_back_a_pod_that_is_deleted(stack, client, connection, namespace):
    first = connection.begin(request(namespace, NOWHERE, name="unwanted"))
    wait_until_stored(client, namespace, "unwanted")
    repeat = connection.begin(request(namespace, NOWHERE, name="unwanted"))
    eventually(lambda: metric(stack, "lahar_agent_open_requests") == 2)
    client.delete("pod", "unwanted", namespace=namespace)
    assert (first.code(), repeat.code()) == (grpc.StatusCode.ABORTED,) * 2
    assert nodes_of_pods(client, namespace) == {}


@pytest.mark.parametrize(
    ("state", "cpu", "cause"),
    [(None, 1, "does not exist"), ("Closed", 1, "[Cc]losed"), ("Open", 3, "capability")],
)
def test_a_queue_that_can_never_take_the_pod_refuses_it(client, namespace, state, cpu, cause):
    if state:
        client.apply(queue(namespace, state, capability={"cpu": "2"}))
    with pytest.raises(NotReadyError, match=cause) as refusal:
        client.place(replace(SMALL, queue=namespace, resources={"cpu": cpu}), namespace=namespace)
    assert namespace in str(refusal.value)
    assert nodes_of_pods(client, namespace) == {}


def test_a_repeat_is_answered_though_its_queue_has_closed(client, namespace):
    client.apply(queue(namespace))
    pod = replace(SMALL, queue=namespace)
    first = client.place(pod, namespace=namespace, name="mine")
    client.apply(queue(namespace, "Closed"))
    assert client.place(pod, namespace=namespace, name="mine").uid == first.uid


def test_a_full_queue_makes_the_rest_wait(client, namespace):
    client.apply(queue(namespace, capability={"cpu": "3"}))
    pod = replace(SMALL, queue=namespace, resources={"cpu": 1})
    pods = [PlaceRequest(pod, name=f"pod-{number}") for number in range(5)]
    results = [each for _, each in client.place_many(pods, namespace=namespace, timeout=1)]
    assert [isinstance(each, DeadlineError) for each in results] == [False] * 3 + [True] * 2
    assert namespace in str(results[-1]).partition("withdrawn")[2]
    assert nodes_of_pods(client, namespace) == {each.name: each.node for each in results[:3]}
