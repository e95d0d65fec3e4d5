"""status.nodeCount."""

from lahar.api.changes import WRITES_PER_STEP
from lahar.api.objects import version_of
from tests.discovery.world import World
from tests.support.hypernodes import hypernode, labelled, leaf, matching, named, parent
from tests.support.objects import node


def counts(world):
    return {name: each["status"]["nodeCount"] for name, each in world.settle().hypernodes.items()}


def test_the_direct_members_that_exist_are_counted_once_as_they_come_and_go():
    mixed = hypernode("mixed", 1, named("a"), matching("^[ab]$"), labelled(matchLabels={"x": "y"}))
    world = World("a", "b", "c", mixed, leaf("empty", "z"), parent("top", 2, "mixed", "empty"))
    assert counts(world) == {"mixed": 2, "empty": 0, "top": 2}
    world.apply(node("c", labels={"x": "y"})).delete("HyperNode", "empty")
    assert counts(world) == {"mixed": 3, "top": 1}
    assert counts(world.delete("Node", "a")) == {"mixed": 2, "top": 1}


def test_the_rest_of_a_status_is_kept_and_a_right_count_is_not_written():
    conditions = [{"type": "Degraded", "status": "True"}]
    world = World("a", leaf("rack", "a") | {"status": {"nodeCount": 7, "conditions": conditions}})
    stored = world.settle().hypernodes["rack"]
    assert stored["status"] == {"nodeCount": 1, "conditions": conditions}
    assert version_of(world.apply(node("b")).settle().hypernodes["rack"]) == version_of(stored)


def test_more_than_one_step_takes_are_all_counted():
    world = World("a", *(leaf(f"rack{n}", "a") for n in range(WRITES_PER_STEP + 1)))
    assert set(counts(world).values()) == {1}
