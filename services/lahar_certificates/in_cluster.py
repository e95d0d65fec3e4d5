"""Certificates as objects of a cluster."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import datetime
from http import HTTPStatus

import structlog

from lahar.api.errors import LaharError
from lahar.api.objects import Json, labels_of, version_of
from lahar.kube.api import STRATEGIC_PATCH, ApiError, KubeApi
from lahar.kube.paths import resource_path
from lahar.runtime.tls import CA_FILE
from lahar_certificates.keyring import Keyring, decode, encode, renew

_KEYRING = "keyring.json"
_MARK = {"app.kubernetes.io/managed-by": "lahar-certificates"}
_WEBHOOK_KINDS = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")
_MOST_RACES = 5

log = structlog.get_logger()


class InCluster:
    """The Secret `NAME-ca` holds the keyring, and no pod mounts it.

    The Secret `NAME`, the ConfigMap `NAME-ca` and the webhooks' caBundle are copies of its parts.
    """

    def __init__(self, kube: KubeApi, namespace: str, name: str, webhooks: str) -> None:
        self._keyring = _Slot(kube, "secrets", namespace, f"{name}-ca", type="Opaque")
        self._secret = _Slot(kube, "secrets", namespace, name, type="kubernetes.io/tls")
        self._bundle = _Slot(kube, "configmaps", namespace, f"{name}-ca")
        self._webhooks = [_Webhooks(kube, kind, webhooks) for kind in _WEBHOOK_KINDS if webhooks]

    async def keep(self, names: frozenset[str], now: datetime) -> Keyring:
        for _ in range(_MOST_RACES):
            try:
                return await self._keep(names, now)
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
        return await self._keep(names, now)

    async def _keep(self, names: frozenset[str], now: datetime) -> Keyring:
        # Invariant: the copies are read before the keyring, and written only at the version that
        # was read. A slow replica could otherwise put back what a faster one has just replaced.
        await self._secret.read()
        await self._bundle.read()
        for webhooks in self._webhooks:
            await webhooks.read()
        data = await self._keyring.read()
        stored = decode(b64decode(data.get(_KEYRING, "")), self._keyring.title) if data else None
        keyring = renew(stored, names, now)

        await self._store(keyring)
        await self._secret.ensure(_in_base64(keyring.files))
        await self._bundle.ensure({CA_FILE: keyring.bundle})
        for webhooks in self._webhooks:
            await webhooks.ensure(keyring.bundle)
        await self._store(keyring.published(now))
        return keyring

    async def _store(self, keyring: Keyring) -> None:
        await self._keyring.ensure(_in_base64({_KEYRING: encode(keyring)}))


class _Slot:
    """A Secret or a ConfigMap of this service's own, as last seen."""

    def __init__(
        self, kube: KubeApi, plural: str, namespace: str, name: str, **fields: str
    ) -> None:
        self.title = f"{plural}/{name} in {namespace}"
        self._kube = kube
        self._collection = resource_path("v1", plural, namespace)
        self._path = resource_path("v1", plural, namespace, name)
        self._blank = {"metadata": {"name": name, "labels": _MARK}, **fields}
        self._seen: Json | None = None

    async def read(self) -> Json:
        """Its data."""
        self._seen = await self._kube.get(self._path)
        if self._seen and not _MARK.items() <= labels_of(self._seen).items():
            raise LaharError(f"{self.title} is not Lahar's; delete it, or choose another --secret")
        return dict(self._seen.get("data", {})) if self._seen else {}

    async def ensure(self, data: Mapping[str, str]) -> None:
        if not self._seen:
            reply = await self._kube.send("POST", self._collection, self._blank | {"data": data})
        elif self._seen.get("data") != data:
            reply = await self._kube.send("PUT", self._path, self._seen | {"data": data})
        else:
            return
        self._seen = reply.object()
        log.info("wrote", object=self.title)


class _Webhooks:
    """A webhook configuration, as last seen. Helm makes it after this service has started."""

    def __init__(self, kube: KubeApi, plural: str, name: str) -> None:
        self._title = f"{plural}/{name}"
        self._kube = kube
        self._path = resource_path("admissionregistration.k8s.io/v1", plural, name=name)
        self._seen: Json | None = None
        self._is_missed = False

    async def read(self) -> None:
        self._seen = await self._kube.get(self._path)
        if not self._seen and not self._is_missed:
            log.warning("waiting", cause=f"there is no {self._title}")
        self._is_missed = not self._seen

    async def ensure(self, bundle: str) -> None:
        wanted = _in_base64({"caBundle": bundle})
        outdated = [
            {"name": webhook["name"], "clientConfig": wanted}
            for webhook in (self._seen or {}).get("webhooks", ())
            if not wanted.items() <= webhook["clientConfig"].items()
        ]
        if self._seen and outdated:
            # Merged by name, a partial list would also reorder the webhooks.
            order = [{"name": webhook["name"]} for webhook in self._seen["webhooks"]]
            patch = {
                "metadata": {"resourceVersion": version_of(self._seen)},
                "$setElementOrder/webhooks": order,
                "webhooks": outdated,
            }
            (await self._kube.send("PATCH", self._path, patch, STRATEGIC_PATCH)).object()
            log.info("wrote", object=self._title)


def _in_base64(texts: Mapping[str, str]) -> dict[str, str]:
    return {name: b64encode(text.encode()).decode() for name, text in texts.items()}
