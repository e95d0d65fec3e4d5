"""The counting behind topology spread, which predicates and nodeorder share."""

from lahar.api.affinity import Spread
from lahar.scheduling.arrays import Floats, Mask
from lahar.scheduling.neighbours import per_row
from lahar.scheduling.records import Pod
from lahar.scheduling.state import ClusterState


def count_for(spread: Spread, pod: Pod, state: ClusterState) -> tuple[Floats, Mask]:
    """For each node, the matching pods in its domain; and the nodes that take part."""
    nodes, constraints = state.nodes, pod.shape.constraints
    taking_part = nodes.selected_by(constraints) if spread.honours_node_affinity else nodes.exists
    if spread.honours_taints:
        taking_part = taking_part & (nodes.untolerated(constraints, "NoSchedule", "NoExecute") < 1)
    for other in pod.shape.spreads:
        if other.required == spread.required:
            taking_part = taking_part & (nodes.label(other.topology_key).codes > 0)
    matching = per_row(state.neighbours.tallies[spread.pods].staying, nodes.size)
    return nodes.label(spread.topology_key).totals(matching * taking_part), taking_part
