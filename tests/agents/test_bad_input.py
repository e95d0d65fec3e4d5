"""A bad request is refused with the name of its field, and makes no pod."""

import json

import grpc

from lahar.v1 import agent_pb2 as pb
from tests.agents.support import request
from tests.support.objects import pod_spec, queue
from tests.support.stack import run_lahar

SPEC = pod_spec(schedulerName="agent-scheduler", nodeSelector={"lahar/simulated": "true"})
POD = {"apiVersion": "v1", "kind": "Pod", "spec": SPEC}
QUEUE_NAME = "scheduling.volcano.sh/queue-name"


def typed(**fields):
    return {"pod": {"image": "sandbox", **fields}}


def manifest(**fields):
    return {"manifest": json.dumps(POD | fields)}


def spec(**fields):
    return manifest(spec=SPEC | fields)


REFUSALS = {
    "pod: is required": {},
    "pod.resources[cpu]: 'lots' is not a quantity": typed(resources={"cpu": "lots"}),
    "pod.resources[cpu]: must not be negative": typed(resources={"cpu": "-1"}),
    "pod.resources[gpu]: unknown resource": typed(resources={"gpu": "1"}),
    "pod.resources[nvidia.com/gpu]: must be a whole": typed(resources={"nvidia.com/gpu": "0.5"}),
    "pod.env[B=C]: ": typed(env={"A": "1", "B=C": "2", "D": "3"}),
    "pod.command[1]: ": typed(command=["a", "b\0"]),
    "pod.labels[a.resources.limits]: 'x y'": typed(labels={"a.resources.limits": "x y"}),
    "pod.node_selector[a]: ": typed(node_selector={"a": "x y"}),
    "pod.queue: 'A B'": typed(queue="A B"),
    "pod.queue: an annotation names another": typed(queue="a", annotations={QUEUE_NAME: "b"}),
    f"pod.annotations[{QUEUE_NAME}]: 'A B'": typed(annotations={QUEUE_NAME: "A B"}),
    "pod.priority_class: 'High'": typed(priority_class="High"),
    "the PriorityClass 'absent' does not exist": typed(priority_class="absent"),
    "pod.annotations[lahar/run-for]: 'soon'": typed(annotations={"lahar/run-for": "soon"}),
    "pod.annotations[lahar/place-by]: is set by Lahar": typed(
        annotations={"lahar/place-by": "2099-01-01T00:00:00Z"}
    ),
    "pod.annotations[scheduling.k8s.io/group-name]: the agent scheduler places no gangs": typed(
        annotations={"scheduling.k8s.io/group-name": "gang"}
    ),
    "pod: larger than the limit": typed(env={"A": "x" * 2**21}),
    "namespace: 'A B'": typed() | {"namespace": "A B"},
    "name: 'a/b'": typed() | {"name": "a/b"},
    "name: 'aaa": typed() | {"name": "a" * 254},
    "timeout_seconds: must be above 0": typed() | {"timeout_seconds": float("nan")},
    "timeout_seconds: must be above 0 and at most 3600": typed() | {"timeout_seconds": 3601},
    "manifest: must be one JSON object, not 0": {"manifest": " "},
    "manifest: must be one JSON object, not 2": {"manifest": json.dumps(POD) * 2},
    "manifest: must be an object": {"manifest": "[]"},
    "manifest: nested deeper": {"manifest": "[" * 500 + "]" * 500},
    "manifest, line 1, column 1: bad JSON": {"manifest": "kind: Pod"},
    "manifest, line 1: duplicate key 'kind'": {"manifest": '{"kind": "Pod", "kind": "Pod"}'},
    "manifest.apiVersion: is required": {"manifest": "{}"},
    "manifest.kind: must be Pod, not 'Queue'": {"manifest": json.dumps(queue("q"))},
    "manifest.metadata: must be a mapping": manifest(metadata=[]),
    "manifest.metadata.name: must be a string": manifest(metadata={"name": 0}),
    "manifest.metadata.generateName: must be a string": manifest(metadata={"generateName": 5}),
    "manifest.metadata.generateName: no name can": manifest(metadata={"generateName": "A_"}),
    "manifest.spec: is required": manifest(spec=None),
    "manifest.spec.containers: must not be empty": spec(containers=[]),
    "manifest.spec.nodeName: is for the scheduler": spec(nodeName="sim-00000"),
    "manifest.spec.schedulerName: must be agent-scheduler": spec(schedulerName="volcano"),
    "manifest.spec.schedulerName: must be a string": spec(schedulerName=0),
    "namespace: the manifest names another": manifest(metadata={"namespace": "other"}),
    "the manifest names the pod": manifest(metadata={"name": "a"}) | {"request_id": "b"},
}


def test_each_refusal_names_its_field_in_a_call_and_on_a_stream(client, connection, namespace):
    requests = [pb.PlaceRequest(**{"namespace": namespace} | each) for each in REFUSALS.values()]
    calls = [connection.begin(each) for each in requests]
    assert {call.code() for call in calls} == {grpc.StatusCode.INVALID_ARGUMENT}
    said = [call.details() for call in calls]
    assert [text[: len(start)] for text, start in zip(said, REFUSALS, strict=True)] == [*REFUSALS]

    responses = connection.stream([pb.PlaceStreamRequest(requests=requests)])
    streamed = {each.index: each.failure.message for some in responses for each in some.results}
    assert streamed == dict(enumerate(said))
    assert client.list("pods", namespace=namespace) == []


def test_a_request_with_no_pod_is_refused_also_after_one_with_an_empty_pod(connection, namespace):
    connection.place(pb.PlaceRequest(namespace=namespace, pod={}))
    call = connection.begin(pb.PlaceRequest(namespace=namespace))
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_manifest_is_the_same_request_however_it_was_saved(connection, namespace):
    texts = [
        json.dumps(POD),
        json.dumps(POD, sort_keys=True, indent="\t").replace("\n", "\r\n") + "\r\n\r\n",
        "\ufeff" + json.dumps(POD),
        json.dumps(POD | {"metadata": None, "status": {}}),
        json.dumps(POD | {"metadata": {"creationTimestamp": None, "name": ""}}),
    ]
    requests = (pb.PlaceRequest(namespace=namespace, name="one", manifest=text) for text in texts)
    assert [connection.place(each).created for each in requests] == [True] + [False] * 4


def test_a_message_over_the_limit_is_refused(connection, namespace):
    call = connection.begin(request(namespace, request_id="x" * 2**22))
    assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_bad_config_stops_the_start_with_every_problem(tmp_path):
    config = tmp_path / "agent.conf"
    config.write_text("actions: enqueue\ntiers:\n- plugins: [{name: gang}, {name: binpak}]\n")
    result = run_lahar(tmp_path, "up", "--port", 0, "--agent-config", config, check=False)
    assert result.returncode == 1
    for problem in ("one action is allocate", "gang chooses no nodes", "is 'binpack'"):
        assert problem in result.stderr
    assert str(config) in result.stderr
