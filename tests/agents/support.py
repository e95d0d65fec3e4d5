"""What the tests of the agent scheduler share."""

import os
import signal
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import grpc
import psutil
from prometheus_client.parser import text_string_to_metric_families

from lahar.client import AgentPod
from lahar.promises import KINDS_CHECKED, check_snapshot
from lahar.runtime.channels import CHANNEL_OPTIONS, bearer
from lahar.v1 import agent_pb2 as pb
from lahar.v1.agent_pb2_grpc import AgentSchedulerStub
from tests.support.stack import is_alive
from tests.support.stack_fixtures import ON_A_SIMULATED_NODE
from tests.support.waiting import eventually

SERVICE = "agent-scheduler"
WORKERS = 2
SMALL = AgentPod(image="sandbox", resources={"cpu": "10m"}, node_selector=ON_A_SIMULATED_NODE)
NOWHERE = AgentPod(image="sandbox", node_selector={"no": "where"})


def request(namespace, pod=SMALL, **fields):
    typed = pb.AgentPod(image=pod.image, resources=pod.resources, node_selector=pod.node_selector)
    return pb.PlaceRequest(namespace=namespace, pod=typed, **fields)


class Connection:
    """Plain gRPC, with none of the client's checks and retries, to the worker `pid`."""

    def __init__(self, stack):
        before = _accepted(stack)
        self.channel = grpc.insecure_channel(stack.agent_address, CHANNEL_OPTIONS)
        grpc.channel_ready_future(self.channel).result(30)
        ((self.pid, _),) = eventually(lambda: _accepted(stack) - before)
        self.stub = AgentSchedulerStub(self.channel)
        self._metadata = bearer(stack.token)

    def begin(self, request, timeout=30):
        return self.stub.Place.future(request, metadata=self._metadata, timeout=timeout)

    def place(self, request, timeout=30):
        return self.begin(request, timeout).result()

    def stream(self, messages):
        return self.stub.PlaceStream(iter(messages), metadata=self._metadata, timeout=60)

    def close(self):
        self.channel.close()


def _accepted(stack):
    port = int(stack.agent_address.rpartition(":")[2])
    return {
        (pid, socket.raddr.port)
        for pid in workers_of(stack)
        for socket in psutil.Process(pid).net_connections("tcp")
        if socket.laddr.port == port and socket.raddr
    }


def workers_of(stack):
    def is_worker(process):
        with suppress(psutil.Error):
            return "lahar.runtime.workers" in process.cmdline()

    return [each.pid for each in psutil.Process(stack.pids[SERVICE]).children() if is_worker(each)]


def wait_for_workers(stack):
    def listens(pid):
        with suppress(psutil.Error):
            sockets = psutil.Process(pid).net_connections("tcp")
            return any(socket.status == psutil.CONN_LISTEN for socket in sockets)
        return False

    eventually(lambda: sum(map(listens, workers_of(stack))) == WORKERS)


def kill(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, pids)))


@contextmanager
def paused(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in filter(is_alive, pids):
            os.kill(pid, signal.SIGCONT)


def page(stack, path):
    with closing(HTTPConnection(stack.services[SERVICE]["metrics_address"])) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metric(stack, name, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(page(stack, "/metrics")[1])
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def nodes_of_pods(client, namespace):
    """By the pods' names, with None for one that waits."""
    pods = client.list("pods", namespace=namespace)
    return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}


def violations(client):
    return check_snapshot(
        obj for kind in KINDS_CHECKED for obj in client.list(kind, all_namespaces=True)
    )
