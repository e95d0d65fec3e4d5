"""Other cases of the shared scenarios on eviction: none in vain, none to spare, gangs whole."""

import pytest

from tests.simulation.story import at, story_of, with_spec
from tests.support.objects import (
    disruption_budget,
    host_port,
    job,
    manifest,
    node,
    queue,
    required,
    task,
    term,
)
from tests.support.scenario import EVICTING, default_but, elastic, gang, plugin

PROTECTIONS = plugin("pdb"), plugin("cdp")
BY_WEIGHT = default_but(*PROTECTIONS, actions=EVICTING)
BY_DESERVED = default_but(
    *PROTECTIONS, plugin("capacity", enableHierarchy=True), without=["proportion"], actions=EVICTING
)
CLASSES = [manifest("PriorityClass", name, value=n) for name, n in (("mid", 5), ("high", 9))]
ARRIVAL, GRACE = 100, 30


class Contest:
    """Work that is in the queue `default`, against a claimant that has a right to its room."""

    def __init__(self, config, *queues, **claimant_spec):
        self._config, self._queues, self._claimant_spec = config, queues, claimant_spec

    def claimant(self, obj, arrival=ARRIVAL):
        return at(arrival, with_spec(obj, **self._claimant_spec))

    def run(self, *objects):
        return story_of(*CLASSES, *self._queues, *objects, config=self._config)


OWED = queue("owed", deserved={"cpu": "99", "memory": "1Ti", "nvidia.com/gpu": "99"})
CONTESTS = {
    "priority": Contest(BY_WEIGHT, priorityClassName="high"),
    "weight": Contest(BY_WEIGHT, queue("owed", weight=999), queue="owed"),
    "deserved": Contest(BY_DESERVED, OWED, queue="owed"),
}


@pytest.fixture(params=CONTESTS)
def contest(request):
    return CONTESTS[request.param]


def on(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


def marked(members, annotations):
    members["template"]["metadata"]["annotations"] |= annotations
    return members


def unpreemptable(*arguments, **fields):
    return marked(task(*arguments, **fields), {"volcano.sh/preemptable": "false"})


@pytest.mark.parametrize(
    "kept",
    [
        [job("kept", unpreemptable(replicas=2))],
        [job("kept", task(replicas=2), namespace="kube-system")],
        [job("kept", marked(task(replicas=2), {"volcano.sh/cooldown-time": "9h"}))],
        [
            gang("kept", 2, labels={"app": "kept"}),
            disruption_budget("kept", labels={"app": "kept"}, minAvailable=2),
        ],
    ],
    ids=["marked", "system", "cooling down", "budget"],
)
@pytest.mark.parametrize(("size", "evicted"), [(3, {}), (2, {"loose": 2})])
def test_the_unprotected_go_only_if_that_is_enough(contest, kept, size, evicted):
    claim = contest.claimant(gang("claim", size))
    story = contest.run(node("a", 4), *kept, elastic("loose", 2), claim)
    assert (story.evicted, "claim" in story.running) == (evicted, bool(evicted))


@pytest.mark.parametrize(
    "claim",
    [
        gang("claim", cpu=3),
        gang("claim", 3, cpu=2),
        gang("claim", gpus=1),
        gang("claim", memory="33Gi"),
        gang("claim", 2, cpu=2, **on("a")),
        gang("claim", container=host_port(80)),
        gang("claim", affinity=required("podAntiAffinity", term(app="kept"))),
        job("claim", task("w", 2), task("chief", **on("nowhere"))),
    ],
    ids=["split room", "size", "GPU", "memory", "selector", "port", "repelled", "one task"],
)
def test_nothing_is_evicted_when_something_else_would_still_keep_the_claimant_out(contest, claim):
    spec = {"cpu": 2, "gpus": 1, "memory": "32Gi", "labels": {"app": "kept"}}
    kept = job("kept", unpreemptable(replicas=2, container=host_port(80), **spec))
    nodes = (node(name, 4, gpus=1) for name in "ab")
    story = contest.run(*nodes, kept, at(1, elastic("loose", 4)), contest.claimant(claim))
    assert (story.evicted, story.running) == ({}, {"kept": 2, "loose": 4})


@pytest.mark.parametrize("config", [BY_WEIGHT, BY_DESERVED], ids=["weight", "deserved"])
@pytest.mark.parametrize(
    ("lender", "owed"),
    [
        ({"reclaimable": False}, {}),
        ({"guarantee": {"resource": {"cpu": "2"}}, "deserved": {"cpu": "2"}}, {}),
        ({}, {"capability": {"cpu": "2"}, "deserved": {"cpu": "2"}}),
    ],
    ids=["not reclaimable", "guarantee", "capability"],
)
def test_nothing_is_reclaimed_when_a_queue_allows_only_part_of_it(config, lender, owed):
    queues = queue("lender", **lender), with_spec(OWED, weight=999, **owed)
    work = elastic("loose", 4, "lender"), at(ARRIVAL, gang("claim", 3, "owed"))
    story = story_of(node("a", 4), *queues, *work, config=config)
    assert (story.evicted, story.running) == ({}, {"loose": 4})


def test_a_claimant_whose_class_never_preempts_evicts_nothing():
    polite = manifest("PriorityClass", "polite", value=9, preemptionPolicy="Never")
    claim = with_spec(gang("claim", priorityClassName="polite"), priorityClassName="polite")
    story = story_of(node("a", 2), polite, elastic("loose", 2), at(9, claim), config=BY_WEIGHT)
    assert (story.evicted, story.running) == ({}, {"loose": 2})


@pytest.mark.parametrize(
    ("claim", "victims"),
    [
        (gang("claim"), 1),
        (gang("claim", cpu="100m"), 1),
        (gang("claim", cpu="2001m"), 3),
        (gang("claim", 5), 5),
        (gang("claim", 2, cpu=3), 6),
        (gang("claim", 2, cpu="500m"), 1),
        (gang("claim", memory="33Gi"), 3),
        (job("claim", task("chief", cpu=4), task("w", 2)), 6),
    ],
    ids=["one", "small", "just over", "five", "large", "two for one", "memory", "unlike"],
)
def test_no_more_pods_are_evicted_than_the_claimant_needs(contest, claim, victims):
    nodes = (node(name, 4) for name in "abc")
    story = contest.run(*nodes, elastic("loose", 12, memory="16Gi"), contest.claimant(claim))
    assert story.evicted == {"loose": victims}
    assert story.start("claim") == ARRIVAL + GRACE


def test_free_room_counts_toward_what_the_claimant_needs(contest):
    work = elastic("full", 4, **on("a")), elastic("half", 2, **on("b"))
    story = contest.run(node("a", 4), node("b", 4), *work, contest.claimant(gang("claim", cpu=3)))
    assert (story.evicted, story.start("claim")) == ({"half": 1}, ARRIVAL + GRACE)


def test_only_pods_that_have_what_is_lacking_are_evicted(contest):
    work = elastic("cards", 2, gpus=1), at(1, elastic("plain", 5))
    story = contest.run(node("a", 8, gpus=2), *work, contest.claimant(gang("claim", gpus=1)))
    assert (story.evicted, story.start("claim")) == ({"cards": 1}, ARRIVAL + GRACE)


def test_a_small_victim_is_spared_when_a_large_one_must_go_anyway(contest):
    work = gang("large", cpu=4), at(1, elastic("small", 2))
    story = contest.run(node("a", 6), *work, contest.claimant(gang("claim", cpu=4)))
    assert (story.evicted, story.start("claim")) == ({"large": 1}, ARRIVAL + GRACE)


def test_a_victim_that_is_slow_to_stop_costs_no_second_one(contest):
    loose = elastic("loose", 4, terminationGracePeriodSeconds=5000)
    story = contest.run(node("a", 4), loose, contest.claimant(gang("claim")))
    assert (story.evicted, story.start("claim")) == ({"loose": 1}, ARRIVAL + 5000)


def test_two_claimants_do_not_count_on_one_victim(contest):
    claims = contest.claimant(gang("first")), contest.claimant(gang("second"), ARRIVAL + 5)
    story = contest.run(node("a", 4), elastic("loose", 4), *claims)
    assert story.evicted == {"loose": 2}
    assert (story.start("first"), story.start("second")) == (ARRIVAL + GRACE, ARRIVAL + 5 + GRACE)


def test_a_gang_goes_from_every_node_though_only_one_is_wanted(contest):
    nodes = (node(name, 2) for name in "abc")
    story = contest.run(*nodes, gang("wide", 3, cpu=2), contest.claimant(gang("claim", cpu=2)))
    assert (story.evicted, story.running) == ({"wide": 3}, {"claim": 1})


@pytest.mark.parametrize(
    ("size", "evicted"), [(2, {"stretchy": 2}), (3, {"x": 3}), (5, {"stretchy": 2, "x": 3})]
)
def test_surplus_goes_first_and_then_no_gang_is_left_short(contest, size, evicted):
    work = at(1, job("stretchy", task(replicas=4, minimum=2))), gang("x", 3)
    story = contest.run(node("a", 7), *work, contest.claimant(gang("claim", size)))
    assert story.running["claim"] == size
    assert story.evicted == evicted


def test_the_only_pod_of_a_required_task_is_not_surplus(contest):
    work = job("ps", task("chief", cpu=2, **on("a")), task("w", 3, minimum=1, **on("b")))
    claim = contest.claimant(gang("claim", cpu=2, **on("a")))
    story = contest.run(node("a", 2), node("b", 3), work, claim)
    assert (story.evicted, story.running) == ({"ps": 4}, {"claim": 1})


def test_a_gang_with_one_protected_member_stays_whole(contest):
    work = job("mixed", unpreemptable("chief"), task("w", 3))
    story = contest.run(node("a", 4), work, contest.claimant(gang("claim")))
    assert (story.evicted, story.running) == ({}, {"mixed": 4})


def test_the_gang_of_lowest_priority_goes_and_then_that_which_loses_least_work(contest):
    valued = with_spec(gang("valued", 2), priorityClassName="mid")
    work = gang("old", 2), at(50, gang("young", 2)), at(90, valued)
    story = contest.run(node("a", 6), *work, contest.claimant(gang("claim", 2)))
    assert (story.evicted, story.start("claim")) == ({"young": 2}, ARRIVAL + GRACE)


def test_a_victim_that_comes_back_at_once_waits_until_the_claimant_is_done(contest):
    """Its members stop one after another, so the first ones' room lies idle for a while."""
    members = (task(f"w{n}", terminationGracePeriodSeconds=10 * n) for n in range(4))
    victim = job("victim", *members, minAvailable=1)
    claim = contest.claimant(gang("claim", 4, run_for="60s"))
    kept = job("kept", unpreemptable(**on("b")))
    story = contest.run(node("a", 4), node("b", 1), kept, at(1, victim), claim)
    assert story.starts("claim") == {ARRIVAL + 30: 4}
    assert (story.evicted, story.starts("victim")) == ({"victim": 4}, {1: 4, ARRIVAL + 90: 4})
