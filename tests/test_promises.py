"""The checker must catch each kind of violation, and nothing that is legitimate."""

import pytest

from lahar.api.changes import Change
from lahar.api.evictions import DISRUPTION_TARGET
from lahar.api.holds import Hold, hold_key, hold_object
from lahar.api.names import GROUP_NAME, POD_QUEUE_NAME, PREEMPTABLE, RUNNING_ESTIMATE, TASK_SPEC
from lahar.api.objects import annotations_of, key_of
from lahar.api.pods import queue_of
from lahar.api.resources import add, pod_request, total_of
from lahar.promises import PromiseChecker, check_snapshot
from tests.support import objects
from tests.support.objects import host_port, node, pod_group, queue


def pod(name, uid=None, **options):
    obj = objects.pod(name, **options)
    obj["metadata"]["uid"] = uid or name
    return obj


def on(node_name, pod):
    return pod | {"spec": pod["spec"] | {"nodeName": node_name}}


def ended(pod, phase="Succeeded"):
    return pod | {"status": {"phase": phase}}


def terminating(pod):
    return pod | {"metadata": pod["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


def evicted(pod, cause):
    return pod | {"status": {"conditions": [{"type": DISRUPTION_TARGET, "message": cause}]}}


def gone(obj):
    return Change(obj["kind"], key_of(obj), {"metadata": obj["metadata"]}, deleted=True)


def checked(*steps, **options):
    """A checker that has seen the nodes `a` and `b`, of two CPUs each, and then these steps."""
    checker = PromiseChecker(**options)
    for step in ([node("a", cpu=2), node("b", cpu=2)], *steps):
        checker.observe(
            o if isinstance(o, Change) else Change(o["kind"], key_of(o), o) for o in step
        )
    return checker


def violations(*steps, **options):
    return checked(*steps, **options).violations


P, Q = pod("p", cpu=2), pod("q")
GANG = pod_group("g", 2)
M0, M1, M2 = (pod(f"m{index}", group="g") for index in range(3))
STARTED = ([GANG, M0, M1, M2], [on("a", M0), on("a", M1)])
SHORT = ["gang default/g has 1 of its minimum of 2"]


def test_nodes_and_a_queue_may_be_filled_exactly():
    checker = checked([queue("default", capability={"cpu": "3"}), P, Q], [on("a", P), on("b", Q)])
    assert (checker.violations, checker.bindings) == ([], 2)


def test_an_overbooked_node_is_caught():
    found = violations([P, Q], [on("a", P)], [on("a", Q)])
    assert found == ["Node a has cpu 3000 of 2000, with default/q"]


@pytest.mark.parametrize(
    ("step", "lack"),
    [([node("a")], "nvidia.com/gpu 1"), ([node("a", gpus=1, pods=0)], "pods 1")],
    ids=["resource", "slot"],
)
def test_what_a_node_lacks_is_caught(step, lack):
    trainer = pod("t", gpus=1)
    found = violations(step, [trainer], [on("a", trainer)])
    assert found == [f"Node a has {lack} of 0, with default/t"]


def test_a_node_that_is_gone_has_no_room():
    assert "Node a has cpu 1000 of 0, with default/q" in violations(
        [gone(node("a")), Q], [on("a", Q)]
    )


@pytest.mark.parametrize("leaves", [ended(on("a", P)), gone(P)], ids=["ended", "removed"])
def test_room_is_free_once_its_pod_has_left(leaves):
    assert violations([P, Q], [on("a", P)], [leaves], [on("a", Q)]) == []


def test_room_is_not_free_while_its_pod_is_being_deleted():
    found = violations([P, Q], [on("a", P)], [terminating(on("a", P))], [on("a", Q)])
    assert found == ["Node a has cpu 3000 of 2000, with default/q"]


def test_limits_may_be_cut_below_what_is_in_use():
    cuts = [node("a", cpu=1), queue("default", capability={"cpu": "0"})]
    assert (
        violations([P], [on("a", P)], cuts, [on("a", P) | {"status": {"phase": "Running"}}]) == []
    )


def test_a_pod_born_on_a_node_is_not_judged_but_takes_room():
    born = on("a", pod("born", cpu=3))
    assert violations([born]) == []
    assert violations([born, Q], [on("a", Q)]) == ["Node a has cpu 4000 of 2000, with default/q"]


@pytest.mark.parametrize("capability", [0, 999])
def test_a_queue_over_its_capability_is_caught(capability):
    found = violations([queue("default", capability={"cpu": f"{capability}m"}), Q], [on("a", Q)])
    assert found == [f"Queue default has cpu 1000 of {capability}, with default/q"]


def test_a_pods_group_decides_its_queue():
    setting = [queue("team", capability={"cpu": "0"}), pod_group("g", 1, "team"), M0]
    assert violations(setting, [on("a", M0)]) == ["Queue team has cpu 1000 of 0, with default/m0"]


def test_another_schedulers_pod_uses_no_quota():
    foreign = on("b", pod("foreign", schedulerName="default-scheduler"))
    assert violations([queue("default", capability={"cpu": "1"}), foreign, Q], [on("a", Q)]) == []


@pytest.mark.parametrize(
    ("port", "where", "clashes"),
    [
        (host_port(80), "a", True),
        (host_port(80, "10.0.0.1"), "a", True),
        (host_port(80, "10.0.0.2"), "a", False),
        (host_port(81), "a", False),
        (host_port(80), "b", False),
    ],
)
def test_a_shared_host_port_is_caught(port, where, clashes):
    first, second = pod("x", container=host_port(80, "10.0.0.1")), pod("y", container=port)
    found = violations([first, second], [on("a", first)], [on(where, second)])
    assert found == ["pods default/y and default/x share a host port on a"] * clashes


@pytest.mark.parametrize("to", ["b", ""])
def test_a_pod_that_leaves_its_node_is_caught(to):
    found = violations([Q], [on("a", Q)], [on(to, Q)])
    assert found == [f"pod default/q was on a, and is now on {to!r}"]


def test_a_namesake_may_go_elsewhere():
    namesake = pod("q", uid="second")
    assert violations([Q], [on("a", Q)], [namesake], [on("b", namesake)]) == []


def test_a_gang_may_start_whole_and_then_grow():
    assert violations(*STARTED, [on("b", M2)]) == []


@pytest.mark.parametrize("live", [False, True])
def test_a_gang_that_starts_piecemeal_is_caught(live):
    assert violations([GANG, M0, M1], [on("a", M0)], [on("a", M1)], live=live) == SHORT


def test_a_gang_short_of_one_task_is_caught():
    gang = pod_group("g", 2, minTaskMember={"ps": 1, "worker": 1})
    workers = [pod(name, group="g", annotations={TASK_SPEC: "worker"}) for name in "xy"]
    found = violations([gang, *workers], [on("a", each) for each in workers])
    assert found == ["gang default/g has 0 of its 1 ps pods"]


def test_finished_members_break_no_gang():
    checker = checked(*STARTED, [ended(on("a", M0)), ended(on("a", M1))], [on("b", M2)])
    assert checker.violations == checker.partial_gangs() == []


def test_a_gang_that_lost_a_member_is_partial_until_it_is_healed_or_released():
    broken = (*STARTED, [gone(M0)])
    assert (violations(*broken), checked(*broken).partial_gangs()) == ([], SHORT)
    for ending in (on("b", M2), terminating(on("a", M1))):
        assert checked(*broken, [ending]).partial_gangs() == []


def test_only_a_live_scheduler_may_have_missed_a_members_loss():
    history = (*STARTED, [gone(M0), gone(M1)], [on("b", M2)])
    assert (violations(*history), violations(*history, live=True)) == (SHORT, [])
    another_group = (*STARTED, [gone(GANG), gone(M0), gone(M1), GANG], [on("b", M2)])
    assert violations(*another_group, live=True) == SHORT


def test_a_live_scheduler_that_binds_a_replacement_has_seen_the_losses_before_it():
    new = [pod(name, group="g") for name in ("r0", "r1")]
    lost = (*STARTED, [gone(M0), gone(M1)], new)
    assert violations(*lost, [on("b", new[0])], live=True) == SHORT
    assert violations(*lost, [on("b", each) for each in new], live=True) == []
    lost_in_flight = (*STARTED, [gone(M0)], new[:1], [gone(M1)])
    assert violations(*lost_in_flight, [on("b", new[0])], live=True) == []


def test_an_eviction_needs_a_cause():
    assert violations([evicted(on("a", Q), "its gang was broken")]) == []
    assert violations([evicted(on("a", Q), "")]) == [
        "pod default/q is evicted with no cause on record"
    ]


def test_a_snapshot_is_judged_whole_in_any_order():
    assert check_snapshot([on("a", M0), on("a", M1), GANG, node("a", cpu=2)]) == []
    assert check_snapshot([on("a", M0), M1, GANG, node("a")]) == SHORT
    found = check_snapshot([on("a", P), node("a", cpu=1)])
    assert found == ["Node a has cpu 2000 of 1000, with default/p"]


def test_a_gang_that_is_leaving_whole_is_not_partial():
    leaving = [terminating(on("a", each)) for each in (M0, M1)]
    assert check_snapshot([node("a"), GANG, *leaving]) == []


def in_queue(name, queue_name, **options):
    return pod(name, annotations={POD_QUEUE_NAME: queue_name}, **options)


TREE = [queue("org", capability={"cpu": "1"}), queue("x", parent="org"), queue("y", parent="org")]
X, Y = in_queue("x", "x"), in_queue("y", "y")
OVER_ORG = ["Queue org has cpu 2000 of 1000, with default/y"]


def test_an_ancestor_over_its_capability_is_caught():
    assert violations([*TREE, X, Y], [on("a", X)], [on("b", Y)]) == OVER_ORG


def test_a_queues_use_moves_with_it_to_a_new_parent():
    start = ([*TREE, X, Y], [on("a", X)], [queue("x")])
    assert violations(*start, [on("b", Y)]) == []
    assert violations(*start, [queue("x", parent="y")], [on("b", Y)]) == OVER_ORG


def test_queues_in_a_cycle_each_stand_alone():
    cycle = queue("org", parent="x", capability={"cpu": "1"})
    assert violations([*TREE, cycle, X, Y], [on("a", X), on("b", Y)]) == []


def hold(*seated, victims=(), **terms):
    """For pods that are `on` their seats. It is a claim if it has victims."""
    room, first = {}, seated[0]
    for each in seated:
        add(room.setdefault(each["spec"]["nodeName"], {}), pod_request(each["spec"]))
    group = annotations_of(first).get(GROUP_NAME)
    key = hold_key(f"default/{group}" if group else key_of(first), is_lone_pod=not group)
    seats = {key_of(each): each["spec"]["nodeName"] for each in seated}
    named = {key_of(each): each["metadata"]["uid"] for each in victims}
    terms |= {"is_claim": bool(named), "victims": named}
    return hold_object(
        Hold(key, "uid", queue_of(first), 0, total_of(room.values()), room, seats, **terms)
    )


V, W = on("a", pod("v")), on("a", pod("w"))
CLAIM = hold(on("a", P), victims=[V, W])
CLAIMED = ([V, W, P, Q], [CLAIM], [terminating(V), terminating(W)])
FOR_P = "after the evictions for default/p, "


@pytest.mark.parametrize("live", [False, True])
def test_a_claimant_may_take_the_room_of_its_victims(live):
    checker = checked(*CLAIMED, [gone(V), gone(W)], [on("a", P), gone(CLAIM)], live=live)
    assert (checker.violations, checker.evictions, checker.wasted_evictions()) == ([], 2, [])


@pytest.mark.parametrize("live", [False, True])
def test_evictions_that_leave_too_little_room_are_caught(live):
    too_few = [hold(on("a", P), victims=[V])]
    found = violations([V, W, P], too_few, live=live)
    assert found == [FOR_P + "Node a would have cpu 3000 of 2000"]
    assert violations([V, terminating(W), P], too_few, live=live) == []


def test_only_a_live_claim_may_count_on_an_eviction_that_is_not_yet_written():
    history = ([V, W, P], [hold(on("a", P), victims=[V], freed_on={"a": {"cpu": 2000}})])
    assert (len(violations(*history)), violations(*history, live=True)) == (1, [])


def test_two_claims_on_the_same_freed_room_are_caught():
    second = hold(on("a", P), victims=[W])
    found = violations([V, W, P, Q], [hold(on("a", Q), victims=[V])], [second])
    assert found == [FOR_P + "Node a would have cpu 3000 of 2000"]


def test_evictions_that_leave_too_little_quota_are_caught():
    found = violations([*TREE, on("b", X), V, W, Y], [hold(on("a", Y), victims=[V])])
    assert found == ["after the evictions for default/y, Queue org would have cpu 2000 of 1000"]


def test_evictions_that_leave_a_host_port_taken_are_caught():
    server, rival = pod("p", container=host_port(80)), on("a", pod("r", container=host_port(80)))
    found = violations([V, rival, server], [hold(on("a", server), victims=[V])])
    assert found == [FOR_P + "pods default/p and default/r would share a host port on a"]
    assert violations([V, rival, server], [hold(on("a", server), victims=[rival])]) == []


def test_evictions_for_less_than_a_gangs_minimum_are_caught():
    found = violations([V, W, GANG, M0, M1], [hold(on("a", M0), victims=[V])])
    assert found == [f"after the evictions for default/g, {SHORT[0]}"]
    assert violations([V, W], [CLAIM]) == [FOR_P + "no waiting pod has a seat"]


@pytest.mark.parametrize(("lost", "is_caught"), [(1, False), (2, True), (3, False)])
def test_an_evicted_gang_is_left_whole_or_empty(lost, is_caught):
    members = [on("a", M0), on("a", M1), on("b", M2)]
    found = violations([GANG, *members, Q], [hold(on("a", Q), victims=members[:lost])])
    assert found == [f"after the evictions for default/q, {SHORT[0]}"] * is_caught


KEEP = {PREEMPTABLE: "false"}
KEPT_GANG = objects.manifest("PodGroup", "g", annotations=KEEP, spec={"minMember": 1})


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("victim", "why"),
    [
        (pod("v", annotations=KEEP), "not preemptable"),
        (pod("v", group="g"), "not preemptable"),
        (pod("v", schedulerName="default-scheduler"), "another scheduler's"),
    ],
)
def test_a_protected_victim_is_caught(victim, why, live):
    found = violations([KEPT_GANG, on("a", victim), W, P], [CLAIM], live=live)
    assert found == [f"{FOR_P}pod default/v is gone, which is {why}"]


def test_a_protection_may_have_come_too_late():
    assert violations([V, W, P], [on("a", pod("v", annotations=KEEP))], [CLAIM], live=True) == []


@pytest.mark.parametrize(("claimant", "is_caught"), [(Q, True), (Y, False)])
def test_a_victim_within_a_guarantee_is_caught_unless_the_room_stays_there(claimant, is_caught):
    guaranteed = queue("org", guarantee={"resource": {"cpu": "1"}})
    found = violations(
        [*TREE, guaranteed, on("a", X), W, claimant], [hold(on("a", claimant), victims=[X])]
    )
    broken = "after the evictions for default/q, Queue org has cpu 0 of its guarantee of 1000"
    assert found == [broken] * is_caught


TIMED = pod("q", annotations={RUNNING_ESTIMATE: "1m"})
TAKEN = ["Node a has cpu 4000 of 2000 in use or held for default/p:pod, with default/q"]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("thief", [Q, TIMED])
def test_taking_the_room_that_a_claim_has_freed_is_caught(thief, live):
    assert violations(*CLAIMED, [gone(V)], [on("a", thief)], live=live) == TAKEN
    assert violations(*CLAIMED, [gone(V)], [on("b", thief)], live=live) == []


def test_a_binding_may_be_older_than_the_hold():
    held = hold(on("a", P))
    assert violations([V, P, Q], [on("a", Q), held]) == []
    assert violations([V, P, Q], [held], [on("a", Q)], one_by_one=True) == []


def test_held_room_is_open_only_to_estimates_other_holders_and_broken_gangs():
    held = ([V, P, Q], [hold(on("a", P))])
    assert violations(*held, [on("a", Q)]) == TAKEN
    assert violations(*held, [on("a", TIMED)]) == []
    own = hold(on("a", Q))
    assert violations(*held, [own], [on("a", Q), gone(own)]) == []
    assert violations(*held, [GANG, on("b", M0), M1], [on("a", M1)]) == []
    assert len(violations(*held, [GANG, on("b", M0), on("b", M1), M2], [on("a", M2)])) == 1


@pytest.mark.parametrize(("guarantee", "found"), [("1", []), ("999m", TAKEN)])
def test_held_room_is_open_to_a_queue_within_its_guarantee(guarantee, found):
    team, own = queue("x", guarantee={"resource": {"cpu": guarantee}}), in_queue("q", "x")
    assert violations([team, V, P, own], [hold(on("a", P))], [on("a", own)]) == found


def test_taking_held_quota_is_caught():
    found = violations([*TREE, X, Y], [hold(on("a", X))], [on("b", Y)])
    assert found == [
        "Queue org has cpu 2000 of 1000 in use or held for default/x:pod, with default/y"
    ]


def test_evictions_are_wasted_until_the_claimant_starts_or_goes_away():
    dropped = (*CLAIMED, [gone(V), gone(W)], [gone(CLAIM)])
    assert checked(*dropped).wasted_evictions() == [
        "default/p has not started, after the eviction of default/v, default/w"
    ]
    for ending in (on("b", P), gone(P)):
        assert checked(*dropped, [ending]).wasted_evictions() == []
