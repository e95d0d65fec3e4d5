"""numa-aware as pods and reports come and go, and with eviction, holds and other schedulers."""

from itertools import permutations

import pytest

from lahar.api.changes import Change
from lahar.api.names import POD_QUEUE_NAME
from lahar.api.objects import key_of
from lahar.api.plans import Conflict, Verdict
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.config import load_agent_config
from lahar.scheduling.scheduler import Scheduler
from tests.scheduling.numa_machines import SINGLE, Machine, numa_config, pinned
from tests.support.objects import manifest, node, queue
from tests.support.scenario import EVICTING, Scenario

HIGH = manifest("PriorityClass", "high", value=100)


def cluster_of(*objects, **options):
    return Scenario(*objects, config=numa_config(**options))


def start(cluster, machine, *pods):
    """One after another, so that the order of admission is known."""
    for obj in pods:
        cluster.apply(obj)
        assert cluster.nodes_of(obj["metadata"]["name"]) == [machine.name]
        machine.admit(obj)


def test_a_pod_counts_before_it_is_reported_and_only_once_after():
    cluster = cluster_of(*(machine := Machine("a")))
    start(cluster, machine, pinned("p", 5))
    cluster.apply(machine.report())
    start(cluster, machine, pinned("q", 5))
    cluster.apply(pinned("too-large", 4), pinned("rest", 3, 3))
    assert cluster.placed().keys() == {"p", "q", "rest"}


def test_a_pods_cpus_are_free_at_once_and_a_late_report_does_not_take_them_back():
    cluster = cluster_of(*(machine := Machine("a")))
    start(cluster, machine, pinned("p", 5), pinned("q", 5))
    late = machine.report()
    cluster.apply(pinned("r", 6))
    assert "r" not in cluster.placed()
    cluster.delete("Pod", "p")
    cluster.delete("Pod", "q")
    cluster.apply(late, pinned("s", 8))
    assert cluster.placed().keys() == {"r", "s"}


def test_a_report_that_nothing_follows_is_believed_in_the_end():
    cluster = cluster_of(*(machine := Machine("a")))
    start(cluster, machine, pinned("p", 5))
    cluster.delete("Pod", "p")
    cluster.apply(machine.report(), pinned("never", 9))
    cluster.advance(61)
    cluster.apply(pinned("q", 8, 4))
    assert cluster.placed() == {}


def test_a_waiting_pod_is_woken_by_a_report_and_by_its_deletion():
    cluster = cluster_of(*Machine("a", busy=range(4, 12)), pinned("p", 6), pinned("q", 9))
    assert cluster.placed() == {}
    cluster.apply(Machine("a", busy=range(4, 8)).report())
    assert cluster.placed() == {"p": 1}
    cluster.delete("Numatopology", "a")
    assert cluster.placed() == {"p": 1, "q": 1}


def test_when_it_is_unknown_which_cell_was_freed_the_report_decides():
    machine, small = Machine("a"), [pinned(f"p{n}", 4) for n in range(4)]
    cluster = cluster_of(*machine, *small)
    for obj in small:
        machine.admit(obj)
    cluster.apply(machine.report(), pinned("large", 8))
    for name in ("p0", "p1"):
        cluster.delete("Pod", name)
        del machine.kept[name]
    assert "large" not in cluster.placed()
    cluster.apply(machine.report())
    cluster.advance(61)
    assert "large" in cluster.placed()


@pytest.mark.parametrize("kinds", list(permutations(["Node", "Pod", "Numatopology"])))
def test_a_new_scheduler_counts_each_pod_once_in_whatever_order_it_lists(kinds):
    cluster = cluster_of(*(machine := Machine("a")))
    start(cluster, machine, pinned("reported", 5))
    cluster.apply(machine.report())
    start(cluster, machine, pinned("unreported", 6))
    scheduler = cluster.world.scheduler = Scheduler(cluster.config)
    for kind in ("Queue", *kinds):
        for key, obj in cluster.world.cluster.objects[kind].items():
            scheduler.observe(Change(kind, key, obj))
    cluster.apply(pinned("too-large", 4))
    cluster.apply(pinned("rest", 3, 2))
    assert cluster.placed().keys() == {"reported", "unreported", "rest"}


def test_another_schedulers_pod_counts_and_is_not_taken_for_unexplained_cpus():
    cluster = cluster_of(*Machine("a", busy=range(5)))
    cluster.advance(10)
    cluster.apply(pinned("foreign", 5, nodeName="a", schedulerName="default-scheduler"))
    cluster.apply(pinned("too-large", 4), pinned("rest", 3, 3))
    assert cluster.placed().keys() == {"foreign", "rest"}


def test_a_static_pod_that_is_reported_before_its_mirror_is_seen_counts_once():
    cluster = cluster_of(*(machine := Machine("a")))
    machine.admit(mirror := pinned("static", 5, nodeName="a", schedulerName="default-scheduler"))
    cluster.apply(machine.report())
    cluster.apply(mirror)
    cluster.apply(pinned("p", 8))
    assert cluster.placed().keys() == {"static", "p"}


def test_a_node_that_comes_back_on_another_row_has_its_report():
    cluster = cluster_of(*Machine("a", busy=range(4, 12)))
    cluster.delete("Node", "a")
    cluster.apply(node("b", 6), node("a", 16), pinned("p", 6), pinned("q", 6))
    assert (cluster.nodes_of("p"), cluster.nodes_of("q")) == (["b"], [])


def test_a_refused_plan_leaves_no_doubt_behind():
    cluster = cluster_of(*Machine("a"))
    cluster.world.write(cluster.admit(pinned("p", 5), pinned("q", 5), pinned("r", 3)))
    scheduler = cluster.world.scheduler
    plans = scheduler.schedule(0.0)
    assert len(plans) == 3
    scheduler.settle([Verdict(Conflict.NODE_FULL) for _ in plans], 0.0)
    cluster.write()
    cluster.apply(pinned("s", 3))
    assert cluster.placed().keys() == {"p", "q", "r", "s"}


def test_the_agent_scheduler_and_the_batch_scheduler_count_each_others_pods():
    cluster = cluster_of(*Machine("a"))
    config = load_agent_config(b"{actions: allocate, tiers: [{plugins: [{name: numa-aware}]}]}")
    cluster.world.agents = AgentScheduler(config)
    cluster.show_everything_to(cluster.world.agents)
    cluster.apply(pinned("batch", 5))
    cluster.apply(*(pinned(f"agent-{n}", 5, schedulerName="agent-scheduler") for n in range(2)))
    cluster.apply(pinned("more", 5))
    assert cluster.placed().keys() == {"batch", "agent-0"}
    assert "NUMA" in cluster.why("agent-1").message
    cluster.delete("Pod", "more")
    cluster.delete("Pod", "batch")
    assert cluster.placed().keys() == {"agent-0", "agent-1"}


def test_an_agent_pod_is_woken_when_a_doubted_report_is_believed():
    machine, small = Machine("a"), [pinned(f"p{n}", 4) for n in range(4)]
    cluster = cluster_of(*machine)
    cluster.world.agents = AgentScheduler(load_agent_config())
    cluster.show_everything_to(cluster.world.agents)
    cluster.apply(*small)
    cluster.apply(pinned("large", 8, schedulerName="agent-scheduler"))
    for obj in small[:2]:
        machine.admit(obj)
    cluster.delete("Pod", "p2")
    cluster.delete("Pod", "p3")
    cluster.apply(machine.report())
    assert "large" not in cluster.placed()
    cluster.advance(61)
    assert "large" in cluster.placed()


def test_preemption_clears_one_cell_and_no_more():
    cluster = cluster_of(*(machine := Machine("a")), HIGH, actions=EVICTING)
    start(cluster, machine, *(pinned(f"p{n}", 4) for n in range(4)))
    cluster.apply(pinned("urgent", 8, priorityClassName="high"))
    cluster.advance(40)
    assert cluster.placed().keys() in ({"urgent", "p0", "p1"}, {"urgent", "p2", "p3"})


def test_preemption_frees_a_cell_on_a_node_that_has_enough_cpus_in_all():
    cluster = cluster_of(*(machine := Machine("a")), HIGH, actions=EVICTING)
    start(cluster, machine, pinned("kept", 5, priorityClassName="high"), pinned("victim", 5))
    cluster.apply(pinned("urgent", 6, policy=SINGLE, priorityClassName="high"))
    cluster.advance(40)
    assert cluster.placed().keys() == {"kept", "urgent"}


def test_reclaim_takes_back_one_cell():
    queues = queue("ours"), queue("theirs")
    cluster = cluster_of(*(machine := Machine("a")), *queues, actions=EVICTING)

    def in_queue(name, obj):
        obj["metadata"]["annotations"] = {POD_QUEUE_NAME: name}
        return obj

    start(cluster, machine, *(in_queue("theirs", pinned(f"p{n}", 4)) for n in range(4)))
    cluster.apply(in_queue("ours", pinned("owed", 8)))
    cluster.advance(40)
    assert cluster.placed().keys() in ({"owed", "p0", "p1"}, {"owed", "p2", "p3"})


def test_nothing_is_evicted_where_no_cell_could_be_cleared():
    cluster = cluster_of(*(machine := Machine("a")), HIGH, actions=EVICTING)
    for cell in "01":
        kept = pinned(f"kept-{cell}", 3, priorityClassName="high")
        start(cluster, machine, kept, pinned(f"low-{cell}", 5))
    cluster.apply(pinned("urgent", 6, priorityClassName="high"))
    cluster.advance(40)
    assert cluster.placed().keys() == {"kept-0", "kept-1", "low-0", "low-1"}


def test_room_is_held_on_a_node_whose_kubelet_will_admit_the_pod():
    cluster = cluster_of(*(machine := Machine("a")), hold={"after": "10s"})
    start(cluster, machine, pinned("p", 5), pinned("q", 5))
    cluster.apply(*Machine("tiny-cells", cells=4, size=2), pinned("large", 6))
    cluster.advance(11)
    assert [
        list(each.hold.room) for each in cluster.world.scheduler.state.holds.by_key.values()
    ] == [["a"]]
    cluster.apply(pinned("small", 3))
    cluster.delete("Pod", "p")
    assert cluster.nodes_of("large") == ["a"]


def test_no_room_is_held_for_a_pod_that_no_kubelet_would_admit():
    cluster = cluster_of(*Machine("a"), pinned("large", 9), hold={"after": "10s"})
    cluster.advance(11)
    assert not cluster.world.scheduler.state.holds


def test_explain_names_the_pods_in_its_way():
    cluster = cluster_of(*(machine := Machine("a")))
    start(cluster, machine, pinned("p", 5), pinned("q", 5))
    cluster.apply(pinned("large", 6))
    scheduler = cluster.world.scheduler
    gang = scheduler.state.pods[key_of(cluster.get("Pod", "large"))].gang
    explanation = scheduler.explain_in_full(gang, cluster.world.now)
    assert {each.name for each in explanation.in_the_way} == {"p", "q"}
