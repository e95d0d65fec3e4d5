"""What a status that changes with every pod costs the mirror."""

from tests.support.objects import disruption_budget, resource_quota


async def test_a_quotas_usage_is_never_written_and_a_new_bound_is(site):
    def quota(hard, used):
        status = {"hard": {"pods": hard}, "used": {"pods": used}}
        return resource_quota("q", {"pods": 9}) | {"status": status}

    await site.see(quota("8", "0"))
    revision = await site.snapshot.revision()
    await site.see(quota("8", "1"), quota("8", "2"))
    assert await site.snapshot.revision() == revision
    await site.see(quota("9", "2"))
    assert (await site.get("ResourceQuota", "q"))["status"] == {"hard": {"pods": "9"}}


async def test_a_budget_is_written_when_its_allowance_or_its_spec_changes(site):
    def budget(minimum, **status):
        return disruption_budget("b", minAvailable=minimum) | {"status": status}

    await site.see(budget(3, disruptionsAllowed=0, currentHealthy=1))
    revision = await site.snapshot.revision()
    await site.see(budget(3, disruptionsAllowed=0, currentHealthy=2))
    assert await site.snapshot.revision() == revision
    await site.see(budget(3, disruptionsAllowed=1, currentHealthy=4))
    await site.see(budget(2, disruptionsAllowed=1, currentHealthy=4), generation=2)
    stored = await site.get("PodDisruptionBudget", "b")
    assert (stored["metadata"]["generation"], stored["status"]) == (2, {"disruptionsAllowed": 1})
