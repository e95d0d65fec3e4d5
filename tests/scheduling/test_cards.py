"""Shared cards in the engine: placing, waiting, queues, eviction and held room."""

import json

import pytest

from lahar.api.changes import Create, Replace
from lahar.api.holds import read_hold
from lahar.api.objects import annotations_of, version_of
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.config import load_agent_config
from tests.support.devices import (
    CORES,
    GIVEN,
    MEMORY,
    NUMBER,
    PERCENTAGE,
    REGISTER,
    annotated,
    asking,
    cards_of,
    deviceshare,
    vgpu,
    vgpu_node,
    warnings_of,
    with_cards,
    with_containers,
)
from tests.support.objects import agent_pod, job, manifest, node, pod, queue, task
from tests.support.scenario import EVICTING, Scenario, default_but, elastic, gang, plugin

HIGH = manifest("PriorityClass", "high", value=9)
SHARING = [pytest.param((), id="proportion"), pytest.param((plugin("capacity"),), id="capacity")]


def cluster_of(*objects, **options):
    return Scenario(*objects, config=with_cards(**options))


def resident(name, card, memory, **fields):
    """A pod that an earlier scheduler put on that card."""
    annotations = {GIVEN: f"{card},NVIDIA,{memory},0:"} | fields.pop("annotations", {})
    return pod(name, annotations=annotations, nodeName=card.split("-")[0], **vgpu(memory), **fields)


def allocated(cluster, name="default"):
    cluster.advance(60)
    return cluster.get("Queue", name)["status"]["allocated"]


def test_room_that_is_split_over_cards_serves_no_pod():
    cluster = cluster_of(vgpu_node("a", 20000, 20000), elastic("j", 3, **vgpu(12000)))
    assert cards_of(cluster, "j") == ["a-0", "a-1"]
    assert cluster.why("j").rejected_nodes == {"no card with room for it": 1}


def test_a_gang_gets_all_of_its_cards_or_none():
    cluster = cluster_of(vgpu_node("a", 20000, 20000), gang("j", 3, **vgpu(12000)))
    assert cluster.why("j").reason == "DoesNotFitCluster"
    assert not any(GIVEN in annotations_of(each) for each in cluster.pods())
    cluster.apply(vgpu_node("b", 12000))
    assert cards_of(cluster, "j") == ["a-0", "a-1", "b-0"]


def test_a_gang_of_two_card_pods_is_not_packed_into_a_dead_end():
    cluster = cluster_of(vgpu_node("a", 100, 100, 100), gang("j", 3, **vgpu(50, cards=2)))
    assert cards_of(cluster, "j") == ["a-0", "a-0", "a-1", "a-1", "a-2", "a-2"]


def test_containers_get_other_cards_than_the_first_that_fit_if_they_must():
    both = with_containers(pod("p"), vgpu(40), vgpu(100))
    cluster = cluster_of(vgpu_node("a", 50, 100), both)
    assert annotations_of(cluster.get("Pod", "p"))[GIVEN] == "a-0,NVIDIA,40,0:;a-1,NVIDIA,100,0:"


def test_a_waiting_pod_wakes_when_a_card_is_freed():
    first = gang("first", 2, run_for="1m", **vgpu(60))
    cluster = cluster_of(vgpu_node("a", 100, 100), first)
    cluster.apply(gang("next", **vgpu(60)))
    assert cluster.why("next").reason == "NotEnoughResources"
    cluster.advance(61)
    assert cluster.placed() == {"next": 1}


@pytest.mark.parametrize(
    ("policy", "cards"), [("binpack", 1), ("spread", 4)], ids=["binpack", "spread"]
)
def test_the_policy_chooses_cards_and_nodes(policy, cards):
    nodes = vgpu_node("a", 100, 100), vgpu_node("b", 100, 100)
    cluster = cluster_of(*nodes, gang("j", 4, **vgpu(20)), policy=policy)
    assert len(set(cards_of(cluster, "j"))) == cards


def test_an_unhealthy_card_is_not_given_out_until_it_recovers():
    cluster = cluster_of(vgpu_node("a", 100, 100, sick=[1]), elastic("j", 2, **vgpu()))
    assert cards_of(cluster, "j") == ["a-0"]
    cluster.apply(vgpu_node("a", 100, 100))
    assert cards_of(cluster, "j") == ["a-0", "a-1"]


def test_a_pod_on_a_card_that_falls_sick_takes_no_room_from_the_others():
    cluster = cluster_of(vgpu_node("a", 100, 100), gang("old", **vgpu()))
    cluster.apply(vgpu_node("a", 100, 100, sick=[1]), gang("new", **vgpu()))
    assert (cards_of(cluster, "old"), cards_of(cluster, "new")) == (["a-1"], ["a-0"])


def test_beside_a_pod_whose_card_has_gone_another_card_is_cleared_and_given():
    pods = resident("stranded", "a-1", 100, priorityClassName="high"), resident("low", "a-0", 100)
    options = {"actions": EVICTING, "without": ["proportion"]}
    cluster = cluster_of(HIGH, vgpu_node("a", 100, 100), *pods, **options)
    cluster.apply(vgpu_node("a", 100), job("urgent", task(**vgpu()), priorityClassName="high"))
    cluster.advance(60)
    assert cards_of(cluster, "urgent") == ["a-0"]


def test_a_malformed_register_takes_the_nodes_cards_out_of_use_until_it_is_mended():
    broken = annotated(vgpu_node("a", 100), {REGISTER: "a-0,10,lots,NVIDIA-A100,true,hami-core:"})
    cluster = cluster_of(broken, gang("j", **vgpu(10)), gang("plain"))
    assert cluster.placed() == {"plain": 1}
    assert "memory must be a whole number" in warnings_of(cluster, "CardsOutOfUse")["a"]
    cluster.apply(vgpu_node("a", 100))
    assert cards_of(cluster, "j") == ["a-0"]


@pytest.mark.parametrize("given", [{GIVEN: "a-0,NVIDIA"}, {GIVEN: ""}, {}])
def test_no_card_is_given_out_beside_a_pod_whose_own_is_unknown(given):
    stranger = pod("stranger", annotations=given, nodeName="a", **vgpu(60))
    cluster = cluster_of(vgpu_node("a", 100, 100), stranger, gang("j", **vgpu(60)), gang("plain"))
    assert cluster.placed() == {"stranger": 1, "plain": 1}
    assert "do not tell which cards" in warnings_of(cluster, "CardsOutOfUse")["stranger"]
    cluster.delete("Pod", "stranger")
    assert "j" in cluster.placed()


def test_a_pod_cannot_shrink_its_share_by_editing_its_annotation():
    cluster = cluster_of(vgpu_node("a", 100, 50), pod("p", **vgpu(80)))
    edited = annotated(cluster.get("Pod", "p"), {GIVEN: "a-0,NVIDIA,1,0:"})
    cluster.write(Replace(edited, version_of(edited)))
    cluster.apply(gang("j", **vgpu(60)))
    assert cluster.placed() == {"p": 1}


def test_a_grant_that_a_user_wrote_gives_no_card_and_takes_none():
    cluster = cluster_of(vgpu_node("a", 100, 100), resident("old", "a-0", 100))
    forged = {GIVEN: "a-0,NVIDIA,100,0:"}
    cluster.write(Create(pod("forger", annotations=forged, **vgpu(100))))
    assert cards_of(cluster, "forger") == ["a-1"]


def test_shares_are_read_back_after_a_restart():
    cluster = cluster_of(vgpu_node("a", 100, 100), gang("old", 2, **vgpu(percent=60)))
    before = allocated(cluster)
    cluster.restart_scheduler()
    cluster.apply(gang("large", **vgpu(50)), gang("small", 2, **vgpu(40)))
    assert cluster.placed() == {"old": 2, "small": 2}
    cluster.delete("Job", "small")
    assert allocated(cluster) == before


def test_the_agent_scheduler_deals_cards_too():
    pods = [agent_pod(f"p{index}", **vgpu(60)) for index in range(3)]
    cluster = cluster_of(vgpu_node("a", 100, 100))
    config = json.dumps({"actions": "allocate", "tiers": [{"plugins": [deviceshare()]}]})
    cluster.world.agents = AgentScheduler(load_agent_config(config.encode()))
    cluster.show_everything_to(cluster.world.agents)
    cluster.apply(*pods)
    assert sorted(card for i in range(3) for card in cards_of(cluster, f"p{i}")) == ["a-0", "a-1"]


@pytest.mark.parametrize(
    "config",
    [default_but(without=["deviceshare"]), default_but(deviceshare("GPUSharing"))],
    ids=["no plugin", "another family"],
)
def test_a_config_that_does_not_deal_its_cards_gives_the_job_a_warning(config):
    cluster = Scenario(vgpu_node("a", 100), gang("j", **vgpu(60)), config=config)
    assert cluster.placed() == {"j": 1}
    (message,) = warnings_of(cluster, "NotEnforced").values()
    assert "its shares of cards" in message


def test_an_ask_that_got_past_admission_waits_with_its_fault():
    cluster = cluster_of(vgpu_node("a", 100))
    cluster.write(Create(pod("p", **vgpu(10, cores=150))))
    assert "must be from 0 to 100" in cluster.why("p").message


def test_tpus_stay_plain_extended_resources():
    tpus = {"google.com/tpu": 4}
    cluster = cluster_of(node("a", extra={"google.com/tpu": 8}), elastic("j", 3, **asking(tpus)))
    assert cluster.placed() == {"j": 2}
    assert cluster.why("j").rejected_nodes == {"too little google.com/tpu": 1}
    assert allocated(cluster)["google.com/tpu"] == "8"
    assert not warnings_of(cluster, "NotEnforced")


def test_sixty_percent_of_two_cards_is_charged_as_more_than_one_card():
    ask = vgpu(cards=2, percent=60, cores=60)
    cluster = cluster_of(vgpu_node("a", 20000, 20000), gang("j", **ask))
    charged = allocated(cluster)
    assert [charged[name] for name in (PERCENTAGE, CORES, MEMORY)] == ["120", "120", "24k"]


@pytest.mark.parametrize(
    ("ask", "capability"),
    [
        (vgpu(30, cards=2), {MEMORY: "130"}),
        (vgpu(cards=2, percent=30), {MEMORY: "130"}),
        (vgpu(10, cards=2, cores=30), {CORES: "130"}),
        (vgpu(10, cards=2), {NUMBER: "5"}),
    ],
)
def test_a_capability_bounds_shares_however_they_are_asked_for(ask, capability):
    cluster = cluster_of(vgpu_node("a", 100, 100), queue("q", capability=capability))
    cluster.apply(*(gang(name, queue="q", **ask) for name in "xyz"))
    assert cluster.placed() == {"x": 1, "y": 1}
    assert cluster.why("z").reason == "QueueLimit"
    cluster.delete("Job", "x")
    assert cluster.placed() == {"y": 1, "z": 1}


def test_a_capability_that_only_a_small_card_meets_gets_the_small_card():
    nodes = vgpu_node("a", 800), vgpu_node("b", 100), vgpu_node("c", 800)
    cluster = cluster_of(*nodes, queue("q", capability={MEMORY: "100"}))
    cluster.apply(gang("j", queue="q", **vgpu()))
    assert cards_of(cluster, "j") == ["b-0"]


@pytest.mark.parametrize("sharer", SHARING)
def test_a_lone_queue_may_fill_all_cards_with_pods_that_state_no_memory(sharer):
    config = with_cards(*sharer, without=["proportion"] if sharer else [])
    cluster = Scenario(vgpu_node("a", 100, 100, 100), config=config)
    for name in "xyz":
        cluster.apply(gang(name, **vgpu()))
    assert cluster.placed() == {"x": 1, "y": 1, "z": 1}


def test_queues_share_whole_cards_by_weight():
    cluster = cluster_of(queue("x"), queue("y", weight=3))
    cluster.apply(elastic("x", 4, "x", **vgpu()), elastic("y", 4, "y", **vgpu()))
    cluster.apply(vgpu_node("a", 100, 100, 100, 100))
    assert cluster.placed() == {"x": 1, "y": 3}


def scattered(**fields):
    """Three cards of 100, each with three shares of 30, that came in turn."""
    return [resident(f"p{i}", f"a-{i % 3}", 30, **fields) for i in range(9)]


def left_on(cluster):
    return sorted(card for i in range(9) for card in cards_of(cluster, f"p{i}"))


@pytest.mark.parametrize("ask", [vgpu(70), vgpu(percent=70)], ids=["memory", "percent"])
def test_preempt_clears_one_card(ask):
    cluster = cluster_of(HIGH, vgpu_node("a", 100, 100, 100), *scattered(), actions=EVICTING)
    cluster.apply(job("urgent", task(**ask), priorityClassName="high"))
    cluster.advance(60)
    (card,) = cards_of(cluster, "urgent")
    assert (cluster.checker.evictions, left_on(cluster).count(card)) == (2, 1)


def test_preempt_clears_two_cards_for_a_pod_that_needs_two():
    cluster = cluster_of(HIGH, vgpu_node("a", 100, 100, 100), *scattered(), actions=EVICTING)
    cluster.apply(job("urgent", task(**vgpu(70, cards=2)), priorityClassName="high"))
    cluster.advance(60)
    assert [left_on(cluster).count(card) for card in cards_of(cluster, "urgent")] == [1, 1]
    assert cluster.checker.evictions == 4


def test_preempt_takes_the_card_that_costs_least_work():
    crowd = [resident(f"p{i}", "a-0", 25) for i in range(4)]
    cluster = cluster_of(HIGH, vgpu_node("a", 100, 100), *crowd, actions=EVICTING)
    cluster.apply(resident("lone", "a-1", 60))
    cluster.apply(*(resident(f"p{i}", "b-0", 50) for i in (4, 5)), vgpu_node("b", 100))
    cluster.apply(job("urgent", task(**vgpu()), priorityClassName="high"))
    cluster.advance(60)
    assert (cards_of(cluster, "urgent"), cluster.checker.evictions) == (["a-1"], 1)


def test_nothing_is_evicted_when_every_card_has_a_pod_that_must_stay():
    pinned = [resident(f"k{i}", f"a-{i}", 40, priorityClassName="high") for i in range(2)]
    others = [resident(f"p{i}", f"a-{i}", 60) for i in range(2)]
    cluster = cluster_of(HIGH, vgpu_node("a", 100, 100), *pinned, *others, actions=EVICTING)
    cluster.apply(job("urgent", task(**vgpu(70)), priorityClassName="high"))
    cluster.advance(60)
    assert cluster.checker.evictions == 0


@pytest.mark.parametrize("ask", [vgpu(100), vgpu()], ids=["memory", "whole card"])
@pytest.mark.parametrize("sharer", SHARING)
def test_reclaim_clears_one_card(ask, sharer):
    borrowers = scattered(annotations={"scheduling.volcano.sh/queue-name": "x"})
    config = with_cards(*sharer, without=["proportion"] if sharer else [], actions=EVICTING)
    queues = queue("x", deserved={MEMORY: "200"}), queue("y", deserved={MEMORY: "100"})
    cluster = Scenario(*queues, vgpu_node("a", 100, 100, 100), config=config)
    cluster.apply(*borrowers)
    cluster.apply(gang("owed", queue="y", **ask))
    cluster.advance(3600)
    (card,) = cards_of(cluster, "owed")
    assert (cluster.checker.evictions, left_on(cluster).count(card)) == (3, 0)


def test_the_card_that_was_cleared_goes_to_the_claimant():
    slow = resident("slow", "a-0", 60)
    slow["spec"]["terminationGracePeriodSeconds"] = 30
    kept = resident("kept", "a-1", 70, priorityClassName="high")
    cluster = cluster_of(HIGH, vgpu_node("a", 100, 100), slow, kept, actions=EVICTING)
    cluster.apply(job("urgent", task(**vgpu(90)), priorityClassName="high"))
    cluster.apply(gang("wide", **vgpu(40)), gang("narrow", **vgpu(30)))
    cluster.advance(60)
    assert cluster.placed() == {"kept": 1, "urgent": 1, "narrow": 1}


def test_room_is_held_on_the_card_that_clears_first_and_the_other_stays_in_use():
    def ending(name, card, minutes):
        times = dict.fromkeys(("lahar/run-for", "lahar/running-estimate"), f"{minutes}m")
        return resident(name, card, 50, annotations=times)

    cluster = cluster_of(vgpu_node("a", 100, 100), ending("x", "a-0", 20), ending("y", "a-1", 50))
    cluster.apply(gang("whole", **vgpu()))
    cluster.advance(6 * 60)
    (hold,) = map(read_hold, cluster.world.cluster.objects["Hold"].values())
    assert [share.card for shares in hold.shares.values() for share in shares] == ["a-0"]
    cluster.restart_scheduler()
    cluster.apply(gang("small", **vgpu(40)), gang("late", **vgpu(40)))
    assert cards_of(cluster, "small") == ["a-1"]
    assert cluster.why("late").reason == "RoomHeld"
    cluster.advance(15 * 60)
    assert cards_of(cluster, "whole") == ["a-0"]


def explained(cluster, work):
    scheduler, group = cluster.world.scheduler, cluster.group(work)
    key = "/".join(group["metadata"][field] for field in ("namespace", "name"))
    return scheduler.explain_in_full(scheduler.state.gangs[key], cluster.world.now)


def test_explain_names_the_pods_on_one_card_and_the_nodes_to_add():
    cluster = cluster_of(vgpu_node("a", 100, 100, 100), *scattered())
    cluster.apply(gang("j", 2, **vgpu(35)))
    why = explained(cluster, "j")
    assert len({card for each in why.in_the_way for card in cards_of(cluster, each.name)}) in (1, 2)
    assert len(why.in_the_way) == 2
    assert [(n.count, n.like) for each in why.suggestions for n in each.more_nodes] == [(1, "a")]


def test_explain_tells_what_a_percentage_comes_to_in_the_quota():
    cluster = cluster_of(vgpu_node("a", 100, 100), queue("q", capability={MEMORY: "100"}))
    cluster.apply(gang("old", queue="q", **vgpu(70)))
    cluster.apply(gang("j", queue="q", **vgpu(percent=50)))
    why = explained(cluster, "j")
    assert (why.limit.resource, why.limit.asked, why.limit.used) == (MEMORY, "50", "70")
    assert [q.needed for each in why.suggestions for q in each.more_quota] == ["120"]
