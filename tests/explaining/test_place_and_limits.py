from lahar.api.explanations import BindingLimit, QueuePlace, QueueShare
from tests.explaining.asking import explain, names_in_the_way, ranked, timed
from tests.scheduling.replica_set import replicated
from tests.support.objects import host_port, node, pod, queue
from tests.support.scenario import Scenario, bare_gang, default_but, gang, plugin

CAPACITY = default_but(plugin("capacity", enableHierarchy=True), without=["proportion"])


def test_the_places_in_a_queue_are_the_order_in_which_its_jobs_start():
    cluster = Scenario(node("a", 4), queue("other"), gang("running", cpu=4, run_for="1m"))
    for name, priority in (("old", 1), ("low", 0), ("urgent", 9), ("new", 1)):
        cluster.apply(*ranked(gang(name, cpu=4, run_for="1m"), priority))
    cluster.apply(gang("elsewhere", queue="other", cpu=9))
    places = {name: explain(cluster, name).place for name in ("old", "low", "urgent", "new")}
    assert places["old"] == QueuePlace("default", 2, 4)
    for name in sorted(places, key=lambda name: places[name].position):
        cluster.advance(60)
        assert cluster.placed() == {name: 1}


def test_work_that_runs_has_no_place():
    why = explain(Scenario(node("a"), gang("running")), "running")
    assert not why.waiting and not why.place and not why.suggestions


def test_a_closed_queue_gives_a_place_and_nothing_to_try():
    cluster = Scenario(node("a", 1), queue("q"), gang("first", queue="q"), gang("next", queue="q"))
    cluster.apply(queue("q", "Closed"))
    why = explain(cluster, "next")
    assert (why.reason, why.place, why.suggestions) == ("QueueClosed", QueuePlace("q", 1, 1), ())


def test_the_limit_belongs_to_the_ancestor_that_binds_and_a_sibling_is_in_the_way():
    owed = {"deserved": {"cpu": "4"}, "guarantee": {"resource": {"cpu": "2"}}}
    tree = queue("org", capability={"cpu": "8"}), queue("a", parent="org", **owed)
    cluster = Scenario(node("n", 32), *tree, queue("b", parent="org"), config=CAPACITY)
    cluster.apply(gang("sibling", 6, "b"), gang("stranger", 6))
    cluster.apply(gang("train", 3, "a"))
    why = explain(cluster, "train")
    assert why.limit == BindingLimit("org", "capability", "cpu", "3", "6", "0", "8")
    assert why.shares == (QueueShare("a", "cpu", "0", "4", "2"),)
    assert names_in_the_way(why) == [("sibling", "Quota")]


def test_quota_that_is_held_for_another_counts_and_its_holder_is_named():
    team = queue("team", capability={"cpu": "8"}, dequeueStrategy="fifo")
    cluster = Scenario(node("n", 32), team, gang("running", 4, "team"))
    cluster.apply(gang("large", 6, "team"))
    cluster.apply(gang("small", 2, "team"))
    why = explain(cluster, "small")
    assert why.limit == BindingLimit("team", "capability", "cpu", "2", "4", "6", "8")
    assert ("large", "HeldQuota") in names_in_the_way(why)
    assert explain(cluster, "large").limit.held == "0"


def test_only_the_work_that_would_have_to_end_is_in_the_way():
    cluster = Scenario(node("a", 4), node("b", 4), node("c", 4, labels={"x": "y"}))
    cluster.apply(timed("late", 1, "3h", cpu=4), timed("soon", 1, "1h", cpu=4))
    cluster.apply(*bare_gang("untimed", 2, cpu=2))
    cluster.apply(gang("one", cpu=4), gang("three", 3, cpu=4))
    (soon,) = explain(cluster, "one").in_the_way
    assert (soon.kind, soon.name, soon.cause, soon.ends_by) == ("Job", "soon", "Room", 3600)
    listed = [(each.kind, each.name, each.pods) for each in explain(cluster, "three").in_the_way]
    assert listed == [("PodGroup", "untimed", 2), ("Job", "late", 1), ("Job", "soon", 1)]


def test_a_pod_that_has_its_host_port_is_in_the_way():
    cluster = Scenario(node("a"), pod("web", container=host_port(80)), pod("bystander"))
    cluster.apply(pod("second", container=host_port(80)))
    why = explain(cluster, "second")
    assert why.rejected_nodes == {"host port in use": 1}
    assert [(each.kind, each.name) for each in why.in_the_way] == [("Pod", "web")]


def test_ten_are_named_and_the_rest_are_counted():
    cluster = Scenario(node("a", 25), *(pod(f"p{n}") for n in range(25)))
    cluster.apply(gang("all", cpu=25))
    why = explain(cluster, "all")
    assert (len(why.in_the_way), why.more_in_the_way) == (10, 15)


def test_every_replica_gives_the_same_explanation():
    team = queue("team", capability={"cpu": "8"}, dequeueStrategy="fifo")
    cluster, replicas = replicated(
        node("a", 4), node("b", 4), team, timed("first", 6, "1h", queue="team")
    )
    cluster.apply(timed("second", 4, "1h", queue="team"))
    cluster.apply(gang("third", 4, "team"))
    for name in ("second", "third"):
        one, *others = (explain(cluster, name, each) for each in replicas.replicas.values())
        assert one.limit and one.suggestions and one.in_the_way
        assert others == [one] * 2
