"""What the client takes and returns. Objects themselves are plain dicts, as in Kubernetes."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from lahar.api.objects import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """A set of like pods, each with one container. `resources` is for each pod."""

    name: str = ""
    replicas: int = 1
    min_available: int | None = None
    image: str = ""
    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    working_dir: str = ""
    resources: Mapping[str, str | float] = field(default_factory=dict)
    node_selector: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Submitted:
    """`created` is false if an earlier attempt or request made the job."""

    namespace: str
    name: str
    uid: str
    created: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentPod:
    """A pod with one container, which is not restarted."""

    image: str = ""
    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    working_dir: str = ""
    resources: Mapping[str, str | float] = field(default_factory=dict)
    node_selector: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    queue: str = ""
    priority_class: str = ""


@dataclass(frozen=True, slots=True)
class PlaceRequest:
    """For `place_many`: a pod or its manifest, with what tells a repeat of it."""

    pod: AgentPod | Mapping[str, Any]
    _: KW_ONLY
    name: str = ""
    request_id: str = ""


@dataclass(frozen=True, slots=True)
class Placed:
    """`created` is false if an earlier attempt or request made the pod."""

    namespace: str
    name: str
    uid: str
    node: str
    created: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Applied:
    kind: str
    namespace: str
    name: str
    action: Literal["created", "configured", "unchanged"]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class WatchEvent:
    """A BOOKMARK's object is empty. The cursor is empty while existing objects are being sent."""

    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    object: Json
    cursor: str
