"""predicates: selectors, taints, pod affinity and topology spread, as Kubernetes defines them.

Resources, pod count, host ports, cordons and volume claims are checked by the engine itself, under
every config. This plugin only switches on two of its checks on volumes.
"""

from collections.abc import Iterator

import numpy as np

from lahar.api.affinity import AffinityTerm, Pull, Spread
from lahar.api.resources import Amounts, add
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import Mask
from lahar.scheduling.extension_points import Candidate, Rejection, Rule
from lahar.scheduling.neighbours import RowCounts, per_row
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.plugins.spread import count_for
from lahar.scheduling.records import Pod
from lahar.scheduling.shapes import Constraints
from lahar.scheduling.state import ClusterState

_RULE_SWITCHES = {
    Rule.NODE_AFFINITY: "predicate.NodeAffinityEnable",
    Rule.POD_AFFINITY: "predicate.PodAffinityEnable",
    Rule.SPREAD: "predicate.PodTopologySpreadEnable",
}
_VOLUME_SWITCHES = {
    Rule.VOLUME_ZONES: "predicate.VolumeZoneEnable",
    Rule.ATTACH_LIMITS: "predicate.NodeVolumeLimitsEnable",
}


class Predicates:
    def __init__(self, arguments: Arguments) -> None:
        self.enforces = {rule for rule, key in _RULE_SWITCHES.items() if arguments.flag(key, True)}
        self.engine_rules = {r for r, key in _VOLUME_SWITCHES.items() if arguments.flag(key, True)}
        self._checks_taints = arguments.flag("predicate.TaintTolerationEnable", True)
        arguments.no_effect("predicate.NodePortsEnable", "host ports are always checked", True)
        arguments.no_effect("predicate.CacheEnable", "results are always kept for each shape", True)
        arguments.no_effect("predicate.VolumeBindingEnable", "claims are always honoured", True)
        why = "pods with resource claims wait"
        arguments.no_effect("predicate.DynamicResourceAllocationEnable", why, unless=False)
        why = "the binder waits for volumes, so set its LAHAR_VOLUME_BIND_SECONDS"
        arguments.no_effect("volumebinding.bindTimeoutSeconds", why)
        for setting in ("weight", "shape"):
            arguments.no_effect(f"volumebinding.{setting}", "nodes are not scored by their storage")

    def reject(self, constraints: Constraints, nodes: NodeColumns) -> Iterator[Rejection]:
        if Rule.NODE_AFFINITY in self.enforces:
            yield Rejection(
                "not selected by its node selector or affinity", ~nodes.selected_by(constraints)
            )
        if self._checks_taints:
            untolerated = nodes.untolerated(constraints, "NoSchedule", "NoExecute")
            yield Rejection("a taint that it does not tolerate", untolerated > 0)

    def reject_near(self, candidate: Candidate, state: ClusterState) -> Iterator[Rejection]:
        pod, neighbours = candidate.pod, state.neighbours
        if Rule.POD_AFFINITY in self.enforces:
            for term in _terms_waiting_for(candidate, state):
                cause = f"too little room in its {term.topology_key} for the pods that must join it"
                yield Rejection(cause, ~_has_room_for_followers(term, candidate, state.nodes))
            for term in pod.shape.terms:
                if term.pull is Pull.MUST_JOIN:
                    cause = f"against its pod affinity on {term.topology_key}"
                    yield Rejection(cause, ~_joinable(term, candidate, state))
                elif term.pull is Pull.MUST_AVOID:
                    tally = neighbours.tallies[term.pods]
                    shunned = tally.present | tally.expected if tally.expected else tally.present
                    near = _near(shunned, term, state.nodes)
                    yield Rejection(f"against its pod anti-affinity on {term.topology_key}", near)
            for term, rows in neighbours.terms_about(pod):
                if term.pull is Pull.MUST_AVOID:
                    cause = f"against another pod's anti-affinity on {term.topology_key}"
                    yield Rejection(cause, _near(rows, term, state.nodes))
        if Rule.SPREAD in self.enforces:
            for spread in pod.shape.spreads:
                if spread.required:
                    cause = f"against its topology spread on {spread.topology_key}"
                    yield Rejection(cause, _too_skewed(spread, pod, state))


def _near(pods: RowCounts, term: AffinityTerm, nodes: NodeColumns) -> Mask:
    """The nodes that share a domain with any of the pods."""
    return nodes.label(term.topology_key).totals(per_row(pods, nodes.size)) > 0


def _joinable(term: AffinityTerm, candidate: Candidate, state: ClusterState) -> Mask:
    nodes, pod = state.nodes, candidate.pod
    near = _near(state.neighbours.tallies[term.pods].present, term, nodes)
    if near.any() or not state.neighbours.matches(term.pods, pod):
        return near
    # The first of pods that attract each other may go anywhere, but the rest must follow it there.
    slots = nodes.room_for(pod.shape, candidate.to_come[pod.shape]) * candidate.eligible
    takes_its_like = nodes.label(term.topology_key).totals(slots) >= candidate.to_come[pod.shape]
    return takes_its_like & _has_room_for_followers(term, candidate, nodes)


def _terms_waiting_for(candidate: Candidate, state: ClusterState) -> Iterator[AffinityTerm]:
    """The required affinities of its gang's other pods, where it is their one hope."""
    pod, neighbours = candidate.pod, state.neighbours
    if candidate.to_come[pod.shape] > 1:
        return
    for term in dict.fromkeys(
        term for shape, n in candidate.to_come.items() if n for term in shape.terms
    ):
        is_theirs = term.pull is Pull.MUST_JOIN and term not in pod.shape.terms
        if (
            is_theirs
            and not neighbours.tallies[term.pods].present
            and neighbours.matches(term.pods, pod)
        ):
            yield term


def _has_room_for_followers(term: AffinityTerm, candidate: Candidate, nodes: NodeColumns) -> Mask:
    """The nodes whose domain has as much free as the pod asks for, with those that must join it."""
    own = candidate.pod.shape
    asked: Amounts = {} if term in own.terms else dict(own.request)
    for shape, count in candidate.to_come.items():
        add(asked, shape.request, count * (term in shape.terms))
    domains = nodes.label(term.topology_key)
    roomy: Mask = np.all(
        [domains.totals(nodes.free(name)) >= n for name, n in asked.items()], axis=0
    )
    return roomy


def _too_skewed(spread: Spread, pod: Pod, state: ClusterState) -> Mask:
    counts, taking_part = count_for(spread, pod, state)
    codes = state.nodes.label(spread.topology_key).codes
    domains = np.count_nonzero(np.bincount(codes[taking_part]))
    fewest = counts[taking_part].min() if domains >= spread.min_domains else 0
    skew = counts + state.neighbours.matches(spread.pods, pod) - fewest
    too_skewed: Mask = (skew > spread.max_skew) | (codes < 1)
    return too_skewed
