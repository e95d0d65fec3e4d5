"""Pods that are created and placed in one step."""

import pytest

from lahar.api.errors import LaharError
from lahar.api.names import QUEUE_NAME
from lahar.api.plans import Conflict, NewPods, Verdict
from lahar.store.leases import Lease
from tests.store.site import new_pods
from tests.support.objects import agent_pod, host_port, node, pod, queue, required, term

AGENT = agent_pod("")
WEB = {"app": "web"}
AVOIDS_WEB = required("podAntiAffinity", term(**WEB))
CHANGED = Conflict.NEIGHBOURS_CHANGED


@pytest.fixture(autouse=True)
async def two_nodes_and_a_balanced_end(site):
    await site.create(node("a", cpu=2), node("b", cpu=2))
    yield
    await site.assert_balanced()


def on(*nodes):
    return [Verdict(node=name) for name in nodes]


async def test_a_pod_is_stored_on_its_node_with_the_name_and_uid_proposed(site):
    like = new_pods(agent_pod("", labels=WEB), p="a", q="b")
    assert await site.admit(like) == on("a", "b")
    stored = await site.get("Pod", "q")
    assert stored["metadata"]["uid"] == like.placements[1].uid
    assert stored["metadata"]["labels"] == WEB and stored["metadata"]["creationTimestamp"]
    assert (stored["spec"]["nodeName"], stored["status"]) == ("b", {"phase": "Pending"})


async def test_a_pod_that_does_not_fit_is_not_stored_and_the_others_are(site):
    verdicts = await site.admit(new_pods(AGENT, p="a", q="a", r="a", s="b"))
    assert verdicts == [*on("a", "a"), Verdict(Conflict.NODE_FULL, "a"), *on("b")]
    assert len(await site.all("Pod")) == 3


async def test_it_takes_the_first_fallback_that_fits(site):
    where = dict.fromkeys("pqrst", ("gone", "a", "b"))
    verdicts = await site.admit(new_pods(AGENT, **where))
    assert verdicts == [*on("a", "a", "b", "b"), Verdict(Conflict.NODE_CHANGED, "gone")]
    assert await site.bound() == {"p": "a", "q": "a", "r": "b", "s": "b"}


async def test_like_pods_do_not_share_a_host_port(site):
    like = new_pods(agent_pod("", container=host_port(80)), p="a", q="a", r=["a", "b"])
    assert await site.admit(like) == [*on("a"), Verdict(Conflict.PORT_TAKEN, "a"), *on("b")]


async def test_a_queue_takes_as_many_as_its_capability_allows(site):
    await site.create(queue("tight", capability={"cpu": "3"}))
    template = agent_pod("", annotations={QUEUE_NAME: "tight"})
    verdicts = await site.admit(
        new_pods(template, "tight", p="a", q="a"), new_pods(template, "tight", r="b", s="b")
    )
    assert verdicts == [*on("a", "a", "b"), Verdict(Conflict.QUEUE_FULL, "tight")]


async def test_a_closed_queue_takes_none(site):
    await site.replace(queue("default", state="Closed"))
    verdicts = await site.admit(new_pods(AGENT, p="a", q="b"))
    assert verdicts == [Verdict(Conflict.QUEUE_CLOSED, "default")] * 2


async def test_a_repeat_is_answered_as_the_first_was_and_changes_nothing(site):
    like, view = new_pods(AGENT, p="a", q=["gone", "b"]), await site.view()
    assert await site.admit(like, view=view) == on("a", "b")
    await Lease(site.store, "proposer", "test").acquire()  # Even if its proposer is fenced by then.
    before = await site.contents()
    assert await site.admit(like, view=view) == on("a", "b")
    assert await site.contents() == before


async def test_a_name_that_is_taken_stays_with_its_pod(site):
    await site.create(pod("p"))
    twice = new_pods(AGENT, q="a")
    twice.placements += new_pods(AGENT, q="b").placements
    verdicts = await site.admit(new_pods(AGENT, p="a"), twice)
    assert [(each.conflict, each.subject) for each in verdicts] == [
        (Conflict.POD_EXISTS, "default/p"),
        (None, ""),
        (Conflict.POD_EXISTS, "default/q"),
    ]
    assert await site.bound() == {"q": "a"}


async def test_a_new_pod_is_refused_if_its_view_missed_one_that_avoids_it(site):
    view = await site.view()
    await site.admit(new_pods(agent_pod("", affinity=AVOIDS_WEB), shy="a"))
    web, plain = new_pods(agent_pod("", labels=WEB), web="a"), new_pods(AGENT, plain="a")
    assert await site.admit(web, plain, view=view) == [Verdict(CHANGED, "default/web"), *on("a")]


async def test_a_new_pod_is_refused_if_its_view_missed_one_that_it_avoids(site):
    view, shy = await site.view(), new_pods(agent_pod("", affinity=AVOIDS_WEB), shy="a")
    await site.admit(new_pods(agent_pod("", labels=WEB), web="b"))
    assert await site.admit(shy, view=view) == [Verdict(CHANGED)]
    assert await site.admit(shy) == on("a")


async def test_a_new_pod_with_a_rule_has_no_fallbacks(site):
    shy = new_pods(agent_pod("", affinity=AVOIDS_WEB), shy=["gone", "a"])
    assert await site.admit(shy) == [Verdict(Conflict.NODE_CHANGED, "gone")]


async def test_a_fenced_proposer_creates_nothing(site):
    await Lease(site.store, "proposer", "test").acquire()
    before = await site.contents()
    verdicts = await site.admit(new_pods(AGENT, p="a", q="b"))
    assert verdicts == [Verdict(Conflict.FENCED, "proposer")] * 2
    assert await site.contents() == before


async def test_a_pod_that_ends_or_goes_gives_its_room_back(site):
    await site.admit(new_pods(AGENT, p="a", q="a"))
    await site.end("p")
    await site.delete("Pod", "q")
    assert await site.admit(new_pods(AGENT, r="a", s="a")) == on("a", "a")


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        (new_pods(AGENT), "1 to 512 pods, not 0"),
        (new_pods(AGENT, **{f"p{n}": "a" for n in range(513)}), "1 to 512 pods, not 513"),
        (NewPods("default", b"{}", new_pods(AGENT, p="a").placements), "not an admitted pod"),
    ],
    ids=["none", "too-many", "no-pod"],
)
async def test_a_bad_call_says_why(site, pods, cause):
    with pytest.raises(LaharError, match=cause):
        await site.admit(pods)
