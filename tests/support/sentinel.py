"""A real Redis master, replica and Sentinel, on loopback."""

import signal
import subprocess
from pathlib import Path

import redis

from lahar.standalone.programs import find_redis_server
from tests.support.ports import free_ports
from tests.support.running import Running
from tests.support.waiting import eventually

_HOST, _NAME = "127.0.0.1", "lahar"


class SentinelGroup(Running):
    """`url` has no password and names no CA. `tls_dir` is laid out as LAHAR_TLS_DIR is."""

    def __init__(self, folder, *, tls_dir=None, password=None, sentinel_password=None):
        self._folder = Path(folder)
        self._tls_dir = tls_dir
        self.master_port, self._replica_port, self._sentinel_port = free_ports(_HOST, 3)
        self._passwords = {
            self.master_port: password,
            self._replica_port: password,
            self._sentinel_port: sentinel_password,
        }
        scheme = "rediss" if tls_dir else "redis"
        self.url = f"{scheme}+sentinel://{_HOST}:{self._sentinel_port}/{_NAME}"
        self._processes = {}
        self._has_replica = False

    def start(self):
        self._start_server(self.master_port)
        # The first replica changes the master's replication ID, so it comes before any client.
        self._restore_replica()
        password = self._passwords[self.master_port]
        self._launch(
            self._sentinel_port,
            f"sentinel monitor {_NAME} {_HOST} {self.master_port} 1",
            # Only `fail_over` causes one, however busy the machine is.
            f"sentinel down-after-milliseconds {_NAME} 600000",
            f"sentinel auth-pass {_NAME} {password}" if password else "",
            flags=["--sentinel"],
        )

    def stop(self):
        for port in list(self._processes):
            self._kill(port)

    def cut_off_replica(self):
        """What is written from now on is lost in the next failover."""
        self._restore_replica()
        self._ask(self._replica_port, "CONFIG", "SET", "masterauth", "wrong")
        self._ask(self._replica_port, "CONFIG", "SET", "masteruser", "nobody")
        self._ask(self._replica_port, "CLIENT", "KILL", "TYPE", "master")

    def fail_over(self, fate=signal.SIGKILL):
        """Returns once Sentinel names the new master. With no signal, the old one runs on."""
        self._restore_replica()
        if fate:
            self._processes[self.master_port].send_signal(fate)
        eventually(self._begin_failover)
        eventually(lambda: self._named_master() == self._replica_port)
        self.master_port, self._replica_port = self._replica_port, self.master_port
        self._has_replica = False

    def ask_master(self, *command):
        return self._ask(self.master_port, *command)

    def _restore_replica(self):
        if self._has_replica:
            return
        self._kill(self._replica_port)
        self._start_server(self._replica_port, f"replicaof {_HOST} {self.master_port}")
        eventually(lambda: b"link_status:up" in self._ask(self._replica_port, "INFO"))
        self._has_replica = True

    def _begin_failover(self):
        try:
            return self._ask(self._sentinel_port, "SENTINEL", "FAILOVER", _NAME)
        except redis.ResponseError as error:
            assert str(error).startswith(("NOGOODSLAVE", "INPROG")), error
            return False

    def _named_master(self):
        return int(self._ask(self._sentinel_port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", _NAME)[1])

    def _start_server(self, port, *lines):
        password = self._passwords[port]
        proof = f"masterauth {password}" if password else ""
        self._launch(port, 'save ""', "repl-diskless-sync-delay 0", proof, *lines)

    def _launch(self, port, *lines, flags=()):
        folder = self._folder / f"redis-{port}"
        folder.mkdir(parents=True, exist_ok=True)
        password = self._passwords[port]
        proof = f"requirepass {password}" if password else ""
        listening = tls_settings(port, self._tls_dir) if self._tls_dir else [f"port {port}"]
        config = folder / "redis.conf"
        config.write_text("\n".join([f"bind {_HOST}", "logfile log", proof, *listening, *lines]))
        self._processes[port] = subprocess.Popen([find_redis_server(), config, *flags], cwd=folder)
        eventually(lambda: self._answers(port))

    def _answers(self, port):
        assert self._processes[port].poll() is None, f"see {self._folder}/redis-{port}/log"
        try:
            return self._ask(port, "PING")
        except redis.ConnectionError:
            return False

    def _ask(self, port, *command):
        tls = {"ssl": True, "ssl_ca_certs": self._tls_dir / "ca.crt"} if self._tls_dir else {}
        options = {"password": self._passwords[port], "protocol": 2, "retry": None, **tls}
        with redis.Redis(_HOST, port, **options) as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    def _kill(self, port):
        if process := self._processes.pop(port, None):
            process.kill()
            process.wait()


def tls_settings(port, folder):
    return [
        *("port 0", f"tls-port {port}", "tls-replication yes", "tls-auth-clients no"),
        f'tls-cert-file "{folder}/tls.crt"',
        f'tls-key-file "{folder}/tls.key"',
        f'tls-ca-cert-file "{folder}/ca.crt"',
    ]
