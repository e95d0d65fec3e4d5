"""The openb packing protocol, through the real `lahar simulate`."""

import csv
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks.figures import Figure
from tests.support.stack import LAHAR

SEEDS = range(10)
# FGD's means of 10 seeds, from hkust-adsl/kubernetes-scheduler-simulator at 8f3d6417.
PUBLISHED = {"default": 95.39, "gpushare100": 86.90, "gpuspec33": 94.55, "multigpu50": 97.18}
GOAL, MARGIN, MOST_SECONDS = 96, 0.2, 20
TRACES = Path(os.environ.get("LAHAR_SHARED", Path(__file__).parents[2] / "shared"), "traces/openb")
BEST_FIT = """
actions: enqueue, allocate, backfill
tiers:
- plugins:
  - name: predicates
  - name: deviceshare
    arguments:
      deviceshare.VGPUEnable: true
      deviceshare.SchedulePolicy: binpack
      deviceshare.ScheduleWeight: 1
  - name: binpack
    arguments: {binpack.resources: volcano.sh/vgpu-memory}
"""


def any_share(pod, chance):
    is_fraction = 0 < int(pod["gpu_milli"]) < 1000
    return {"gpu_milli": chance.randint(50, 950)} if is_fraction else {}


def more_memory(pod, _):
    return {"memory_mib": int(pod["memory_mib"]) * 3 // 2}


def some_models(pod, chance):
    models = chance.choice(["G2", "G2|G3", "T4|P100", "V100M16|V100M32|G3", "", ""])
    return {"gpu_spec": models} if pod["num_gpu"] == "1" else {}


# Changes to the default list, which had no part in choosing the scorer's constants.
VARIANTS = {
    "shares of any size": any_share,
    "half as much memory again": more_memory,
    "two in three bound to models": some_models,
}


def replay(pods, seed, *flags):
    """The allocation, and the CPU time. A broken promise fails the command."""

    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    trace = "--openb-nodes", TRACES / "openb_node_list_gpu_node.csv", "--openb-pods", pods
    command = [*LAHAR, "simulate", *trace, "--fill", "1.3", "--seed", str(seed), "-o", "json"]
    before = spent()
    ran = subprocess.run([*command, *flags], capture_output=True, text=True)
    if ran.returncode:
        sys.exit(ran.stderr)
    return json.loads(ran.stdout)["summary"]["gpuAllocationPercent"], spent() - before


def published_lists():
    for name, published in PUBLISHED.items():
        runs = [replay(TRACES / f"openb_pod_list_{name}.csv", seed) for seed in SEEDS]
        percents, seconds = zip(*runs, strict=True)
        least = GOAL if name == "default" else round(published - MARGIN, 2)
        title = f"openb {name}, mean of {len(runs)} seeds (FGD: {published:.2f})"
        yield Figure(title, mean(percents), "%", at_least=least)
        yield Figure("  the worst seed", min(percents), "%")
        yield Figure("  CPU time of a run", mean(seconds), "s", at_most=MOST_SECONDS)


def other_lists():
    pods = list(csv.DictReader((TRACES / "openb_pod_list_default.csv").read_text().splitlines()))
    with tempfile.TemporaryDirectory() as folder:
        config, table = Path(folder, "best-fit.yaml"), Path(folder, "pods.csv")
        config.write_text(BEST_FIT)
        for title, change in VARIANTS.items():
            chance = random.Random(0)
            with table.open("w") as file:
                writer = csv.DictWriter(file, pods[0])
                writer.writeheader()
                writer.writerows(pod | change(pod, chance) for pod in pods)
            packed, _ = replay(table, 0, "--config", config)
            yield Figure(f"openb default, {title}: binpack", packed, "%")
            yield Figure("  fragmentation", replay(table, 0)[0], "%", at_least=packed)


def run():
    if not TRACES.is_dir():
        print(f"packing is skipped: {TRACES} is absent; set LAHAR_SHARED to the shared material")
        return
    yield from published_lists()
    yield from other_lists()
