"""What pods hold of nodes, ports and queues, and when they give it back."""

import pytest

from lahar.api.plans import Conflict
from lahar.api.resources import MAX_NODE_AMOUNT
from tests.support.objects import host_port, node, pod, pod_group, queue

UDP_80 = {"ports": [{"containerPort": 80, "hostPort": 80, "protocol": "UDP"}]}
CLASHING = {
    "any-any": (host_port(80), host_port(80)),
    "any-specific": (host_port(80), host_port(80, "10.0.0.1")),
    "specific-any": (host_port(80, "10.0.0.1"), host_port(80, "0.0.0.0")),
    "same-address": (host_port(80, "10.0.0.1"), host_port(80, "10.0.0.1")),
}
SHARING = {
    "other-address": (host_port(80, "10.0.0.1"), host_port(80, "10.0.0.2")),
    "other-port": (host_port(80), host_port(8080)),
    "other-protocol": (host_port(80), UDP_80),
}


async def create_with_ports(site, containers):
    first, second = containers
    await site.create(node("a"), node("b"), pod("p", container=first), pod("q", container=second))


@pytest.mark.parametrize("pair", CLASHING)
async def test_a_host_port_is_taken_until_its_holder_ends(site, pair):
    await create_with_ports(site, CLASHING[pair])
    await site.place(p="a")
    await site.assert_refused(await site.plan(q="a"), Conflict.PORT_TAKEN, "a")
    await site.end("p")
    await site.place(q="a")
    await site.assert_balanced()


@pytest.mark.parametrize("pair", CLASHING)
async def test_host_ports_clash_within_a_plan(site, pair):
    await create_with_ports(site, CLASHING[pair])
    await site.assert_refused(await site.plan(p="a", q="a"), Conflict.PORT_TAKEN, "a")
    await site.place(p="a", q="b")


@pytest.mark.parametrize("pair", SHARING)
async def test_host_ports_that_differ_share_a_node(site, pair):
    await create_with_ports(site, SHARING[pair])
    await site.place(p="a", q="a")
    await site.assert_balanced()


async def test_a_port_is_free_for_any_address_only_when_all_of_its_holders_have_gone(site):
    await create_with_ports(site, SHARING["other-address"])
    await site.create(pod("wide", container=host_port(80)))
    await site.place(p="a")
    await site.place(q="a")
    await site.end("p")
    await site.assert_refused(await site.plan(wide="a"), Conflict.PORT_TAKEN, "a")
    await site.end("q")
    await site.place(wide="a")


async def test_a_capability_of_zero_allows_none_and_one_left_out_allows_any(site):
    await site.replace(queue("default", capability={"nvidia.com/gpu": "0"}))
    await site.create(node("a", gpus=8), pod("plain", cpu=7), pod("trainer", gpus=1))
    await site.place(plain="a")
    await site.assert_refused(await site.plan(trainer="a"), Conflict.QUEUE_FULL, "default")
    await site.replace(queue("default"))
    await site.place(trainer="a")


async def fill_huge_nodes(site, count):
    names = [f"huge-{index}" for index in range(count)]
    await site.create(*(node(name, memory=MAX_NODE_AMOUNT) for name in names))
    await site.create(*(pod(name, memory=MAX_NODE_AMOUNT) for name in names))
    await site.place(**{name: name for name in names})


async def test_a_capability_is_exact_to_the_byte_beyond_what_doubles_hold(site):
    await site.replace(queue("default", capability={"memory": str(2**55 + 1)}))
    await fill_huge_nodes(site, 16)
    await site.create(node("a"), pod("one", memory=1), pod("other", memory=1))

    await site.assert_refused(await site.plan(one="a", other="a"), Conflict.QUEUE_FULL, "default")
    await site.place(one="a")
    await site.assert_refused(await site.plan(other="a"), Conflict.QUEUE_FULL, "default")
    await site.assert_balanced()


async def test_sums_stay_exact_on_their_way_past_64_bits_and_back(site):
    squatters = [pod(f"p{index}", memory="1E", nodeName="a") for index in range(2050)]
    await site.create(node("a"), node("b"), pod("small", memory=7), *squatters)
    await site.assert_refused(await site.plan(small="a"), Conflict.NODE_FULL, "a")
    await site.place(small="b")
    await site.assert_balanced()
    for index in range(5):
        await site.delete("Pod", f"p{index}")
    await site.assert_balanced()


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
async def test_a_pod_that_ends_gives_its_room_back_once(site, phase):
    await site.create(node("a", cpu=1), pod("p"), pod("q"))
    await site.place(p="a")
    await site.end("p", phase)
    await site.place(q="a")
    await site.delete("Pod", "p")
    await site.assert_balanced()


async def test_a_pod_that_is_being_deleted_keeps_its_room_until_it_is_removed(site):
    await site.create(node("a", cpu=1), pod("p"), pod("q"))
    await site.place(p="a")
    await site.delete("Pod", "p", force=False)
    await site.assert_refused(await site.plan(q="a"), Conflict.NODE_FULL, "a")
    await site.delete("Pod", "p")
    await site.place(q="a")
    await site.assert_balanced()


async def test_the_charge_follows_a_pod_that_is_rewritten(site):
    await site.create(node("a"), node("b"), pod("p"))
    await site.place(p="a")
    for spec in ({"nodeName": "a", "cpu": 3}, {"nodeName": "b", "cpu": 3}, {"cpu": 3}):
        await site.replace(pod("p", **spec))
        await site.assert_balanced()


async def test_a_node_that_comes_back_still_has_its_pods(site):
    await site.create(node("a", cpu=1), pod("p"), pod("q"))
    await site.place(p="a")
    await site.delete("Node", "a")
    await site.create(node("a", cpu=1))
    await site.assert_refused(await site.plan(q="a"), Conflict.NODE_FULL, "a")


async def test_a_pod_born_on_a_node_is_charged_to_its_groups_queue(site):
    await site.create(node("a"), queue("team", capability={"cpu": "1"}), pod_group("g", 1, "team"))
    await site.create(pod("born", group="g", nodeName="a"), pod("p", group="g"))
    await site.assert_refused(await site.plan("team", "g", p="a"), Conflict.QUEUE_FULL, "team")
    await site.assert_balanced()


async def test_another_schedulers_pod_takes_room_but_no_quota(site):
    await site.replace(queue("default", capability={"cpu": "1"}))
    await site.create(node("a", cpu=1), node("b"), pod("p"))
    await site.create(pod("foreign", nodeName="a", schedulerName="default-scheduler"))
    await site.assert_refused(await site.plan(p="a"), Conflict.NODE_FULL, "a")
    await site.place(p="b")


@pytest.mark.parametrize("kinds", [("Pod", "Node", "Queue"), ("Queue", "Node", "Pod")], ids=str)
async def test_nothing_is_left_of_what_has_been_deleted(site, kinds):
    await site.replace(queue("default", capability={"cpu": "8"}))
    await site.create(node("a"), pod("born", nodeName="a"), pod("waiting"), pod("ended"))
    await site.create(pod("server", container=host_port(80)))
    await site.place(server="a", ended="a", evict=["born"])
    await site.end("ended")
    assert await site.ledger_keys()

    for kind in kinds:
        for obj in await site.all(kind):
            await site.delete(kind, obj["metadata"]["name"])
    assert await site.ledger_keys() == set()
    (memory,) = await site.contents("ledger:plan:")
    assert await site.store.call("TTL", site.store.key("ledger", "plan", memory)) > 0
