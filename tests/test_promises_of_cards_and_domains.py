"""The checker must catch overbooked cards and crossed network limits, and nothing legitimate."""

from dataclasses import replace

import pytest

from lahar.api.holds import Hold, hold_object
from lahar.promises import check_snapshot
from tests.store.granting import grant, share
from tests.support.devices import MEMORY, annotated, vgpu, vgpu_node
from tests.support.hypernodes import leaf, parent
from tests.support.objects import node, pod_group, queue
from tests.test_promises import ended, on, pod, violations

CARDS = vgpu_node("a", 1000, 1000, slots=2)
LARGE = share("a-0", 600)
P, Q, R = (pod(name, **vgpu(percent=10)) for name in "pqr")


def given(obj, each):
    return annotated(on("a", obj), grant("a", each).annotations)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (LARGE, LARGE, "card a-0 overbooked (2 of 2 shares, memory 1200 of 1000)"),
        (share("a-0", 1, cores=60), share("a-0", 1, cores=60), "cores 120 of 100"),
        (share("a-0", 1, cores=100), share("a-0", 1), "2 of 1 shares"),
        (LARGE, LARGE.on("a-7"), "no card a-7"),
    ],
)
def test_an_overbooked_card_is_caught_in_a_history_and_in_a_snapshot(first, second, words):
    bound = given(P, first), given(Q, second)
    (violation,) = violations([CARDS, P, Q], bound[:1], bound[1:])
    assert words in violation and violation in check_snapshot([*bound, CARDS])


def test_another_card_or_an_ended_pods_may_be_taken():
    steps = [given(P, LARGE), given(Q, LARGE.on("a-1"))], [ended(given(P, LARGE))]
    assert violations([CARDS, P, Q, R], *steps, [given(R, LARGE)]) == []


def test_a_queue_is_charged_what_its_pods_were_given():
    limited = queue("default", capability={MEMORY: "500"})
    (violation,) = violations([CARDS, limited, P], [given(P, LARGE)])
    assert f"Queue default has {MEMORY} 600 of 500" in violation


HOLD = Hold(
    "default/p:pod",
    "p",
    "default",
    0.0,
    {},
    room={"a": {"pods": 1}},
    seats={"default/p": "a"},
    shares={"default/p": (LARGE,)},
)


@pytest.mark.parametrize(("card", "count"), [("a-0", 1), ("a-1", 0)])
def test_taking_a_held_card_is_caught(card, count):
    found = violations([CARDS, P, Q, hold_object(HOLD)], [given(Q, LARGE.on(card))])
    assert ["held for default/p:pod" in each for each in found] == [True] * count


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(("victim", "count"), [("q", 0), ("r", 1)])
def test_evictions_that_clear_the_wrong_card_are_caught(victim, count, live):
    claim = replace(HOLD, is_claim=True, victims={f"default/{victim}": victim})
    present = [CARDS, P, given(Q, LARGE), given(R, LARGE.on("a-1"))]
    found = violations(present, [hold_object(claim)], live=live)
    assert ["would have the card a-0 overbooked" in each for each in found] == [True] * count


FABRIC = [
    *map(node, "abcd"),
    leaf("left", "a", "b", tierName="rack"),
    leaf("right", "c"),
    parent("spine", 2, "left", "right"),
]


def crossings(nodes, **terms):
    """Pods 0 and 1 are one part, and 2 and 3 another."""
    pods = [pod(f"m{i}", group="g", labels={"part": str(i // 2)}) for i in range(len(nodes))]
    return violations([*FABRIC, pod_group("g", 1, **terms), *pods], map(on, nodes, pods))


@pytest.mark.parametrize(
    ("limit", "within", "beyond"),
    [
        ({"highestTierAllowed": 1}, "ab", "ac"),
        ({"highestTierAllowed": 2}, "ac", "ad"),
        ({"highestTierName": "rack"}, "ab", "ac"),
    ],
)
def test_a_gang_beyond_its_hard_limit_is_caught(limit, within, beyond):
    assert crossings(within, networkTopology=limit) == []
    assert crossings(beyond, networkTopology=limit | {"mode": "soft"}) == []
    (violation,) = crossings(beyond, networkTopology=limit)
    assert f"gang default/g is on {', '.join(beyond)}, which share no domain" in violation


def test_each_sub_group_is_judged_on_its_own():
    limit = {"highestTierAllowed": 1}
    policies = [{"name": "w", "matchLabelKeys": ["part"], "networkTopology": limit}]
    assert crossings("abcc", subGroupPolicy=policies) == []
    (violation,) = crossings("abbc", subGroupPolicy=policies)
    assert violation.startswith("sub-group w/1 of default/g is on b, c")


def test_an_unknown_tier_name_allows_no_place():
    assert crossings("a", networkTopology={"highestTierName": "hall"})
