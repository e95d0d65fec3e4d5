"""`lahar snapshot`: a cluster's scheduling state as one file. It only lists."""

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context

from lahar.api import kinds
from lahar.api.errors import LaharError
from lahar.api.objects import Json
from lahar.cli.output import emit
from lahar.cli.saving import check_writable, save_private
from lahar.cli.vcctl.options import Kubeconfig
from lahar.standalone.terminal import tell

if TYPE_CHECKING:
    from lahar.cli.vcctl.server import Server

_ESSENTIAL = (kinds.NODE, kinds.POD, kinds.JOB, kinds.POD_GROUP, kinds.QUEUE, kinds.PRIORITY_CLASS)
_VOLCANOS_NAMESPACE = "volcano-system"
_NOT_SERVED = "the server has no "


def snapshot(
    ctx: Context,
    file: Annotated[Path, Argument(metavar="FILE", help="Where to save it.", show_default=False)],
    kubeconfig: Kubeconfig = None,
) -> None:
    """Save the cluster's scheduling state, with no env values or secrets, for `lahar simulate`."""
    from lahar.api.limits import MAX_FILE_BYTES
    from lahar.cli.vcctl.server import connect
    from lahar.simulation.allow_list import SHAPES
    from lahar.simulation.capture import capture
    from lahar.simulation.snapshot_file import FROM_GATEWAY, FROM_KUBERNETES, encode

    check_writable(file)
    source = FROM_GATEWAY if kubeconfig is None else FROM_KUBERNETES
    # Pods first, so that the job, the group and the node of each are in the lists that follow.
    wanted = [kind for kind in reversed(SHAPES) if source == FROM_KUBERNETES or kind in kinds.KINDS]
    lacks: list[str] = []
    with connect(ctx, kubeconfig, "") as server:
        listed = {kind: _list(server, kind, lacks) for kind in wanted}
    try:
        taken = capture(listed, time.time(), source, lacks)
    except ValueError as error:
        raise LaharError(f"an object of the cluster cannot be read: {error}") from None
    if len(data := encode(taken)) > MAX_FILE_BYTES:
        raise LaharError(f"the snapshot would be over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    save_private(file, data)
    for warning in taken.warnings:
        tell(f"warning: {warning}")
    counts = Counter(obj["kind"] for obj in taken.objects)
    shown = (kinds.NODE, kinds.QUEUE, kinds.JOB, kinds.POD)
    emit(f"Saved {file}: " + ", ".join(f"{kinds.KINDS[k].plural} {counts[k]:,}" for k in shown))


def _list(server: "Server", kind: str, lacks: list[str]) -> list[Json]:
    from lahar.client import AccessDeniedError

    plural = kinds.ALL_KINDS[kind].plural
    try:
        return server.list(kind, all_namespaces=True)
    except AccessDeniedError as error:
        if kind in _ESSENTIAL:
            raise LaharError(f"a snapshot without all {plural} would mislead: {error}") from None
        if kind == kinds.CONFIG_MAP:
            with suppress(AccessDeniedError):
                found = server.list(kind, _VOLCANOS_NAMESPACE)
                lacks.append(f"{plural} were read only in {_VOLCANOS_NAMESPACE}")
                return found
        lacks.append(f"{plural} are left out: the account may not list them")
    except LaharError as error:
        if kind in (kinds.NODE, kinds.POD) or not str(error).startswith(_NOT_SERVED):
            raise
        lacks.append(f"{plural} are left out: the cluster does not have that kind")
    return []
