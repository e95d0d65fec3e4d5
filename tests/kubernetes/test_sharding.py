"""The sharding controller on a real API server, with Volcano's CRD and only the rights it needs."""

import pytest

from lahar.kube.paths import collection_path
from lahar.workloads.sharding.shards import warnings_on
from tests.sharding.world import node, shard
from tests.support.kube_stack import KubeStack
from tests.support.objects import pod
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
