"""Python values as the gateway's messages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson

from lahar.api.errors import LaharError
from lahar.api.kinds import Kind, find_kind
from lahar.client.errors import InvalidRequestError
from lahar.client.values import Task
from lahar.v1 import gateway_pb2 as pb


@contextmanager
def encoding(what: str) -> Iterator[None]:
    """Protobuf's own complaints about a value do not say where it was."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InvalidRequestError(f"cannot send {what}: {error}") from None


def kind_named(word: str) -> Kind:
    try:
        return find_kind(word)
    except LaharError as error:
        raise InvalidRequestError(str(error)) from None


def strings(field: str, values: Sequence[str]) -> Sequence[str]:
    # A string is a sequence of strings too, of one letter each.
    if isinstance(values, str):
        raise InvalidRequestError(f"{field} must be a list of strings, not one string")
    return values


def task_message(task: Task) -> pb.Task:
    if not isinstance(task, Task):
        raise InvalidRequestError(
            f"each task is an argument of its own, not a {type(task).__name__}"
        )
    return pb.Task(
        name=task.name,
        replicas=task.replicas,
        min_available=task.min_available,
        image=task.image,
        command=strings("command", task.command),
        env=task.env,
        working_dir=task.working_dir,
        resources={name: str(amount) for name, amount in task.resources.items()},
        node_selector=task.node_selector,
        labels=task.labels,
        annotations=task.annotations,
    )


def manifest_message(obj: Mapping[str, Any], source: str) -> pb.Manifest:
    with encoding(source):
        text = orjson.dumps(obj, default=dict).decode()
    # A file's name need not be valid UTF-8.
    return pb.Manifest(json=text, source=source.encode(errors="replace").decode())
