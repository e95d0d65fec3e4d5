"""A gang with rules, whose view is behind a stream of agent pods."""

import itertools

import pytest

from lahar.api.plans import Conflict, Verdict
from lahar.store.ledger import Ledger
from tests.store.interruptions import CHUNK, commit_around
from tests.store.site import new_pods
from tests.support.objects import agent_pod, node, pod, pod_group, required, term

CHANGED = Conflict.NEIGHBOURS_CHANGED
TRAINER = {"app": "trainer"}
SPREAD = [term(**TRAINER) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
RULES = {
    "affinity": required("podAntiAffinity", term(**TRAINER)),
    "topologySpreadConstraints": SPREAD,
}
WHERE = {f"p{index}": f"n{index}" for index in range(3)}
# As in ledger.lua.
MOST_MARKS_A_SCRIPT, MARKS_A_GENERATION = 3500, 2**16

numbers = itertools.count()


@pytest.fixture
async def plan(site):
    await site.create(node("agents", cpu=10**4, pods=10**4), *map(node, WHERE.values()))
    await site.create(
        pod_group("g", 3), *(pod(name, "g", labels=TRAINER, **RULES) for name in WHERE)
    )
    return await site.plan(group="g", **WHERE)


async def place_agents(site, scripts, own_labels=1, **spec):
    """One pod a script, as when requests come one by one. Each has labels that no other has."""
    for number in itertools.islice(numbers, scripts):
        labels = {"app": "agent"} | {f"k{n}": str(number) for n in range(own_labels)}
        like = new_pods(agent_pod("", labels=labels, **spec), **{f"agent-{number}": "agents"})
        assert await site.admit(like) == [Verdict(node="agents")]


async def turn_a_generation(site):
    await place_agents(site, MARKS_A_GENERATION // 1500 + 1, own_labels=1500)


@pytest.mark.parametrize("pods_per_script", [512, CHUNK], ids=["small", "staged"])
@pytest.mark.parametrize("hidden", [None, TRAINER], ids=["unrelated", "one-related"])
async def test_only_a_related_pod_among_many_refuses_it(site, plan, pods_per_script, hidden):
    view = await site.view()
    await site.create(pod("hidden", labels=hidden, nodeName="n0"))
    await place_agents(site, 300, affinity=required("podAntiAffinity", term(app="noisy")))
    site.ledger = Ledger(site.store, pods_per_script)
    (verdict,) = await site.propose(plan, view=view)
    assert verdict.conflict is (CHANGED if hidden else None)
    await site.assert_balanced()


async def test_agent_pods_may_also_come_while_it_is_staged(site, plan):
    async def stream():
        await place_agents(site, 300, affinity=required("podAntiAffinity", term(app="noisy")))

    before_the_commit = 3
    assert await commit_around(site, plan, before_the_commit, stream) == Verdict()
    await site.assert_balanced()


async def test_the_ledger_forgets_old_pods_and_then_trusts_no_view_that_missed_them(site, plan):
    await site.create(pod("plain"), pod("shy", affinity=required("podAntiAffinity", term(a="b"))))
    oldest = await site.view()
    await site.create(pod("related", labels=TRAINER, nodeName="n0"))
    after_related = await site.view()

    await turn_a_generation(site)
    await site.assert_refused(plan, CHANGED, view=oldest)
    await site.commit(await site.plan(shy="n0"), oldest)
    recent = await site.view()

    await turn_a_generation(site)
    for view in (oldest, after_related):
        assert (await site.propose(plan, view=view))[0].conflict is CHANGED
    await site.commit(await site.plan(plain="n0"), oldest)
    await site.commit(plan, recent)
    books = await site.contents("ledger:marks:labels")
    assert sum(map(len, books.values())) < 1.2 * MARKS_A_GENERATION


@pytest.mark.parametrize("step", [0, 3], ids=["before", "while-staged"])
async def test_a_pod_with_too_many_labels_to_note_may_be_any_pod(site, plan, step):
    async def place_it():
        await place_agents(site, 1, own_labels=3 * MOST_MARKS_A_SCRIPT)

    assert await commit_around(site, plan, step, place_it) == Verdict(CHANGED)
    await site.commit(plan)


@pytest.mark.parametrize("step", [0, 3], ids=["before", "while-staged"])
async def test_and_so_may_be_one_that_another_avoids(site, plan, step):
    labels = {f"k{n}": "v" for n in range(MOST_MARKS_A_SCRIPT)} | {"z": "last"}
    await site.replace(pod("p0", "g", labels=labels))

    async def place_shy():
        await place_agents(site, 1, affinity=required("podAntiAffinity", term(z="last")))

    assert (await commit_around(site, plan, step, place_shy)).conflict is CHANGED
    await site.commit(plan)
