"""The entry point of the `lahar` command.

Commands import what is slow to load (Redis, pydantic, NumPy, YAML) only once they run.
"""

import sys
from typing import Annotated

import typer

from lahar.api.errors import LaharError
from lahar.cli.serve import PASS_FLAGS_ON, serve
from lahar.cli.up import up
from lahar.standalone.terminal import ERROR_PREFIX, tell

app = typer.Typer(
    help="Lahar schedules gangs of pods on AI clusters, from Volcano's manifests.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (up,):
    app.command()(command)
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


def main() -> None:
    try:
        app(prog_name="lahar")
    except LaharError as error:
        for line in str(error).splitlines():
            tell(ERROR_PREFIX + line)
        sys.exit(1)
