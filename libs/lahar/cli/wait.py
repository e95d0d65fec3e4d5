"""`lahar wait`: until objects meet a condition."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from typer import Option

from lahar.api.errors import LaharError, shorten
from lahar.api.objects import Json
from lahar.cli.jsonpath import JsonPath
from lahar.cli.options import Everything, Files, Namespace, Selector, Timeout, Words, seconds_in
from lahar.cli.output import emit
from lahar.cli.targets import Target, explicit_targets, fetch_all, nothing_found
from lahar.cli.tasks import run_concurrently
from lahar.client import AsyncClient, Client
from lahar.client.states import check_state, is_in_state

_MOST_WATCHES = 64
_FORMS = "delete, condition=NAME[=STATUS] or jsonpath={.a.b}[=VALUE]"
_JSONPATH = re.compile(r"(?P<path>\{.*?\}|[^{=][^=]*)(?:=(?P<value>.*))?", re.DOTALL)

Test = Callable[[Json], bool]


def wait(
    until: Annotated[
        str, Option("--for", metavar="CONDITION", help="Such as condition=Completed.")
    ],
    words: Words = None,
    files: Files = None,
    namespace: Namespace = "",
    selector: Selector = "",
    everything: Everything = False,
    timeout: Timeout = "30s",
) -> None:
    """Wait until objects meet a condition, and fail as soon as one cannot.

    --for is delete, jsonpath={.a.b}=VALUE or condition=NAME, where NAME may also be a phase.
    """
    seconds = seconds_in(timeout)
    deadline = None if seconds is None else time.monotonic() + seconds
    targets = explicit_targets(words, files, namespace, selector, everything)
    tests = {target.kind.name: _test_for(until, target.kind.name) for target in targets}
    with Client() as client:
        objects, missing = fetch_all(client, targets)
    if until.lower() != "delete" and (missing or not objects):
        raise LaharError("\n".join(missing) or nothing_found(targets))
    run_concurrently(partial(_wait_for_all, objects, tests, deadline))


async def _wait_for_all(
    objects: Sequence[Json],
    tests: dict[str, Test | None],
    deadline: float | None,
    client: AsyncClient,
    group: asyncio.TaskGroup,
) -> None:
    watches = asyncio.Semaphore(_MOST_WATCHES)

    async def wait_for(obj: Json) -> None:
        target = Target.of(obj)
        kind, name, namespace = target.kind.name, target.name, target.namespace
        async with watches:
            left = None if deadline is None else deadline - time.monotonic()
            if test := tests[kind]:
                await client.wait(kind, name, test, namespace=namespace, timeout=left)
            else:
                uid = obj["metadata"]["uid"]
                await client.wait_deleted(kind, name, namespace=namespace, uid=uid, timeout=left)
        emit(f"{target} condition met")

    for obj in objects:
        group.create_task(wait_for(obj))


def _test_for(until: str, kind: str) -> Test | None:
    """None stands for deletion."""
    form, _, rest = until.partition("=")
    if until.lower() == "delete":
        return None
    if form.lower() == "condition" and rest:
        name, _, status = rest.partition("=")
        if status.lower() in ("", "true", "false", "unknown"):
            return partial(is_in_state, state=check_state(kind, name), status=status or "True")
    if form.lower() == "jsonpath" and (parts := _JSONPATH.fullmatch(rest)):
        path, value = JsonPath(parts["path"]), parts["value"]
        if value is None:
            return lambda obj: bool(path.texts_in(obj))
        return lambda obj: value in path.texts_in(obj)
    raise LaharError(f"--for={shorten(until)} is not {_FORMS}")
