"""extender: Volcano's hooks, on the engine's extension points."""

from collections.abc import Callable, Iterable, Sequence

from lahar.api.changes import Change
from lahar.api.kinds import POD
from lahar.api.objects import Json
from lahar.extender.allocations import Allocations
from lahar.extender.answers import A, Failure, Overuse, Readiness, Victims, Vote
from lahar.extender.client import Client
from lahar.extender.node_choice import NodeChoice
from lahar.extender.objects import Objects
from lahar.extender.retries import Retries
from lahar.extender.session import Session
from lahar.extender.settings import Hook, read_settings
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import Floats, Mask
from lahar.scheduling.config import PREEMPT, RECLAIM
from lahar.scheduling.extension_points import Candidate, Rejection
from lahar.scheduling.records import Gang, Pod, Standing
from lahar.scheduling.state import ClusterState
from lahar.scheduling.waits import Reason, Wait

_VICTIM_HOOKS = {PREEMPT: Hook.PREEMPTABLE, RECLAIM: Hook.RECLAIMABLE}


class Extender:
    for_batch_only = True
    makes_requests = True
    kinds = Objects.kinds

    def __init__(self, arguments: Arguments) -> None:
        self._settings = settings = read_settings(arguments)
        self._hooks = settings.urls.keys()
        self._chooses_nodes = not self._hooks.isdisjoint({Hook.PREDICATE, Hook.PRIORITIZE})
        self._client = client = Client(settings)
        self._objects = objects = Objects()
        self._session = Session(settings, client, objects)
        self._choice = NodeChoice(settings, client, objects, self._session)
        self._allocations = Allocations(settings, client, objects)
        self._retries = Retries()

    def observe(self, change: Change, state: ClusterState) -> None:
        self._objects.observe(change)
        if change.kind == POD:
            pod = state.pods.get(change.key)
            is_ours = pod and not pod.bar and self._manages(pod)
            self._allocations.observe(change, pod if is_ours else None, state)

    def tick(self, state: ClusterState, now: float) -> float | None:
        self._session.close()
        self._choice.forget()
        self._client.note_time(now)
        return self._retries.tick(state, now)

    def entry_key(self, gang: Gang) -> Gang | None:
        return gang if Hook.JOB_ENQUEUEABLE in self._hooks else None

    def keep_back(self, gang: Gang, state: ClusterState) -> Wait | None:
        vote = self._ask(
            Hook.JOB_ENQUEUEABLE, Vote, lambda: {"job": self._objects.job(gang, state)}, state
        )
        if isinstance(vote, Failure):
            return self._wait_out(vote, gang, state)
        if vote and vote.status < 0:
            return self._refuse(gang, "the extender votes against enqueueing it", state)
        return None

    def refuse_start(self, gang: Gang, pods: Sequence[Pod], state: ClusterState) -> Wait | None:
        # Its failure is the cause. Were it told as a lack of nodes, autoscalers would add some.
        if any(map(self._manages, pods)):
            failure = self._session.open(state)
            if failure and self._chooses_nodes and not self._settings.is_ignorable:
                return self._wait_out(failure, gang, state)
        return self._refuse_queue(gang, state) or self._refuse_job(gang, pods, state)

    def concerns(self, pod: Pod) -> bool:
        return self._chooses_nodes and self._manages(pod)

    def reject_near(self, candidate: Candidate, state: ClusterState) -> Iterable[Rejection]:
        pod = candidate.pod
        if not self.concerns(pod) or not (nodes := _with_room(candidate, state)).any():
            return ()
        was_down = self._client.outage
        if rejections := self._choice.rejections(pod, nodes, state):
            self._retries.note_refusal(pod.gang, state)
            if self._client.outage and not was_down:
                state.unsorted_gangs[pod.gang] = None  # For `refuse_start` to give the cause.
        return rejections

    def score_near(self, pod: Pod, feasible: Mask, state: ClusterState) -> Floats | float:
        if Hook.PRIORITIZE not in self._hooks or not self._manages(pod):
            return 0.0
        scores = self._choice.scores(pod, feasible, state)
        return 0.0 if isinstance(scores, Failure) else scores

    def refuse_victims(
        self, action: str, claimant: Gang, victims: Sequence[Pod], state: ClusterState
    ) -> Iterable[Pod]:
        evictor = next(filter(self._manages, claimant.having(Standing.WAITING)), None)
        if action not in _VICTIM_HOOKS or not evictor or not victims:
            return ()

        def request() -> Json:
            evictees = [self._objects.task(victim, state) for victim in victims]
            return {"evictor": self._objects.task(evictor, state), "evictees": evictees}

        answer = self._ask(_VICTIM_HOOKS[action], Victims, request, state)
        if answer is None or (isinstance(answer, Victims) and not answer.status):
            return ()
        allowed = () if isinstance(answer, Failure) else {each.uid for each in answer.victims}
        if refused := [victim for victim in victims if victim.uid not in allowed]:
            self._retries.note_refusal(claimant, state)
        return refused

    def _refuse_queue(self, gang: Gang, state: ClusterState) -> Wait | None:
        # A broken gang only takes back what it had, as under the queues' own shares.
        if not (queue := gang.queue) or gang.broken_since is not None:
            return None
        answer = self._ask(
            Hook.QUEUE_OVERUSED, Overuse, lambda: {"queue": self._objects.queue(queue)}, state
        )
        if isinstance(answer, Failure):
            return self._wait_out(answer, gang, state)
        if answer and answer.overused:
            return self._refuse(gang, f"the extender finds the queue {queue.name} overused", state)
        return None

    def _refuse_job(self, gang: Gang, pods: Sequence[Pod], state: ClusterState) -> Wait | None:
        answer = self._ask(
            Hook.JOB_READY, Readiness, lambda: {"job": self._objects.job(gang, state, pods)}, state
        )
        if isinstance(answer, Failure):
            return self._wait_out(answer, gang, state)
        if answer and not answer.status:
            return self._refuse(gang, "the extender finds it not ready to start", state)
        return None

    def _ask(
        self, hook: Hook, model: type[A], request: Callable[[], Json], state: ClusterState
    ) -> A | Failure | None:
        """None if the extender has no say: it lacks the hook, or has failed and may be ignored."""
        if hook not in self._hooks:
            return None
        answer = self._session.open(state) or self._client.ask(hook, model, request())
        return None if isinstance(answer, Failure) and self._settings.is_ignorable else answer

    def _manages(self, pod: Pod) -> bool:
        managed = self._settings.managed_resources
        return not managed or not managed.isdisjoint(pod.shape.request)

    def _wait_out(self, failure: Failure, gang: Gang, state: ClusterState) -> Wait:
        remedy = "the extender works again, or the scheduler's config makes it ignorable"
        return self._refuse(gang, str(failure), state, remedy)

    def _refuse(
        self, gang: Gang, message: str, state: ClusterState, remedy: str = "the extender agrees"
    ) -> Wait:
        self._retries.note_refusal(gang, state)
        return Wait(Reason.EXTENDER, message, remedy, stalled=True)


def _with_room(candidate: Candidate, state: ClusterState) -> Mask:
    shape = candidate.pod.shape
    nodes: Mask = candidate.eligible & (state.nodes.slots(shape.request) >= 1)
    if shape.ports:
        nodes &= ~state.neighbours.port_clashes(shape.ports, state.nodes.size)
    return nodes
