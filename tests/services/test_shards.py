"""Both schedulers and the sharding controller, as processes."""

import pytest

from lahar.api.objects import key_of
from lahar.runtime.settings import AGENT_SCHEDULER, SHARDING_CONTROLLER
from tests.services.deployment import assert_promises_kept, gang, history, start, until_bound
from tests.support.objects import agent_pod, node
from tests.support.waiting import eventually_async

SHARDS = (
    *("--scheduler-configs", "volcano:volcano:0:1:false:1:9,agent-scheduler:agent:0:1:true:1:9"),
    *("--shard-policies", "agent-scheduler:selector:pool=agents"),
    *("--shard-sync-period", "200ms"),
)
FOR_AGENTS = {"pool": "agents"}


def in_use(shard):
    return set(shard.get("status", {}).get("nodesInUse", ()))


async def until_in_use(site, batch, agents):
    async def is_so():
        shards = {key_of(each): in_use(each) for each in await site.all("NodeShard")}
        return shards == {"volcano": set(batch), AGENT_SCHEDULER: set(agents)}

    await eventually_async(is_so)


async def until_kept_to_its_shard(site, kind, name, shard):
    async def says_so():
        conditions = (await site.get(kind, name)).get("status", {}).get("conditions", ())
        return any(f"outside the shard {shard}" in each.get("message", "") for each in conditions)

    await eventually_async(says_so)
    assert not [each for each in await site.bound() if each.startswith(name)]


async def assert_no_node_was_in_two_shards(site):
    shards = {}
    async for step in history(site, {"NodeShard"}):
        shards |= {change.key: in_use(change.object) for change in step}
        assert sum(map(len, shards.values())) == len(set().union(*shards.values()))


@pytest.mark.parametrize("mode", ["hard", "soft"])
async def test_each_scheduler_keeps_to_its_shard_as_its_mode_asks(deployment, mode):
    site, flags = deployment.site, ("--scheduler-sharding-mode", mode)
    await site.delete("Node", "a")
    await site.create(node("a", cpu=2, labels=FOR_AGENTS), *(node(name, cpu=2) for name in "bcd"))
    start(
        deployment.binder,
        deployment.scheduler(*flags),
        deployment.service(AGENT_SCHEDULER, "--binder-address", deployment.binder.address, *flags),
        deployment.service(SHARDING_CONTROLLER, *SHARDS),
    )
    await until_in_use(site, batch="bcd", agents="a")

    await site.create(*gang("train", cpu=2))
    training = await until_bound(site, "train-0", "train-1")
    (idle,) = set("bcd") - set(training)
    await site.create(agent_pod("first"), agent_pod("second"))
    assert await until_bound(site, "first", "second") == ["a", "a"]

    await site.create(agent_pod("third"))
    if mode == "hard":
        await until_kept_to_its_shard(site, "Pod", "third", AGENT_SCHEDULER)
    else:
        assert await until_bound(site, "third") == [idle]

    await site.replace(node(idle, cpu=2, labels=FOR_AGENTS))
    await until_in_use(site, batch=training, agents=["a", idle])
    assert await until_bound(site, "third") == [idle]

    await site.create(*gang("late", size=1))
    if mode == "hard":
        await until_kept_to_its_shard(site, "PodGroup", "late", "volcano")
    else:
        assert await until_bound(site, "late-0") == [idle]
    await assert_no_node_was_in_two_shards(site)
    await assert_promises_kept(site)
