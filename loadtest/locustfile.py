"""The simulated users. `python -m loadtest` chooses among them, and gives them their settings."""

import itertools
import json
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gevent.pool import Group
from grpc.experimental.gevent import init_gevent
from locust import User, constant_pacing, events, poisson, task

from lahar.api.names import RUN_FOR, SIMULATED_NODE
from lahar.client import AgentPod, Client, LaharError, Placed, PlaceRequest, Task
from loadtest.load import LOAD_VARIABLE, TIMEOUT, Load

init_gevent()

LOAD = Load(**json.loads(os.environ[LOAD_VARIABLE]))
SIMULATED = {
    "image": "sandbox",
    "node_selector": {SIMULATED_NODE: "true"},
    "annotations": {RUN_FOR: f"{LOAD.run_for:g}s"},
}
PODS = [
    AgentPod(resources={"cpu": cpu, "memory": memory}, **SIMULATED)
    for cpu, memory in (("250m", "512Mi"), ("500m", "1Gi"), ("1", "2Gi"), ("2", "4Gi"))
]
GANG = Task(name="worker", replicas=8, resources={"cpu": 4, "nvidia.com/gpu": 1}, **SIMULATED)

names = (f"{LOAD.prefix}{number}" for number in itertools.count())
client = Client(agent_connections=LOAD.connections)
journal = Path(LOAD.journal).open("w")  # noqa: SIM115
# Locust ends a user wherever it is. Calls run apart from it, so that each is seen to its answer.
calls = Group()


@events.test_stop.add_listener
def finish(**_: object) -> None:
    calls.join()
    journal.flush()


class Agent(User):
    """Asks for single pods at random times, whether or not the last has its answer."""

    wait_time = poisson(LOAD.rate / LOAD.agents)

    def on_start(self) -> None:
        self.wait()  # Or all would ask at once.

    @task
    def ask(self) -> None:
        calls.spawn(place_one)


class Burst(User):
    """Streams a whole burst at once, as often as the rate allows."""

    wait_time = constant_pacing(LOAD.burst / LOAD.rate)

    @task
    def ask(self) -> None:
        calls.spawn(place_burst).get()


class Trainer(User):
    """Runs one gang after another through the batch scheduler."""

    fixed_count = LOAD.gangs

    @task
    def train(self) -> None:
        calls.spawn(run_gang).get()


def place_one() -> None:
    request = new_request()
    with timed("Place", "agent pod"):
        note(client.place(request.pod, name=request.name, timeout=TIMEOUT))


def place_burst() -> None:
    """Each pod's time counts from the start of its burst."""
    requests = [new_request() for _ in range(LOAD.burst)]
    started = time.perf_counter()
    for _, result in client.place_many(requests, timeout=TIMEOUT, window=LOAD.burst):
        if is_placed := isinstance(result, Placed):
            note(result)
        report("PlaceStream", "agent pod", started, None if is_placed else result)


def run_gang() -> None:
    name = next(names)
    with timed("SubmitJob", "gang, until it runs") as failures:
        client.submit_job(GANG, name=name)
        client.wait("job", name, has_started, timeout=TIMEOUT)
    if not failures:
        client.wait("job", name, "Completed", timeout=TIMEOUT + LOAD.run_for)
    client.delete("job", name)


def has_started(job: dict) -> bool:
    status = job.get("status", {})
    return status.get("running", 0) + status.get("succeeded", 0) == GANG.replicas


def new_request() -> PlaceRequest:
    name = next(names)
    print(name, file=journal)
    return PlaceRequest(random.choice(PODS), name=name)


def note(pod: Placed) -> None:
    print(pod.name, pod.node, file=journal)


@contextmanager
def timed(method: str, name: str) -> Iterator[list[LaharError]]:
    started, failures = time.perf_counter(), []
    try:
        yield failures
    except LaharError as error:
        failures.append(error)
    report(method, name, started, *failures)


def report(method: str, name: str, started: float, error: LaharError | None = None) -> None:
    # Without the pod's name, so that the report counts like failures together.
    cause = error and " ".join(word for word in str(error).split() if LOAD.prefix not in word)
    events.request.fire(
        request_type=method,
        name=name,
        response_time=1000 * (time.perf_counter() - started),
        response_length=0,
        exception=cause and LaharError(cause),
    )
