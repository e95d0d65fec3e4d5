"""Promise 3, at the eviction: the claimant can then start, and each victim may go."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from lahar.api.devices.cards import Shares
from lahar.api.holds import Hold
from lahar.api.kinds import NODE
from lahar.api.resources import Amounts, add, total_of
from lahar.promises.census import Census, Place, Pod, summed_at
from lahar.promises.held_room import HeldRoom, shares_held_on


class Claims:
    """A `live` scheduler may not have heard of the last pods to come and go.

    Its claims are judged only by what the ledger can vouch for, and by what never changes.
    """

    def __init__(self, census: Census, room: HeldRoom, *, live: bool) -> None:
        self.evictions = 0
        self.owed: dict[str, Hold] = {}  # Those with victims, until their claimant starts or goes.
        self._census = census
        self._room = room
        self._live = live
        self._doomed: dict[str, str] = {}  # By pod: its UID. Live, the deletion comes later.

    def note(self, hold: Hold) -> list[Pod]:
        """Returns the victims that no earlier claim has named."""
        victims = [
            pod for pod in self._holding_room(hold.victims) if self._doomed.get(pod.key) != pod.uid
        ]
        self._doomed.update((pod.key, pod.uid) for pod in victims)
        self.evictions += len(victims)
        if victims or hold.key in self.owed:
            self.owed[hold.key] = hold
        return victims

    def note_start(self, pod: Pod) -> None:
        self.owed.pop(pod.hold_key, None)

    def note_removal(self, pod: Pod) -> None:
        self._doomed.pop(pod.key, None)
        if (hold := self.owed.get(pod.hold_key)) and pod.key in hold.seats:
            del self.owed[hold.key]

    def faults_in(self, claim: Hold, victims: list[Pod]) -> Iterator[str]:
        census = self._census
        leaving = census.terminating | {pod.key: pod for pod in self._holding_room(self._doomed)}
        freed: dict[Place, Amounts] = defaultdict(dict)
        for pod in leaving.values():
            for place in census.places_of(pod):
                add(freed[place], pod.request)
        seated = [pod for pod in map(census.pods.get, claim.seats) if pod and not pod.node]
        faults = [*self._lack_of_room(claim, seated, freed), *self._protections(victims)]
        faults += self._lack_of_cards(claim, seated, leaving)
        if not self._live:
            faults += self._shortfalls(claim, seated, leaving)
            faults += self._clashes(claim, seated, leaving)
            faults += self._gangs_broken(victims, leaving)
            faults += self._guarantees_broken(claim, victims, freed)
        return (f"after the evictions for {claim.holder}, {fault}" for fault in faults)

    def _holding_room(self, uids: dict[str, str]) -> Iterator[Pod]:
        for key, uid in uids.items():
            if (pod := self._census.pods.get(key)) and pod.uid == uid and pod.holds_room:
                yield pod

    def _lack_of_room(
        self, claim: Hold, seated: list[Pod], freed: dict[Place, Amounts]
    ) -> Iterator[str]:
        census = self._census
        asked: dict[Place, Amounts] = defaultdict(dict)
        for pod in seated:
            for place in ((NODE, claim.seats[pod.key]), *census.line_of(claim.queue)):
                add(asked[place], summed_at(place, pod.request, claim.shares.get(pod.key, ())))
        for place in filter(census.is_limited, asked):
            given_back = freed[place]
            if self._live:
                # It may count on an eviction that had no claimant, and has not been written yet.
                stated = (claim.freed_on if place[0] == NODE else claim.freed_in).get(place[1], {})
                given_back |= {n: max(stated[n], given_back.get(n, 0)) for n in stated}
                rivals = []
            else:
                holds = self._room.at(place)
                rivals = [kept for hold, kept in holds if hold.is_claim and hold is not claim]
            more = total_of([asked[place], *rivals])
            add(more, given_back, -1)
            for excess in census.excesses(place, asked[place], more):
                yield f"{' '.join(place)} would have {excess}"

    def _lack_of_cards(
        self, claim: Hold, seated: list[Pod], leaving: dict[str, Pod]
    ) -> Iterator[str]:
        asked: dict[str, Shares] = defaultdict(tuple)
        for pod in (each for each in seated if each.key in claim.shares):
            asked[claim.seats[pod.key]] += claim.shares[pod.key]
        for node, shares in asked.items():
            staying = Counter(self._census.shares_on(node, but=leaving))
            if self._live:
                stated = Counter(claim.freed_shares.get(node, ()))
                staying &= Counter(self._census.shares_on(node)) - stated
            else:
                rivals = (hold for hold, _ in self._room.at((NODE, node)) if hold is not claim)
                staying.update(shares_held_on(node, (hold for hold in rivals if hold.is_claim)))
            for excess in self._census.card_excesses(node, shares, staying.elements()):
                yield f"{NODE} {node} would have {excess}"

    def _protections(self, victims: list[Pod]) -> Iterator[str]:
        for pod in victims:
            group = self._census.groups.get(pod.group)
            if pod.is_protected or (group and group.is_protected):
                yield f"pod {pod.key} is gone, which is not preemptable"
            elif not pod.queue:
                yield f"pod {pod.key} is gone, which is another scheduler's"

    def _shortfalls(self, claim: Hold, seated: list[Pod], leaving: dict[str, Pod]) -> Iterator[str]:
        if not seated:
            yield "no waiting pod has a seat"
        elif not claim.is_of_lone_pod:
            staying = _but(self._census.members_of(claim.holder), leaving)
            yield from self._census.shortfalls(claim.holder, staying + seated)

    def _clashes(self, claim: Hold, seated: list[Pod], leaving: dict[str, Pod]) -> Iterator[str]:
        arrived: dict[str, list[Pod]] = defaultdict(list)
        for pod in (each for each in seated if each.ports):
            node = claim.seats[pod.key]
            staying = _but(self._census.with_ports[node].values(), leaving)
            for other in filter(pod.clashes_with, staying + arrived[node]):
                yield f"pods {pod.key} and {other.key} would share a host port on {node}"
            arrived[node].append(pod)

    def _gangs_broken(self, victims: list[Pod], leaving: dict[str, Pod]) -> Iterator[str]:
        """One that was short already may be left so, but no shorter."""
        census = self._census
        by_group: dict[str, list[Pod]] = defaultdict(list)
        for pod in victims:
            by_group[pod.group].append(pod)
        for group, lost in by_group.items():
            left = _but(census.members_of(group), leaving)
            if any(pod.holds_room for pod in left):
                before = set(census.shortfalls(group, left + lost))
                yield from (each for each in census.shortfalls(group, left) if each not in before)

    def _guarantees_broken(
        self, claim: Hold, victims: list[Pod], freed: dict[Place, Amounts]
    ) -> Iterator[str]:
        """Within the claimant's own line of queues, the room only changes hands."""
        census = self._census
        taken: dict[Place, Amounts] = defaultdict(dict)
        for pod in victims:
            for place in census.line_of(pod.queue):
                add(taken[place], pod.request)
        for place, amounts in taken.items():
            if place in census.line_of(claim.queue) or not (terms := census.queues.get(place[1])):
                continue
            for name in amounts:
                left = census.used[place].get(name, 0) - freed[place].get(name, 0)
                if left < (least := terms.guarantee.get(name, 0)):
                    yield f"{' '.join(place)} has {name} {left} of its guarantee of {least}"


def _but(pods: Iterable[Pod], leaving: dict[str, Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.key not in leaving]
