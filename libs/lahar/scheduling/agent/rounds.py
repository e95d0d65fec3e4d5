"""One round's placements: of requests, or else of stored pods."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from lahar.api.plans import NewPods, Placement, Plan
from lahar.scheduling.agent.chooser import Chooser
from lahar.scheduling.agent.tickets import Request, Template, Ticket, Waiter
from lahar.scheduling.agent.waiters import Waiters
from lahar.scheduling.card_plans import cards_for
from lahar.scheduling.cycle import grant_of
from lahar.scheduling.records import NO_ROW, Gang, Pod, Standing
from lahar.scheduling.state import ClusterState
from lahar.scheduling.waits import Wait


@dataclass(slots=True)
class Round:
    """It has plans or new pods, never both: one script must judge all that were chosen together."""

    plans: list[Plan] = field(default_factory=list)
    new_pods: list[NewPods] = field(default_factory=list)
    proposed: list[tuple[Ticket, Placement]] = field(default_factory=list)  # In the same order.
    turned_away: list[Request] = field(default_factory=list)


def place_waiters(
    due: Iterable[Waiter], waiters: Waiters, chooser: Chooser, state: ClusterState, now: float
) -> list[tuple[Waiter, Placement]]:
    placed = []
    for waiter in due:
        pod = waiter.pod
        assert pod
        assert pod.gang.queue
        is_plain = chooser.is_plain(pod)
        line: Hashable = (pod.gang.queue, pod.shape) if is_plain else pod.gang
        wait = waiters.known_wait(line)
        rows, fallbacks = chooser.choose_run(pod, pod.gang.queue, 1 if is_plain and not wait else 0)
        if rows:
            state.move_pod(pod, Standing.PLACED, rows[0])
        elif wait := wait or chooser.try_alone(pod.gang, keep=True):
            waiters.refuse(waiter, line, wait)
        if not wait:
            waiter.wait, waiter.is_in_flight = None, True
            node = state.nodes.names[pod.row]
            placement = Placement(pod.key, pod.uid, node, fallbacks, grant_of(pod, node, now))
            placed.append((waiter, placement))
        if next_in_line := waiters.next_after(waiter):
            waiters.sort(next_in_line, now)
    return placed


def place_requests(
    due: Iterable[Request], chooser: Chooser, state: ClusterState, now: float
) -> Round:
    result = Round()
    alike: dict[tuple[bool, Template], list[Request]] = {}
    keys = set()
    for request in due:
        if request.key in state.pods or request.key in keys or now >= request.place_by:
            result.turned_away.append(request)
        else:
            keys.add(request.key)
            alike.setdefault((not request.conflicts, request.template), []).append(request)
    for (_, template), requests in alike.items():
        placements, wait = _place_alike(requests, chooser, state, now)
        if placements:
            place_by = [request.place_by for request in requests[: len(placements)]]
            like = NewPods(template.queue, template.text, placements, place_by)
            like.cards = cards_for(placements, state.nodes) if template.pod.shape.ask else None
            result.new_pods.append(like)
            result.proposed += zip(requests, placements, strict=False)
        for request in requests[len(placements) :]:
            request.wait = wait
            result.turned_away.append(request)
    return result


def _place_alike(
    requests: Sequence[Request], chooser: Chooser, state: ClusterState, now: float
) -> tuple[list[Placement], Wait | None]:
    """The placements of the first ones, and why the rest would have to wait."""
    template, names = requests[0].template, state.nodes.names
    like, queue = template.pod, state.queue_named(template.queue)
    placements: list[Placement] = []
    is_plain = chooser.is_plain(like)
    while left := requests[len(placements) :]:
        rows, fallbacks = chooser.choose_run(like, queue, len(left) if is_plain else 0)
        if rows:
            gang = state.residents_of(queue)
            for request, row in zip(left, rows, strict=False):
                state.add_pod(_pod_for(request, gang, Standing.PLACED, row))
                placements.append(Placement(request.key, request.uid, names[row], fallbacks))
            continue
        gang = Gang(left[0].key, True, None, "", 0, enqueued=True)
        state.join_queue(gang, queue)
        state.add_pod(pod := _pod_for(left[0], gang, Standing.WAITING, NO_ROW))
        if wait := chooser.try_alone(gang, keep=True):
            state.remove_pod(pod)
            state.forget(gang)
            return placements, wait
        node = state.nodes.names[pod.row]
        placements.append(Placement(pod.key, pod.uid, node, (), grant_of(pod, node, now)))
    return placements, None


def _pod_for(request: Request, gang: Gang, standing: Standing, row: int) -> Pod:
    like = request.template.pod
    request.pod = Pod(
        request.key,
        request.uid,
        like.generation,
        like.namespace,
        like.labels,
        like.notes,
        gang,
        like.role,
        like.shape,
        like.priority,
        like.priority_class,
        None,
        (),
        standing,
        row,
    )
    return request.pod
