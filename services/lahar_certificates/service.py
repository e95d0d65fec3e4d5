"""Makes the CA and the serving certificate, and keeps them renewed and published."""

import asyncio
import ipaddress
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Protocol

import structlog
from prometheus_client import Counter, Gauge
from pydantic import AfterValidator

from lahar.api.errors import LaharError, shorten
from lahar.runtime.home import USER
from lahar.runtime.host import Host, Service
from lahar.runtime.settings import ALL_SERVICES, CERTIFICATES, ProcessSettings
from lahar_certificates.in_folder import InFolder
from lahar_certificates.keyring import Keyring

# While a caBundle is blank the API server refuses new jobs, so it must not stay so for long.
_CHECK_EVERY = 3.0
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_HOST_NAME = re.compile(rf"(\*\.)?{_LABEL}(\.{_LABEL})*")
_EXPIRY = Gauge("lahar_certificate_expiry_timestamp_seconds", "When the serving certificate ends")
_FAILURES = Counter("lahar_certificate_failures", "Checks that could not renew or publish")

log = structlog.get_logger()


def _as_certified(name: str) -> str:
    """As it is read back from a certificate, or every check would find it missing."""
    try:
        return str(ipaddress.ip_address(ipaddress.ip_address(name).packed))
    except ValueError:
        if not _HOST_NAME.fullmatch(name.lower()):
            raise ValueError(f"{shorten(name)!r} is no host name or IP address") from None
        return name.lower()


def _all_as_certified(names: str) -> str:
    return ",".join(_as_certified(name.strip()) for name in names.split(","))


class CertificateSettings(ProcessSettings):
    names: Annotated[str, AfterValidator(_all_as_certified)]
    """The host names and IP addresses that the certificate is for, between commas."""
    namespace: str = ""
    """On Kubernetes, where the Secrets are."""
    secret: str = ""
    """On Kubernetes, the Secret to write. The CA goes into a Secret and a ConfigMap SECRET-ca."""
    webhook_configuration: str = ""
    """On Kubernetes, the mutating and validating webhook configurations that get the CA."""
    output_dir: Path | None = None
    """With no cluster, the folder to write. The CA's key and the tokens go into --home."""


class _Place(Protocol):
    async def keep(self, names: frozenset[str], now: datetime) -> Keyring:
        """Renew what is due, and put right every copy."""


def _place_for(host: Host[CertificateSettings]) -> _Place:
    settings = host.settings
    namespace, secret = settings.namespace, settings.secret
    if host.kube and namespace and secret and not settings.output_dir:
        from lahar_certificates.in_cluster import InCluster

        return InCluster(host.kube, namespace, secret, settings.webhook_configuration)
    if settings.output_dir and not (
        host.kube or namespace or secret or settings.webhook_configuration
    ):
        # Here, so that the other services need only read the home.
        for caller in (USER, *ALL_SERVICES):
            host.home.token(caller)
        return InFolder(settings.home, settings.output_dir)
    raise LaharError(
        "give either --namespace and --secret, with --in-cluster or --kubeconfig FILE; "
        "or --output-dir, with none of those"
    )


async def _main(host: Host[CertificateSettings]) -> None:
    place, names = _place_for(host), frozenset(host.settings.names.split(","))

    async def check() -> None:
        keyring = await place.keep(names, datetime.now(UTC))
        _EXPIRY.set(keyring.serving.expires.timestamp())

    async def check_for_ever() -> None:
        complaint = ""
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            try:
                await check()
                complaint = ""
            except LaharError as error:
                _FAILURES.inc()
                if str(error) != complaint:
                    complaint = str(error)
                    log.warning("cannot keep the certificates", cause=complaint)

    await check()  # Ready means that they are there, and a wrong set-up ends the process.
    log.info("keeping the certificates", names=sorted(names))
    await host.serve(check_for_ever())


SERVICE = Service(CERTIFICATES, CertificateSettings, _main, serves_grpc=False)
