"""What `lahar up` was asked for, and the service processes that this comes to."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lahar.runtime.home import Home
from lahar.runtime.settings import (
    BATCH_SCHEDULER,
    BINDER,
    GATEWAY,
    KUBE_SYNC,
    LOOPBACK,
    NODE_RUNNER,
    SERVICES,
)
from lahar.standalone.addresses import Ports
from lahar.standalone.child import Program


@dataclass(frozen=True, slots=True)
class Options:
    port: int | None
    redis_url: str | None = field(repr=False)
    simulated_nodes: int
    local_node: bool
    scheduler_config: Path | None
    kubeconfig: Path | None = None

    @property
    def services(self) -> list[str]:
        if not self.kubeconfig:
            return list(SERVICES)
        shared = [name for name in SERVICES if name != NODE_RUNNER or self.simulated_nodes]
        return [KUBE_SYNC, *shared]


def service_programs(
    options: Options, home: Home, ports: Mapping[str, Ports], redis_url: str
) -> list[Program]:
    own_settings: dict[str, dict[str, object]] = {
        GATEWAY: {
            "batch_scheduler_address": ports[BATCH_SCHEDULER].address,
            "node_runner_address": ports[NODE_RUNNER].address,
        },
        BATCH_SCHEDULER: {
            "binder_address": ports[BINDER].address,
            "scheduler_config": options.scheduler_config or "",
        },
        NODE_RUNNER: {"simulated_nodes": options.simulated_nodes, "local_node": options.local_node},
    }
    shared = {"home": home.path, "redis_url": redis_url, "host": LOOPBACK}
    # Stated either way, so that no variable in the user's shell can choose the back end.
    shared |= {"kubeconfig": options.kubeconfig or "", "in_cluster": False}
    # On loopback, with the home's own tokens.
    shared |= {"tls_dir": "", "service_account_prefix": ""}
    if not options.redis_url:
        shared["redis_password_file"] = ""
    return [
        _program(name, ports[name], shared | own_settings.get(name, {}))
        for name in options.services
    ]


def _program(name: str, ports: Ports, settings: Mapping[str, object]) -> Program:
    settings = {**settings, "port": ports.rpc, "metrics_port": ports.metrics}
    # Variables rather than flags: anyone may read a command line, and the URL may hold a password.
    environment = {f"LAHAR_{setting.upper()}": str(value) for setting, value in settings.items()}
    return Program(
        name,
        # With -P, no file in the user's working folder can stand in for a module.
        [sys.executable, "-P", "-m", "lahar", "serve", name],
        ports.address,
        ports.metrics_address,
        environment | {"OPENBLAS_NUM_THREADS": "1"},
    )
