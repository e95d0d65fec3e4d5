"""The answer to "why does it wait?". Amounts are quantities, and times seconds since the epoch.

The fields are those of ExplainResponse in gateway.proto, which says what each means.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, is_dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from lahar.api.objects import Json

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class QueuePlace:
    queue: str
    position: int
    waiting: int


@dataclass(frozen=True, slots=True)
class BindingLimit:
    queue: str
    name: str
    resource: str
    asked: str
    used: str
    held: str
    allowed: str


@dataclass(frozen=True, slots=True)
class QueueShare:
    queue: str
    resource: str
    used: str
    deserved: str
    guarantee: str


@dataclass(frozen=True, slots=True)
class Obstacle:
    kind: str
    namespace: str
    name: str
    cause: str
    pods: int
    ends_by: float | None = None


@dataclass(frozen=True, slots=True)
class HoldStatus:
    state: str
    message: str
    since: float | None = None
    due: float | None = None
    nodes: int = 0
    victims: int = 0


@dataclass(frozen=True, slots=True)
class NoEviction:
    action: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class MoreQuota:
    queue: str
    field: str
    resource: str
    current: str
    needed: str


@dataclass(frozen=True, slots=True)
class MoreNodes:
    count: int
    like: str
    allocatable: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class FewerPods:
    task: str
    current: int
    needed: int


@dataclass(frozen=True, slots=True)
class SmallerPods:
    resource: str
    current: str
    needed: str


@dataclass(frozen=True, slots=True)
class Suggestion:
    """Its parts are all needed together."""

    more_quota: tuple[MoreQuota, ...] = ()
    more_nodes: tuple[MoreNodes, ...] = ()
    fewer_pods: tuple[FewerPods, ...] = ()
    smaller_pods: tuple[SmallerPods, ...] = ()
    rivals: int = 0


@dataclass(frozen=True, slots=True)
class Explanation:
    """`rejected_nodes` has how many nodes each cause ruled out."""

    waiting: bool
    reason: str
    message: str
    remedy: str
    rejected_nodes: Mapping[str, int]
    _: KW_ONLY
    at: float | None = None
    place: QueuePlace | None = None
    limit: BindingLimit | None = None
    shares: tuple[QueueShare, ...] = ()
    in_the_way: tuple[Obstacle, ...] = ()
    more_in_the_way: int = 0
    hidden_in_the_way: int = 0
    hold: HoldStatus | None = None
    no_eviction: tuple[NoEviction, ...] = ()
    starts_by: float | None = None
    suggestions: tuple[Suggestion, ...] = ()
    untried: str = ""


def as_json(explanation: Explanation) -> Json:
    return asdict(explanation, dict_factory=lambda fields: {_camel(k): v for k, v in fields})


def from_json(data: Json) -> Explanation:
    return _record(Explanation, data)


def _record(kind: type[T], data: Json) -> T:
    hints = get_type_hints(kind).items()
    given = {name: _value(hint, data[_camel(name)]) for name, hint in hints if _camel(name) in data}
    return kind(**given)


def _value(hint: Any, value: Any) -> Any:
    if get_origin(hint) is Mapping:
        return dict(sorted(value.items()))
    inner: Any = next(iter(get_args(hint)), None)  # Of a tuple, or of what may be None.
    if get_origin(hint) is tuple:
        return tuple(_record(inner, each) for each in value)
    is_record = is_dataclass(inner)
    return _record(inner, value) if value and is_record else value


def _camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))
