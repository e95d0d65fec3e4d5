"""Memory follows the live objects, in the scheduler, the controllers and the simulated nodes."""

import numpy as np
import pytest

from lahar.scheduling.waitlist import Waitlist
from tests.support.memory import kept_by, reachable_from
from tests.support.objects import host_port, job, node, pod, queue, required, task, term
from tests.support.scenario import EVICTING, Scenario, bare_gang, default_but, gang, plugin

MARK = "mayfly"


def live_and_go(cluster, name):
    """Work that ends in every way: done, released, deleted while running, deleted while waiting."""
    apart = {"labels": {"app": "x"}, "affinity": required("podAntiAffinity", term(app="x"))}
    done = job(f"{name}-done", task(replicas=2, run_for="1s"), plugins={"svc": []})
    done["spec"]["ttlSecondsAfterFinished"] = 5
    cluster.apply(node("b", 2), queue(name, capability={"cpu": "2"}), done)
    cluster.apply(
        gang(f"{name}-broken", 2, container=host_port(80)),
        gang(f"{name}-apart", 3, **apart),
        gang(f"{name}-huge", 99),
        *(gang(f"{name}-queued-{index}", 2, queue=name) for index in range(4)),
        *bare_gang(f"{name}-bare", 2),
        pod(f"{name}-lone", cpu=9),
        pod(f"{name}-lost", nodeName="unknown"),
    )
    cluster.apply(pod(f"{name}-foreign", schedulerName="other"))
    cluster.advance(10)
    cluster.delete("Node", "b")
    cluster.advance(600)
    for kind in ("Job", "PodGroup", "Pod"):
        for each in cluster.names(kind):
            cluster.delete(kind, each)
    cluster.delete("Queue", name)
    cluster.advance(600)


def test_nothing_of_a_job_is_remembered_once_it_is_gone():
    cluster = Scenario(node("a"))
    live_and_go(cluster, MARK)
    assert [each for each in kept_by(cluster) if isinstance(each, str) and MARK in each] == []


def test_memory_does_not_grow_with_the_jobs_that_have_been():
    cluster, sizes = Scenario(node("a")), []
    for wave in range(12):
        live_and_go(cluster, f"wave{wave}")
        # Which small numbers happen to be the same object is of no interest.
        sizes.append(sum(not isinstance(each, int | float) for each in kept_by(cluster)))
    assert max(sizes[6:]) <= max(sizes[:6])


@pytest.mark.parametrize("sharing", ["proportion", "capacity"])
def test_columns_do_not_pile_up_for_the_resources_that_have_been(sharing):
    other = {"proportion", "capacity"} - {sharing}
    config = default_but(plugin(sharing), without=other, actions=EVICTING)
    cluster, columns = Scenario(node("a"), config=config), []
    for wave in range(8):
        own = {f"example.com/kind-{wave}": 1}
        asks = {"container": {"resources": {"limits": own}}}
        cluster.apply(node("b", extra=own), pod("pinned", nodeName="a", **asks))
        cluster.apply(pod("runs", **asks), pod("waits", **asks))
        cluster.advance(10)
        assert (cluster.nodes_of("runs"), cluster.nodes_of("waits")) == (["b"], [])
        for each in ("pinned", "runs", "waits"):
            cluster.delete("Pod", each)
        cluster.delete("Node", "b")
        cluster.advance(10)
        columns.append(sum(isinstance(each, np.ndarray) for each in kept_by(cluster)))
    assert max(columns[4:]) <= max(columns[:4])


def test_a_waitlist_keeps_only_the_resources_that_someone_wants():
    waitlist = Waitlist()
    waitlist.add("stays", {"cpu": 2})
    for wave in range(8):
        waitlist.remove(waitlist.add("goes", {f"{MARK}-{wave}": 1}))
    assert sum(isinstance(each, str) and MARK in each for each in reachable_from(waitlist)) == 1
    assert (waitlist.covered_by({"cpu": 1}), waitlist.covered_by({"cpu": 2})) == ([], ["stays"])


def test_a_job_that_waited_for_a_pods_name_is_forgotten():
    cluster = Scenario(node("a"), pod("train-w-0"), gang("train"))
    cluster.delete("Job", "train")
    assert "default/train" not in [each for each in kept_by(cluster) if isinstance(each, str)]
