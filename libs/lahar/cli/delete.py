"""`lahar delete`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from lahar.api.errors import LaharError
from lahar.api.kinds import KINDS
from lahar.cli.options import Everything, Files, Namespace, Selector, Words
from lahar.cli.output import emit
from lahar.cli.targets import Target, explicit_targets, fetch_all, nothing_found
from lahar.client import Client, DeadlineError, NotFoundError, UnavailableError
from lahar.standalone.terminal import tell


def delete(
    words: Words = None,
    files: Files = None,
    namespace: Namespace = "",
    selector: Selector = "",
    everything: Everything = False,
    grace_period: Annotated[
        int | None, Option(min=0, metavar="SECONDS", help="How long a pod has to stop.")
    ] = None,
    wait: Annotated[bool, Option(help="Return only once the objects are gone.")] = True,
    ignore_not_found: Annotated[
        bool, Option("--ignore-not-found", help="A missing object is no error.")
    ] = False,
) -> None:
    """Delete objects, and all that they own."""
    targets = explicit_targets(words, files, namespace, selector, everything)
    with Client() as client:
        objects, missing = fetch_all(client, targets)
        if not objects and not missing:
            tell(nothing_found(targets))
        problems = [] if ignore_not_found else missing
        deleted = []
        # What refers to others goes first: a job before its queue.
        for obj in sorted(objects, key=lambda obj: -list(KINDS).index(obj["kind"])):
            target = Target.of(obj)
            try:
                _delete(client, target, grace_period)
            except (UnavailableError, DeadlineError):
                raise
            except LaharError as error:
                problems.append(str(error))
            else:
                emit(f'{target.resource} "{target.name}" deleted')
                deleted.append((target, obj["metadata"]["uid"]))
        for target, uid in deleted if wait else ():
            client.wait_deleted(target.kind.name, target.name, namespace=target.namespace, uid=uid)
    if problems:
        raise LaharError("\n".join(problems))


def _delete(client: Client, target: Target, grace_period: int | None) -> None:
    # It existed a moment ago, so it has gone as was wanted, perhaps with its owner.
    with suppress(NotFoundError):
        client.delete(
            target.kind.name, target.name, namespace=target.namespace, grace_period=grace_period
        )
