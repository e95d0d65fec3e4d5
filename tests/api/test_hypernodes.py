import pytest

from lahar.api.hypernodes import Fabric, read_hypernode
from lahar.api.objects import key_of
from tests.support.hypernodes import hypernode, labelled, leaf, matching, named, parent

NODES = {"gpu-1": {"rack": "a"}, "gpu-2": {"rack": "b"}, "gpu-10": {"rack": "b"}, "cpu-1": {}}


def fabric_of(*hypernodes):
    fabric = Fabric()
    for name, labels in NODES.items():
        fabric.set_node(name, labels)
    for each in hypernodes:
        fabric.set_hypernode(key_of(each), read_hypernode(each))
    return fabric


def faults(fabric):
    return {name: domain.fault for name, domain in fabric.domains().items() if domain.fault}


def having(operator, *values):
    return labelled(matchExpressions=[{"key": "rack", "operator": operator, "values": values}])


@pytest.mark.parametrize(
    ("members", "nodes"),
    [
        ([named("gpu-1"), named("absent")], {"gpu-1"}),
        ([matching("u-1")], {"gpu-1", "gpu-10", "cpu-1"}),
        ([matching("^gpu-[0-9]$")], {"gpu-1", "gpu-2"}),
        ([labelled(matchLabels={"rack": "b"})], {"gpu-2", "gpu-10"}),
        ([having("In", "a", "b")], {"gpu-1", "gpu-2", "gpu-10"}),
        ([having("NotIn", "b")], {"gpu-1", "cpu-1"}),
        ([labelled()], set(NODES)),
        ([named("cpu-1"), matching("^cpu"), having("In", "a")], {"cpu-1", "gpu-1"}),
        ([matching("gpu", "HyperNode"), labelled("HyperNode"), {"type": "Node"}], set()),
    ],
)
def test_members_are_found_by_name_pattern_and_labels(members, nodes):
    domain = fabric_of(hypernode("rack", 1, *members)).domains()["rack"]

    assert (domain.nodes, sorted(domain.own_nodes), domain.fault) == (nodes, sorted(nodes), "")


def test_a_domain_has_the_nodes_below_it_and_a_node_may_be_in_two_trees():
    racks = leaf("a", "gpu-1"), leaf("b", "gpu-2"), leaf("nvlink", "gpu-1", "gpu-10")
    fabric = fabric_of(parent("core", 3, "spine"), parent("spine", 2, "a", "b", "absent"), *racks)
    domains = fabric.domains()

    assert (domains["core"].nodes, domains["core"].own_nodes) == ({"gpu-1", "gpu-2"}, [])
    assert (domains["spine"].parents, domains["spine"].children) == (["core"], ["a", "b"])
    assert (domains["nvlink"].nodes, faults(fabric)) == ({"gpu-1", "gpu-10"}, {})


def test_domains_follow_the_nodes_and_stay_the_same_object_while_nothing_moves():
    rack = hypernode("b", 1, labelled(matchLabels={"rack": "b"}))
    fabric = fabric_of(rack)
    before = fabric.domains()

    fabric.set_node("gpu-2", {"rack": "b", "busy": "true"})
    assert not fabric.set_hypernode("b", read_hypernode(rack))
    assert fabric.domains() is before

    fabric.set_node("gpu-1", {"rack": "b"})
    fabric.set_node("gpu-2", {"rack": "a"})
    fabric.set_node("gpu-10", None)
    assert fabric.domains()["b"].nodes == {"gpu-1"}
    assert fabric.set_hypernode("b", None)
    assert fabric.domains() == {}


def test_a_cycle_spoils_those_in_it_and_above_it_until_it_is_broken():
    ring = parent("x", 2, "y", "a"), parent("y", 2, "x")
    fabric = fabric_of(*ring, parent("top", 3, "x"), leaf("a", "gpu-1"), leaf("b", "gpu-2"))
    assert faults(fabric).keys() == {"x", "y", "top"}
    assert "is in a cycle" in faults(fabric)["y"]

    fabric.set_hypernode("y", read_hypernode(leaf("y", "cpu-1")))
    assert faults(fabric) == {}
    assert fabric.domains()["top"].nodes == {"gpu-1", "cpu-1"}


def test_a_second_parent_spoils_both_parents_and_not_the_child():
    parents = parent("x", 2, "a"), parent("y", 2, "a"), parent("z", 2, "b", "b")
    fabric = fabric_of(*parents, leaf("a", "gpu-1"), leaf("b", "gpu-2"))

    assert faults(fabric) == dict.fromkeys("xy", "the HyperNode a has two parents, x and y")


def test_a_bad_pattern_spoils_its_own_branch_only():
    racks = hypernode("a", 1, matching("gpu-(1")), hypernode("b", 1, matching("gpu-2"))
    fabric = fabric_of(*racks, parent("spine", 2, "a", "b"))

    assert faults(fabric).keys() == {"a", "spine"}
    assert "the HyperNode a has a bad pattern: missing )" in faults(fabric)["spine"]
    assert fabric.domains()["b"].nodes == {"gpu-2"}
