"""One worker of the agent scheduler, as a state machine."""

import itertools
from collections import deque
from collections.abc import Sequence

import orjson

from lahar.api.changes import Change, Write, address_of
from lahar.api.kinds import NODE_SHARD, POD, RESERVATION
from lahar.api.objects import Json
from lahar.api.plans import Conflict, Placement, Plan, Verdict
from lahar.api.pods import group_key_of, node_of, queue_of
from lahar.api.replicas import Replicas
from lahar.api.work_queue import earliest
from lahar.scheduling.agent.chooser import Chooser
from lahar.scheduling.agent.gangs import Gangs
from lahar.scheduling.agent.rounds import Round, place_requests, place_waiters
from lahar.scheduling.agent.tickets import Request, Template, Ticket, TicketQueue, Waiter, rank_of
from lahar.scheduling.agent.waiters import Waiters
from lahar.scheduling.card_plans import with_cards
from lahar.scheduling.config import SchedulerConfig
from lahar.scheduling.intake import Intake
from lahar.scheduling.placer import Placer
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import NO_ROW, Gang, Pod, Standing
from lahar.scheduling.shards import NO_SHARDING, Shard, Sharding
from lahar.scheduling.state import ClusterState
from lahar.scheduling.volumes.readiness import review_claims, wait_for_volumes
from lahar.scheduling.waits import IN_TURN, Reason, Wait, commit_refused

_PODS_PER_ROUND, _LEAST_TO_OVERLAP = 256, 64
# A view that is behind by so many of its own pods, or that misled so many of one round, would only
# bring more conflicts. No round runs until it has caught up.
_MOST_UNSEEN, _MANY_MISSES = 1024, 8
_TOPOLOGY = "topology.kubernetes.io/"
# So many conflicts in a row are tried again at once. Then a pod backs off, and a request is stored.
_URGENT_RETRIES = 4
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class AgentScheduler:
    """A round is `schedule` and then `settle`. Changes may be observed at any time, also between.

    A placement counts from when it is proposed. Changes to its pod that come before `caught_up`
    has passed its verdict may be older than the commit, so they are held back until then.
    """

    def __init__(
        self,
        config: SchedulerConfig,
        plan_prefix: str = "plan",
        *,
        on_kubernetes: bool = False,
        sharding: Sharding = NO_SHARDING,
    ) -> None:
        self.state = state = ClusterState()
        self._shard = Shard(state, sharding)
        policy = Policy(config, state, self._shard)
        placer = Placer(state, policy)
        self._lane = placer.lane
        self._chooser = Chooser(state, policy, placer, config.candidates)
        self._intake = Intake(state, policy, on_kubernetes, for_agents=True)
        self._handlers = self._intake.handlers | {NODE_SHARD: self._shard.observe}
        self._on_kubernetes = on_kubernetes
        self._arrivals = itertools.count()
        self._plan_ids = (f"{plan_prefix}-{number}" for number in itertools.count())
        self._requests: TicketQueue[Request] = TicketQueue()
        self._waiters = Waiters(state, policy, placer.rankings, self._arrivals)
        self._gangs = Gangs(state)
        self._clocks = policy.clocks
        self._next_tick: float | None = None
        self._held_back: dict[str, tuple[Ticket, list[Change]]] = {}
        # By the revision of their verdicts, and with whether they were committed.
        self._unseen: deque[tuple[int, Ticket, bool]] = deque()
        self._in_doubt: list[Round] = []
        self._has_dependent_requests = False
        self._revision = self._stale_until = -1
        self._is_shard_news = False
        self.kinds = frozenset(self._handlers)

    def template_of(self, admitted: Json) -> Template | None:
        """None if such a pod must be stored before it is placed."""
        if group_key_of(admitted) or node_of(admitted):
            return None
        stamped = admitted | {"metadata": admitted["metadata"] | {"uid": "", "generation": 1}}
        pod = self._intake.read_pod("", stamped, Gang("", True, None, "", 0))
        # There only a Binding waits for its node's lock.
        if pod.bar or pod.mounts or (pod.shape.ask and self._on_kubernetes):
            return None
        rank = rank_of(admitted, self._intake.priority_in(admitted["spec"]))
        return Template(orjson.dumps(admitted), pod, queue_of(admitted), rank)

    def conforms(self, created: Json, template: Template) -> bool:
        """Whether a pod is, in all that chose its node, what its template promised."""
        pod, like = self._intake.read_pod("", created, template.pod.gang), template.pod
        # Kubernetes copies these from the node to a pod that is created on one.
        labels = {
            k: v for k, v in pod.labels.items() if k in like.labels or not k.startswith(_TOPOLOGY)
        }
        is_alike = pod.shape is like.shape and labels == like.labels and pod.notes == like.notes
        return is_alike and not pod.bar

    def submit(self, request: Request) -> None:
        request.arrival, request.wait = next(self._arrivals), None
        self._add(request)

    def withdraw(self, request: Request) -> bool:
        """Returns False if it has been proposed, and so has its answer or is yet to get one."""
        request.place_by = 0
        return self._requests.discard(request)

    def share_with(self, replicas: Replicas) -> None:
        self.state.replicas, self._shard.is_unreported = replicas, True
        for waiter in self._waiters.by_key.values():
            self._waiters.sort_soon(waiter)

    def observe(self, change: Change) -> None:
        if change.kind in (POD, RESERVATION) and (held := self._held_back.get(change.key)):
            held[1].append(change)
            return
        self._handlers[change.kind](change)
        self._is_shard_news |= change.kind == NODE_SHARD
        if change.kind == POD:
            self._waiters.follow(change)

    def recognises(self, key: str, uid: str) -> bool:
        """Whether a pod that the log shows as just created is a request's, and so is no news.

        It is news if it comes after changes to an earlier pod of that name, which are held back.
        """
        held = self._held_back.get(key)
        if not held or not isinstance(request := held[0], Request) or request.uid != uid or held[1]:
            return False
        request.is_seen = True
        return True

    def is_settled(self, pod: Pod) -> bool:
        """Whether it is known to be bound, so that its running is no news."""
        if held := self._held_back.get(pod.key):
            return isinstance(held[0], Request) and held[0].is_seen and not held[1]
        return pod.standing is Standing.PLACED and not pod.is_binding

    def caught_up(self, revision: int) -> None:
        """Say that every change up to that revision has been observed."""
        self._revision = revision
        while self._unseen and self._unseen[0][0] <= revision:
            _, ticket, is_committed = self._unseen.popleft()
            ticket.is_in_flight = False
            if is_committed:
                # After a new listing, a pod that came and went meanwhile is never heard of.
                self._end_doubt(ticket, undo=isinstance(ticket, Request) and not ticket.is_seen)
            if isinstance(ticket, Waiter):
                self._waiters.sort_soon(ticket)
            elif isinstance(ticket, Request) and not is_committed:
                self._add(ticket)

    def next_due(self) -> float | None:
        """When there is next work even if nothing changes; a time past if there is some now."""
        if self._revision < self._stale_until or len(self._unseen) > _MOST_UNSEEN:
            return None
        if self._in_doubt:
            return 0.0 if self._may_overlap() else None
        state = self.state
        is_stirred = state.unsorted_gangs or state.volumes.unreviewed or self._is_shard_news
        if self._requests or is_stirred or state.tree.is_stale:
            return 0.0
        return earliest(self._waiters.next_due(), self._gangs.next_due(), self._next_tick)

    def schedule(self, now: float) -> Round:
        self._open_round(now)
        requests, waiters = self._requests, self._waiters
        self._lane.update(now, len(requests) + len(waiters.ready))
        first_request, first_waiter = requests.first(), waiters.ready.first()
        if self._in_doubt or (
            first_request and not (first_waiter and first_waiter < first_request)
        ):
            due = itertools.islice(requests.take(first_waiter), _PODS_PER_ROUND)
            result = place_requests(due, self._chooser, self.state, now)
        else:
            result = Round()
            ready = itertools.islice(waiters.ready.take(first_request), _PODS_PER_ROUND)
            for waiter, placement in place_waiters(ready, waiters, self._chooser, self.state, now):
                result.proposed.append((waiter, placement))
                result.plans.append(self._plan_for(waiter, placement))
            with_cards(result.plans, self.state.nodes)
        for ticket, _ in result.proposed:
            self._held_back[ticket.key] = (ticket, [])
        if result.proposed:
            self._in_doubt.append(result)
        self._has_dependent_requests &= bool(requests)
        return result

    def settle(
        self, proposal: Round, verdicts: Sequence[Verdict], revision: int, now: float
    ) -> list[Request]:
        """Take the binder's answer to a round. Returns the requests that now have theirs."""
        answered, misses = [], 0
        self._in_doubt = [each for each in self._in_doubt if each is not proposal]
        for (ticket, placement), verdict in zip(proposal.proposed, verdicts, strict=True):
            misses += verdict.node != placement.node
            if not verdict.conflict:
                self._confirm(ticket, placement, verdict.node)
                self._unseen.append((revision, ticket, True))
            elif self._refuse(ticket, verdict, now):
                self._unseen.append((revision, ticket, False))
                continue
            if isinstance(ticket, Request):
                ticket.node = verdict.node
                answered.append(ticket)
        if misses >= _MANY_MISSES:
            self._stale_until = max(self._stale_until, revision)
        self.caught_up(self._revision)
        return answered

    @property
    def has_reports(self) -> bool:
        return self._shard.is_unreported or bool(self._waiters.unreported)

    def report(self, now: float) -> list[Write]:
        """A bounded batch of statuses, events and deletions. Empty only if there is no more."""
        return self._shard.report(now) + self._waiters.report(now)

    def report_again(self, refused: Write) -> None:
        kind, key = address_of(refused)
        self._shard.is_unreported |= kind == NODE_SHARD
        if kind == POD and (waiter := self._waiters.by_key.get(key)):
            self._waiters.unreported[waiter] = None

    def is_waiting(self, key: str) -> bool:
        """Whether it is a stored pod of this scheduler's that is not bound."""
        return key in self._waiters.by_key

    def explain(self, key: str, now: float) -> Wait | None:
        """Why a pod of `state` waits, with the amounts as they are now; None if it does not."""
        review_claims(self.state)
        pod, waiter = self.state.pods[key], self._waiters.by_key.get(key)
        if pod.is_binding:
            binding = Wait(Reason.BINDING, "the API server has yet to bind it", "wait a moment")
            return wait_for_volumes(pod.gang, self.state) or binding
        if pod.standing is not Standing.WAITING:
            return pod.bar if pod.standing is Standing.BARRED else None
        pause = waiter.pause if waiter and now < waiter.paused_until else None
        return pause or self._chooser.try_alone(pod.gang, keep=False) or IN_TURN

    def _add(self, request: Request) -> None:
        shape = request.template.pod.shape
        self._has_dependent_requests |= bool(shape.terms or shape.spreads)
        self._requests.add(request)

    def _may_overlap(self) -> bool:
        """Whether a round is worth running, and could count on no pod that is in doubt."""
        is_worth = len(self._requests) >= _LEAST_TO_OVERLAP and not self._waiters.ready
        has_plans = any(each.plans for each in self._in_doubt)
        return is_worth and not has_plans and not self._has_dependent_requests

    def _open_round(self, now: float) -> None:
        self._is_shard_news = False
        self.state.review_queues(now)
        self._next_tick = earliest(*[clock.tick(self.state, now) for clock in self._clocks])
        self.state.notices.clear()  # The batch scheduler writes those.
        self.state.moved_holds.clear()
        review_claims(self.state)
        for gang in self._gangs.tidy(now):
            if waiter := self._waiters.of(gang):
                self._waiters.sort_soon(waiter)
        self._waiters.open_round(now)

    def _plan_for(self, waiter: Waiter, placement: Placement) -> Plan:
        assert waiter.pod
        assert waiter.pod.gang.queue
        return Plan(next(self._plan_ids), waiter.pod.gang.queue.name, placements=[placement])

    def _confirm(self, ticket: Ticket, placement: Placement, node: str) -> None:
        assert ticket.pod
        ticket.conflicts = 0
        if isinstance(ticket, Request) and ticket.pod.is_binding:
            ticket.pod.is_binding, ticket.pod.gang.binding = False, 0
        if node != placement.node:
            self.state.rivals_placed = True
            self.state.move_pod(ticket.pod, Standing.PLACED, self.state.nodes.row_for(node))

    def _refuse(self, ticket: Ticket, verdict: Verdict, now: float) -> bool:
        """Returns whether it is to be tried again."""
        self._end_doubt(ticket, undo=True)
        ticket.conflicts += verdict.conflict is not Conflict.FENCED
        self.state.rivals_placed |= verdict.conflict in (Conflict.NODE_FULL, Conflict.CARD_FULL)
        too_many = ticket.conflicts - _URGENT_RETRIES
        if not isinstance(ticket, Waiter):
            return too_many <= 0 and verdict.conflict not in (
                Conflict.POD_EXISTS,
                Conflict.TOO_LATE,
            )
        if too_many > 0:
            ticket.pause = commit_refused(verdict)
            ticket.paused_until = now + min(_FIRST_PAUSE * 2 ** min(too_many, 10), _LONGEST_PAUSE)
        return True

    def _end_doubt(self, ticket: Ticket, *, undo: bool) -> None:
        state, pod = self.state, ticket.pod
        assert pod
        if undo and isinstance(ticket, Request):
            state.remove_pod(pod)
            state.unsorted_gangs[pod.gang] = None
        elif undo:
            state.move_pod(pod, Standing.WAITING, NO_ROW)
        for change in self._held_back.pop(ticket.key)[1]:
            self.observe(change)
