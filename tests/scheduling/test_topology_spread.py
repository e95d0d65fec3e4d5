from collections import Counter

from tests.support.objects import node, pod, term
from tests.support.scenario import Scenario, elastic, gang

WEB = {"app": "web"}


def zoned(name, labels=None, **fields):
    """A node in the zone that its first letter names."""
    return node(name, labels={"zone": name[0]} | (labels or {}), **fields)


def spread(key="zone", **fields):
    return term(key, **WEB) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | fields


def web(size, *constraints, kind=elastic, labels=WEB, **spec):
    return kind("web", size, labels=labels, topologySpreadConstraints=list(constraints), **spec)


def by_zone(cluster):
    return dict(Counter(name[0] for name in cluster.nodes_of("web")))


def test_a_gang_is_spread_over_zones_whatever_their_size():
    cluster = Scenario(zoned("a1"), zoned("a2"), zoned("b1"), web(6, spread(), kind=gang))
    assert by_zone(cluster) == {"a": 3, "b": 3}


def test_a_full_zone_holds_the_others_to_max_skew_above_it():
    cluster = Scenario(zoned("a1"), zoned("b1", cpu=1), web(8, spread(maxSkew=2)))
    assert by_zone(cluster) == {"a": 3, "b": 1}


def test_a_gang_starts_when_the_full_zone_has_room_again():
    squatter = gang("squatter", cpu=8, run_for="1m", nodeSelector={"zone": "b"})
    cluster = Scenario(zoned("a1"), zoned("b1"), squatter, web(4, spread(), kind=gang))
    assert cluster.why("web").rejected_nodes["against its topology spread on zone"] == 1
    cluster.advance(60)
    assert by_zone(cluster) == {"a": 2, "b": 2}


def test_a_gang_starts_when_the_full_zone_leaves_the_cluster():
    cluster = Scenario(zoned("a1"), zoned("b1", cpu=1), web(4, spread(), kind=gang))
    assert cluster.placed() == {}
    cluster.delete("Node", "b1")
    assert by_zone(cluster) == {"a": 4}


def test_a_node_without_the_key_is_neither_used_nor_counted():
    cluster = Scenario(node("bare"), zoned("a1"), web(3, spread()))
    assert cluster.nodes_of("web") == ["a1"] * 3


def test_every_constraint_holds():
    constraints = (spread(), spread("kubernetes.io/hostname"))
    cluster = Scenario(zoned("a1"), zoned("a2"), zoned("b1"), zoned("b2"), web(4, *constraints))
    assert cluster.nodes_of("web") == ["a1", "a2", "b1", "b2"]


def test_with_fewer_than_min_domains_each_takes_only_max_skew():
    cluster = Scenario(zoned("a1"), zoned("b1"), web(6, spread(minDomains=3)))
    assert by_zone(cluster) == {"a": 1, "b": 1}
    cluster.apply(zoned("c1"))
    assert by_zone(cluster) == {"a": 2, "b": 2, "c": 2}


def test_a_zone_that_the_pod_does_not_select_counts_only_if_the_policy_says_ignore():
    nodes, selector = (zoned("a1", {"disk": "ssd"}), zoned("b1")), {"disk": "ssd"}
    assert by_zone(Scenario(*nodes, web(3, spread(), nodeSelector=selector))) == {"a": 3}
    ignoring = web(3, spread(nodeAffinityPolicy="Ignore"), nodeSelector=selector)
    assert by_zone(Scenario(*nodes, ignoring)) == {"a": 1}


def test_a_tainted_zone_counts_unless_the_policy_says_honor():
    nodes = zoned("a1"), zoned("b1", taints=[{"key": "spot", "effect": "NoSchedule"}])
    assert by_zone(Scenario(*nodes, web(3, spread()))) == {"a": 1}
    assert by_zone(Scenario(*nodes, web(3, spread(nodeTaintsPolicy="Honor")))) == {"a": 3}


def earlier_pods(**fields):
    return [pod(f"old-{index}", nodeName="a1", **{"labels": WEB} | fields) for index in range(2)]


def test_matching_pods_of_other_jobs_count():
    cluster = Scenario(zoned("a1"), zoned("b1"), *earlier_pods(), web(2, spread()))
    assert by_zone(cluster) == {"b": 2}


def test_pods_of_other_namespaces_do_not_count():
    cluster = Scenario(zoned("a1"), zoned("b1"), *earlier_pods(namespace="x"), web(2, spread()))
    assert by_zone(cluster) == {"a": 1, "b": 1}


def test_pods_that_are_being_deleted_do_not_count():
    cluster = Scenario(zoned("a1"), zoned("b1"), *earlier_pods())
    cluster.write(cluster.deletion("Pod", "old-0"), cluster.deletion("Pod", "old-1"))
    cluster.apply(web(2, spread()))
    assert by_zone(cluster) == {"a": 1, "b": 1}


def test_match_label_keys_spread_each_release_on_its_own():
    new = web(2, spread(matchLabelKeys=["release"]), labels=WEB | {"release": "2"})
    cluster = Scenario(zoned("a1"), zoned("b1"), *earlier_pods(labels=WEB | {"release": "1"}), new)
    assert by_zone(cluster) == {"a": 1, "b": 1}


def test_schedule_anyway_spreads_as_far_as_there_is_room():
    anyway = web(6, spread(whenUnsatisfiable="ScheduleAnyway"), kind=gang)
    assert by_zone(Scenario(zoned("a1"), zoned("b1", cpu=2), anyway)) == {"a": 4, "b": 2}
