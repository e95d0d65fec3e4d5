"""One real service process, for tests that need less than the whole stack."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from lahar.runtime.channels import CHANNEL_OPTIONS, bearer
from lahar.runtime.home import Home
from tests.support.ports import free_ports
from tests.support.waiting import eventually


class ServiceProcess:
    def __init__(self, name, home, redis_url, key_prefix, *flags, env=None):
        self.home = Home(home)
        port, self.metrics_port = free_ports("127.0.0.1", 2)
        self.address = f"127.0.0.1:{port}"
        self.member = f"{socket.gethostname()} {self.address}"  # Its name on a roster.
        self.log = home / f"{name}-{port}.log"
        self._env = {**os.environ, "LAHAR_HOME": str(home), **(env or {})}
        self._command = [
            *(sys.executable, "-m", "lahar", "serve", name, *map(str, flags)),
            *("--redis-url", redis_url, "--key-prefix", key_prefix),
            *("--port", str(port), "--metrics-port", str(self.metrics_port)),
        ]

    def credentials(self, caller="user"):
        return bearer(self.home.token(caller))

    def start(self):
        credentials = self.credentials()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=self._env, stderr=log)
        with grpc.insecure_channel(self.address, CHANNEL_OPTIONS) as channel:
            eventually(lambda: self._is_serving(channel, credentials))

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _is_serving(self, channel, credentials):
        assert self.process.poll() is None, self.log.read_text()
        try:
            check = health_pb2_grpc.HealthStub(channel).Check
            return check(health_pb2.HealthCheckRequest(), metadata=credentials, timeout=5).status
        except grpc.RpcError:
            return False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
