import pytest

from tests.support.objects import job, manifest, node, pod, required, task, term
from tests.support.scenario import Scenario, elastic, gang

DB, WEB = {"app": "db"}, {"app": "web"}


def zones(cpu=8):
    """Nodes a1 and a2 are in zone a, b1 and b2 in zone b."""
    return [node(name, cpu, labels={"zone": name[0]}) for name in ("a1", "a2", "b1", "b2")]


def near(*terms):
    return required("podAffinity", *terms)


def away_from(*terms):
    return required("podAntiAffinity", *terms)


def test_affinity_keeps_pods_in_the_domain_of_their_match():
    db = pod("db", labels=DB, nodeName="b2")
    cluster = Scenario(*zones(cpu=1), db, elastic("web", 3, affinity=near(term("zone", **DB))))
    assert cluster.nodes_of("web") == ["b1"]


def test_a_gang_starts_when_the_pod_that_it_must_join_is_placed():
    cluster = Scenario(*zones(), gang("web", 2, affinity=near(term(**DB))))
    assert cluster.why("web").rejected_nodes == {
        "against its pod affinity on kubernetes.io/hostname": 4
    }
    cluster.apply(pod("db", labels=DB, nodeSelector={"zone": "b"}))
    assert cluster.nodes_of("web") == 2 * cluster.nodes_of("db") == ["b1", "b1"]


def test_a_gang_starts_when_a_placed_pod_gets_the_label_that_it_looks_for():
    cluster = Scenario(*zones(), pod("db", nodeName="b2"), gang("web", affinity=near(term(**DB))))
    cluster.apply(pod("db", nodeName="b2", labels=DB))
    assert cluster.nodes_of("web") == ["b2"]


def test_a_gang_that_attracts_itself_goes_where_all_of_it_fits():
    train = gang("train", 4, cpu=4, labels=WEB, affinity=near(term("zone", **WEB)))
    cluster = Scenario(*zones(), pod("squatter", nodeName="a2"), train)
    assert cluster.nodes_of("train") == ["b1", "b1", "b2", "b2"]


def test_workers_join_a_smaller_member_of_their_own_gang():
    workers = task("w", 2, cpu=2, affinity=near(term(**DB)))
    server = task("ps", labels=DB, nodeSelector={"zone": "b"})
    assert Scenario(*zones(), job("train", workers, server)).nodes_of("train") == ["b1"] * 3


def test_every_affinity_term_must_hold():
    cluster = Scenario(
        *zones(),
        pod("db-a", labels=DB, nodeName="a1"),
        pod("both", labels=DB | {"disk": "ssd"}, nodeName="b2"),
        pod("p", affinity=near(term("zone", **DB), term(disk="ssd"))),
    )
    assert cluster.nodes_of("p") == ["b2"]


def test_a_node_without_the_topology_key_suits_anti_affinity_but_not_affinity():
    cluster = Scenario(
        node("bare"),
        pod("db", labels=DB, nodeName="bare"),
        pod("joins", affinity=near(term("zone", **DB))),
        pod("first-of-its-kind", labels=WEB, affinity=near(term("zone", **WEB))),
        pod("avoids", affinity=away_from(term("zone", **DB))),
    )
    assert cluster.placed() == {"db": 1, "avoids": 1}


def test_a_gang_that_repels_itself_starts_when_there_is_a_domain_for_each_pod():
    cluster = Scenario(
        *zones(), gang("web", 3, labels=WEB, affinity=away_from(term("zone", **WEB)))
    )
    assert cluster.placed() == {}
    cluster.apply(node("c1", labels={"zone": "c"}))
    assert cluster.nodes_of("web") == ["a1", "b1", "c1"]


def test_a_pod_starts_when_the_pod_that_it_avoids_ends_on_another_node_of_the_domain():
    db = gang("db", labels=DB, run_for="1m", nodeSelector={"kubernetes.io/hostname": "a2"})
    cluster = Scenario(*zones(), db)
    on_a1 = {"kubernetes.io/hostname": "a1"}
    cluster.apply(pod("web", nodeSelector=on_a1, affinity=away_from(term("zone", **DB))))
    assert cluster.nodes_of("web") == []
    cluster.advance(60)
    assert cluster.nodes_of("web") == ["a1"]


def test_a_placed_pods_anti_affinity_keeps_out_pods_that_have_no_rule_of_their_own():
    loner = pod("loner", nodeName="a2", affinity=away_from(term("zone", **WEB)))
    cluster = Scenario(*zones(), loner, elastic("web", 3, cpu=8, labels=WEB), pod("other", cpu=0))
    assert cluster.nodes_of("web") == ["b1", "b2"]
    assert cluster.nodes_of("other") == ["a1"]
    cluster.delete("Pod", "loner")
    assert len(cluster.nodes_of("web")) == 3


def test_a_placed_pods_affinity_binds_nobody_else():
    follower = pod("follower", cpu=8, nodeName="a1", affinity=near(term(**DB)))
    assert Scenario(*zones(), follower, pod("db", labels=DB)).nodes_of("db") == ["a2"]


def test_a_gang_that_did_not_fit_leaves_no_anti_affinity_behind():
    loners = gang("loners", 2, affinity=away_from(term(**WEB)), labels=WEB)
    assert Scenario(node("a"), loners, gang("web", labels=WEB)).placed() == {"web": 1}


SCOPES = [
    ({}, False),
    ({"namespaces": ["data"]}, True),
    ({"namespaces": ["other"]}, False),
    ({"namespaceSelector": {}}, True),
    ({"namespaceSelector": {"matchLabels": {"team": "storage"}}}, True),
    ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "data"}}}, True),
    ({"namespaceSelector": {"matchLabels": {"team": "vision"}}}, False),
    ({"namespaces": ["data"], "namespaceSelector": {"matchLabels": {"team": "vision"}}}, True),
]


@pytest.mark.parametrize(("scope", "in_scope"), SCOPES, ids=str)
def test_a_term_sees_only_the_namespaces_in_its_scope(scope, in_scope):
    cluster = Scenario(
        node("a"),
        manifest("Namespace", "data", labels={"team": "storage"}),
        pod("db", namespace="data", labels=DB, nodeName="a"),
        pod("joins", affinity=near(term(**DB) | scope)),
        pod("avoids", affinity=away_from(term(**DB) | scope)),
    )
    assert set(cluster.placed()) == {"db", "joins" if in_scope else "avoids"}


@pytest.mark.parametrize(("scope", "in_scope"), SCOPES, ids=str)
def test_a_placed_pods_anti_affinity_reaches_only_the_namespaces_in_its_scope(scope, in_scope):
    cluster = Scenario(
        node("a"),
        manifest("Namespace", "data", labels={"team": "storage"}),
        pod("loner", nodeName="a", affinity=away_from(term(**DB) | scope)),
        pod("db", namespace="data", labels=DB),
    )
    assert cluster.nodes_of("db") == ([] if in_scope else ["a"])


def test_naming_other_namespaces_leaves_out_the_pods_own():
    elsewhere = away_from(term(**DB) | {"namespaces": ["data"]})
    cluster = Scenario(node("a"), pod("db", labels=DB), pod("web", affinity=elsewhere))
    assert cluster.placed() == {"db": 1, "web": 1}


def test_a_pod_starts_when_a_namespace_gets_the_label_that_its_term_selects():
    scope = {"namespaceSelector": {"matchLabels": {"team": "storage"}}}
    db = pod("db", namespace="data", labels=DB)
    cluster = Scenario(node("a"), db, pod("web", affinity=near(term(**DB) | scope)))
    assert cluster.placed() == {"db": 1}
    cluster.apply(manifest("Namespace", "data", labels={"team": "storage"}))
    assert cluster.placed() == {"db": 1, "web": 1}


@pytest.mark.parametrize(
    ("field", "joins"), [("matchLabelKeys", "b2"), ("mismatchLabelKeys", "a2")]
)
def test_label_keys_narrow_a_term_by_the_pods_own_labels(field, joins):
    cluster = Scenario(
        *zones(),
        pod("old", labels=DB | {"release": "1"}, nodeName="a2"),
        pod("new", labels=DB | {"release": "2"}, nodeName="b2"),
        pod("web", labels={"release": "2"}, affinity=near(term(**DB) | {field: ["release"]})),
    )
    assert cluster.nodes_of("web") == [joins]


def test_an_empty_selector_matches_every_pod_and_an_absent_one_none():
    key = {"topologyKey": "kubernetes.io/hostname"}
    cluster = Scenario(node("a"), pod("db"), pod("absent", affinity=away_from(key)))
    cluster.apply(pod("empty", affinity=away_from(key | {"labelSelector": {}})))
    assert cluster.placed() == {"db": 1, "absent": 1}


def test_tasks_that_attract_each_other_go_where_all_of_them_fit():
    together = {"labels": WEB, "affinity": near(term("zone", **WEB))}
    train = job("train", task("ps", 1, cpu=4, **together), task("w", 2, cpu=8, **together))
    nodes = [node(name, labels={"zone": name[0]}) for name in ("a1", "a2", "b1", "b2", "b3")]
    assert Scenario(*nodes, train).nodes_of("train") == ["b1", "b2", "b3"]


def test_a_pod_that_others_must_join_goes_where_they_fit_too():
    workers = task("w", 2, cpu=6, affinity=near(term("zone", **WEB)))
    nodes = [node(name, labels={"zone": name[0]}) for name in ("a1", "b1", "b2")]
    cluster = Scenario(*nodes, job("train", task("ps", cpu=2, labels=WEB), workers))
    assert sorted(set(cluster.nodes_of("train"))) == ["b1", "b2"]
