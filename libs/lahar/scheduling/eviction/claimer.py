"""From a waiting gang to its claim: the victims, and the hold on the room that they free."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lahar.api.devices.cards import Share
from lahar.api.devices.families import wants_cards
from lahar.api.holds import Hold
from lahar.api.resources import PODS, Amounts, add
from lahar.scheduling.absences import Absences
from lahar.scheduling.arrays import Rows
from lahar.scheduling.config import PREEMPT, RECLAIM
from lahar.scheduling.eviction.fit import Fit
from lahar.scheduling.eviction.rights import Rights
from lahar.scheduling.eviction.search import Search, Solution
from lahar.scheduling.extension_points import Bid
from lahar.scheduling.held_room import Held, guarantor_of, hold_for
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.placer import Placer
from lahar.scheduling.policy import Policy
from lahar.scheduling.quota import Shares
from lahar.scheduling.ranking import Rankings
from lahar.scheduling.records import Gang, Pod
from lahar.scheduling.selection import Selection, least_charge_of, request_of
from lahar.scheduling.state import ClusterState
from lahar.scheduling.trial import Trials

# How often a search is run again without the victims that a judge has refused.
_MOST_APPEALS = 8


class Claim(NamedTuple):
    hold: Hold
    causes: dict[Pod, str]  # Of the victims.
    awaited: list[Pod]  # Those that are leaving anyway, and whose room it counts on.


class Claimer:
    def __init__(self, state: ClusterState, policy: Policy, placer: Placer, trials: Trials) -> None:
        self.searches = 0
        self.retry_at = math.inf  # When a protection that was in some search's way ends.
        self._state = state
        self._policy = policy
        self._placer = placer
        self._trials = trials
        self._preempts = PREEMPT in policy.actions
        self._reclaims = RECLAIM in policy.actions and bool(policy.reclaimers)

    def could_make_room(self, gang: Gang, asked: Amounts) -> bool:
        """By the cluster's totals alone, for a gang that has no pods yet."""
        state, tenants = self._state, self._state.tenants()
        nodes, bid = state.nodes, self._bid(gang, asked, frozenset(asked))
        rights = Rights(state, self._policy, gang, self._preempts, bid)
        candidates, _ = (rights if rights.is_entitled() else replace(rights, bid=None)).candidates()
        return bool(candidates.any()) and all(
            nodes.total.get(name, 0) - nodes.total_used.get(name, 0) - state.arriving.get(name, 0)
            >= amount - tenants.request(name)[candidates].sum()
            for name, amount in asked.items()
        )

    def is_on_course(self, gang: Gang, held: Held) -> bool:
        """Whether a claimant will start on its seats, once those who are leaving have left."""
        holds = self._state.holds
        with holds.lifted([held, *holds.waiting.values()]), Absences(self._state):
            return bool(self._trials.on_its_seats(gang, held, keep=False))

    def claim_for(self, gang: Gang, selection: Selection) -> Claim | None:
        """None if no eviction that it has the right to would let it start, or none is needed."""
        state = self._state
        with state.holds.lifted(open_to_it := state.holds.open_to(gang, state.now)):
            for rights in self._attempts(gang, selection):
                waiting = (each for each in state.holds.waiting.values() if each not in open_to_it)
                outranked = [each for each in waiting if rights.outranks(each)]
                candidates, _ = rights.candidates()
                if not (candidates.any() or outranked or state.doomed):
                    continue
                self.searches += 1
                with (
                    state.holds.lifted(outranked),
                    self._policy.shard.opened(self._own_rows(np.flatnonzero(candidates))),
                ):
                    found = self._search(rights, selection)
                if found:
                    return found if self._is_worth_holding(found, outranked) else None
        return None

    def _attempts(self, gang: Gang, selection: Selection) -> Iterator[Rights]:
        """What a queue is owed comes first: a gang that it preempted would only reclaim that."""
        plain = Rights(self._state, self._policy, gang)
        scarce = scarce_for(selection, self._state.nodes, self._placer.rankings)
        bid = self._bid(gang, least_charge_of(selection, self._state.nodes), scarce)
        is_entitled = replace(plain, bid=bid).is_entitled()
        if not (self._policy.is_below_minimum(gang) or self._policy.evicts_for_surplus):
            # A pod that its gang can do without is worth another's gang only under a guarantee.
            if is_entitled:
                yield replace(plain, bid=bid, spares_gangs=not guarantor_of(gang))
            return
        if is_entitled:
            yield replace(plain, bid=bid)
        if self._preempts or not is_entitled:
            yield replace(plain, preempts=self._preempts)
        if self._preempts and bid and replace(plain, preempts=True).candidates()[0].any():
            yield replace(plain, preempts=True, bid=bid)

    def _bid(self, gang: Gang, asked: Amounts, scarce: frozenset[str]) -> Bid | None:
        assert gang.queue
        return Bid(gang.queue, asked, scarce, gang.was_evicted) if self._reclaims else None

    def _own_rows(self, slots: Rows) -> Iterator[int]:
        """Batch may evict its own pods, whichever shard their node has moved to."""
        for pod in self._state.tenants().pods_at(slots):
            if not pod.bar:
                yield pod.row

    def _search(self, rights: Rights, selection: Selection) -> Claim | None:
        state, gang = self._state, rights.claimant
        spared: set[Pod] = set()
        for _ in range(_MOST_APPEALS):
            with Absences(state) as absences, state.holds.only_where_vacant():
                fit = Fit(state, self._policy, self._placer, self._trials, gang, selection)
                search = Search(rights, fit, self._placer, self._trials, absences, spared)
                if not (solution := search.run()):
                    self.retry_at = min(self.retry_at, search.victims.protected_until)
                    return None
                claim = self._claim(rights, fit, solution, absences)
            if not (refused := self._refused_by_judges(rights, solution)):
                return claim
            spared |= refused
        return None

    def _refused_by_judges(self, rights: Rights, solution: Solution) -> set[Pod]:
        refused: set[Pod] = set()
        for action in (PREEMPT, RECLAIM):
            for judge in self._policy.protections[action].judges:
                units = (
                    each for each in solution.victims if rights.action_for(each.ground) == action
                )
                if pods := [pod for unit in units for pod in unit.pods]:
                    refused.update(judge.refuse_victims(action, rights.claimant, pods, self._state))
        return refused

    def _claim(self, rights: Rights, fit: Fit, solution: Solution, absences: Absences) -> Claim:
        state, gang, nodes = self._state, rights.claimant, self._state.nodes
        assert gang.queue
        rows = {row for _, row, _ in solution.seats}
        hold = hold_for(gang, solution.seats, nodes, state.now)
        if any(self._policy.concerns(pod) for pod, _, _ in solution.seats):
            for row in rows:
                hold.room[nodes.names[row]][PODS] = int(nodes.free(PODS)[row])

        causes = {
            pod: rights.cause(unit.ground, pod) for unit in solution.victims for pod in unit.pods
        }
        # The fewer it counts on, the less likely that one has gone by the time of the commit.
        elsewhere = [pod for pod in state.leaving if pod.row not in rows]
        absences.put_back(elsewhere)
        needs_them = fit.excess(Shares.IGNORED)
        awaited = [pod for pod in state.leaving if needs_them or pod.row in rows]

        line = (gang.queue, *gang.queue.ancestors)
        freed_on: dict[str, Amounts] = {}
        freed_shares: dict[str, tuple[Share, ...]] = {}
        freed_in: dict[str, Amounts] = {each.name: {} for each in line if each.capability}
        for pod in (*causes, *awaited):
            if pod.row in rows:
                add(freed_on.setdefault(node := nodes.names[pod.row], {}), pod.shape.request)
                if pod.shares:
                    freed_shares[node] = freed_shares.get(node, ()) + pod.shares
            if freed_in and (queue := pod.gang.queue):
                for name in freed_in.keys() & {each.name for each in (queue, *queue.ancestors)}:
                    add(freed_in[name], pod.shape.request)

        earlier = (held := state.holds.of(gang)) and held.hold.is_claim and held.hold
        victims = (earlier.victims if earlier else {}) | {pod.key: pod.uid for pod in causes}
        hold = replace(
            hold,
            since=earlier.since if earlier else state.now,
            is_claim=True,
            victims=victims,
            freed_on=freed_on,
            freed_in=freed_in,
            freed_shares=freed_shares,
        )
        return Claim(hold, causes, awaited)

    def _is_worth_holding(self, claim: Claim, outranked: list[Held]) -> bool:
        """With no victim, it has a claim only on room that it could not get by waiting its turn."""
        rows = self._state.nodes.rows_of(claim.hold.room)
        return bool(
            claim.causes
            or claim.hold.victims
            or (outranked and not any(each.hold.turn for each in outranked))
            or any(pod.uid in self._state.doomed for pod in claim.awaited)
            or self._policy.shard.shuts_out(rows)
        )


def scarce_for(selection: Selection, nodes: NodeColumns, rankings: Rankings) -> frozenset[str]:
    """The resources that would each keep the pods out alone; if none would, all of them."""
    scarce: set[str] = set()
    for batch, pods in selection.items():
        eligible = rankings.eligibility(batch.shape.constraints).mask
        if batch.shape.ask and nodes.cards.counts(batch.shape.ask, len(pods))[eligible].sum() < len(
            pods
        ):
            scarce.update(name for name in nodes.least_request(batch.shape) if wants_cards([name]))
        for name, amount in batch.shape.request.items():
            if nodes.slots({name: amount})[eligible].sum() < len(pods):
                scarce.add(name)
    return frozenset(scarce or request_of(selection))
