"""`lahar serve admission`."""

from pathlib import Path

import structlog
from aiohttp import web

from lahar.api.addresses import join_address
from lahar.runtime.host import Host, Service
from lahar.runtime.ports import require_free_port
from lahar.runtime.settings import ADMISSION, Port, ProcessSettings
from lahar.runtime.tls import server_context
from lahar_admission.lookup import Lookup
from lahar_admission.webhooks import Webhooks

_STOP_GRACE = 2

log = structlog.get_logger()


class AdmissionSettings(ProcessSettings):
    tls_dir: Path
    """A folder with tls.crt and tls.key, which are read again when they change."""
    webhook_port: Port = 8443
    """The HTTPS port that the API server calls."""


async def _main(host: Host[AdmissionSettings]) -> None:
    address, port = host.settings.host, host.settings.webhook_port
    webhooks = Webhooks(Lookup(host.require_kube()))
    tls = server_context(host.settings.tls_dir)
    require_free_port(address, port)
    runner = web.AppRunner(
        webhooks.application(),
        access_log=None,
        auto_decompress=False,
        handler_cancellation=True,
        shutdown_timeout=_STOP_GRACE,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, address, port, ssl_context=tls).start()
        log.info("serving", address=join_address(address, port))
        await host.serve()
    finally:
        await runner.cleanup()


SERVICE = Service(ADMISSION, AdmissionSettings, _main, serves_grpc=False)
