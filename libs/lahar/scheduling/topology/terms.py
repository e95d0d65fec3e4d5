"""What a PodGroup asks for in `networkTopology` and `subGroupPolicy`."""

from collections.abc import Mapping
from typing import NamedTuple

from lahar.api.objects import Json
from lahar.api.selectors import Selector, selector_of


class Bound(NamedTuple):
    """How high a domain some pods may span. One that is not hard only asks for the lowest."""

    is_hard: bool = False
    tier: int | None = None
    tier_name: str = ""

    def __str__(self) -> str:
        return f"tier {self.tier_name or self.tier}"


class PartRule(NamedTuple):
    """One `subGroupPolicy`. The pods that it selects make one part for each set of key values."""

    name: str
    selector: Selector
    keys: tuple[str, ...]
    size: int
    minimum: int
    bound: Bound | None

    def values_in(self, labels: Mapping[str, str]) -> tuple[str, ...] | None:
        """None if the pod is not this rule's."""
        values = tuple([labels[key] for key in self.keys if key in labels])
        is_own = len(values) == len(self.keys) and self.selector.matches(labels)
        return values if is_own else None


class Terms(NamedTuple):
    bound: Bound | None = None
    rules: tuple[PartRule, ...] = ()

    @property
    def bounds(self) -> list[Bound]:
        return [each for each in (self.bound, *(rule.bound for rule in self.rules)) if each]

    def without_bounds(self) -> "Terms":
        return Terms(None, tuple([rule._replace(bound=None) for rule in self.rules]))

    def without_minimums(self) -> "Terms":
        return Terms(self.bound, tuple([rule._replace(size=1, minimum=0) for rule in self.rules]))


NO_TERMS = Terms()


def read_terms(spec: Json) -> Terms:
    if "networkTopology" not in spec and "subGroupPolicy" not in spec:
        return NO_TERMS
    policies = spec.get("subGroupPolicy") or ()
    rules = [
        PartRule(
            name=each.get("name", ""),
            selector=selector_of(each.get("labelSelector") or {}),
            keys=tuple(each.get("matchLabelKeys") or ()),
            size=max(each.get("subGroupSize") or 1, 1),
            minimum=each.get("minSubGroups") or 0,
            bound=_read_bound(each.get("networkTopology")),
        )
        for each in policies
        if each.get("labelSelector") is not None or each.get("matchLabelKeys")
    ]
    return Terms(_read_bound(spec.get("networkTopology")), tuple(rules))


def _read_bound(given: Json | None) -> Bound | None:
    if given is None:
        return None
    tier, tier_name = given.get("highestTierAllowed"), given.get("highestTierName") or ""
    has_limit = tier is not None or bool(tier_name)
    return Bound(has_limit and given.get("mode") != "soft", tier, tier_name)
