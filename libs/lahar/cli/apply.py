"""`lahar apply`: creating and updating objects from manifests."""

from typing import Annotated

from typer import Option

from lahar.api.errors import LaharError
from lahar.api.kinds import KINDS
from lahar.cli.options import Files, Namespace
from lahar.cli.output import emit
from lahar.cli.targets import Target
from lahar.client import Client
from lahar.standalone.terminal import tell

# The gateway validates every object of a file that may be very large before it answers.
_TIMEOUT = 60.0
_TIMEOUT_PER_OBJECT = 0.05


def apply(
    files: Files = None,
    namespace: Namespace = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Validate, and write nothing.")] = False,
) -> None:
    """Create or update objects. If any is invalid, none is written."""
    from lahar.cli.files import read_manifest_files

    if not files:
        raise LaharError("say what to apply with -f FILE, -f DIR or -f -")
    manifests = read_manifest_files(files)
    with Client(timeout=_TIMEOUT + _TIMEOUT_PER_OBJECT * len(manifests)) as client:
        results = client.apply(
            *(manifest.object for manifest in manifests),
            sources=[manifest.source for manifest in manifests],
            namespace=namespace,
            dry_run=dry_run,
        )
    for result in results:
        target = Target(KINDS[result.kind], result.name)
        for warning in result.warnings:
            tell(f"warning: {target}: {warning}")
        emit(f"{target} {result.action}{' (dry run)' if dry_run else ''}")
