"""nodeorder: kube-scheduler's scores, each from 0 to 100 times its weight."""

import math

import numpy as np

from lahar.api.affinity import Pull
from lahar.api.resources import CPU, GPU, MEMORY, PODS
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE, Floats, Mask
from lahar.scheduling.neighbours import per_row
from lahar.scheduling.nodes import NodeColumns, NodeUsage
from lahar.scheduling.plugins.spread import count_for
from lahar.scheduling.records import Pod
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState

# Images smaller than the first earn nothing; the second, for each container, earns it all.
_SMALL_IMAGE, _LARGE_IMAGE = 23 * 2**20, 1000 * 2**20


class NodeOrder:
    def __init__(self, arguments: Arguments) -> None:
        self._least_requested = arguments.number("leastrequested.weight", 1)
        self._most_requested = arguments.number("mostrequested.weight", 0)
        self._balanced = arguments.number("balancedresource.weight", 1)
        self._node_affinity = arguments.number("nodeaffinity.weight", 2)
        self._pod_affinity = arguments.number("podaffinity.weight", 2)
        self._toleration = arguments.number("tainttoleration.weight", 3)
        self._image_locality = arguments.number("imagelocality.weight", 1)
        self._spread = arguments.number("podtopologyspread.weight", 2)

    def score(self, shape: Shape, nodes: NodeUsage) -> Floats:
        cpu, memory = nodes.fill(CPU), nodes.fill(MEMORY)
        # Pods that ask for neither would all pile up on the emptiest node.
        is_sized = CPU in shape.request or MEMORY in shape.request
        twice_fill = cpu + memory if is_sized else 2 * nodes.fill(PODS)
        slope = MAX_SCORE * (self._most_requested - self._least_requested) / 2
        score = twice_fill * slope + MAX_SCORE * (self._least_requested + self._balanced)
        if shape.asks_for_nothing:
            return score
        if GPU in shape.request:
            gpu = nodes.fill(GPU)
            deviation = np.sqrt((cpu - memory) ** 2 + (cpu - gpu) ** 2 + (memory - gpu) ** 2)
            return score - deviation * (MAX_SCORE * self._balanced / 3)
        return score - np.abs(cpu - memory) * (MAX_SCORE * self._balanced / 2)

    def prefer(self, shape: Shape, nodes: NodeColumns) -> Floats:
        # As in Volcano, node affinity adds its terms' weights as they are.
        score = np.zeros(nodes.size)
        for weight, term in shape.preferred_nodes:
            score += self._node_affinity * weight * nodes.matching(term)
        if nodes.taints:
            untolerated = nodes.untolerated(shape.constraints, "PreferNoSchedule")
            score -= self._toleration * MAX_SCORE * untolerated / max(untolerated.max(), 1)
        if nodes.image_sizes:
            score += self._image_locality * _image_locality(shape, nodes)
        return score

    def score_near(self, pod: Pod, feasible: Mask, state: ClusterState) -> Floats:
        affinity = _stretched(_attraction(pod, state), feasible)
        return self._pod_affinity * affinity + self._spread * _evenness(pod, feasible, state)


def _image_locality(shape: Shape, nodes: NodeColumns) -> Floats:
    present = np.zeros(nodes.size)
    for image in shape.images:
        if sizes := nodes.image_sizes.get(image):
            # An image that few nodes have counts for less, or those nodes would draw every pod.
            present += per_row(sizes, nodes.size) * len(sizes) / nodes.count
    largest = _LARGE_IMAGE * len(shape.images)
    return MAX_SCORE * np.clip((present - _SMALL_IMAGE) / (largest - _SMALL_IMAGE), 0, 1)


def _attraction(pod: Pod, state: ClusterState) -> Floats:
    """By node: the weights of the pod's preferences, and of other pods' terms about it."""
    nodes, neighbours = state.nodes, state.neighbours
    own = (
        (term, neighbours.tallies[term.pods].present)
        for term in pod.shape.terms
        if term.pull is Pull.PREFERS
    )
    total = np.zeros(nodes.size)
    for term, rows in (*own, *neighbours.terms_about(pod)):
        if weight := (1 if term.pull is Pull.MUST_JOIN else term.weight):
            total += weight * nodes.label(term.topology_key).totals(per_row(rows, nodes.size))
    return total


def _stretched(values: Floats, feasible: Mask) -> Floats:
    low, high = values[feasible].min(), values[feasible].max()
    return MAX_SCORE * (values - low) / (high - low) if high > low else np.zeros(len(values))


def _evenness(pod: Pod, feasible: Mask, state: ClusterState) -> Floats | float:
    """Highest where the pod's ScheduleAnyway constraints find the fewest matching pods."""
    spreads = [spread for spread in pod.shape.spreads if not spread.required]
    labelled = feasible.copy()
    for spread in spreads:
        labelled &= state.nodes.label(spread.topology_key).codes > 0
    if not spreads or not labelled.any():
        return 0.0
    crowding = np.zeros(state.nodes.size)
    for spread in spreads:
        codes = state.nodes.label(spread.topology_key).codes
        domains = np.count_nonzero(np.bincount(codes[labelled]))
        counts, _ = count_for(spread, pod, state)
        crowding += counts * math.log(domains + 2) + spread.max_skew - 1
    low, high = crowding[labelled].min(), crowding[labelled].max()
    return labelled * (MAX_SCORE * (high + low - crowding) / high if high else MAX_SCORE)
