"""The engine and the services at full size, against a tenth of it. docs/scale.md has the method."""

import gc
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks import gauges, workload
from benchmarks.engine import engine_run
from benchmarks.figures import Figure, table
from benchmarks.gauges import cpu_seconds, pods_bound, wait_for_rest
from benchmarks.stack import check_all_run, seconds_to_bind, tasks
from lahar.client import AgentPod
from lahar.runtime.host import GC_THRESHOLDS
from tests.support.stack import Stack
from tests.support.waiting import eventually

ENGINE_SIZE, SERVICES_SIZE = (50_000, 500_000), (10_000, 200_000)  # Nodes and pods.
MOST_GROWTH = 2
REPEATS_OF_THE_TENTH = 3
RESTART_PATIENCE = 600
TIME, MEMORY = "Time for a pod, µs", "Memory for a pod, bytes"
CPU = "CPU for a pod, µs"


def _sizes(nodes, pods):
    """A tenth, and the whole. SIZE=0.25 makes both a quarter as large."""
    whole = float(os.environ.get("SIZE", 1))
    for share in (whole / 10, whole):
        yield round(share * nodes), round(share * pods / workload.GANG_SIZE) * workload.GANG_SIZE


def _compare(what, measure, size, judged):
    small, large = _sizes(*size)
    runs = [measure(*small) for _ in range(REPEATS_OF_THE_TENTH)]
    tenth = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    whole = measure(*large)
    ratios = {name: whole[name] / tenth[name] for name in tenth if tenth[name]}
    heads = (what, *(f"{nodes:,} nodes, {pods:,} pods" for nodes, pods in (small, large)), "Ratio")
    rows = [(name, tenth[name], whole[name], ratios.get(name, "")) for name in tenth]
    print(table(heads, rows), end="\n\n")
    for name in judged:
        yield Figure(f"{what}, over a tenth: {name}", ratios[name], "times", at_most=MOST_GROWTH)


def _engine_costs(nodes, pods):
    gc.set_threshold(*GC_THRESHOLDS)
    run = engine_run(nodes, pods)
    return {TIME: 1e6 * run.seconds / pods, MEMORY: run.grown_bytes / pods}


def _in_a_new_process(nodes, pods):
    """Which has no freed memory to use again."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_engine_costs, nodes, pods).result()


def engine():
    yield from _compare("The engine", _in_a_new_process, ENGINE_SIZE, [TIME, MEMORY])


def _load(stack, pods):
    with gauges.redis_of(stack) as server:
        server.config_set("slowlog-log-slower-than", 1000)
        server.config_set("slowlog-max-len", 1_000_000)
        cpu, resident = cpu_seconds(stack), gauges.resident_bytes(stack)
        stored, sent = _stored_bytes(server), server.info()["total_net_output_bytes"]
        seconds = seconds_to_bind(stack, pods)
        wait_for_rest(stack)
        spent = {name: now - cpu[name] for name, now in cpu_seconds(stack).items()}
        grown = {name: now - resident[name] for name, now in gauges.resident_bytes(stack).items()}
        stored = _stored_bytes(server) - stored
        sent = server.info()["total_net_output_bytes"] - sent
        longest = max(each["duration"] for each in server.slowlog_get(-1))
    return {
        TIME: 1e6 * seconds / pods,
        CPU: 1e6 * sum(spent.values()) / pods,
        **{f"… {name}, µs": 1e6 * spent[name] / pods for name in stack.pids},
        MEMORY: sum(grown.values()) / pods,
        **{f"… {name}, bytes": grown[name] / pods for name in stack.pids},
        "Redis: bytes stored for a pod, without the log": stored / pods,
        "Redis: bytes sent for a pod": sent / pods,
        "Redis: its longest command, ms": longest / 1000,
    }


def _stored_bytes(server):
    return server.info()["used_memory"] - server.memory_usage(f"{gauges.PREFIX}log", samples=0)


def _bind_a_gang(stack):
    bound = pods_bound(stack)
    stack.client.submit_job(*tasks(1))
    eventually(lambda: pods_bound(stack) > bound, RESTART_PATIENCE)


def _restarts(stack):
    started = time.perf_counter()
    stack.crash("batch-scheduler")
    _bind_a_gang(stack)
    yield "From `kill -9` of the scheduler to a bind, s", time.perf_counter() - started
    wait_for_rest(stack)
    started = time.perf_counter()
    stack.kill()
    stack.start(RESTART_PATIENCE)
    yield "From `kill -9` of everything to ready, s", time.perf_counter() - started
    _bind_a_gang(stack)
    yield "… to a gang's bind, s", time.perf_counter() - started
    stack.client.place(AgentPod(image="sandbox", resources={"cpu": 1}), timeout=RESTART_PATIENCE)
    yield "… and then to an agent pod's, s", time.perf_counter() - started


def _services_costs(nodes, pods):
    with tempfile.TemporaryDirectory() as home, Stack(home, "--simulated-nodes", nodes) as stack:
        wait_for_rest(stack)
        costs = _load(stack, pods) | dict(_restarts(stack))
        wait_for_rest(stack)
        check_all_run(stack, pods + 2 * workload.GANG_SIZE + 1)
        logs = "".join(path.read_text() for path in (stack.home / "logs").iterdir())
    assert "no longer leading" not in logs, "a lease was lost"
    return costs | {"Falls off the change log": logs.count("fell behind the change log")}


def services():
    yield from _compare("The services", _services_costs, SERVICES_SIZE, [TIME, CPU, MEMORY])


def run():
    yield from engine()
    yield from services()
