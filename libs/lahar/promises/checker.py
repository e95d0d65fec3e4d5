"""Following a history, and judging each step of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lahar.api.changes import Change
from lahar.api.evictions import eviction_cause
from lahar.api.holds import Hold, read_hold
from lahar.api.kinds import HOLD, HYPER_NODE, NODE, POD, POD_GROUP, QUEUE
from lahar.api.objects import Json, key_of
from lahar.promises.census import Census, Pod, summed_at
from lahar.promises.claims import Claims
from lahar.promises.domains import Domains
from lahar.promises.held_room import HeldRoom

KINDS_CHECKED = frozenset({NODE, HYPER_NODE, QUEUE, POD_GROUP, POD})
# Holds are in the store's log, and no client can list them. Without them no claim is judged.
KINDS_IN_HISTORY = KINDS_CHECKED | {HOLD}


class PromiseChecker:
    """Give it a history, one atomic step at a time. It gathers `violations`, in words.

    A limit is judged when a pod is bound, since a node may shrink or a quota be cut afterwards.
    A `live` scheduler may add to a gang before it hears of a member's loss. That gang is broken,
    not partly committed. So with `live`, a gang that has once been whole is judged only when it
    binds a pod that is younger than its last loss, which the scheduler must then have seen.
    On Kubernetes pods are bound `one_by_one`, some time after their commit. Then only
    `partial_gangs` can judge the gangs, and a hold may be younger than the decision to bind.
    """

    def __init__(self, *, live: bool = False, one_by_one: bool = False) -> None:
        self.violations: list[str] = []
        self.bindings = 0
        self.minds_topology = True  # A config may leave it out, which breaks no promise.
        self._live = live
        self._one_by_one = one_by_one
        self._census = census = Census()
        self._domains = Domains()
        self._room = HeldRoom(census, self._domains, live=live)
        self._claims = Claims(census, self._room, live=live or one_by_one)
        # By the gangs that have been whole: their pods that were made since they last lost one.
        self._since_loss: dict[str, set[str]] = {}

    @property
    def evictions(self) -> int:
        """How many victims the claims have named."""
        return self._claims.evictions

    def observe(self, step: Iterable[Change], *, judge_all: bool = False) -> None:
        """A pod that is created on a node was not bound by Lahar, unless `judge_all` says so."""
        bound: list[Pod] = []
        claims: list[tuple[Hold, list[Pod]]] = []
        self._room.begin_step()
        for change in step:
            if change.kind == POD:
                old, new = self._on_pod(change)
                if new and new.holds_room and (not old.node if old else judge_all):
                    bound.append(new)
                    self._claims.note_start(new)
            elif change.kind == HOLD:
                hold = None if change.deleted else read_hold(change.object)
                self._room.set(change.key, hold)
                if hold and (victims := self._claims.note(hold)):
                    claims.append((hold, victims))
            elif change.kind in KINDS_CHECKED:
                self._on_other(change)
        self._census.end_step()
        self._judge_bindings(bound)
        for claim, victims in claims:
            self.violations += self._claims.faults_in(claim, victims)

    def partial_gangs(self) -> list[str]:
        """The gangs that hold room below their minimum, as none may for long."""
        return [each for group in self._census.in_group for each in self._shortfalls(group) or ()]

    def wasted_evictions(self) -> list[str]:
        """The claimants that had victims, and have neither started nor gone. Ask it at rest."""
        return [
            f"{hold.holder} has not started, after the eviction of {', '.join(hold.victims)}"
            for hold in self._claims.owed.values()
        ]

    def _on_pod(self, change: Change) -> tuple[Pod | None, Pod | None]:
        namesake = self._census.pods.get(change.key)
        old, new = self._census.on_pod(change)
        if namesake and not (old and new):
            self._claims.note_removal(namesake)
        if namesake and namesake.is_member and not (old and new and new.is_member):
            self._since_loss.get(namesake.group, set()).clear()
        if new and not old and new.group in self._since_loss:
            self._since_loss[new.group].add(new.uid)
        if old and new and old.node and new.node != old.node:
            self.violations.append(f"pod {new.key} was on {old.node}, and is now on {new.node!r}")
        if new and eviction_cause(change.object) == "":
            self.violations.append(f"pod {new.key} is evicted with no cause on record")
        return old, new

    def _on_other(self, change: Change) -> None:
        if change.kind != HYPER_NODE:
            self._census.on_other(change)
        if change.kind != QUEUE:
            self._domains.observe(change)
        if change.deleted and change.kind == POD_GROUP:
            self._since_loss.pop(change.key, None)
            self._claims.owed.pop(change.key, None)

    def _judge_bindings(self, bound: list[Pod]) -> None:
        self.bindings += len(bound)
        for pod in bound:
            self.violations += self._overbookings(pod)
        groups = dict.fromkeys(pod.group for pod in bound)
        for group in filter(self._domains.minds, groups) if self.minds_topology else ():
            staying = [pod for pod in self._census.members_of(group) if pod.holds_room]
            self.violations += self._domains.crossings(group, staying, {pod.key for pod in bound})
        if self._one_by_one:
            return
        for group in groups:
            self._judge_gang(group, bound)
        by_holder: dict[str, list[Pod]] = defaultdict(list)
        for pod in bound if self._room.holds else ():
            by_holder[pod.hold_key].append(pod)
        for together in by_holder.values():
            self.violations += self._room.trespasses(together)

    def _judge_gang(self, group: str, bound: list[Pod]) -> None:
        younger = self._since_loss.get(group)
        if younger is not None and younger.isdisjoint(pod.uid for pod in bound):
            return
        if (shortfalls := self._shortfalls(group)) is None:
            return
        self.violations += shortfalls
        if self._live and not shortfalls:
            self._since_loss[group] = set()

    def _shortfalls(self, group: str) -> list[str] | None:
        """None for a gang that is not there to be judged."""
        members = self._census.members_of(group)
        is_there = group in self._census.groups and any(pod.holds_room for pod in members)
        return list(self._census.shortfalls(group, members)) if is_there else None

    def _overbookings(self, pod: Pod) -> Iterator[str]:
        census = self._census
        for place in filter(census.is_limited, census.places_of(pod)):
            for excess in census.excesses(place, summed_at(place, pod.request, pod.shares), {}):
                yield f"{' '.join(place)} has {excess}, with {pod.key}"
        if pod.shares:
            others = census.shares_on(pod.node, but={pod.key})
            for excess in census.card_excesses(pod.node, pod.shares, others):
                yield f"{NODE} {pod.node} has {excess}, with {pod.key}"
        for other in census.with_ports[pod.node].values() if pod.ports else ():
            if pod.clashes_with(other):
                yield f"pods {pod.key} and {other.key} share a host port on {pod.node}"


def check_snapshot(objects: Iterable[Json]) -> list[str]:
    """What is overbooked, and which gangs are partial or scattered, in a cluster as it stands."""
    checker = PromiseChecker()
    ordered = sorted(objects, key=lambda obj: obj["kind"] == POD)
    checker.observe((Change(obj["kind"], key_of(obj), obj) for obj in ordered), judge_all=True)
    return checker.violations
