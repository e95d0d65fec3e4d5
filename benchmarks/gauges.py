"""Reading a running stack: its metrics, CPU, memory, Redis's keys and files."""

import time
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
import redis

from tests.support.waiting import eventually

PREFIX = "lahar:"
_LENGTHS = {"hash": "HLEN", "set": "SCARD", "zset": "ZCARD", "list": "LLEN", "stream": "XLEN"}


def page(stack, service, path):
    with closing(HTTPConnection(stack.services[service]["metrics_address"])) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def samples(stack, service, name):
    """By the text of their labels."""
    lines = page(stack, service, "/metrics").splitlines()
    pairs = (line.removeprefix(name).rpartition(" ") for line in lines if line.startswith(name))
    return {labels: float(value) for labels, _, value in pairs}


def pods_bound(stack):
    return float(page(stack, "binder", "/metrics?name[]=lahar_pods_bound_total").split()[-1])


def processes(stack):
    pids = stack.pids | {"lahar up": stack.process.pid}
    return {name: psutil.Process(pid) for name, pid in pids.items()}


def cpu_seconds(stack):
    seconds = {name: sum(process.cpu_times()[:2]) for name, process in processes(stack).items()}
    workers = psutil.Process(stack.pids["agent-scheduler"]).children()
    seconds["agent-scheduler"] += sum(sum(each.cpu_times()[:2]) for each in workers)
    return seconds


def busy_percent(stack, seconds):
    before = sum(cpu_seconds(stack).values())
    time.sleep(seconds)
    return 100 * (sum(cpu_seconds(stack).values()) - before) / seconds


def wait_for_rest(stack):
    eventually(lambda: busy_percent(stack, 1) < 20, timeout=300)


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def redis_of(stack):
    return redis.Redis(unix_socket_path=stack.services["redis"]["address"], decode_responses=True)


def resident_bytes(stack):
    """By process. The agent scheduler's includes its workers'."""
    sizes = {name: psutil.Process(pid).memory_info().rss for name, pid in stack.pids.items()}
    workers = psutil.Process(stack.pids["agent-scheduler"]).children()
    sizes["agent-scheduler"] += sum(each.memory_info().rss for each in workers)
    return sizes | {"lahar up": psutil.Process(stack.process.pid).memory_info().rss}


def entries_by_key(server):
    """The fields, members or entries of each key that does not expire; and how many keys do."""
    keys = list(server.scan_iter(count=10_000))
    lives = _each(server, [("PTTL", key) for key in keys])
    lasting = [key for key, life in zip(keys, lives, strict=True) if life == -1]
    types = _each(server, [("TYPE", key) for key in lasting])
    calls = [(_LENGTHS.get(kind, "EXISTS"), key) for key, kind in zip(lasting, types, strict=True)]
    names = (key.removeprefix(PREFIX) for key in lasting)
    return Counter(dict(zip(names, _each(server, calls), strict=True))), len(keys) - len(lasting)


def _each(server, calls):
    pipeline = server.pipeline(transaction=False)
    for call in calls:
        pipeline.execute_command(*call)
    return pipeline.execute()


def bytes_under(folder):
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # Redis has just replaced it.
            total += path.stat().st_size if path.is_file() else 0
    return total


def metric_series(stack):
    served = (name for name, entry in stack.services.items() if entry["metrics_address"])
    pages = {name: page(stack, name, "/metrics").splitlines() for name in served}
    return {name: sum(not line.startswith("#") for line in lines) for name, lines in pages.items()}
