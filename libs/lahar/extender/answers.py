"""What an extender may answer."""

from dataclasses import dataclass
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from lahar.api.errors import shorten
from lahar.extender.settings import Hook

# Far beyond any other plugin's score, and far from where sums would overflow.
_Score = Annotated[float, Field(ge=-1e12, le=1e12)]


@dataclass(frozen=True, slots=True)
class Failure:
    """Users read `cause`, so only `detail`, which is logged, may tell where the extender is."""

    hook: Hook
    cause: str
    detail: str = ""

    def __str__(self) -> str:
        return f"the extender's {self.hook} hook {self.cause}"


class Answer(BaseModel):
    """Read as Go would: names match in any case, and what is missing or null is zero."""

    model_config = ConfigDict(strict=True, alias_generator=lambda name: name.replace("_", ""))

    @model_validator(mode="before")
    @classmethod
    def _in_lower_case(cls, given: object) -> object:
        if isinstance(given, dict):
            return {name.lower(): value for name, value in given.items() if value is not None}
        return given


class Objection(Answer):
    status: str = ""  # Empty if it has none.


class Scores(Answer):
    node_score: dict[str, _Score] = {}
    error_message: str = ""


class Vote(Answer):
    status: int = 0  # Above 0 permits, 0 abstains, and below 0 rejects.


class Victim(Answer):
    uid: str


class Victims(Vote):
    victims: list[Victim] = []


class Readiness(Answer):
    status: bool = False


class Overuse(Answer):
    overused: bool = False


class Receipt(Answer):
    error_message: str = ""


A = TypeVar("A", bound=Answer)


def read_answer(hook: Hook, model: type[A], body: bytes) -> A | Failure:
    try:
        # Nobody reads the answers about sessions, so those may be anything.
        answer = model() if model is Answer else model.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        return Failure(hook, f"gave a malformed answer ({shorten(where + first['msg'], 200)})")
    if complaint := getattr(answer, "error_message", ""):
        return Failure(hook, f"failed: {shorten(complaint, 200)}")
    return answer
