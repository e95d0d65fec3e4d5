"""Rules that span nodes, held against what a proposer has not seen."""

import pytest

from lahar.api.plans import Conflict
from lahar.store.ledger import Ledger
from tests.support.objects import node, pod, required, term

CHANGED = Conflict.NEIGHBOURS_CHANGED
WEB = {"app": "web"}
AVOIDS_WEB = {"affinity": required("podAntiAffinity", term(**WEB))}


def spread(when_unsatisfiable):
    constraint = term(**WEB) | {"maxSkew": 1, "whenUnsatisfiable": when_unsatisfiable}
    return {"topologySpreadConstraints": [constraint]}


def avoiding(**expression):
    selector = {"labelSelector": {"matchExpressions": [{"key": "app", **expression}]}}
    return {"affinity": required("podAntiAffinity", term() | selector)}


RULES_ABOUT_WEB = {
    "affinity": {"affinity": required("podAffinity", term(**WEB))},
    "anti-affinity": AVOIDS_WEB,
    "one-of-several": avoiding(operator="In", values=["api", "web"]),
    "spread": spread("DoNotSchedule"),
}
PREFERRED = [{"weight": 1, "podAffinityTerm": term(**WEB)}]
WISHES_ABOUT_WEB = {
    "anti-affinity": {
        "affinity": {
            "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": PREFERRED}
        }
    },
    "spread": spread("ScheduleAnyway"),
}


@pytest.fixture(autouse=True)
async def two_nodes_and_a_web_pod(site):
    await site.create(node("a"), node("b"), pod("web", labels={"team": "x", **WEB, "v": "1"}))


@pytest.mark.parametrize("rule", RULES_ABOUT_WEB)
async def test_a_rule_refuses_a_view_that_missed_a_pod_it_is_about(site, rule):
    await site.create(pod("p", **RULES_ABOUT_WEB[rule]))
    plan, view = await site.plan(p="a"), await site.view()
    await site.place(web="b")
    await site.assert_refused(plan, CHANGED, view=view)
    await site.commit(plan)


@pytest.mark.parametrize("rule", RULES_ABOUT_WEB)
async def test_unrelated_placements_refuse_nothing(site, rule):
    others = {
        "longer": pod("longer", labels={"app": "website", "webapp": "web"}),
        "noted": pod("noted", annotations=WEB),
        "alike": pod("alike", **RULES_ABOUT_WEB[rule]),
    }
    await site.create(pod("p", **RULES_ABOUT_WEB[rule]), *others.values())
    view = await site.view()
    for name in others:
        await site.place(**{name: "a"})
    await site.commit(await site.plan(p="a"), view)


@pytest.mark.parametrize("wish", WISHES_ABOUT_WEB)
async def test_a_preference_refuses_nothing(site, wish):
    await site.create(pod("p", **WISHES_ABOUT_WEB[wish]))
    view = await site.view()
    await site.place(web="a")
    await site.commit(await site.plan(p="a"), view)


@pytest.mark.parametrize("rule", [AVOIDS_WEB, avoiding(operator="Exists")], ids=["in", "exists"])
async def test_a_pod_is_refused_if_its_view_missed_one_that_avoids_it(site, rule):
    await site.create(pod("shy", **rule))
    view = await site.view()
    await site.place(shy="a")
    await site.assert_refused(await site.plan(web="a"), CHANGED, "default/web", view)
    await site.place(web="b")


async def test_a_pod_that_nobody_avoids_passes_one_that_avoids_others(site):
    await site.create(pod("shy", **AVOIDS_WEB), pod("p", labels={"app": "db"}))
    view = await site.view()
    await site.place(shy="a")
    await site.commit(await site.plan(p="a"), view)


async def test_a_selector_that_asks_for_no_label_is_about_any_pod_of_its_namespace(site):
    rule = avoiding(operator="DoesNotExist")
    await site.create(pod("p", **rule), pod("q", **rule), pod("bare"))
    view = await site.view()
    await site.create(pod("far", namespace="other", nodeName="a"))
    await site.commit(await site.plan(q="b"), view)
    view = await site.view()
    await site.place(bare="a")
    await site.assert_refused(await site.plan(p="a"), CHANGED, view=view)


async def test_a_selector_that_asks_for_a_key_is_about_the_pods_that_have_it(site):
    await site.create(*(pod(name, **avoiding(operator="Exists")) for name in "pq"))
    view = await site.view()
    await site.create(pod("other", labels={"apps": "app"}, nodeName="a"))
    await site.commit(await site.plan(p="a"), view)
    await site.place(web="b")
    await site.assert_refused(await site.plan(q="a"), CHANGED, view=view)


async def test_a_rule_is_not_about_a_pod_that_has_only_some_of_its_labels(site):
    rule = required("podAntiAffinity", term(**WEB, team="x"))
    await site.create(pod("p", affinity=rule), pod("q", affinity=rule))
    view = await site.view()
    await site.create(pod("other", labels=WEB | {"team": "y"}, nodeName="a"))
    await site.commit(await site.plan(p="a"), view)
    await site.place(web="b")
    await site.assert_refused(await site.plan(q="a"), CHANGED, view=view)


@pytest.mark.parametrize(
    ("scope", "conflict"),
    [({}, None), ({"namespaces": ["other"]}, CHANGED), ({"namespaceSelector": {}}, CHANGED)],
    ids=["its-own", "named", "selected"],
)
async def test_a_rule_is_about_the_pods_of_its_namespaces(site, scope, conflict):
    await site.create(pod("shy", affinity=required("podAntiAffinity", term(**WEB) | scope)))
    view = await site.view()
    await site.create(pod("far", namespace="other", labels=WEB, nodeName="a"))
    (verdict,) = await site.propose(await site.plan(shy="a"), view=view)
    assert verdict.conflict is conflict


async def test_pods_born_on_a_node_count_in_both_directions(site):
    await site.create(pod("shy", **AVOIDS_WEB))
    view = await site.view()
    await site.create(pod("born", labels=WEB, nodeName="a", **AVOIDS_WEB))
    await site.assert_refused(await site.plan(shy="a"), CHANGED, view=view)
    await site.assert_refused(await site.plan(web="a"), CHANGED, "default/web", view)


async def test_a_pod_with_a_rule_has_no_fallbacks(site):
    await site.create(pod("shy", **AVOIDS_WEB))
    await site.assert_refused(await site.plan(shy=["gone", "a"]), Conflict.NODE_CHANGED, "gone")


@pytest.fixture(params=[1, 512], ids=["a-script-each", "one-script"])
async def scripts(site, request):
    site.ledger = Ledger(site.store, request.param)


async def test_a_proposal_knows_its_own_earlier_plans(site, scripts):
    await site.create(*(pod(name, labels=WEB, **AVOIDS_WEB) for name in "pq"))
    verdicts = await site.propose(await site.plan(p="a"), await site.plan(q="b"))
    assert [each.conflict for each in verdicts] == [None, None]


async def test_its_own_earlier_plans_do_not_hide_anothers_pod_from_it(site, scripts):
    await site.create(pod("p", labels=WEB), pod("q", labels=WEB), pod("shy", **AVOIDS_WEB))
    view = await site.view()
    await site.place(web="a")
    plans = [await site.plan(p="b"), await site.plan(q="b"), await site.plan(shy="a")]
    verdicts = await site.propose(*plans, view=view)
    assert [each.conflict for each in verdicts] == [None, None, CHANGED]


@pytest.mark.parametrize("nodes", [["gone"], ["gone", "b"]], ids=["refused", "moved"])
async def test_rules_fall_with_an_earlier_plan_that_did_not_go_as_assumed(site, scripts, nodes):
    await site.create(pod("shy", **AVOIDS_WEB), pod("plain"))
    plans = [await site.plan(web=nodes), await site.plan(shy="b"), await site.plan(plain="b")]
    for _ in ("sent", "repeated"):
        verdicts = await site.propose(*plans)
        assert [each.conflict for each in verdicts[1:]] == [CHANGED, None]
