import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from lahar.client import (
    AccessDeniedError,
    AlreadyExistsError,
    AsyncClient,
    Client,
    DeadlineError,
    EndedError,
    InvalidRequestError,
    LaharError,
    NotFoundError,
    Task,
    UnavailableError,
)
from tests.support.objects import manifest
from tests.support.stack_fixtures import ON_A_SIMULATED_NODE, ON_THIS_MACHINE, simulated_job

IDLE = Task(image="busybox", resources={"cpu": 0.01}, node_selector=ON_A_SIMULATED_NODE)
GREETER = Task(
    name="w",
    image="busybox",
    command=["sh", "-c", 'echo "$GREETING"'],
    env={"GREETING": "héllo"},
    node_selector=ON_THIS_MACHINE,
)


def test_a_job_is_submitted_awaited_read_and_deleted(client, namespace):
    job = client.submit_job(GREETER, namespace=namespace, labels={"team": "vision"})
    done = client.wait("job", job.name, "Completed", namespace=namespace, timeout=60)
    assert (done["metadata"]["uid"], done["metadata"]["labels"]["team"]) == (job.uid, "vision")
    assert b"".join(client.logs(f"{job.name}-w-0", namespace=namespace)).decode() == "héllo\n"
    assert not client.explain("job", job.name, namespace=namespace).waiting
    client.delete("job", job.name, namespace=namespace)
    with pytest.raises(NotFoundError):
        client.get("job", job.name, namespace=namespace)


async def test_the_async_client_does_the_same(stack, namespace):
    async with AsyncClient(stack.address, stack.token) as client:
        jobs = await asyncio.gather(
            *(client.submit_job(GREETER, namespace=namespace) for _ in "ab")
        )
        for job in jobs:
            await client.wait("job", job.name, "Completed", namespace=namespace, timeout=60)
            pieces = [data async for data in client.logs(f"{job.name}-w-0", namespace=namespace)]
            assert b"".join(pieces).decode() == "héllo\n"
        assert len(await client.list("jobs", namespace=namespace)) == 2
        with pytest.raises(NotFoundError):
            await client.get("job", "absent", namespace=namespace)


async def test_the_blocking_client_works_inside_an_event_loop_as_in_a_notebook(client):
    assert next(client.watch("queue", "default")).object["metadata"]["name"] == "default"


def test_threads_that_repeat_a_request_make_one_job(client, namespace):
    with ThreadPoolExecutor(4) as threads:
        jobs = list(
            threads.map(
                lambda _: client.submit_job(IDLE, namespace=namespace, request_id="r"), "abcd"
            )
        )
    assert len({job.uid for job in jobs}) == 1
    assert sum(job.created for job in jobs) == 1


def test_another_job_of_the_same_name_is_refused(client, namespace):
    client.submit_job(IDLE, name="train", namespace=namespace)
    with pytest.raises(AlreadyExistsError):
        client.submit_job(GREETER, name="train", namespace=namespace)


def test_list_pages_by_itself(client, namespace):
    names = [f"map-{index:04}" for index in range(1100)]
    client.apply(*(manifest("ConfigMap", name, namespace) for name in names))
    assert [each["metadata"]["name"] for each in client.list("cm", namespace=namespace)] == names


def test_wrong_values_are_typed_errors_that_say_where(client, namespace):
    with pytest.raises(InvalidRequestError, match=r"object 2: spec\.tasks\[0\]\.replicas"):
        client.apply(simulated_job("a", namespace), simulated_job("b", namespace, replicas=-1))
    with pytest.raises(InvalidRequestError, match="command must be a list"):
        client.submit_job(Task(command="python train.py"))
    with pytest.raises(InvalidRequestError, match="cannot send the job"):
        client.submit_job(Task(replicas=2**40))


def test_a_wait_ends_when_time_is_up_or_the_job_is_deleted(client, namespace):
    client.apply(simulated_job("huge", namespace, cpu=1000))
    with pytest.raises(DeadlineError, match="which is Pending"):
        client.wait("job", "huge", "Running", namespace=namespace, timeout=0.1)

    deletions = [lambda: client.delete("job", "huge", namespace=namespace)]

    def delete_on_first_sight(_):
        return deletions and deletions.pop()()

    with pytest.raises(EndedError, match="was deleted"):
        client.wait("job", "huge", delete_on_first_sight, namespace=namespace, timeout=30)


def test_arguments_come_before_variables_and_those_before_the_home(stack, monkeypatch, tmp_path):
    monkeypatch.setenv("LAHAR_HOME", str(stack.home))
    monkeypatch.delenv("LAHAR_ADDRESS", raising=False)
    monkeypatch.setenv("LAHAR_TOKEN", "wrong")
    with Client() as client, pytest.raises(AccessDeniedError):
        client.list("queues")

    monkeypatch.setenv("LAHAR_HOME", str(tmp_path))
    with pytest.raises(UnavailableError, match="no stack is running"):
        Client()
    monkeypatch.setenv("LAHAR_ADDRESS", stack.address)
    with Client(token=stack.token) as client:
        assert client.list("queues")


def test_an_address_that_is_no_loopback_port_is_refused():
    with pytest.raises(LaharError, match="not a loopback host:port"):
        Client("127.0.0.1", "token")


def test_a_stale_address_and_a_silent_server_each_get_a_clear_error():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{server.getsockname()[1]}"
        stale = pytest.raises(UnavailableError, match=f"no Lahar answers at {address}")
        with Client(address, "token", timeout=1) as client, stale:
            client.list("jobs")
        server.listen()
        with Client(address, "token", timeout=0.2) as client, pytest.raises(DeadlineError):
            client.list("jobs")
