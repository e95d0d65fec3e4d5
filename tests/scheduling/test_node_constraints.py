import pytest

from lahar.api.affinity import REQUIRED
from tests.support.objects import node, pod
from tests.support.scenario import Scenario, elastic, gang


def expression(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def on_nodes(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def labelled(*expressions):
    return {"matchExpressions": list(expressions)}


def nodes_open_to(**spec):
    """Each node has room for one pod, and there is a pod for each."""
    cluster = Scenario(
        node("bare", cpu=1),
        node("nine", cpu=1, labels={"cores": "9", "zone": "east"}),
        node("ten", cpu=1, labels={"cores": "10", "zone": "west"}),
        node("word", cpu=1, labels={"cores": "many", "zone": "west"}),
        elastic("probe", 4, **spec),
    )
    return cluster.nodes_of("probe")


def test_a_node_selector_needs_all_of_its_labels():
    assert nodes_open_to(nodeSelector={"zone": "west"}) == ["ten", "word"]
    assert nodes_open_to(nodeSelector={"zone": "west", "cores": "10"}) == ["ten"]


@pytest.mark.parametrize(
    ("operator", "values", "expected"),
    [
        ("In", ["9", "many"], ["nine", "word"]),
        ("NotIn", ["9", "many"], ["bare", "ten"]),
        ("Exists", [], ["nine", "ten", "word"]),
        ("DoesNotExist", [], ["bare"]),
        ("Gt", ["9"], ["ten"]),
        ("Lt", ["10"], ["nine"]),
    ],
)
def test_each_operator_of_node_affinity(operator, values, expected):
    affinity = on_nodes(labelled(expression("cores", operator, *values)))
    assert nodes_open_to(affinity=affinity) == expected


def test_a_node_must_meet_all_of_a_terms_expressions_but_only_one_term():
    west, large = expression("zone", "In", "west"), expression("cores", "Gt", "0")
    assert nodes_open_to(affinity=on_nodes(labelled(west, large))) == ["ten"]
    either = on_nodes(labelled(west), labelled(large))
    assert nodes_open_to(affinity=either) == ["nine", "ten", "word"]


def test_a_selector_and_node_affinity_both_hold():
    affinity = on_nodes(labelled(expression("cores", "Gt", "0")))
    assert nodes_open_to(affinity=affinity, nodeSelector={"zone": "west"}) == ["ten"]


def test_an_empty_term_matches_no_node():
    east = labelled(expression("zone", "In", "east"))
    assert nodes_open_to(affinity=on_nodes({}, east)) == ["nine"]


def test_match_fields_choose_by_node_name():
    named = {"matchFields": [expression("metadata.name", "In", "ten")]}
    assert nodes_open_to(affinity=on_nodes(named)) == ["ten"]
    others = {"matchFields": [expression("metadata.name", "NotIn", "ten")]}
    in_the_west = labelled(expression("zone", "In", "west"))
    assert nodes_open_to(affinity=on_nodes(others | in_the_west)) == ["word"]


def test_a_gang_starts_when_enough_nodes_get_its_label():
    train = gang("train", 2, cpu=8, nodeSelector={"pool": "gpu"})
    cluster = Scenario(node("a", labels={"pool": "gpu"}), node("b"), train)
    assert cluster.placed() == {}
    cluster.apply(node("b", labels={"pool": "gpu"}))
    assert cluster.nodes_of("train") == ["a", "b"]


def test_a_gang_starts_when_its_node_is_uncordoned():
    cluster = Scenario(node("a", unschedulable=True), gang("train", 2))
    assert cluster.why("train").rejected_nodes == {"cordoned": 1}
    cluster.apply(node("a", unschedulable=False))
    assert cluster.placed() == {"train": 2}


def test_a_cordon_stops_new_pods_unless_they_tolerate_it():
    cluster = Scenario(node("a"), pod("earlier"))
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    cluster.apply(node("a", unschedulable=True), pod("plain"), pod("ds", tolerations=[toleration]))
    assert cluster.placed() == {"earlier": 1, "ds": 1}


def taint(effect="NoSchedule", key="team"):
    return {"key": key, "value": "vision", "effect": effect}


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute"])
def test_a_gang_starts_when_a_taint_is_removed(effect):
    cluster = Scenario(node("a", taints=[taint(effect)]), gang("train", 2))
    assert cluster.placed() == {}
    cluster.apply(node("a"))
    assert cluster.placed() == {"train": 2}


def test_a_prefer_no_schedule_taint_keeps_nothing_out():
    assert Scenario(node("a", taints=[taint("PreferNoSchedule")]), pod("p")).placed() == {"p": 1}


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"key": "team", "value": "vision"}, True),
        ({"key": "team", "operator": "Equal", "value": "vision", "effect": "NoSchedule"}, True),
        ({"key": "team", "operator": "Exists"}, True),
        ({"operator": "Exists"}, True),
        ({"key": "team"}, False),
        ({"key": "team", "value": "speech"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
    ],
    ids=str,
)
def test_a_toleration_must_match_key_value_and_effect(toleration, tolerated):
    cluster = Scenario(node("a", taints=[taint()]), pod("p", tolerations=[toleration]))
    assert cluster.nodes_of("p") == (["a"] if tolerated else [])


def test_every_taint_of_a_node_must_be_tolerated():
    one = pod("p", tolerations=[{"key": "team", "operator": "Exists"}])
    assert Scenario(node("a", taints=[taint(), taint(key="spot")]), one).placed() == {}


def test_a_gang_starts_whole_when_the_last_gate_is_removed():
    gates = [{"name": "example.com/data"}, {"name": "example.com/budget"}]
    cluster = Scenario(node("a"), gang("train", 2, schedulingGates=gates))

    def set_gates(name, left):
        gated = cluster.get("Pod", name)
        gated["spec"]["schedulingGates"] = left
        cluster.apply(gated)

    set_gates("train-w-0", [])
    set_gates("train-w-1", gates[:1])
    assert cluster.placed() == {}
    set_gates("train-w-1", [])
    assert cluster.placed() == {"train": 2}
