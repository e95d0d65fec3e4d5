"""Rules that span nodes: pod affinity, anti-affinity and topology spread."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from lahar.api.objects import Json, labels_of
from lahar.api.selectors import Requirement, Selector, selector_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True, slots=True)
class PodMatcher:
    """The pods that a rule is about."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    def matches(
        self, labels: Mapping[str, str], namespace: str, namespace_labels: Mapping[str, str]
    ) -> bool:
        in_scope = namespace in self.namespaces or (
            self.namespace_selector is not None
            and self.namespace_selector.matches(namespace_labels)
        )
        return in_scope and self.selector.matches(labels)


class Pull(Enum):
    MUST_JOIN = auto()
    MUST_AVOID = auto()
    PREFERS = auto()  # To join if the weight is positive, else to avoid.


@dataclass(frozen=True, slots=True)
class AffinityTerm:
    pods: PodMatcher
    topology_key: str
    pull: Pull
    weight: int = 0


@dataclass(frozen=True, slots=True)
class Spread:
    pods: PodMatcher
    topology_key: str
    max_skew: int
    required: bool
    min_domains: int
    honours_node_affinity: bool
    honours_taints: bool


def affinity_terms(pod: Json) -> Iterator[AffinityTerm]:
    affinity = pod["spec"].get("affinity", {})
    for field, pull, sign in (
        ("podAffinity", Pull.MUST_JOIN, 1),
        ("podAntiAffinity", Pull.MUST_AVOID, -1),
    ):
        rules = affinity.get(field, {})
        for term in rules.get(REQUIRED, ()):
            yield AffinityTerm(_matcher(term, pod), term["topologyKey"], pull)
        for weighted in rules.get(PREFERRED, ()):
            term, weight = weighted["podAffinityTerm"], sign * weighted["weight"]
            yield AffinityTerm(_matcher(term, pod), term["topologyKey"], Pull.PREFERS, weight)


def spreads(pod: Json) -> Iterator[Spread]:
    for constraint in pod["spec"].get("topologySpreadConstraints", ()):
        yield Spread(
            pods=_matcher(constraint, pod),
            topology_key=constraint["topologyKey"],
            max_skew=constraint["maxSkew"],
            required=constraint["whenUnsatisfiable"] == "DoNotSchedule",
            min_domains=constraint.get("minDomains", 1),
            honours_node_affinity=constraint.get("nodeAffinityPolicy", "Honor") == "Honor",
            honours_taints=constraint.get("nodeTaintsPolicy") == "Honor",
        )


def _matcher(term: Json, pod: Json) -> PodMatcher:
    if "labelSelector" not in term:
        # An empty selector matches every pod, but an absent one matches none.
        return PodMatcher(Selector(), namespaces=frozenset())
    labels = labels_of(pod)
    own_values = tuple(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field, ())
        if key in labels
    )
    selector = Selector(own_values + selector_of(term["labelSelector"]).requirements)
    namespaces = frozenset(term.get("namespaces", ()))
    if "namespaceSelector" in term:
        return PodMatcher(selector, namespaces, selector_of(term["namespaceSelector"]))
    return PodMatcher(selector, namespaces or frozenset([pod["metadata"]["namespace"]]))
