"""overcommit: bounds how many pods are created only to wait."""

from collections.abc import Mapping

from lahar.api.resources import format_amount, total_of
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.records import Gang, Queue
from lahar.scheduling.state import ClusterState
from lahar.scheduling.waits import ForAmounts, Gauge, Reason, Wait


class Overcommit:
    """Keeps a gang back only if it cannot start, and its queue has plenty that would go first."""

    def __init__(self, arguments: Arguments) -> None:
        self._factor = arguments.number("overcommit-factor", 1.2, least=1)

    def keep_back(self, gang: Gang, state: ClusterState) -> Wait | None:
        assert gang.group
        assert gang.queue
        wanted = {} if gang.is_urged else gang.group.min_resources
        # A gang that is larger than the cluster needs pods, so that an autoscaler sees it.
        if any(amount > state.nodes.total.get(name, 0) for name, amount in wanted.items()):
            return None
        idle = self._idle(state)
        lacking = _first_lacking(wanted, idle)
        if not lacking or not _first_lacking(wanted, self._spare(state, gang.queue, gang.priority)):
            return None
        asked, left = (format_amount(lacking, max(int(n[lacking]), 0)) for n in (wanted, idle))
        return Wait(
            Reason.KEPT_BACK,
            f"it needs {lacking} {asked} where {left} is unclaimed, and the jobs ahead of it in "
            f"the queue {gang.queue.name} already ask for all that overcommit allows",
            "its pods are created once it could start, or the jobs ahead of it have started",
            (
                ForAmounts(Gauge(self._idle, (state,)), wanted),
                ForAmounts(Gauge(self._spare, (state, gang.queue, gang.priority)), wanted),
            ),
        )

    def _idle(self, state: ClusterState) -> dict[str, float]:
        nodes = state.nodes
        return {
            name: total - nodes.total_used.get(name, 0) - state.arriving.get(name, 0)
            for name, total in nodes.total.items()
        }

    def _spare(self, state: ClusterState, queue: Queue, priority: int) -> dict[str, float]:
        """The bound, less what waits ahead. A resource that nothing ahead asks for is unlimited."""
        nodes = state.nodes
        ahead = total_of(each for level, each in queue.backlog.items() if level >= priority)
        return {
            name: nodes.total.get(name, 0) * self._factor - nodes.total_used.get(name, 0) - amount
            for name, amount in ahead.items()
        }


def _first_lacking(wanted: Mapping[str, int], available: Mapping[str, float]) -> str | None:
    return next((name for name, size in wanted.items() if size > available.get(name, size)), None)
