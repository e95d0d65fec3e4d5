"""Queue trees and holds in a mirror."""

from lahar.api.holds import read_hold
from lahar.api.kinds import HOLD
from lahar.api.plans import Conflict, Verdict
from lahar.store.feed import Feed
from tests.kube_sync.test_reservations import ahead, reserve
from tests.store.site import ending, hold, holding, new_pods
from tests.support.objects import node, pod, queue


async def test_a_hold_is_read_from_a_mirror_and_keeps_pods_and_reservations_off(site):
    await site.see(pod("p"))
    follower, taken = Feed(site.snapshot, [HOLD]), hold("h", a=1)
    assert list(await follower.read(0)) == []
    await site.commit(holding(taken))
    assert [read_hold(change.object) for change in await follower.read(0)] == [taken]
    assert await site.holds() == {taken.key: taken}

    await site.assert_refused(await site.plan(p="a"), Conflict.NODE_HELD, "a")
    assert await site.admit(new_pods(ahead(""), q="a")) == [Verdict(Conflict.NODE_HELD, "a")]
    await site.commit(ending("h"))
    assert [change.deleted for change in await follower.read(0)] == [True]
    await site.place(p="a")


async def test_a_late_pod_is_evicted_if_an_ancestors_quota_was_given_away(site):
    await site.see(queue("default", parent="org"), queue("org", capability={"cpu": "1"}), node("b"))
    await reserve(site, "punctual", on="b")
    await site.see(ahead("late", nodeName="a"))
    cause = "it was created so late that its room in the queue org had been given away"
    assert await site.evictions() == {"default/late": cause}
