"""The checker must catch each kind of violation, and nothing that is legitimate."""

import pytest

from lahar.api.changes import Change
from lahar.api.evictions import DISRUPTION_TARGET
from lahar.api.names import TASK_SPEC
from lahar.api.objects import key_of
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
