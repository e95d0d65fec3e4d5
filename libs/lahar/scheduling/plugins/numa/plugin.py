"""numa-aware: sends a pod with exclusive CPUs only to a node whose kubelet would admit it."""

from collections.abc import Iterator

from lahar.api import names
from lahar.api.changes import Change
from lahar.api.cpusets import POLICIES, Pins
from lahar.api.errors import unknown
from lahar.api.kinds import JOB, NODE, NUMA_TOPOLOGY, POD, POD_GROUP
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats, Mask
from lahar.scheduling.extension_points import Candidate, Rejection, Rule
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.plugins.numa.columns import NEVER, REFUSED, UNREADABLE, NumaColumns
from lahar.scheduling.plugins.numa.kubelet import admit
from lahar.scheduling.plugins.numa.reports import MALFORMED, NOT_STATIC, Layout, Report, read_report
from lahar.scheduling.records import Pod, Standing
from lahar.scheduling.shapes import Constraints
from lahar.scheduling.state import ClusterState

_CAUSES = {
    REFUSED: "too few CPUs sure to be free within the NUMA nodes that its kubelet would allow",
    NEVER: "NUMA nodes too small for its containers",
    UNREADABLE: "a malformed Numatopology",
}
_NO_EFFECT = "NumaPolicyIgnored"


class NumaAware:
    """Until some node aligns CPUs, the engine neither tells it of placements nor asks it of any."""

    kinds = frozenset({NUMA_TOPOLOGY, NODE, POD})
    enforces = frozenset({Rule.NUMA})
    pod_annotations = (names.NUMA_POLICY,)  # So that a pod is read again when that is edited.

    def __init__(self, arguments: Arguments) -> None:
        self._weight = arguments.number("weight", 1)
        self._columns = NumaColumns()
        self._reports: dict[str, Report] = {}  # By node, as is the next.
        self._rows: dict[str, int] = {}  # Of the nodes that exist and have a report.

    def observe(self, change: Change, state: ClusterState) -> None:
        if change.kind == POD:
            if self._columns.hosts or not change.update:
                self._on_pod(change, state)
        elif change.kind == NUMA_TOPOLOGY:
            self._on_report(change, state)
        elif change.key in self._reports and change.deleted == (change.key in self._rows):
            self._attach(change.key, state)

    def tick(self, state: ClusterState, now: float) -> float | None:
        return self._columns.review_doubts(state, now)

    def reject(self, constraints: Constraints, nodes: NodeColumns) -> Iterator[Rejection]:
        if not (policy := constraints.numa_policy):
            return
        if policy not in POLICIES:
            yield Rejection(f"its {unknown('NUMA policy', policy, POLICIES)}", nodes.exists)
            return
        layouts = self._columns.layouts(nodes.size)

        def is_other(layout: Layout) -> bool:
            return layout.policy in POLICIES and layout.policy != policy

        def is_small(layout: Layout) -> bool:
            return layout.policy == policy and not _fits_if_empty(layout, constraints.pins)

        yield Rejection("no Numatopology", layouts.codes < 1)
        yield Rejection(_CAUSES[UNREADABLE], layouts.holding([MALFORMED]))
        yield Rejection("a CPU manager that is not static", layouts.holding([NOT_STATIC]))
        yield Rejection(f"a topology policy other than {policy}", layouts.measured(is_other) > 0)
        yield Rejection(_CAUSES[NEVER], layouts.measured(is_small) > 0)

    def reject_near(self, candidate: Candidate, state: ClusterState) -> Iterator[Rejection]:
        if state.neighbours.is_pinned(pod := candidate.pod):
            cells = self._cells(pod, state)
            for answer, cause in _CAUSES.items():
                yield Rejection(cause, candidate.eligible & (cells == answer))

    def score_near(self, pod: Pod, feasible: Mask, state: ClusterState) -> Floats | float:
        if not (pod.shape.numa_policy and state.neighbours.is_pinned(pod)):
            return 0.0
        cells = self._cells(pod, state)
        widest = cells.max(where=feasible, initial=1.0)
        scores: Floats = MAX_SCORE * self._weight * (1 - cells / widest) * (cells > 0)
        return scores

    def _cells(self, pod: Pod, state: ClusterState) -> Floats:
        return self._columns.cells(pod.shape.pins, state.nodes.size)

    def _on_pod(self, change: Change, state: ClusterState) -> None:
        pod = state.pods.get(change.key)
        if pod and pod.shape.numa_policy and not pod.shape.pins and not change.update:
            _warn_of_no_effect(pod, change, state)
        if pod and pod.shape.pins and (host := self._columns.hosts.get(pod.row)):
            host.meet(pod, change)
            self._columns.touched.add(pod.row)
        if self._columns.touched:
            self._columns.catch_up(state)

    def _on_report(self, change: Change, state: ClusterState) -> None:
        if change.deleted:
            self._reports.pop(change.key, None)
        else:
            try:
                self._reports[change.key] = read_report(change.object)
            except ValueError as error:
                self._reports[change.key] = Report(MALFORMED)
                message = f"the node takes no pod with exclusive CPUs or a NUMA policy: {error}"
                uid = change.object["metadata"]["uid"]
                state.notify(NUMA_TOPOLOGY, change.key, uid, "MalformedNumatopology", message)
        self._attach(change.key, state)

    def _attach(self, node: str, state: ClusterState) -> None:
        if node in self._reports and state.nodes.spec_of(node):
            row = self._rows[node] = state.nodes.row_for(node)
            self._columns.set_report(row, self._reports[node], state)
        elif node in self._rows:
            self._columns.set_report(self._rows.pop(node), None, state)


def _fits_if_empty(layout: Layout, pins: Pins) -> bool:
    return bool(admit(layout, layout.room, pins))


def _warn_of_no_effect(pod: Pod, change: Change, state: ClusterState) -> None:
    """Once for each gang. The agent scheduler writes no such events."""
    gang, is_batch = pod.gang, change.object["spec"].get("schedulerName") in names.SCHEDULER_NAMES
    if not is_batch or pod.standing is not Standing.WAITING or _NO_EFFECT in gang.warned_of:
        return
    gang.warned_of += (_NO_EFFECT,)
    if not gang.group:
        subject = (POD, pod.key, pod.uid)
    else:
        subject = (JOB, *gang.group.job) if gang.group.job else (POD_GROUP, gang.key, gang.uid)
    message = (
        f"the NUMA policy of the pod {pod.key} aligns no CPUs: that takes whole CPUs, and requests "
        "for cpu and memory that equal the limits in every container"
    )
    state.notify(*subject, _NO_EFFECT, message)
