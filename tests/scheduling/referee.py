"""Judges each plan just before it is committed, by what the promise checker cannot see."""

from collections import Counter

from lahar.api import names
from lahar.api.holds import read_hold
from lahar.api.objects import annotations_of
from lahar.api.pods import group_key_of
from lahar.api.times import parse_duration
from tests.scheduling.oracle import Oracle, asked_by, without


class Referee:
    """Where a plugin's shares might explain a victim, the engine has the benefit of the doubt."""

    def __init__(self, objects, sharing, has_hard_shards):
        self.faults = []
        self.tally = Counter()
        self.evicted_at = []  # One time for each victim of a claim.
        self.longest_claim = 0.0  # From a claimant's first victims to its start.
        self.started_at = {}  # By pod name.
        self._objects = objects
        self._sharing = sharing
        self._has_hard_shards = has_hard_shards
        self._claimed_at = {}

    def judge(self, plan, now):
        if plan.placements:
            self._judge_placements(plan, now)
        if plan.hold and not plan.hold.is_claim:
            self.tally["holds"] += plan.holder not in self._objects["Hold"]
        if plan.hold and plan.evictions:
            self._claimed_at.setdefault(plan.hold.holder, now)
            self._judge_victims(plan, now)

    def _judge_placements(self, plan, now):
        first = self._objects["Pod"][plan.placements[0].pod]
        gang = group_key_of(first) or plan.placements[0].pod
        self.started_at |= {each.pod.partition("/")[2]: now for each in plan.placements}
        self.longest_claim = max(self.longest_claim, now - self._claimed_at.pop(gang, now))
        if plan.holder:
            return
        oracle, keys = Oracle(self._objects), {each.pod for each in plan.placements}
        pods = [pod for pod in oracle.waiting if pod.key in keys]
        # A guarantee counts as taken up by what is held for its queue.
        is_held = any(oracle.is_under_guarantee(hold.queue) for hold in oracle.holds.values())
        if not is_held and not oracle.is_within_quota(pods, oracle.placed):
            self.faults.append(f"at {now}, {gang} takes room that a guarantee needs")
        notes = annotations_of(self._objects["PodGroup"].get(gang, first))
        if oracle.is_under_guarantee(plan.queue) or names.RUNNING_ESTIMATE not in notes:
            return
        ends = now + parse_duration(notes[names.RUNNING_ESTIMATE])
        nodes = {each.node for each in plan.placements}
        for hold in (read_hold(self._objects["Hold"][key]) for key in plan.passes):
            self.tally["backfills"] += not nodes.isdisjoint(hold.room)
            if ends > hold.not_before:
                self.faults.append(f"at {now}, {gang} would delay {hold.holder}")

    def _judge_victims(self, plan, now):
        oracle, keys = Oracle(self._objects), {each.pod for each in plan.evictions}
        victims = [pod for pod in oracle.placed if pod.key in keys]
        claimant = [pod for pod in oracle.waiting if pod.key in plan.hold.seats]
        holds = [hold for key, hold in oracle.holds.items() if key != plan.holder]
        nodes = self.usable_nodes(claimant[0].scheduler) | plan.hold.room.keys()
        queue, left = claimant[0].queue, without(oracle.placed, victims)
        spares, wholes = oracle.units_of(victims)
        reclaimed = [pod for pod in victims if pod.queue != queue]
        self.evicted_at += [now] * len(victims)
        self.tally.update(spares=len(spares), wholes=len(wholes), reclaimed=len(reclaimed))
        self.tally.update(preempted=len(victims) - len(reclaimed))

        def would_do(staying):
            return oracle.could_start(claimant, staying, holds, nodes) and not (
                self._might_pass_its_share(oracle, claimant, victims, staying)
            )

        def blame(fault, pods):
            self.faults.append(f"at {now}, for {plan.holder}: {fault} {[p.key for p in pods]}")

        if not oracle.has_seats(claimant, left, nodes=plan.hold.room):
            blame("it will not fit even without", victims)
        preempted = {each.pod for each in plan.evictions if each.cause.startswith("preempted")}
        if peers := [
            p for p in victims if p.key in preempted and p.priority >= claimant[0].priority
        ]:
            blame("it is of no higher priority than", peers)
        for unit in (*spares, *wholes):
            if would_do(left + unit):
                blame("there was no need to evict", unit)
        if wholes and (pool := self._surely_evictable(oracle, claimant[0], victims)):
            for way in oracle.ways_to_spare(pool):
                if would_do(without(oracle.placed, way)):
                    blame("no whole gang had to go, but only", way)
                    break

    def usable_nodes(self, scheduler):
        if not self._has_hard_shards:
            return set(self._objects["Node"])
        return set(self._objects["NodeShard"][scheduler].get("status", {}).get("nodesInUse", ()))

    def _might_pass_its_share(self, oracle, claimant, victims, staying):
        """A queue may have to give up work of its own, to stay within a share or to reclaim."""
        line, gone = oracle.line_of(claimant[0].queue), without(oracle.placed, staying)
        kin = line[-1] if self._sharing == "tree" else line[0]
        if any(pod.queue != line[0] for pod in gone):
            spared = without(victims, gone)
            is_mixed = len({pod.queue for pod in victims}) > 1
            return is_mixed and any(kin in oracle.line_of(pod.queue) for pod in spared)
        growth = asked_by(claimant) - asked_by(gone)
        return self._sharing == "proportion" and bool(growth.keys() - {"pods"})

    def _surely_evictable(self, oracle, claimant, victims):
        """Of the one queue that the victims are in, if they are, those that it had a right to."""
        (queue, *others) = {pod.queue for pod in victims}
        pool = [pod for pod in oracle.placed if pod.queue == queue and pod.is_preemptable]
        if others:
            return []
        if queue == claimant.queue:
            return [pod for pod in pool if pod.priority < claimant.priority]
        terms = [oracle.queues[each] for each in oracle.line_of(queue)]
        deserves_nothing = not any(each.deserved or each.guarantee for each in terms)
        return pool if deserves_nothing and self._sharing != "proportion" else []
