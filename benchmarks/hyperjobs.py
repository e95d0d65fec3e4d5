"""Dispatch of HyperJobs by a real hub, to ten real stacks whose nodes are simulated."""

import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure
from benchmarks.gauges import cpu_seconds, peak_megabytes, samples
from lahar.api.hyperjobs import RUNNING, phase_of_hyperjob
from lahar.api.objects import key_of
from tests.support.hyperjobs import auto, cluster, hyperjob, replicated
from tests.support.stack import Stack
from tests.support.waiting import eventually

MEMBERS, NODES = 10, 52  # The most HyperJobs fill 96% of their GPUs.
COUNTS = (100, 300, 1_000)
CONTROLLER = "global-controller"
GPUS_EACH = 4


def hyperjobs(count, are_alike):
    """Half have two copies, and half an automatic split. Unless `are_alike`, each has a command."""
    for number in range(count):
        pod = {"terminationGracePeriodSeconds": 0}
        pod["container"] = {"command": ["train", "all" if are_alike else str(number)]}
        split = auto() if number % 2 else None
        yield hyperjob(f"h{number}", replicated(pods=2, replicas=2, split=split, **pod))


def dispatch(hub, members, objects):
    """From the apply until all are Running: the seconds, and the controller's CPU seconds."""
    running, before = set(), cpu_seconds(hub)[CONTROLLER]
    with closing(hub.client.watch("hyperjob")) as events:
        began = time.perf_counter()
        hub.client.apply(*objects)
        for event in events:
            if event.type != "BOOKMARK" and phase_of_hyperjob(event.object) == RUNNING:
                running.add(key_of(event.object))
            if len(running) == len(objects):
                break
        result = time.perf_counter() - began, cpu_seconds(hub)[CONTROLLER] - before

    pods = [pod for member in members for pod in member.client.list("pod")]
    assert len(pods) == GPUS_EACH * len(objects) and all("nodeName" in p["spec"] for p in pods)
    for each in objects:
        hub.client.delete("hyperjob", each["metadata"]["name"])
    for member in members:
        eventually(lambda: not member.client.list("pod"), 300)  # noqa: B023
    return result


def run():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:

        def start(name, *flags):
            return cleanup.enter_context(Stack(Path(folder, name), *flags))

        hub = start("hub", "--global", "--simulated-nodes", 1)
        members = [start(f"m{n}", "--simulated-nodes", NODES) for n in range(MEMBERS)]
        for member in members:
            name = member.home.name
            hub.client.apply(cluster(name, member.address, tokenFile=str(member.home / "token")))
            hub.client.wait("cluster", name, "Ready", timeout=60)
        dispatch(hub, members, list(hyperjobs(COUNTS[0], are_alike=False)))  # To warm up.

        for are_alike, what in ((True, "of two kinds"), (False, "each of its own kind")):
            costs = []
            for count in COUNTS:
                objects = list(hyperjobs(count, are_alike))
                runs = [
                    dispatch(hub, members, objects) for _ in range(3 if count == COUNTS[0] else 1)
                ]
                seconds, cpu = map(median, zip(*runs, strict=True))
                costs.append(seconds / count)
                yield Figure(f"{count:,} HyperJobs {what}, until all run", seconds, "s")
                yield Figure("  the controller's CPU for each", 1000 * cpu / count, "ms")
            growth = f"  time for each of {COUNTS[-1]:,}, over that for each of {COUNTS[0]}"
            yield Figure(growth, costs[-1] / costs[0], "times", at_most=1.25)
        failed = samples(hub, CONTROLLER, "lahar_member_orders_total")
        yield Figure("Orders that failed", sum(n for k, n in failed.items() if "failed" in k), "")
        yield Figure("The controller's peak memory", peak_megabytes(hub.pids[CONTROLLER]), "MB")
