"""Requests to the API server. Bodies stay bytes until a caller wants them decoded."""

import asyncio
import copy
import re
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Self

import aiohttp
import orjson
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from prometheus_client import Counter

from lahar.api.errors import LaharError, shorten
from lahar.api.objects import Json
from lahar.kube.credentials import Credentials, authorization, tls_material
from lahar.store.errors import UnavailableError

JSON = "application/json"
METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
APPLY_PATCH = "application/apply-patch+yaml"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

Params = Mapping[str, str]

_PAGE_SIZE = 500
# With and without a client certificate, from before and after its last rotation.
_MOST_SESSIONS = 4
_MOST_CONNECTIONS = 256
_MOST_THROTTLINGS = 8
_LONGEST_RETRY_AFTER = 30
# The server gives up on a request after 60 s.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=75)
_AWAY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
_MAY_PASS = (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS, *_AWAY)
# A webhook or a policy may refuse with any code, also one that would else mean "later".
_BY_ADMISSION = re.compile("denied (the )?request")
_READINESS = "/readyz"
_REQUESTS = Counter("lahar_kube_requests", "Requests to the API server", ["method", "code"])


class ApiError(LaharError):
    """The API server has refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Reply(NamedTuple):
    status: int
    body: bytes
    warning_headers: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return self.status < HTTPStatus.MULTIPLE_CHOICES

    @property
    def is_overtaken(self) -> bool:
        """Whether the object has changed or gone, so that the mirror is about to say how."""
        return self.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)

    @property
    def message(self) -> str:
        """Why the request was refused, in the server's words."""
        try:
            return shorten(orjson.loads(self.body)["message"], 1000)
        except (ValueError, LookupError, TypeError):
            return f"HTTP {self.status}: {shorten(self.body.decode(errors='replace').strip(), 200)}"

    @property
    def reason(self) -> str:
        """Such as "AlreadyExists"."""
        try:
            return str(orjson.loads(self.body)["reason"])
        except (ValueError, LookupError, TypeError):
            return ""

    @property
    def warnings(self) -> list[str]:
        """What kubectl would print, such as those of Pod Security."""
        quoted = (header.partition('"')[2].removesuffix('"') for header in self.warning_headers)
        return [re.sub(r"\\(.)", r"\1", text) for text in quoted]

    def object(self) -> Json:
        """Raises ApiError if the request was refused."""
        if not self.ok:
            raise ApiError(self.status, self.message)
        obj: Json = orjson.loads(self.body)
        return obj


class KubeApi:
    """Waits when told to (429), and renews its credentials when they are refused (401).

    Raises UnavailableError while the server cannot be reached. A write may then have been made.
    """

    def __init__(self, kubeconfig: Path | None, service: str, context: str = "") -> None:
        """With no kubeconfig, it uses the service account of the pod that it runs in."""
        self._credentials = Credentials(kubeconfig, context)
        self._user_agent = f"lahar-{service}/{version('lahar')}"
        self._caller_token: str | None = None
        self._sessions: dict[tuple[bool, tuple[bytes, ...]], aiohttp.ClientSession] = {}

    @property
    def context(self) -> str:
        """The kubeconfig's context that it keeps to, once it has made a request."""
        return self._credentials.context

    def as_caller(self, token: str) -> Self:
        """The same server, asked with someone else's token and with nothing of Lahar's own."""
        other = copy.copy(self)
        other._caller_token = token
        return other

    async def check(self) -> None:
        """Raise a LaharError that names the cause, unless the server answers and knows Lahar."""
        (await self.send("GET", "/api")).object()

    async def close(self) -> None:
        for session in list(self._sessions.values()):
            await session.close()

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = JSON,
        params: Params | None = None,
        accept: str = JSON,
    ) -> Reply:
        data = None if body is None else orjson.dumps(body)
        headers = {"Accept": accept, "Content-Type": content_type}
        async with self._request(method, path, params, headers, data) as response:
            warnings = response.headers.getall("Warning", ())
            return Reply(response.status, await response.read(), warnings)

    async def get(self, path: str) -> Json | None:
        """None if there is no such object. Raises ApiError for any other refusal."""
        reply = await self.send("GET", path)
        return None if reply.status == HTTPStatus.NOT_FOUND else reply.object()

    async def pages(
        self, path: str, params: Params | None = None, accept: str = JSON
    ) -> AsyncIterator[Json]:
        """A list, of one instant. Raises ApiError, with 410 if that instant has been compacted."""
        query = {"limit": str(_PAGE_SIZE), **(params or {})}
        while True:
            page = (await self.send("GET", path, params=query, accept=accept)).object()
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    @asynccontextmanager
    async def stream(
        self, path: str, params: Params, accept: str = JSON
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """A body that goes on, such as a watch or a log. Raises ApiError if it is refused."""
        async with self._request("GET", path, params, {"Accept": accept}, None) as response:
            if not response.ok:
                raise ApiError(
                    response.status, Reply(response.status, await response.read()).message
                )
            yield response.content

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        path: str,
        params: Params | None,
        headers: dict[str, str],
        data: bytes | None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        configuration = await self._credentials.current()
        may_renew, may_doubt = self._caller_token is None, path != _READINESS
        with _translated_errors(str(configuration.host)):
            for _ in range(_MOST_THROTTLINGS):
                session = await self._session(configuration)
                async with session.request(
                    method,
                    f"{configuration.host}{path}",
                    params=params,
                    headers=headers | self._identity(configuration),
                    data=data,
                    proxy=configuration.proxy,
                    server_hostname=configuration.tls_server_name,
                    timeout=_TIMEOUT,
                    allow_redirects=False,
                ) as response:
                    status = response.status
                    _REQUESTS.labels(method, status).inc()
                    is_stale = status == HTTPStatus.UNAUTHORIZED and self._caller_token is None
                    if not (is_stale or status in _MAY_PASS):
                        yield response
                        return
                    refusal = Reply(status, await response.read())
                    is_doubtful = status != HTTPStatus.FORBIDDEN or (
                        may_doubt and is_denial(refusal)
                    )
                    if not is_doubtful or _BY_ADMISSION.search(refusal.message):
                        yield response
                        return
                if status == HTTPStatus.TOO_MANY_REQUESTS:
                    await asyncio.sleep(_retry_after(response))
                elif status == HTTPStatus.FORBIDDEN and await self._is_ready():
                    may_doubt = False  # It may have become so only just now.
                elif is_stale and may_renew:
                    configuration, may_renew = await self._credentials.replace(configuration), False
                else:
                    break
        raise UnavailableError(f"the API server at {configuration.host} says: {refusal.message}")

    async def _is_ready(self) -> bool:
        """A server that has just started denies everything, until it has loaded its RBAC."""
        return (await self.send("GET", _READINESS)).ok

    def _identity(self, configuration: Configuration) -> dict[str, str]:
        token = self._caller_token
        proof = (
            authorization(configuration) if token is None else {"Authorization": f"Bearer {token}"}
        )
        return {"User-Agent": self._user_agent, **proof}

    async def _session(self, configuration: Configuration) -> aiohttp.ClientSession:
        # The server would go by a client certificate, and ignore a caller's token.
        certificate = configuration.cert_file if self._caller_token is None else None
        key = (bool(certificate), tls_material(configuration))
        if key not in self._sessions:
            own = copy.copy(configuration)
            own.cert_file = certificate
            # Many clusters' CAs lack extensions that Python 3.13 demands and kubectl does not.
            own.disable_strict_ssl_verification = True
            self._sessions[key] = RESTClientObject(own, maxsize=_MOST_CONNECTIONS).pool_manager
        session = self._sessions[key]
        if len(self._sessions) > _MOST_SESSIONS:
            await self._sessions.pop(next(iter(self._sessions))).close()
        return session


async def watch_events(stream: aiohttp.StreamReader) -> AsyncIterator[list[Json]]:
    """All that has arrived, each time. A line that a broken connection cut short is dropped."""
    rest = b""
    async for data in stream.iter_any():
        *lines, rest = (rest + data).split(b"\n")
        if lines:
            yield [orjson.loads(line) for line in lines]


def is_denial(reply: Reply) -> bool:
    """By the authorizer, and not by a quota or a webhook."""
    return reply.status == HTTPStatus.FORBIDDEN and 'forbidden: User "' in reply.message


def _retry_after(response: aiohttp.ClientResponse) -> int:
    seconds = response.headers.get("Retry-After", "")
    return min(int(seconds), _LONGEST_RETRY_AFTER) if seconds.isdecimal() else 1


@contextmanager
def _translated_errors(host: str) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientSSLError, ssl.SSLError) as error:
        raise UnavailableError(f"no TLS with the API server at {host}: {error}") from None
    except (aiohttp.ClientError, ConnectionError):
        raise UnavailableError(f"the API server at {host} cannot be reached") from None
