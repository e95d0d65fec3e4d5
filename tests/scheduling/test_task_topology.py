"""task-topology, beside the default plugins."""

from collections import defaultdict

import pytest

from lahar.api.errors import InvalidError
from lahar.api.pods import node_of
from lahar.scheduling.placer import Placer
from lahar.scheduling.waits import Reason
from tests.support.objects import job, node, pod, pod_group, task
from tests.support.scenario import Scenario, default_but, gang, plugin

CONFIG = default_but(plugin("task-topology", {"task-topology.weight": 10}), without=["binpack"])
TASK = "volcano.sh/task-spec"


def annotated(obj, **rules):
    keys = {f"volcano.sh/task-topology-{k.replace('_', '-')}": v for k, v in rules.items()}
    return obj | {"metadata": obj["metadata"] | {"annotations": keys}}


def nodes(count, **fields):
    return [node(f"n{number}", **fields) for number in range(count)]


def layout(cluster):
    """The tasks of the pods on each node that has some."""
    by_node = defaultdict(list)
    for each in filter(node_of, cluster.pods()):
        by_node[node_of(each)].append(each["metadata"]["annotations"].get(TASK, "other"))
    return sorted(" ".join(sorted(tasks)) for tasks in by_node.values())


def run(work, *others):
    return Scenario(*others or nodes(4), work, config=CONFIG)


@pytest.mark.parametrize(("ps_cpu", "worker_cpu"), [(1, 1), (2, 1), (1, 2)])
def test_each_server_gets_a_node_with_its_share_of_the_workers(ps_cpu, worker_cpu):
    tasks = task("ps", 2, cpu=ps_cpu), task("worker", 4, cpu=worker_cpu)
    work = annotated(job("j", *tasks), affinity="ps,worker", anti_affinity="ps")
    assert layout(run(work, *nodes(4, cpu=16))) == ["ps worker worker"] * 2


def test_the_annotations_of_volcanos_user_guide():
    work = annotated(
        job("j", task("ps", 2), task("worker", 2), task("chief"), task("evaluator")),
        affinity="ps,worker;ps,evaluator",
        anti_affinity="ps;worker,chief;chief,evaluator",
        task_order="ps,worker,chief,evaluator",
    )
    assert layout(run(work)) == ["chief", "evaluator ps worker", "ps worker"]


def test_without_the_annotations_the_same_pods_are_spread():
    assert layout(run(gang("j", 4))) == ["w"] * 4


def test_a_bucket_goes_to_a_node_that_can_take_all_of_it():
    cluster = run(
        annotated(gang("j", 4), affinity="w"),
        node("empty-but-small", cpu=3),
        node("busy-but-large", cpu=16),
        pod("x", nodeName="busy-but-large", cpu=12),
    )
    assert cluster.nodes_of("j") == ["busy-but-large"] * 4


def test_a_bucket_too_large_for_one_node_takes_as_few_as_it_can():
    cluster = run(annotated(gang("j", 8), affinity="w"), *nodes(6, cpu=4))
    assert layout(cluster) == ["w w w w"] * 2


def test_neighbours_in_rank_share_a_node():
    work = annotated(job("j", task("ps", 2), task("w", 12)), affinity="ps,w", anti_affinity="ps")
    cluster = run(work)
    by_rank = [node_of(cluster.get("Pod", f"j-w-{rank}")) for rank in range(12)]
    assert by_rank == ["n0"] * 6 + ["n1"] * 6


def test_anti_affinity_outweighs_packing_but_keeps_no_pod_waiting():
    packing = default_but(plugin("task-topology"), without=["nodeorder"])
    cluster = Scenario(*nodes(2), annotated(gang("j", 4), anti_affinity="w"), config=packing)
    assert layout(cluster) == ["w w"] * 2


def test_a_pod_that_comes_later_joins_its_bucket_also_after_a_restart():
    work = annotated(job("j", task("ps"), task("data-loader", 2)), affinity="ps, data-loader")
    cluster = run(work)
    cluster.restart_scheduler()
    cluster.delete("Pod", "j-data-loader-1")
    assert layout(cluster) == ["data-loader data-loader ps"]


def test_where_room_is_short_a_whole_bucket_goes_first():
    tasks = task("log", 2, minimum=0), task("ps", 2, minimum=0), task("w", 4, minimum=0)
    work = annotated(job("j", *tasks, minAvailable=3), affinity="ps,w", anti_affinity="ps")
    assert layout(run(work, node("a", cpu=3))) == ["ps w w"]


@pytest.mark.parametrize(("order", "expected"), [("a,b", "a a"), ("b,a", "b b")])
def test_the_task_order_holds_by_itself(order, expected):
    work = job("j", task("a", 2, minimum=0), task("b", 2, minimum=0), minAvailable=2)
    assert layout(run(annotated(work, task_order=order), node("n", cpu=2))) == [expected]


def test_other_gangs_are_not_placed_pod_by_pod(monkeypatch):
    asked, rejections_for = set(), Placer.rejections_for

    def noting(self, pod, transaction):
        asked.add(pod.key.removeprefix("default/").partition("-")[0])
        return rejections_for(self, pod, transaction)

    monkeypatch.setattr(Placer, "rejections_for", noting)
    cluster = run(annotated(gang("ruled", 2), affinity="w"), *nodes(2), gang("plain", 2))
    assert cluster.placed() == {"ruled": 2, "plain": 2}
    assert asked == {"ruled"}


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"affinity": "ps,wroker"}, "unknown task 'wroker'; the nearest valid one is 'worker'"),
        ({"task_order": "chief"}, "task-topology-task-order names an unknown task 'chief'"),
        ({"anti_affinity": "ps,ps"}, "anti-affinity has 'ps' twice in one list"),
        ({"task_order": "ps;worker"}, "must be one list"),
        ({"affinity": ",".join(map(str, range(200)))}, "more than 128 tasks"),
    ],
)
def test_a_job_with_a_malformed_annotation_waits_with_the_cause(rules, cause):
    cluster = run(annotated(job("j", task("ps"), task("worker")), **rules))
    assert cluster.placed() == {}
    assert cluster.why("j").reason == Reason.INVALID
    assert cause in cluster.why("j").message


def test_a_pod_group_is_judged_by_its_pods_and_starts_once_it_is_mended():
    cluster = run(annotated(pod_group("g", 2), affinity="ps,wroker"))
    assert cluster.group("g")["status"]["phase"] == "Inqueue"
    cluster.apply(*(pod(name, "g", annotations={TASK: name}) for name in ("ps", "worker")))
    assert cluster.why("g").reason == Reason.INVALID
    cluster.apply(annotated(pod_group("g", 2), affinity="ps,worker"))
    assert layout(cluster) == ["ps worker"]


def test_a_task_whose_pods_come_later_is_not_unknown():
    def with_workers(count):
        tasks = task("ps", 2), task("worker", count, minimum=0)
        return annotated(job("j", *tasks, minAvailable=1), affinity="ps,worker")

    cluster = run(with_workers(0))
    assert layout(cluster) == ["ps ps"]
    cluster.apply(with_workers(2))
    assert layout(cluster) == ["ps ps worker worker"]


def test_a_bad_argument_is_refused():
    with pytest.raises(InvalidError, match=r"the nearest valid one is 'task-topology\.weight'"):
        default_but(plugin("task-topology", {"weight": 10}))
