"""Shards on a real API server, with Volcano's CRD and the chart's rights."""

import pytest

from lahar.client import AgentPod, Client
from lahar.kube.paths import collection_path
from lahar.workloads.sharding.shards import warnings_on
from tests.sharding.world import node, shard
from tests.support.kube_stack import KubeStack
from tests.support.objects import pod
from tests.support.redis_users import url_as
from tests.support.waiting import eventually

NAME = "sharding-controller"


@pytest.fixture
def sharding(site, shared_lahar, tmp_path, redis_url):
    stack = KubeStack(site.plane, tmp_path, redis_url, [NAME], key_prefix=shared_lahar.key_prefix)
    yield stack
    stack.stop()
    site.plane.request("DELETE", collection_path("NodeShard"))


def test_shards_are_made_changed_warned_of_and_removed(site, sharding):
    def shards():
        stored = site.list("NodeShard")
        return {each["metadata"]["name"]: "".join(each["spec"]["nodesDesired"]) for each in stored}

    obsolete = shard("obsolete", "a")
    obsolete["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "lahar-sharding-controller"}
    site.create(*map(node, "abcd"), shard("mine", "d"), obsolete)
    sharding.start(
        scheduler_configs="idle:volcano:0:0.6:false:0:2,busy:agent:0.7:1:true:0:9",
        shard_sync_period="200ms",
    )
    eventually(lambda: shards() == {"idle": "ab", "busy": "", "mine": "d"})
    assert "1 node (c)" in warnings_on(site.get("NodeShard", "idle"))["NodesUnassigned"]
    eventually(lambda: "Warning  NodesUnassigned" in site.kubectl("describe", "nsh/idle").stdout)

    site.patch("NodeShard", "idle", {"status": {"nodesInUse": ["a", "b"]}}, "/status")
    site.create(pod("heavy", cpu=90, nodeName="a"))
    eventually(lambda: shards() == {"idle": "bc", "busy": "a", "mine": "d"})
    assert warnings_on(site.get("NodeShard", "idle")) == {}
    assert site.status("NodeShard", "idle") == {"nodesInUse": ["a", "b"]}
    sharding.assert_healthy()


def test_two_agent_workers_claim_their_shard_and_keep_to_it(
    site, shared_lahar, sharding, tmp_path, redis_url
):
    name, prefix = "agent-scheduler", shared_lahar.key_prefix
    site.create(*map(node, "abc"))
    sharding.start(scheduler_configs=f"{name}:agent:0:1:true:0:9", shard_policies=f"{name}:nodes:b")
    with KubeStack(
        site.plane,
        tmp_path,
        url_as(name, redis_url, prefix),
        [name],
        key_prefix=prefix,
        binder_address=shared_lahar.address("binder"),
        scheduler_sharding_mode="hard",
        scheduler_worker_count=2,
    ) as agents:
        eventually(lambda: site.status("NodeShard", name).get("nodesInUse") == ["b"])
        address, pods = agents.address(name), [AgentPod(image="busybox")] * 20
        with Client(token=site.plane.token, agent_address=address, agent_connections=4) as client:
            results = client.place_many(pods, namespace=site.namespace)
            assert [placed.node for _, placed in results] == ["b"] * 20
        agents.assert_healthy()
