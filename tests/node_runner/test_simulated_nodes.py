import pytest

from lahar.api.changes import Create, Replace
from lahar.api.objects import version_of
from tests.support.objects import node, pod
from tests.support.services import ServiceProcess
from tests.support.waiting import eventually_async


@pytest.fixture
def simulate(tmp_path, redis_url, key_prefix):
    return lambda count: ServiceProcess(
        "node-runner", tmp_path, redis_url, key_prefix, "--simulated-nodes", count
    )


async def nodes_once_there_are(snapshot, count):
    async def listed():
        records = (await snapshot.page("Node", size=5000)).records
        return len(records) == count and {record.key: record.decode() for record in records}

    return await eventually_async(listed)


async def test_more_nodes_than_fit_one_batch_are_registered(simulate, snapshot):
    with simulate(1500):
        nodes = await nodes_once_there_are(snapshot, 1500)

    assert list(nodes) == [f"sim-{index:05}" for index in range(1500)]
    last = nodes["sim-01499"]
    size = {"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": "8", "pods": "110"}
    assert last["status"]["allocatable"] == size
    assert last["metadata"]["labels"]["kubernetes.io/hostname"] == "sim-01499"
    zones = {each["metadata"]["labels"]["topology.kubernetes.io/zone"] for each in nodes.values()}
    assert len(zones) == 4


async def test_a_smaller_count_removes_the_surplus_and_nothing_of_the_users(
    simulate, snapshot, cluster
):
    with simulate(4):
        first = (await nodes_once_there_are(snapshot, 4))["sim-00000"]
    cordoned = Replace(first | {"spec": {"unschedulable": True}}, version_of(first))
    await cluster.write([cordoned, Create(node("sim-00007"))])
    before = await nodes_once_there_are(snapshot, 5)

    with simulate(2):
        after = await nodes_once_there_are(snapshot, 3)

    assert after == {name: before[name] for name in ("sim-00000", "sim-00001", "sim-00007")}


async def test_a_pod_on_a_simulated_node_ends_as_its_annotations_say(simulate, snapshot, cluster):
    annotations = {"lahar/run-for": "10ms", "lahar/exit-code": "3"}
    await cluster.write([Create(pod("p", annotations=annotations, nodeName="sim-00000"))])

    async def failed():
        status = (await snapshot.get("Pod", "default/p"))["status"]
        return status["phase"] == "Failed" and status

    with simulate(1):
        status = await eventually_async(failed)

    assert status["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
