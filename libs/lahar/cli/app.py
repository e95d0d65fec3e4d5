"""The commands of `lahar`. Each imports Redis, pydantic, NumPy or YAML only once it runs."""

from collections.abc import Sequence
from typing import Annotated

import typer

from lahar.cli.apply import apply
from lahar.cli.crds import crds
from lahar.cli.delete import delete
from lahar.cli.describe import describe
from lahar.cli.explain import explain
from lahar.cli.get import get
from lahar.cli.logs import logs
from lahar.cli.queue import queue
from lahar.cli.serve import PASS_FLAGS_ON, serve
from lahar.cli.simulate import simulate
from lahar.cli.topology import topology
from lahar.cli.up import up
from lahar.cli.wait import wait

# kubectl's spelling of switches, which Typer does not know.
_KUBECTL_SWITCHES = {
    "--wait=true": "--wait",
    "--wait=false": "--no-wait",
    "--ignore-not-found=true": "--ignore-not-found",
    "--dry-run=client": "--dry-run",
    "--dry-run=server": "--dry-run",
}

app = typer.Typer(
    help="Lahar schedules gangs of pods on AI clusters, from Volcano's manifests.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (up, apply, get, describe, delete, logs, wait, explain, topology, simulate, crds):
    app.command()(command)
app.add_typer(queue, name="queue")
app.command(context_settings=PASS_FLAGS_ON)(serve)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"lahar {version('lahar')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def run(arguments: Sequence[str]) -> None:
    app([_KUBECTL_SWITCHES.get(word, word) for word in arguments], prog_name="lahar")
