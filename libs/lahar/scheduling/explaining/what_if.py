"""Trying a gang with some knobs turned."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from lahar.scheduling.explaining.inquiry import Engine, Inquiry
from lahar.scheduling.explaining.knobs import Guarantee, Knob, Minimum, PodSize
from lahar.scheduling.explaining.sketch import GangSketch, NodeSketch
from lahar.scheduling.held_room import Held
from lahar.scheduling.preconditions import check_entry
from lahar.scheduling.quota import Quota, Shares
from lahar.scheduling.records import Need
from lahar.scheduling.selection import request_of
from lahar.scheduling.slots import Slots
from lahar.scheduling.state import Openings

Setting = Mapping[Knob, int]

# Effort is counted and not timed, so that a simulation is the same on every run. A unit is about
# a microsecond.
_EFFORT = 100_000
_A_LOOK, _A_POD, _A_NEW_NODE, _A_QUEUE, _A_HOLD = 60, 20, 15, 10, 40


class TooCostlyError(Exception):
    """The scheduler has other work to do."""


def review_shares(engine: Engine) -> None:
    """As a cycle does before it decides. The shares follow from the state alone."""
    engine.state.tree.review()
    for observer in engine.policy.observers if engine.state.openings.amounts_moved else ():
        observer.open_cycle(engine.state)


class WhatIf:
    """Use it as a context manager. On the way out, all is as it was, and nobody has been woken."""

    def __init__(self, inquiry: Inquiry) -> None:
        self.gang = GangSketch(inquiry)
        self.nodes = NodeSketch(inquiry.engine.state.nodes)
        self._inquiry = inquiry
        self._engine = inquiry.engine
        self._quota = Quota(inquiry.engine.policy)
        self._turned: Setting = {}
        self._shares_are_for: Setting | None = None
        self._results: dict[frozenset[tuple[Knob, int]], bool] = {}
        self._effort = 0
        self._openings = inquiry.engine.state.openings
        self._altered = dict.fromkeys((inquiry.queue, *inquiry.queue.ancestors))

    def __enter__(self) -> Self:
        self._engine.state.openings = Openings()
        return self

    def __exit__(self, *_: object) -> None:
        self._turn({})
        self.gang.erase()
        self.nodes.erase()
        self._review_shares()
        self._engine.state.openings = self._openings

    def might_start(self, setting: Setting) -> bool:
        """By counting alone, which is cheap, and errs toward yes."""
        self._take_up(setting, is_exact=False)
        engine, gang, queue = self._engine, self._inquiry.gang, self._inquiry.queue
        state, selection = engine.state, engine.trials.selection_for(gang)
        if not selection or check_entry(gang, state):
            return False
        asked = request_of(selection)
        with state.holds.lifted(self._passes()):
            # Where there is a choice of pods, others than these might be within the quota.
            has_choice = len(gang.batches) > 1 and gang.unplaced > sum(map(len, selection.values()))
            if has_choice:
                return True
            shares = Shares.KEPT if gang.broken_since is None else Shares.IGNORED
            if (excess := self._quota.excess(queue, asked, shares)) and not excess.may_be_waived:
                return False
            for batch, pods in selection.items():
                eligible = engine.eligible_for(batch.shape)
                if Slots.for_pods(pods, eligible, state.nodes, state.neighbours).missing > 0:
                    return False
            return all(state.nodes.free(name).sum() >= amount for name, amount in asked.items())

    def starts(self, setting: Setting) -> bool:
        """By the checks and the trial that the scheduler itself would run."""
        key = frozenset(each for each in setting.items() if each[1])
        if key not in self._results:
            self._take_up(setting, is_exact=True)
            self._results[key] = self._run_trial()
        return self._results[key]

    def _run_trial(self) -> bool:
        state, policy, _, trials = self._engine
        gang = self._inquiry.gang
        if check_entry(gang, state) or (not gang.enqueued and policy.keep_back(gang)):
            return False
        need = max(policy.need_of(gang), Need(1))
        result = trials.run(gang, need, Shares.WAIVED_IF_IDLE, self._passes(), keep=False)
        has_started, cost = isinstance(result, list), _A_POD
        if not trials.is_plain(self._inquiry.selection):
            cost = 5 * _A_POD + state.nodes.size // 25
        elif not has_started and len(gang.batches) == 1:
            cost = 0
        self._effort += 4 * _A_LOOK + cost * need.pods
        return has_started

    def _passes(self) -> list[Held]:
        state, gang = self._engine.state, self._inquiry.gang
        if not (self.gang.caps and (own := state.holds.of(gang))):
            return state.holds.open_to(gang, state.now)
        # It would be submitted again, and so come after every other holder.
        return list(dict.fromkeys([own, *state.holds.open_to(replace(gang, key=""), state.now)]))

    def _take_up(self, setting: Setting, *, is_exact: bool) -> None:
        if self._effort > _EFFORT:
            raise TooCostlyError
        state, gang = self._engine.state, self._inquiry.gang
        self._turn(setting)
        self.gang.draw()
        self._effort += _A_NEW_NODE * self.nodes.draw() + _A_HOLD * len(self._inquiry.passes)
        self._effort += (_A_LOOK + state.nodes.size // 40) * len(gang.batches) + gang.unplaced // 8
        # The gang's own size moves the shares too little to matter to a guess.
        outer = {k: n for k, n in self._turned.items() if not isinstance(k, Minimum | PodSize)}
        if is_exact or outer != self._shares_are_for:
            self._shares_are_for = outer
            self._review_shares()

    def _review_shares(self) -> None:
        state = self._engine.state
        self._effort += _A_LOOK + len(state.queues) * (_A_QUEUE if state.tree.is_stale else 1)
        state.openings = Openings(amounts_moved=True, queues=dict(self._altered))
        review_shares(self._engine)

    def _turn(self, setting: Setting) -> None:
        before, self._turned = self._turned, {knob: n for knob, n in setting.items() if n}
        for knob in {**before, **self._turned}:
            if (steps := self._turned.get(knob, 0)) != before.get(knob, 0):
                knob.turn(steps)
            if isinstance(knob, Guarantee):
                self._altered[knob.queue] = None
