from lahar.api.explanations import FewerPods, MoreQuota, SmallerPods, Suggestion
from tests.explaining.asking import explain
from tests.support.objects import node, pod, pod_group, queue, required, term
from tests.support.scenario import Scenario, bare_gang, gang

GPU = "nvidia.com/gpu"


def quota_in(why):
    return [each.more_quota for each in why.suggestions if each.more_quota]


def nodes_in(why):
    return [(nodes.count, nodes.like) for each in why.suggestions for nodes in each.more_nodes]


def test_a_full_cluster_offers_more_nodes_or_fewer_pods_or_smaller_ones():
    gpu_nodes = (node(name, 64, gpus=8) for name in "abc")
    cluster = Scenario(node("plain", 64), *gpu_nodes, gang("running", gpus=8))
    cluster.apply(gang("train", 4, gpus=8))
    why = explain(cluster, "train")
    assert nodes_in(why) == [(2, "a")]
    assert why.suggestions[1:] == (
        Suggestion(fewer_pods=(FewerPods("w", 4, 2),)),
        Suggestion(smaller_pods=(SmallerPods(GPU, "8", "4"),)),
    )


def test_a_job_above_its_capability_is_tried_though_it_has_no_pods():
    tree = queue("org", capability={"cpu": "5"}), queue("a", parent="org", capability={"cpu": "4"})
    cluster = Scenario(node("n"), *tree, gang("train", 6, "a"))
    why = explain(cluster, "train")
    assert (why.reason, why.limit.queue, cluster.pods()) == ("ExceedsCapability", "org", [])
    assert quota_in(why) == [
        (
            MoreQuota("org", "capability", "cpu", "5", "6"),
            MoreQuota("a", "capability", "cpu", "4", "6"),
        )
    ]


def test_a_pod_group_with_no_pods_is_told_that_nothing_was_tried():
    group = pod_group("train", 6, "a", minResources={"cpu": "6"})
    why = explain(Scenario(node("n"), queue("a", capability={"cpu": "4"}), group), "train")
    assert (why.limit.asked, why.suggestions, why.untried) == ("6", (), "its pods do not exist yet")


def test_another_queues_guarantee_can_be_what_to_change():
    idle = queue("idle", guarantee={"resource": {"cpu": "5"}})
    cluster = Scenario(node("n", 8), idle, gang("train", 5))
    lowered = MoreQuota("idle", "guarantee.resource", "cpu", "5", "3")
    assert quota_in(explain(cluster, "train")) == [(lowered,)]


def test_a_fair_share_is_raised_by_weight():
    cluster = Scenario(node("a", 12), queue("other"), gang("theirs", 4, "other"), gang("ours", 4))
    cluster.apply(gang("large", 6, "other"))
    cluster.apply(gang("train", 4))
    why = explain(cluster, "train")
    assert why.limit.name == "fair share"
    assert quota_in(why) == [(MoreQuota("default", "weight", "", "1", "2"),)]
    cluster.apply(queue("default", weight=2))
    assert "train" in cluster.placed()


def test_changes_are_combined_only_where_no_single_one_does():
    team = queue("team", capability={"cpu": "4"})
    cluster = Scenario(node("a", 4), team, gang("running", 4, "team"))
    cluster.apply(*bare_gang("train", 2)[1:], pod_group("train", 2, "team"))
    (both,) = explain(cluster, "train").suggestions
    assert both.more_quota == (MoreQuota("team", "capability", "cpu", "4", "6"),)
    assert both.more_nodes[0].count == 1


def test_nodes_are_counted_by_the_pods_rules_and_not_only_by_their_size():
    apart = {"labels": {"app": "x"}, "affinity": required("podAntiAffinity", term(app="x"))}
    cluster = Scenario(node("a", 64), gang("train", 4, **apart))
    assert nodes_in(explain(cluster, "train")) == [(3, "a")]


def test_a_change_that_no_trial_confirms_is_left_out():
    zoned = {"labels": {"app": "x"}, "affinity": required("podAntiAffinity", term("zone", app="x"))}
    cluster = Scenario(node("a", labels={"zone": "1"}), gang("train", 2, **zoned))
    assert explain(cluster, "train").suggestions == (
        Suggestion(fewer_pods=(FewerPods("w", 2, 1),)),
    )


def test_a_new_node_would_lose_room_to_the_same_daemons():
    daemon = pod("daemon", nodeName="a", cpu=2, schedulerName="default-scheduler")
    owner = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "name": "d",
        "uid": "d",
        "controller": True,
    }
    daemon["metadata"]["ownerReferences"] = [owner]
    cluster = Scenario(node("a", 8), daemon, gang("train", 22))
    assert nodes_in(explain(cluster, "train")) == [(3, "a")]


def test_the_jobs_that_might_take_the_new_room_first_are_counted():
    cluster = Scenario(node("a", 4), gang("running", 4))
    for name in ("first", "second", "third"):
        cluster.apply(*bare_gang(name, 4))
    assert [explain(cluster, name).suggestions[0].rivals for name in ("first", "third")] == [0, 2]


def test_a_gang_too_large_to_try_often_is_told_so():
    cluster = Scenario(node("a", 1000, pods=9999), *bare_gang("train", 3000))
    why = explain(cluster, "train")
    assert nodes_in(why) == [(2, "a")] and "too long" in why.untried
