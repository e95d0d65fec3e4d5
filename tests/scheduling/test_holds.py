"""The operator's bounds on held room, and how a hold follows the cluster."""

from lahar.api.holds import read_hold
from tests.support.objects import job, manifest, node, pod, queue, required, task, term
from tests.support.scenario import Scenario, default_but, gang

MINUTE, HOUR = 60, 3600


def holds(cluster):
    """The held nodes, by job."""
    found = map(read_hold, cluster.world.cluster.objects["Hold"].values())
    return {each.key.split("/")[1].split("-")[0]: sorted(each.room) for each in found}


def impatient(work, wait="0s"):
    work["metadata"]["annotations"] = {"volcano.sh/sla-waiting-time": wait}
    return work


def half_full(*names, **hold):
    """Nodes of two CPUs, each with one pod that never ends."""
    nodes = [node(name, 2) for name in names]
    blockers = [pod(f"on-{name}", nodeName=name) for name in names]
    return Scenario(*nodes, *blockers, config=default_but(hold=hold))


def test_a_job_cannot_ask_for_a_hold_sooner_than_the_operator_allows():
    cluster = half_full("a", **{"not-before": "2m"})
    cluster.apply(impatient(gang("big", cpu=2), "1s"))
    cluster.advance(2 * MINUTE - 1)
    assert holds(cluster) == {}
    cluster.advance(1)
    assert holds(cluster) == {"big": ["a"]}


def test_no_room_is_held_when_that_is_switched_off():
    cluster = half_full("a", enable=False)
    cluster.apply(impatient(gang("big", cpu=2)))
    cluster.apply(gang("small"))
    assert "small" in cluster.placed()


def test_a_queue_has_only_so_many_holds_and_they_go_to_its_first_jobs():
    cluster = half_full("a", "b", "c", **{"per-queue": 2})
    cluster.apply(*(impatient(gang(name, cpu=2)) for name in ("first", "second", "third")))
    assert holds(cluster) == {"first": ["a"], "second": ["b"]}


def test_the_cluster_has_only_so_many_holds_and_the_oldest_job_gets_the_next():
    cluster = half_full("a", "b", **{"in-all": 1})
    cluster.apply(queue("x"), queue("y"), impatient(gang("first", cpu=2, queue="x")))
    for name, in_queue in (("second", "y"), ("third", "x")):
        cluster.advance(1)
        cluster.apply(impatient(gang(name, cpu=2, queue=in_queue)))
    assert list(holds(cluster)) == ["first"]
    cluster.delete("Job", "first")
    assert list(holds(cluster)) == ["second"]


def test_a_job_of_higher_priority_takes_over_its_queues_hold():
    cluster = half_full("a")
    cluster.apply(manifest("PriorityClass", "high", value=9), impatient(gang("low", cpu=2)))
    cluster.apply(impatient(job("high", task(cpu=2), priorityClassName="high")))
    assert list(holds(cluster)) == ["high"]


def test_a_hold_that_gains_nothing_lapses_and_returns_ever_more_seldom():
    cluster = half_full("a")
    cluster.apply(impatient(gang("big", cpu=2)))
    is_held = []
    for _ in range(20):
        cluster.advance(1)
        is_held.append("#" if holds(cluster) else ".")
        cluster.advance(15 * MINUTE - 1)
    assert "".join(is_held) == "####.####..####....#"


def test_a_lapse_lets_others_have_the_room():
    cluster = half_full("a", horizon="10m")
    cluster.apply(impatient(gang("big", cpu=2)))
    cluster.apply(gang("small"))
    cluster.advance(10 * MINUTE - 1)
    assert cluster.why("small").reason == "RoomHeld"
    cluster.advance(1)
    assert "small" in cluster.placed()


def test_a_hold_that_keeps_gaining_does_not_lapse():
    cluster = Scenario(node("a", 3), *(gang(f"w{n}", run_for=f"{50 * n}m") for n in (1, 2, 3)))
    cluster.apply(impatient(gang("big", cpu=3)), gang("small"))
    cluster.advance(150 * MINUTE)
    assert cluster.placed() == {"big": 1}


def test_a_hold_moves_to_a_node_that_clears_before_another_job_can_take_it():
    cluster = half_full("a", "b", "c")
    cluster.apply(impatient(gang("big", 2, cpu=2)), gang("rival", cpu=2))
    assert holds(cluster) == {"big": ["a", "b"]}
    cluster.delete("Pod", "on-c")
    assert (holds(cluster), "rival" in cluster.placed()) == ({"big": ["a", "c"]}, False)


def test_the_nodes_whose_work_is_estimated_to_end_first_are_held():
    ending = {"a": "3h", "b": "1h", "c": "2h"}
    estimated = (
        pod(f"on-{name}", nodeName=name, annotations={"lahar/running-estimate": estimate})
        for name, estimate in ending.items()
    )
    cluster = Scenario(*(node(name, 2) for name in ending), *estimated)
    cluster.apply(impatient(gang("big", 2, cpu=2)))
    assert holds(cluster) == {"big": ["b", "c"]}


def test_a_short_job_uses_held_room_only_when_there_is_no_other():
    blocker = pod("blocker", nodeName="a", annotations={"lahar/running-estimate": "1h"})
    cluster = Scenario(node("a", 8), node("b", 1), blocker, impatient(gang("big", cpu=8)))
    for name in ("first", "second"):
        cluster.apply(job(name, runningEstimate="1m"))
    assert (cluster.nodes_of("first"), cluster.nodes_of("second")) == (["b"], ["a"])


def test_no_room_is_held_behind_a_pod_that_lasts_as_long_as_its_node():
    daemon = pod("daemon", nodeName="a", schedulerName="default-scheduler")
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "u"}
    daemon["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    cluster = Scenario(node("a", 2), daemon, impatient(gang("big", cpu=2)))
    assert holds(cluster) == {}


def test_a_pod_that_would_repel_the_holder_is_kept_out_of_its_zone():
    zones = {"a": "east", "b": "east", "c": "west"}
    nodes = (node(name, 2 if name == "a" else 1, labels={"zone": z}) for name, z in zones.items())
    cluster = Scenario(*nodes, pod("blocker", nodeName="a"))
    cluster.apply(impatient(gang("big", cpu=2, labels={"app": "big"})))
    cluster.apply(pod("shy", affinity=required("podAntiAffinity", term("zone", app="big"))))
    assert cluster.nodes_of("shy") == ["c"]


def test_a_hold_outlasts_a_restart_of_the_scheduler():
    cluster = half_full("a")
    cluster.apply(impatient(gang("big", cpu=2)))
    cluster.apply(gang("small"))
    cluster.restart_scheduler()
    cluster.delete("Pod", "on-a")
    assert (cluster.placed(), holds(cluster)) == ({"big": 1}, {})


def capped(*objects):
    """`first` has all of its queue's capability for 100 s, and `next` waits for that."""
    first = job("first", task(cpu=4, run_for="100s"), queue="q", runningEstimate="100s")
    cluster = Scenario(*objects, queue("q", capability={"cpu": "5"}), first)
    cluster.apply(impatient(gang("next", cpu=5, queue="q")))
    return cluster


def test_a_job_that_waits_for_its_queues_capability_keeps_no_idle_node_from_others():
    cluster = capped(node("a", 5), node("b", 5))
    cluster.apply(gang("other", cpu=5))
    assert cluster.placed() == {"first": 1, "other": 1}
    cluster.advance(100)
    assert cluster.placed() == {"next": 1, "other": 1}


def test_held_quota_is_lent_only_to_what_will_have_given_it_back():
    cluster = capped(node("a", 16))
    cluster.apply(job("long", queue="q", runningEstimate="101s"))
    cluster.apply(job("short", queue="q", runningEstimate="99s"))
    assert cluster.placed() == {"first": 1, "short": 1}
