"""What jobs and annotated pods pass on to their PodGroups."""

import pytest

from lahar.workloads.pod_groups import PodGroupController
from tests.support.hypernodes import leaf
from tests.support.objects import job, node, task
from tests.support.scenario import Scenario
from tests.workloads.test_automatic_groups import UID, member, show

TIER_1 = {"mode": "hard", "highestTierAllowed": 1}
MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"


def partitioned(total, least=0, **policy):
    policy = {"totalPartitions": total, "partitionSize": 2, "minPartitions": least, **policy}
    return task("w", 2 * total) | {"partitionPolicy": policy}


def cluster_with(*objects):
    return Scenario(node("a"), leaf("rack", "a"), *objects)


def partitions(cluster):
    return [pod["metadata"]["labels"].get("volcano.sh/partition-id") for pod in pods(cluster)]


def pods(cluster):
    return [cluster.get("Pod", name) for name in sorted(cluster.names("Pod"))]


@pytest.mark.parametrize(
    "worker",
    [partitioned(3, 2, networkTopology=TIER_1), partitioned(3, 2) | {"networkTopology": TIER_1}],
    ids=["in the policy", "beside it"],
)
def test_each_partition_is_a_sub_group(worker):
    cluster = cluster_with(job("train", task("ps"), worker, networkTopology={"mode": "soft"}))

    spec = cluster.group("train")["spec"]
    assert (spec["networkTopology"], spec["minMember"]) == ({"mode": "soft"}, 5)
    assert spec["subGroupPolicy"] == [
        {
            "name": "w",
            "labelSelector": {"matchLabels": {"volcano.sh/task-spec": "w"}},
            "matchLabelKeys": ["volcano.sh/partition-id"],
            "subGroupSize": 2,
            "minSubGroups": 2,
            "networkTopology": TIER_1,
        }
    ]
    assert partitions(cluster) == [None, "0", "0", "1", "1", "2", "2"]


def test_a_task_with_a_topology_and_no_partitions_is_one_sub_group():
    cluster = cluster_with(job("train", task("w", 2) | {"networkTopology": TIER_1}))

    assert cluster.group("train")["spec"]["subGroupPolicy"] == [
        {
            "name": "w",
            "labelSelector": {"matchLabels": {"volcano.sh/task-spec": "w"}},
            "subGroupSize": 1,
            "minSubGroups": 0,
            "networkTopology": TIER_1,
        }
    ]
    assert partitions(cluster) == [None, None]


def test_a_job_gains_and_loses_whole_partitions():
    cluster = cluster_with(job("train", partitioned(2, 2)))
    first = cluster.get("Pod", "train-w-0")["metadata"]["uid"]

    for total in (3, 1):
        cluster.apply(job("train", partitioned(total, total)))
        cluster.advance(60)
        assert cluster.group("train")["spec"]["subGroupPolicy"][0]["minSubGroups"] == total
        assert partitions(cluster) == [str(index // 2) for index in range(2 * total)]
        assert cluster.placed() == {"train": 2 * total}
    assert cluster.get("Pod", "train-w-0")["metadata"]["uid"] == first


def test_a_pod_carries_its_tasks_numa_policy():
    cluster = cluster_with(job("train", task("a") | {"topologyPolicy": "restricted"}, task("b")))

    annotations = (pod["metadata"]["annotations"] for pod in pods(cluster))
    assert [each.get("volcano.sh/numa-topology-policy") for each in annotations] == [
        "restricted",
        None,
    ]


@pytest.fixture
def controller():
    controller = PodGroupController()
    metadata = {"name": "s", "namespace": "default", "uid": UID}
    show(controller, "StatefulSet", {"kind": "StatefulSet", "metadata": metadata})
    return controller


def test_an_automatic_group_follows_its_pods_topology(controller):
    for annotations, topology in [
        ({TIER: "0"}, {"mode": "hard", "highestTierAllowed": 0}),
        ({TIER: "2", MODE: "Soft"}, {"mode": "soft", "highestTierAllowed": 2}),
        ({}, None),
    ]:
        show(controller, "Pod", member(**annotations))
        (write,) = controller.step(0)
        assert write.object["spec"].get("networkTopology") == topology
        show(controller, "PodGroup", write.object)
        assert controller.step(0) == []


@pytest.mark.parametrize("key", [MODE, TIER])
def test_a_pod_whose_topology_cannot_be_read_gets_an_event_and_no_group(controller, key):
    show(controller, "Pod", member(**{key: "rack"}))

    (write,) = controller.step(0) + controller.step(0)

    assert write.object["kind"] == "Event"
    assert f"{key}: 'rack' is" in write.object["message"]
