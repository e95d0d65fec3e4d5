"""One request to place a pod, from when it is read until it is answered."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from lahar.api.errors import LaharError
from lahar.api.objects import Json, annotations_of
from lahar.runtime.callers import KubeUser
from lahar.scheduling.agent.tickets import Request, Template
from lahar_agent_scheduler.drafting import Drafted


@dataclass(slots=True, eq=False)
class Form:
    """What like requests share. With no `template`, their pods go the ordinary way."""

    drafted: Drafted
    template: Template | None
    warnings: list[str]


class Placed(NamedTuple):
    uid: str
    node: str
    is_created: bool


@dataclass(slots=True, eq=False)
class Call:
    index: int  # In its stream.
    reply: Callable[["Call", Placed | LaharError], None]
    user: KubeUser | None
    weight: int
    taken_at: float
    place_by: float
    answer_by: float
    namespace: str = ""
    name: str = ""
    form: Form | None = None
    request: Request | None = None
    task: asyncio.Task[None] | None = None  # What it does now, if the answer would end that.
    has_fresh_view: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def pod(self, annotations: dict[str, str]) -> Json:
        assert self.form
        return named(self.form.drafted.pod, self.name, annotations)


def named(pod: Json, name: str, annotations: dict[str, str]) -> Json:
    own = {"name": name, "annotations": annotations_of(pod) | annotations}
    return pod | {"metadata": pod["metadata"] | own}
