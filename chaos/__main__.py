"""Runs the fault campaign on each back end. docs/faults.md says what it proves."""

import argparse
import asyncio
import logging
import secrets
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import structlog

from chaos import report
from chaos.campaign import Campaign
from chaos.faults import deal
from chaos.kubernetes import Kubernetes
from chaos.standalone import Standalone
from lahar.runtime.channels import quiet_grpc

_RIGS = {rig.name: rig for rig in (Standalone, Kubernetes)}
tell = partial(print, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    add = parser.add_argument
    add(
        "--seed",
        type=int,
        help="gives the same faults and the same work again (default: a new one)",
    )
    add("--faults", type=int, default=300, help="on each back end (default: %(default)s)")
    add("--back-end", choices=_RIGS, help="only this one")
    add("--without-binder-check", action="store_true", help="to see the campaign fail")
    add("--plan", action="store_true", help="only print the faults")
    return parser


async def _run(name: str, seed: int, options: argparse.Namespace) -> bool:
    rounds = deal(seed, _RIGS[name].targets(), options.faults)
    if options.plan:
        for number, faults in enumerate(rounds, 1):
            tell(f"{name} {number:4} {', '.join(map(str, faults))}")
        return True
    folder = Path(tempfile.mkdtemp(prefix="lahar-chaos-"))
    tell(f"\n{name}, seed {seed}, in {folder}")
    rig = _RIGS[name](folder, checks_room=not options.without_binder_check)
    outcome = await Campaign(rig, seed, tell).run(rounds)
    tell("", *report.lines(outcome), sep="\n")
    if outcome.violations:
        tell(f"The logs, the history and the receipts are in {folder}.")
        again = f"--back-end {name} --seed {seed} --faults {options.faults}"
        if options.without_binder_check:
            again += " --without-binder-check"
        tell(f'Again: make chaos ARGS="{again}"')
    else:
        shutil.rmtree(folder)
    return not outcome.violations


def main() -> None:
    options = _parser().parse_args()
    quiet_grpc()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    seed = secrets.randbelow(10**6) if options.seed is None else options.seed
    names = [options.back_end] if options.back_end else _RIGS
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        results = [asyncio.run(_run(name, seed, options)) for name in names]
    except KeyboardInterrupt:
        sys.exit("Stopped before the end, so nothing was judged.")
    sys.exit(not all(results))


main()
