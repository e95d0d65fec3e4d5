"""Holding an object to its model, with errors in the manifest's own terms."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, get_type_hints

import orjson
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from lahar.api.admission.report import MOST_REMARKS, Report
from lahar.api.errors import Problem, shorten, unknown
from lahar.api.kinds import (
    AGENT_RUNTIME,
    CRON_JOB,
    HYPER_JOB,
    HYPER_NODE,
    JOB,
    JOB_TEMPLATE,
    MODEL_SERVING,
    NODE,
    POD,
)
from lahar.api.models import MODELS
from lahar.api.models.admission_config import ADMISSION_CONFIG, AdmissionConfig
from lahar.api.models.agent_config import AGENT_CONFIG, AgentConfig
from lahar.api.models.meta import Condition
from lahar.api.models.values import PATTERN_MEANINGS
from lahar.api.objects import Json

Location = Sequence[int | str]

_CONFIGS = {ADMISSION_CONFIG: AdmissionConfig, AGENT_CONFIG: AgentConfig}
_WANTED_TYPES = {
    "string_type": "a string",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
}
_FOUND_TYPES = {
    str: "a string",
    int: "a number",
    float: "a fraction",
    bool: "a boolean",
    list: "a list",
    dict: "a mapping",
    type(None): "null",
}
_BOUNDS = {
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
    "string_too_long": "must be at most {max_length} characters long",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "missing": "is required",
    "value_error": "{error}",
}


class _FreeStatus(TypedDict, total=False):
    """What is read of a status for which its kind has no model."""

    conditions: list[Condition]


def without_nulls(value: Any) -> Any:
    """A copy with no null fields, in which 2.0 is 2, as it is to Kubernetes."""
    if isinstance(value, dict):
        return {
            key: item if type(item) is str else without_nulls(item)
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, list):
        return [item if type(item) is str else without_nulls(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def conform(kind: str, obj: Json, report: Report) -> Json | None:
    """The object with its model's defaults, or None if it was refused. `obj` may be modified."""
    validator = _adapter(kind).validator
    try:
        return validator.validate_python([obj])[0]  # type: ignore[no-any-return]
    except ValidationError as failure:
        errors = _errors_of(failure)
    unknown_fields = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]

    # To Kubernetes an empty string is an unset field. A rule about a whole mapping runs only once
    # its fields pass, so each round may bring new errors.
    while True:
        try:
            result: Json = validator.validate_python([obj], extra="allow")[0]
            errors = []
        except ValidationError as failure:
            errors = _errors_of(failure)
        empty = {e["loc"] for e in errors if e["input"] == "" and _is_field(kind, e["loc"])}
        if not empty:
            break
        for location in empty:
            del _value_at(obj, location[:-1])[location[-1]]

    incomplete: set[Location] = {e["loc"][:-1] for e in errors if e["type"] == "missing"}
    incomplete |= {error["loc"] for error in errors if error["type"] == "value_error"}
    _report_unknown(kind, unknown_fields, incomplete, report)
    for error in errors[:MOST_REMARKS]:
        report.refuse(_path(kind, error["loc"]), _message(kind, error))
    return None if report.problems else result


def misfits(kind: str, part: str, value: Any) -> tuple[Json, list[Problem]]:
    """What can be read of a spec or a status that admission has not seen, and what cannot.

    It gets no defaults, and may break any rule on which no reader depends.
    """
    problems: list[Problem] = []
    while True:
        try:
            _part_adapter(kind, part).validator.validate_python([value])
            return value, problems
        except ValidationError as failure:
            errors = _errors_of(failure)
        if not isinstance(value, dict):
            return {}, [*problems, Problem(part, _message(kind, errors[0]))]
        if any(type(error["input"]) in (type(None), float) for error in errors):
            cleaned = without_nulls(value)
            if orjson.dumps(cleaned) != orjson.dumps(value):
                value = cleaned
                continue
        for error in errors:
            error["loc"] = (part, *error["loc"])
        if not (errors := [error for error in errors if _hinders_readers(kind, error)]):
            return value, problems
        for error in errors[:MOST_REMARKS]:
            problems.append(Problem(_path(kind, error["loc"]), _message(kind, error)))
        places = {error["loc"][1 : -1 if error["type"] == "missing" else None] for error in errors}
        if () in places:
            return {}, problems
        for place in places:
            value = _without(value, place)


def _hinders_readers(kind: str, error: ErrorDetails) -> bool:
    cause, value, location = error["type"], error["input"], error["loc"]
    if cause in ("greater_than_equal", "less_than_equal"):
        return not 0 <= value < 2**31
    # A HyperNode's reader has its own word for a member that selects nothing.
    if kind == HYPER_NODE and cause in ("missing", "value_error") and location[0] == "spec":
        return location[-1] in ("key", "operator")
    if cause == "value_error":
        return "properties" not in _schema_at(kind, location)
    if cause == "literal_error":
        return not isinstance(value, str)
    return cause == "missing" or cause.endswith("_type")


def _without(mapping: Json, place: Location) -> Json:
    """A list goes as a whole, since its items may be known by their positions."""
    field, inner = str(place[0]), mapping.get(str(place[0]))
    if len(place) > 1 and isinstance(inner, dict):
        return mapping | {field: _without(inner, place[1:])}
    return {name: item for name, item in mapping.items() if name != field}


@cache
def _part_adapter(kind: str, part: str) -> TypeAdapter[Any]:
    model = get_type_hints(MODELS[kind]).get(part, Json)
    model = _FreeStatus if model == Json else model
    return TypeAdapter(list[model], config=ConfigDict(strict=True))  # type: ignore[valid-type]


@cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    # Of a list, because pydantic takes a config for nested models but not for the outermost.
    model: Any = (MODELS | _CONFIGS)[kind]
    return TypeAdapter(list[model], config=ConfigDict(strict=True, extra="forbid"))


@cache
def _json_schema(kind: str) -> Json:
    return _adapter(kind).json_schema()


def _errors_of(failure: ValidationError) -> list[ErrorDetails]:
    errors = failure.errors(include_url=False)
    for error in errors:
        error["loc"] = error["loc"][1:]
    return errors


def _report_unknown(
    kind: str, locations: Sequence[Location], incomplete: set[Location], report: Report
) -> None:
    """In an `incomplete` mapping, an unknown field is likely the missing one, misspelt."""
    for location in locations:
        parent = location[:-1]
        is_kept = _grows_with_kubernetes(kind, location) and parent not in incomplete
        if report.is_full or (is_kept and len(report.warnings) > MOST_REMARKS):
            continue
        fields = tuple(_schema_at(kind, parent)["properties"])
        path, message = _path(kind, location), _unknown_field(str(location[-1]), fields)
        if is_kept:
            report.warn(path, f"{message}; it is kept, but Lahar does not act on it")
        else:
            report.refuse(path, message)


def _grows_with_kubernetes(kind: str, location: Location) -> bool:
    if kind in (CRON_JOB, HYPER_JOB):
        return _grows_with_kubernetes(JOB, location[2 if kind == CRON_JOB else 3 :])
    if kind in (JOB, JOB_TEMPLATE):
        return location[1:2] == ("tasks",) and location[3:4] == ("template",)
    if kind == MODEL_SERVING:
        return len(location) > 5 and location[4] in ("entryTemplate", "workerTemplate")
    if kind == AGENT_RUNTIME:
        return location[1:3] == ("podTemplate", "spec")
    return kind == NODE or (kind == POD and location[0] == "spec")


@lru_cache(maxsize=256)
def _unknown_field(name: str, fields: tuple[str, ...]) -> str:
    return unknown("field", name, fields)


def _value_at(obj: Any, location: Location) -> Any:
    for step in location:
        obj = obj[step]
    return obj


def _schema_at(kind: str, location: Location) -> Json:
    root = schema = _json_schema(kind)
    for step in (0, *location):
        if isinstance(step, int):
            schema = schema.get("items", {})
        else:
            # A model has properties, and a map one schema for all of its values.
            inner = schema.get("properties", {}).get(step) or schema.get("additionalProperties")
            schema = inner if isinstance(inner, dict) else {}
        if "$ref" in schema:
            schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    return schema


def _is_field(kind: str, location: Location) -> bool:
    """Whether the last step is a model's field, rather than an index or a map's key."""
    return "properties" in _schema_at(kind, location[:-1])


def _path(kind: str, location: Location) -> str:
    steps = (
        f".{shorten(str(step))}" if _is_field(kind, location[:end]) else f"[{shorten(str(step))}]"
        for end, step in enumerate(location, start=1)
        if step != "[key]"
    )
    return "".join(steps).removeprefix(".")


def _message(kind: str, error: ErrorDetails) -> str:
    cause, value, context = error["type"], error["input"], error.get("ctx", {})
    if cause in _BOUNDS:
        return _BOUNDS[cause].format(**context)
    if cause == "string_pattern_mismatch":
        subject = "the key" if error["loc"][-1] == "[key]" else repr(shorten(value))
        return f"{subject} must be {PATTERN_MEANINGS[context['pattern']]}"
    if cause == "literal_error" and isinstance(value, str):
        schema = _schema_at(kind, error["loc"])
        return unknown("value", value, schema.get("enum") or [schema["const"]])
    # The value itself is never shown here, since it may be a secret.
    wanted = _WANTED_TYPES.get(cause) or context.get("expected")
    if not wanted:
        return error["msg"]
    if cause in ("string_type", "literal_error") and isinstance(value, int | float):
        found = "a boolean" if isinstance(value, bool) else "a number"
        return f"must be a string, not {found}; put it in quotes"
    return f"must be {wanted}, not {_FOUND_TYPES.get(type(value), 'that')}"
