"""`python -m loadtest`: run the scenarios, and fail if a request was lost or a promise broken."""

import asyncio
import os
import secrets
import signal
import sys
import tempfile
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lahar.api.names import SIMULATED_NODE
from lahar.client import Client, LaharError
from loadtest.audit import Audit
from loadtest.load import Load
from loadtest.scenario import run_scenario
from tests.support.stack import Stack

_PROBLEMS_SHOWN = 10
_CONNECTIONS_PER_WORKER = 4


class Scenario(StrEnum):
    STEADY = "steady"
    BURST = "burst"
    MIXED = "mixed"


def main(
    scenarios: Annotated[list[Scenario] | None, Argument(help="Default: all three.")] = None,
    duration: Annotated[int, Option(min=1, help="Seconds for each scenario.")] = 30,
    rate: Annotated[int, Option(min=1, help="Agent pods a second, on average.")] = 200,
    burst: Annotated[int, Option(min=1, help="Pods in a burst.")] = 10_000,
    gangs: Annotated[int, Option(min=1, help="Gangs of 8 at a time, in `mixed`.")] = 10,
    run_for: Annotated[float, Option(min=0.001, help="Seconds that each pod runs.")] = 2.0,
    nodes: Annotated[int, Option(min=1, help="Simulated nodes of its own stack.")] = 1000,
    agent_workers: Annotated[int, Option(min=1, help="Workers to start, or to reach.")] = 1,
    address: Annotated[str, Option(help="Use the stack of this gateway, and start none.")] = "",
    agent_address: Annotated[str, Option(help="That stack's agent scheduler.")] = "",
    reports: Annotated[Path, Option(help="For SCENARIO.html.")] = Path("loadtest/reports"),
) -> None:
    """Load the agent scheduler over gRPC, and audit what it did."""
    if agent_address and not address:
        raise LaharError("--agent-address needs --address too")
    reports.mkdir(parents=True, exist_ok=True)
    has_failed = False
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        if address:
            _use_stack_at(address, agent_address)
        else:
            flags = ("--simulated-nodes", nodes, "--agent-workers", agent_workers)
            _use_only(cleanup.enter_context(Stack(scratch / "home", *flags)))
        for scenario in scenarios or Scenario:
            print(f"\n{scenario}: {duration} s at {rate:,} pods a second", flush=True)
            prefix, journal = f"load-{secrets.token_hex(4)}-", scratch / f"{scenario}.txt"
            journal.touch()
            connections = _CONNECTIONS_PER_WORKER * agent_workers
            load = Load(rate, burst, gangs, run_for, connections, prefix, str(journal))
            report = reports.absolute() / f"{scenario}.html"
            # Another's stack may be on Kubernetes, which binds pods one by one.
            audit = Audit(prefix, binds_gangs_at_once=not address)
            problems = asyncio.run(run_scenario(scenario, load, duration, report, audit))
            _tell(scenario, problems, report)
            has_failed |= bool(problems)
    raise typer.Exit(int(has_failed))


def _use_stack_at(address: str, agent_address: str) -> None:
    os.environ["LAHAR_ADDRESS"] = address
    if agent_address:
        os.environ["LAHAR_AGENT_ADDRESS"] = agent_address
    with Client() as client:
        list(client.place_many([]))  # Raises if the agent scheduler's address is not known.
        if not client.list("nodes", selector=f"{SIMULATED_NODE}=true"):
            raise LaharError(f"the stack at {address} has no simulated nodes")


def _use_only(stack: Stack) -> None:
    for name in [name for name in os.environ if name.startswith("LAHAR_")]:
        del os.environ[name]
    os.environ["LAHAR_HOME"] = str(stack.home)


def _tell(scenario: str, problems: list[str], report: Path) -> None:
    for problem in problems[:_PROBLEMS_SHOWN]:
        print(f"{scenario}: {problem}", file=sys.stderr)
    verdict = f"FAILED, with {len(problems):,} problems" if problems else "none lost, no violation"
    print(f"{scenario}: {verdict}; see {report}", flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        typer.run(main)
    except* LaharError as errors:
        sys.exit(f"error: {errors.exceptions[0]}")
