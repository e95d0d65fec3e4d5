"""Promise 3, after the eviction: what is held goes to its holder."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from lahar.api.devices.cards import Share
from lahar.api.holds import Hold
from lahar.api.kinds import NODE
from lahar.api.resources import Amounts, total_of
from lahar.promises.census import Census, Place, Pod
from lahar.promises.domains import Domains


class HeldRoom:
    """Only a hold that stood through a whole step is known to have been there at its bindings."""

    def __init__(self, census: Census, domains: Domains, *, live: bool) -> None:
        self.holds: dict[str, Hold] = {}
        self._census = census
        self._domains = domains
        self._live = live
        self._on_node: dict[str, dict[str, Hold]] = defaultdict(dict)
        self._moved: dict[str, list[Hold]] = {}  # By key: each hold that this step has seen there.

    def begin_step(self) -> None:
        self._moved = {}

    def set(self, key: str, hold: Hold | None) -> None:
        seen = self._moved.setdefault(key, [])
        if old := self.holds.pop(key, None):
            seen.append(old)
            for node in old.room:
                del self._on_node[node][key]
        if hold:
            seen.append(hold)
            self.holds[key] = hold
            for node in hold.room:
                self._on_node[node][key] = hold

    def at(self, place: Place) -> list[tuple[Hold, Amounts]]:
        kind, name = place
        if kind == NODE:
            return [(hold, hold.room[name]) for hold in self._on_node.get(name, {}).values()]
        line_of = self._census.line_of
        return [(hold, hold.quota) for hold in self.holds.values() if place in line_of(hold.queue)]

    def trespasses(self, together: Sequence[Pod]) -> Iterator[str]:
        """Of the pods of one gang that this step has bound."""
        census, first = self._census, together[0]
        own = self._moved.get(first.hold_key, [])
        claims = [hold for hold in own if hold.is_claim]
        # A claimant has had its turn at its seats and at the quota.
        nodes = {pod.node for pod in together}.difference(*(hold.room for hold in claims))
        line = [] if claims else census.line_of(first.queue)
        may_pass_waiting = (
            bool(own)
            or self._may_backfill(first)
            or self._is_under_guarantee(first)
            or self._is_healing(together)
        )
        for place in (*((NODE, node) for node in sorted(nodes)), *filter(census.is_limited, line)):
            kept = {
                hold.key: amounts
                for hold, amounts in self.at(place)
                if hold.key not in self._moved
                and hold.key != first.hold_key
                and (hold.is_claim or not may_pass_waiting)
            }
            if not kept:
                continue
            there = [pod for pod in together if place[0] != NODE or pod.node == place[1]]
            held, asked = total_of(kept.values()), total_of(pod.request for pod in there)
            for excess in census.excesses(place, filter(held.get, asked), held):
                yield (
                    f"{' '.join(place)} has {excess} in use or held for {', '.join(kept)}, "
                    f"with {there[0].key}"
                )
            if place[0] == NODE and (shares := tuple(s for pod in there for s in pod.shares)):
                others = census.shares_on(place[1], but={pod.key for pod in there})
                others += shares_held_on(place[1], map(self.holds.__getitem__, kept))
                for excess in census.card_excesses(place[1], shares, others):
                    yield (
                        f"{' '.join(place)} has {excess} with what is held for {', '.join(kept)}, "
                        f"with {there[0].key}"
                    )

    def _may_backfill(self, pod: Pod) -> bool:
        """Objects do not tell when a pod was bound, so any estimate will do."""
        return (self._census.groups.get(pod.group) or pod).has_estimate

    def _is_under_guarantee(self, pod: Pod) -> bool:
        """Whether it took up some of a guarantee, which is kept free whoever waits."""
        census = self._census
        return any(
            self._live or census.used[place].get(name, 0) <= amount
            for place in census.line_of(pod.queue)
            if (terms := census.queues.get(place[1]))
            for name, amount in terms.guarantee.items()
            if name in pod.request
        )

    def _is_healing(self, together: Sequence[Pod]) -> bool:
        group, new = together[0].group, {pod.key for pod in together}
        earlier = [pod for pod in self._census.members_of(group) if pod.key not in new]
        if self._live:
            return bool(group)  # Its scheduler may not yet have heard that the gang has ended.
        is_short = bool(earlier) and any(self._census.shortfalls(group, earlier))
        return is_short or self._domains.completes_a_part(group, earlier, together)


def shares_held_on(node: str, holds: Iterable[Hold]) -> list[Share]:
    return [
        share
        for hold in holds
        for pod, shares in hold.shares.items()
        if hold.seats[pod] == node
        for share in shares
    ]
