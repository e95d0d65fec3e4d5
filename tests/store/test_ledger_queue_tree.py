"""A charge counts in its queue and in each ancestor, however the tree comes to be."""

from itertools import permutations
from random import Random

import pytest

from lahar.api.plans import Conflict, Verdict
from lahar.api.resources import MAX_NODE_AMOUNT
from lahar.store.ledger import Ledger
from tests.store.site import ending, hold, holding, new_pods
from tests.support.objects import node, pod, pod_group, queue


def in_queue(name, queue, **spec):
    return pod(name, annotations={"scheduling.volcano.sh/queue-name": queue}, **spec)


@pytest.fixture
async def tree(site):
    """`org` allows 3 CPUs to `team`, which is above `left`, and to `right`."""
    await site.create(
        node("a", cpu=100),
        queue("root", capability={"cpu": "1"}),
        queue("org", parent="root", capability={"cpu": "3"}),
        queue("team", parent="org"),
        queue("left", parent="team", capability={"cpu": "10"}),
        queue("right", parent="org"),
        in_queue("running", "right", nodeName="a"),
    )


@pytest.mark.parametrize("pods_per_script", [1, 512], ids=["in-stages", "at-once"])
async def test_an_ancestor_binds_its_descendants_together(site, tree, pods_per_script):
    site.ledger = Ledger(site.store, pods_per_script)
    await site.create(*(in_queue(name, "left") for name in "pqr"))
    too_many = await site.plan("left", p="a", q="a", r="a")
    await site.assert_refused(too_many, Conflict.QUEUE_FULL, "org")
    await site.place(queue="left", p="a", q="a")
    await site.assert_balanced()

    await site.end("running")
    await site.place(queue="left", r="a")
    await site.assert_balanced()


async def test_an_ancestor_binds_new_pods(site, tree):
    verdicts = await site.admit(new_pods(in_queue("", "left"), "left", p="a", q="a", r="a"))
    assert verdicts == [Verdict(node="a"), Verdict(node="a"), Verdict(Conflict.QUEUE_FULL, "org")]
    await site.assert_balanced()


async def test_charges_follow_a_pod_group_to_another_line(site, tree):
    await site.create(pod_group("g", 1, "left"), pod("p", "g", nodeName="a"))
    await site.replace(pod_group("g", 1, "default"))
    await site.assert_balanced()


@pytest.mark.parametrize("order", list(permutations(range(4)))[::3])
async def test_objects_may_come_in_any_order(site, order):
    objects = [
        queue("org", capability={"cpu": "1"}),
        queue("team", parent="org"),
        queue("leaf", parent="team"),
        in_queue("running", "leaf", nodeName="a"),
    ]
    await site.create(node("a"), in_queue("p", "leaf"), *(objects[index] for index in order))
    await site.assert_balanced()
    await site.assert_refused(await site.plan("leaf", p="a"), Conflict.QUEUE_FULL, "org")


async def test_a_cycle_ends_every_script_and_leaves_no_trace(site, tree):
    await site.create(in_queue("p", "left"), in_queue("q", "left", cpu=2))
    await site.replace(queue("org", parent="left", capability={"cpu": "3"}))
    await site.place(queue="left", p="a")
    await site.assert_refused(await site.plan("left", q="a"), Conflict.QUEUE_FULL, "org")

    # Opened elsewhere than where it was closed, so `org` is now below `left`.
    await site.replace(queue("team"))
    await site.assert_balanced()
    assert "unlinked" not in await site.ledger_keys()


async def test_sums_past_64_bits_move_exactly(site):
    size, count = MAX_NODE_AMOUNT * 2 - 1, 2100
    assert size * count > 2**63
    await site.create(queue("big", parent="one"))
    await site.create(*(in_queue(f"p{n}", "big", memory=size, nodeName="a") for n in range(count)))
    await site.replace(queue("big", parent="other"))
    await site.assert_balanced()


@pytest.mark.parametrize("seed", range(4))
async def test_sums_stay_exact_through_any_edits(site, seed):
    random, names = Random(seed), list("vwxyz")
    queues, pods = set(), []
    for step in range(150):
        name, roll = random.choice(names), random.random()
        if roll < 0.4:
            write = site.replace if name in queues else site.create
            await write(queue(name, parent=random.choice([*names, "root"])))
            queues.add(name)
        elif roll < 0.5 and name in queues:
            await site.delete("Queue", name)
            queues.remove(name)
        elif roll < 0.65:
            await site.commit(holding(hold(f"h{step % 4}", name, a=step + 1)))
        elif roll < 0.75 and pods:
            await site.delete("Pod", pods.pop(random.randrange(len(pods))))
        else:
            pods.append(f"p{step}")
            await site.create(in_queue(pods[-1], name, cpu=step + 1, nodeName="a"))
    # Every cycle has a link that does not lead to an earlier name.
    for name in sorted(queues):
        if (await site.get("Queue", name))["spec"]["parent"] >= name:
            await site.replace(queue(name))
    await site.assert_balanced()

    await site.propose(*(ending(f"h{index}") for index in range(4)))
    for kind, left in (("Queue", queues), ("Pod", pods)):
        for name in left:
            await site.delete(kind, name)
    assert await site.ledger_keys() == {"queue:default"}
