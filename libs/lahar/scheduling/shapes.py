"""Shapes: the part of a pod that decides where it may go. Like pods share one."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import orjson

from lahar.api.affinity import PREFERRED, REQUIRED, AffinityTerm, Spread, affinity_terms, spreads
from lahar.api.cpusets import NO_POLICY, Pins, pins_of
from lahar.api.devices.cards import Ask, BadAskError, Shares
from lahar.api.devices.families import ask_of, charge_for, wants_cards
from lahar.api.names import NUMA_POLICY
from lahar.api.node_terms import NodeTerm, node_term
from lahar.api.objects import Json
from lahar.api.pods import HostPort, host_ports
from lahar.api.resources import Amounts, pod_request
from lahar.api.selectors import label_requirements


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    any_value: bool
    value: str
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.any_value or self.value == taint.value)
        )


class Constraints(NamedTuple):
    """What decides which nodes a pod may use at all."""

    selector: NodeTerm
    affinity: tuple[NodeTerm, ...] | None  # Any one term is enough. None allows every node.
    tolerations: tuple[Toleration, ...]
    annotations: tuple[tuple[str, str], ...]  # Those that a plugin asked for.
    queue: str = ""  # Empty unless a plugin asked for it.
    numa_policy: str = ""  # If it states one, and is Guaranteed.
    pins: Pins = ()  # Only beside a policy.

    def untolerated(self, taints: Iterable[Taint], *effects: str) -> list[Taint]:
        return [
            taint
            for taint in taints
            if taint.effect in effects and not any(t.tolerates(taint) for t in self.tolerations)
        ]


@dataclass(frozen=True, eq=False)
class Shape:
    request: Amounts
    constraints: Constraints
    preferred_nodes: tuple[tuple[int, NodeTerm], ...]  # With their weights.
    images: tuple[str, ...]
    ports: tuple[HostPort, ...]
    terms: tuple[AffinityTerm, ...]
    spreads: tuple[Spread, ...]
    has_claims: bool  # Which ones is left to each pod, or a StatefulSet's would share no shape.
    apart_from_queue: "Shape | None" = None
    pins: Pins = ()
    numa_policy: str = ""  # Empty for "none".
    wants_cards: bool = False
    ask: Ask | None = None  # If a plugin deals such cards.
    fault: str = ""  # Why no cards could serve it.
    as_asked: "Shape | None" = None  # If its request is what the cards that it was given come to.
    _given: "dict[object, Shape]" = field(default_factory=dict, init=False, repr=False)

    def given(self, shares: Shares) -> "Shape":
        """What a percentage, a template or a whole card comes to is known only on a card."""
        asked = self.as_asked or self
        if not shares or (request := asked.request | charge_for(shares)) == asked.request:
            return asked
        if (key := tuple(request.items())) not in asked._given:
            asked._given[key] = replace(asked, request=request, as_asked=asked)
        return asked._given[key]

    @cached_property
    def minds_neighbours(self) -> bool:
        return bool(self.ports or self.terms or self.spreads)

    @cached_property
    def asks_for_nothing(self) -> bool:
        return len(self.request) == 1  # Every pod takes a pod slot.


class ShapeCatalog:
    """Gives like pods the same Shape object, for as long as any of them exists."""

    def __init__(self, annotation_keys: Collection[str], is_dealt: Callable[[Ask], bool]) -> None:
        self._is_dealt = is_dealt
        self._annotation_keys = sorted(annotation_keys)
        self._shapes: WeakValueDictionary[object, Shape] = WeakValueDictionary()

    def shape_of(self, pod: Json, given: Json, has_claims: bool) -> Shape:
        """`given` are the pod's annotations."""
        spec = pod["spec"]
        containers = spec["containers"]
        fields = [len(containers), *map(spec.get, _SHAPE_FIELDS)]
        fields += map(given.get, self._annotation_keys)
        for container in (*containers, *spec.get("initContainers", ())):
            fields += map(container.get, _CONTAINER_FIELDS)
        # These rules take the pod's own namespace and labels, so its text alone does not tell.
        terms = tuple(affinity_terms(pod)) if "affinity" in spec else ()
        spread = tuple(spreads(pod)) if "topologySpreadConstraints" in spec else ()
        numa = given.get(NUMA_POLICY, "")
        key = (orjson.dumps(fields), terms, spread, has_claims, numa)
        shape = self._shapes.get(key)
        if shape is None:
            annotations = tuple(
                (name, given[name]) for name in self._annotation_keys if name in given
            )
            shape = self._shapes[key] = _parse(spec, annotations, terms, spread, has_claims, numa)
        return self._asking(shape, pod) if shape.wants_cards else shape

    def _asking(self, plain: Shape, pod: Json) -> Shape:
        """Labels and annotations have a say in what it asks of cards."""
        try:
            ask = ask_of(pod)
        except BadAskError as error:
            return replace(plain, fault=str(error))
        if not ask or not self._is_dealt(ask):
            return plain
        if not (shape := self._shapes.get((plain, ask))):
            shape = self._shapes[plain, ask] = replace(plain, ask=ask)
        return shape

    def in_queue(self, shape: Shape, queue: str) -> Shape:
        """For a config in which a pod's queue has a say in where it goes."""
        plain = shape.apart_from_queue or shape
        if not (bound := self._shapes.get((plain, queue))):
            constraints = plain.constraints._replace(queue=queue)
            bound = replace(plain, constraints=constraints, apart_from_queue=plain)
            self._shapes[plain, queue] = bound
        return bound


_SHAPE_FIELDS = ("nodeSelector", "affinity", "tolerations", "overhead", "resources", "hostNetwork")
_CONTAINER_FIELDS = ("resources", "image", "ports", "restartPolicy")


def _parse(
    spec: Json,
    annotations: tuple[tuple[str, str], ...],
    terms: tuple[AffinityTerm, ...],
    spread: tuple[Spread, ...],
    has_claims: bool,
    numa_policy: str,
) -> Shape:
    node_affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = node_affinity.get(REQUIRED)
    constraints = Constraints(
        selector=label_requirements(spec.get("nodeSelector")),
        affinity=tuple(map(node_term, required["nodeSelectorTerms"])) if required else None,
        tolerations=tuple(map(_toleration, spec.get("tolerations", ()))),
        annotations=annotations,
    )
    pins, numa_policy = pins_of(spec), "" if numa_policy == NO_POLICY else numa_policy
    if numa_policy and pins is not None:
        constraints = constraints._replace(numa_policy=numa_policy, pins=pins)
    containers = (*spec["containers"], *spec.get("initContainers", ()))
    request = pod_request(spec)
    return Shape(
        request=request,
        constraints=constraints,
        preferred_nodes=tuple(
            (each["weight"], node_term(each["preference"]))
            for each in node_affinity.get(PREFERRED, ())
        ),
        images=tuple(_with_tag(container.get("image", "")) for container in containers),
        ports=tuple(host_ports(spec)),
        terms=terms,
        spreads=spread,
        has_claims=has_claims,
        pins=pins or (),
        numa_policy=numa_policy,
        wants_cards=wants_cards(request),
    )


def _toleration(given: Json) -> Toleration:
    any_value = given.get("operator") == "Exists"
    return Toleration(
        given.get("key", ""), any_value, given.get("value", ""), given.get("effect", "")
    )


def _with_tag(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
