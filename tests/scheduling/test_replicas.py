"""Several batch schedulers, each deciding for its own queues."""

from collections import Counter

from lahar.api.objects import key_of
from lahar.api.replicas import NOT_A_MEMBER, Replicas
from tests.scheduling.replica_set import replicated
from tests.support.objects import node, pod, queue
from tests.support.scenario import bare_gang, elastic, gang

KEYS = [f"team-{n}" for n in range(3000)]


def owners(*members):
    return {key: Replicas("", members).owner_of(key) for key in KEYS}


def queues_of_different_replicas():
    first_of = {owner: key for key, owner in reversed(owners("r0", "r1", "r2").items())}
    return first_of["r0"], first_of["r1"]


def test_work_is_spread_evenly_and_only_a_leavers_work_moves():
    before, after = owners("a", "b", "c"), owners("a", "c")
    assert all(900 < count < 1100 for count in Counter(before.values()).values())
    assert {before[key] for key in KEYS if before[key] != after[key]} == {"b"}
    assert not NOT_A_MEMBER.owns("team-0")


def test_a_queues_jobs_and_statuses_are_one_replicas():
    names = KEYS[:12]
    jobs = [gang(f"{name}-{n}", 2, name) for name in names for n in range(2)]
    cluster, replicas = replicated(node("a", cpu=99), *map(queue, names), *jobs)
    assert sum(cluster.placed().values()) == 48
    for job in jobs:
        owner, name = replicas.owner_of(job["spec"]["queue"]), job["metadata"]["name"]
        assert {replicas.proposers[key_of(each)] for each in cluster.pods(name)} == {owner}
        assert replicas.reporters[key_of(cluster.group(name))] == {owner}
        assert replicas.reporters[job["spec"]["queue"]] == {owner}
    assert len(set(replicas.proposers.values())) == 3


def test_a_queue_that_is_spread_by_job_keeps_its_capability():
    spread = queue("team", capability={"cpu": "20"})
    spread["metadata"]["annotations"] = {"lahar/spread-by-job": "true"}
    jobs = (gang(f"job-{n}", 2, "team") for n in range(15))
    cluster, replicas = replicated(node("a", cpu=99), spread, *jobs)
    assert sum(cluster.placed().values()) == 20
    assert len(set(replicas.proposers.values())) > 1


def test_a_gang_may_take_the_whole_cluster():
    cluster, _ = replicated(*(node(f"n{n}") for n in range(12)), gang("all", 12, cpu=8))
    assert cluster.placed() == {"all": 12}


def test_queues_of_different_replicas_share_by_weight():
    heavy, light = queues_of_different_replicas()
    cluster, _ = replicated(
        queue(heavy, weight=3), queue(light), elastic("h", 8, heavy), elastic("l", 8, light)
    )
    cluster.apply(node("a", cpu=8))
    assert cluster.placed() == {"h": 6, "l": 2}


def test_another_replicas_work_that_can_never_run_is_owed_no_share():
    mine, theirs = queues_of_different_replicas()
    nowhere = {"nodeSelector": {"no": "where"}}
    in_theirs = {"scheduling.volcano.sh/queue-name": theirs}
    cluster, _ = replicated(
        *(node("a", cpu=8), queue(mine), queue(theirs), gang("hopeless", 4, theirs, **nowhere)),
        pod("lone", cpu=4, annotations=in_theirs, **nowhere),
    )
    cluster.apply(elastic("greedy", 8, mine))
    cluster.advance(2)
    assert cluster.placed() == {"greedy": 8}


def test_every_replica_gives_the_same_reason():
    cluster, replicas = replicated(node("a", cpu=2), gang("first", 2), gang("second", 2))
    key = key_of(cluster.group("second"))
    waits = [each.explain(each.state.gangs[key]) for each in replicas.replicas.values()]
    assert {(wait.reason, "can take 0 now" in wait.message) for wait in waits} == {
        ("NotEnoughResources", True)
    }


def test_the_others_take_over_waiting_and_broken_gangs_with_their_deadlines():
    cluster, replicas = replicated(node("a", cpu=3), *bare_gang("broken", 3), gang("next", 3))
    cluster.delete("Pod", "broken-2")
    cluster.advance(200)
    replicas.kill(replicas.owner_of("default"))
    cluster.advance(99)
    assert cluster.placed() == {"broken": 2}
    cluster.advance(40)
    assert cluster.placed() == {"next": 3}


def test_a_lost_members_room_is_left_alone_until_its_own_replica_has_acted():
    mine, theirs = queues_of_different_replicas()
    cluster, replicas = replicated(node("a", cpu=2), queue(mine), queue(theirs), gang("g", 2, mine))
    cluster.apply(gang("eager", 1, theirs))
    replicas.paused.add("r0")
    cluster.delete("Pod", "g-w-1")
    cluster.advance(3)
    replicas.paused.clear()
    cluster.advance(60)
    assert cluster.placed() == {"g": 2}
