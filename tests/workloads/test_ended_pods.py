"""Standalone keeps only so many of the agent pods that have ended."""

import pytest

from lahar.api.changes import WRITES_PER_STEP, Change, Delete, Update
from lahar.api.manifests import Manifest
from lahar.api.objects import owner_reference
from lahar.runtime.driver import catch_up, write
from lahar.scheduling.config import load_config
from lahar.simulation.simulate import simulate
from lahar.store.feed import Feed
from lahar.workloads import controllers
from lahar.workloads.garbage import EndedPodCollector
from tests.store.site import Site
from tests.support.objects import agent_pod, node, pod
from tests.support.scenario import Scenario


@pytest.fixture
def two_are_kept(monkeypatch):
    monkeypatch.setattr(controllers, "ENDED_PODS_KEPT", 2)


def runs_for(seconds, exit_code=0):
    return {"lahar/run-for": f"{seconds}s", "lahar/exit-code": str(exit_code)}


def agents(**seconds):
    return [agent_pod(name, annotations=runs_for(s, s % 2)) for name, s in seconds.items()]


def test_those_that_ended_first_go_first_however_they_ended(two_are_kept):
    cluster = Scenario(node("n"), agent_pod("for-ever"), *agents(a=40, b=11, c=20, d=30))
    cluster.advance(25)
    assert cluster.names("Pod") == ["a", "b", "c", "d", "for-ever"]
    cluster.advance(25)
    assert cluster.names("Pod") == ["a", "d", "for-ever"]


def test_pods_with_an_owner_a_group_or_another_scheduler_stay_and_do_not_count(two_are_kept):
    owned = agent_pod("owned", annotations=runs_for(1))
    owned["metadata"]["ownerReferences"] = [owner_reference("apps/v1", "ReplicaSet", "r", "uid")]
    member = agent_pod("member", group="g", annotations=runs_for(1), nodeName="n")
    others = [owned, member, pod("batch", annotations=runs_for(1))]
    cluster = Scenario(node("n"), *others, *agents(a=2, b=3, c=4))
    cluster.advance(5)
    assert cluster.names("Pod") == ["b", "batch", "c", "member", "owned"]
    assert {each["status"]["phase"] for each in cluster.pods()} == {"Succeeded", "Failed"}


def test_one_that_its_user_deletes_makes_room_and_its_name_is_free_again(two_are_kept):
    cluster = Scenario(node("n"), *agents(a=1, b=2, c=10))
    cluster.advance(5)
    cluster.delete("Pod", "b")
    cluster.apply(agent_pod("b"))
    cluster.advance(10)
    assert cluster.names("Pod") == ["a", "b", "c"]


def test_a_simulation_has_the_same_result_as_if_all_were_kept(monkeypatch):
    objects = [node("n", cpu=2), *agents(**{f"p{n}": n + 1 for n in range(8)})]

    def result():
        return simulate([Manifest(each, "test") for each in objects], load_config()).result

    with_all = result()
    monkeypatch.setattr(controllers, "ENDED_PODS_KEPT", 2)
    assert result() == with_all
    assert [row["outcome"] for row in with_all["pods"]] == ["failed", "succeeded"] * 4


def test_they_go_many_at_a_time_in_bounded_steps_and_their_ends_need_no_decoding():
    collector = EndedPodCollector(kept=1000)

    def run_pods(numbers):
        for name in map(str, numbers):
            new = agent_pod(name)
            new["metadata"]["uid"] = name
            collector.observe(Change("Pod", name, new))
            end = Update(name, "1", "n", {"phase": "Succeeded"})
            collector.observe(Change("Pod", name, lambda: pytest.fail("decoded"), update=end))

    run_pods(range(1010))
    assert collector.next_due() is None and collector.step(0) == []
    run_pods([1010])
    assert collector.step(0) == [Delete("Pod", str(n), str(n), force=True) for n in range(11)]
    run_pods(range(2000, 4000))
    assert len(collector.step(0)) == WRITES_PER_STEP and collector.next_due() == 0
    assert len(collector.step(0)) == 2000 - WRITES_PER_STEP and collector.next_due() is None


async def test_a_successor_knows_from_the_store_which_ended_first(store):
    site = Site(store, fence=None)
    await site.create(*(agent_pod(name, nodeName="n") for name in "abcd"))
    for name in "cab":
        await site.end(name)
    collector = EndedPodCollector(kept=2)
    await catch_up(Feed(site.snapshot, collector.kinds), collector.observe, 0, None)
    await write(site.cluster, collector.step(0))
    assert set(await site.bound()) == set("abd")
