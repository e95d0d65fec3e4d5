"""Judging a run by what the cluster shows, and not by what its callers were told."""

from collections.abc import Iterable

from lahar.api.changes import Change
from lahar.api.kinds import POD
from lahar.api.names import AGENT_SCHEDULER
from lahar.api.objects import Json, key_of
from lahar.api.pods import group_key_of, node_of, phase_of
from lahar.promises import PromiseChecker


class Audit:
    """Give it every change. Pods end all the time, so a last snapshot would show little."""

    def __init__(self, prefix: str, *, binds_gangs_at_once: bool) -> None:
        self.live: set[str] = set()  # The agent pods of this run that still exist.
        self._prefix = prefix
        self._checker = PromiseChecker(live=True, one_by_one=not binds_gangs_at_once)
        self._step: list[Change] = []
        self._nodes: dict[str, str] = {}

    def observe(self, obj: Json, *, is_deleted: bool = False) -> None:
        name, is_pod = obj["metadata"]["name"], obj["kind"] == POD
        change = Change(obj["kind"], key_of(obj), obj, is_deleted)
        if not is_pod:
            self._checker.observe([change])
            return
        # A watch shows the bindings of one commit in a row, and they must be judged together.
        if group_key_of(obj) and node_of(obj) and phase_of(obj) == "Pending" and not is_deleted:
            self._step.append(change)
            return
        self._end_step()
        is_ours = name.startswith(self._prefix) and obj["spec"]["schedulerName"] == AGENT_SCHEDULER
        self._checker.observe([change], judge_all=is_ours)
        if is_ours:
            self._nodes[name] = node_of(obj)
            (self.live.discard if is_deleted else self.live.add)(name)

    def has_seen(self, pod: str) -> bool:
        return bool(self._nodes.get(pod))

    def problems(self, answers: dict[str, str]) -> list[str]:
        self._end_step()
        lost = [
            f"the pod {pod} was said to be on {node}, and was not"
            if node
            else f"the request for the pod {pod} got no node"
            for pod, node in answers.items()
            if not node or self._nodes.get(pod) != node
        ]
        return [*self._checker.violations, *lost]

    def _end_step(self) -> None:
        if self._step:
            self._checker.observe(self._step)
            self._step = []


def answers_in(journal: Iterable[str]) -> dict[str, str]:
    """For each pod that was asked for, the node that its caller was told, or ""."""
    return {pod: node for pod, _, node in (line.strip().partition(" ") for line in journal)}
