"""NodeShards, and what the agent scheduler and the replicas read from manifests."""

import pytest

from tests.api.admission.verdicts import admitted, as_stored, refusal, warned_paths
from tests.support.objects import job, manifest, pod, queue, task


def shard(*nodes, **fields):
    return manifest("NodeShard", "volcano", spec={"nodesDesired": list(nodes)}, **fields)


def annotated(obj, key, value):
    obj["metadata"]["annotations"] = {key: value}
    return obj


def test_a_shard_may_be_empty_and_its_status_is_the_schedulers():
    assert admitted(shard()).object["spec"] == {"nodesDesired": []}
    stored = as_stored(shard("a"), status={"nodesInUse": ["a"]})
    assert admitted(shard("a", status={"nodesInUse": []}), stored=[stored]).unchanged


@pytest.mark.parametrize(
    ("obj", "cause"),
    [
        (manifest("NodeShard", "volcano"), "spec: is required"),
        (manifest("NodeShard", "volcano", spec={"nodesDesierd": []}), "is 'nodesDesired'"),
        (shard("a", "b", "a"), "spec.nodesDesired[2]: duplicate node 'a'"),
        (shard("Not a name"), "spec.nodesDesired[0]: "),
    ],
)
def test_a_bad_shard_names_the_field(obj, cause):
    assert cause in refusal(obj)


@pytest.mark.parametrize(
    ("make", "key", "good", "bad"),
    [
        (queue, "lahar/spread-by-job", "true", "yes"),
        (pod, "volcano.sh/scheduling-priority", str(-(2**31)), str(2**31)),
        (pod, "lahar/place-by", "2025-01-31T12:00:00.25Z", "2025-01-31T12:00:00"),
    ],
)
def test_an_annotation_is_checked_and_warns_where_nothing_reads_it(make, key, good, bad):
    path = f"metadata.annotations[{key}]"
    assert warned_paths(annotated(make("a"), key, good)) == []
    assert f"{path}: {bad!r} is " in refusal(annotated(make("a"), key, bad))
    assert warned_paths(annotated(job("a"), key, good)) == [path]


def test_the_agent_scheduler_takes_lone_pods_and_no_gangs():
    agent = {"schedulerName": "agent-scheduler"}
    assert admitted(pod("a", **agent)).warnings == []
    member = annotated(pod("a", **agent), "scheduling.k8s.io/group-name", "gang")
    for obj in (member, job("a", **agent), job("a", task(**agent))):
        (warning,) = admitted(obj).warnings
        assert "schedulerName: the agent scheduler places no gangs" in warning
