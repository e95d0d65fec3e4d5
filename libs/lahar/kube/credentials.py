"""Where the API server is and who Lahar is there, from a kubeconfig or a pod's service account."""

import asyncio
import time
from functools import lru_cache
from pathlib import Path

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from lahar.api.errors import LaharError, shorten
from lahar.kube.kubeconfig import load_context
from lahar.kube.proxies import proxy_for
from lahar.store.errors import UnavailableError

# The kubelet replaces a token minutes before it expires.
_REREAD_AFTER = 60.0
_PLUGIN_PATIENCE = 60.0


class Credentials:
    """With no kubeconfig, those of the pod that this process runs in.

    Invariant: they stay those of one context and one server, whatever becomes of the file.
    """

    def __init__(self, kubeconfig: Path | None, context: str = "") -> None:
        self.context = context  # Once they are read, also if it is the file's current one.
        self._file_contents = b""
        self._kubeconfig = kubeconfig
        self._loader: KubeConfigLoader | None = None
        self._current: Configuration | None = None
        self._read_at = 0.0
        self._reading = asyncio.Lock()

    async def current(self) -> Configuration:
        """Raises LaharError if they never could be read, and UnavailableError if they once were."""
        if not self._current or time.monotonic() - self._read_at > _REREAD_AFTER:
            return await self._renew(self._current)
        return self._current

    async def replace(self, refused: Configuration) -> Configuration:
        """Read everything afresh, and run an exec plugin even if its last token has not expired."""
        if refused is self._current:
            self._loader = None
        return await self._renew(refused)

    async def _renew(self, outdated: Configuration | None) -> Configuration:
        async with self._reading:
            if self._current is None or self._current is outdated:
                try:
                    async with asyncio.timeout(_PLUGIN_PATIENCE):
                        self._current = await self._read()
                except Exception as error:  # The library lets through whatever a file causes.
                    raise (UnavailableError if outdated else LaharError)(self._why(error)) from None
                self._read_at = time.monotonic()
            return self._current

    async def _read(self) -> Configuration:
        configuration = Configuration()
        if not self._kubeconfig:
            load_incluster_config(configuration, try_refresh_token=False)
        else:
            await self._loader_for(self._kubeconfig).load_and_set(configuration)
        if self._current and configuration.host != self._current.host:
            change = f"from {self._current.host} to {configuration.host}"
            raise LaharError(f"its server has changed {change}; restart Lahar to follow it")
        # Else aiohttp reads the environment and ~/.netrc for every request, at most of its cost.
        configuration.trust_env = False
        configuration.proxy = configuration.proxy or proxy_for(str(configuration.host))
        tls_material(configuration)  # Now, so that an unreadable file is named as the cause.
        return configuration

    def _loader_for(self, kubeconfig: Path) -> KubeConfigLoader:
        """It is kept while it can be, since it remembers an exec plugin's token."""
        contents = kubeconfig.read_bytes()
        if not self._loader or contents != self._file_contents:
            folder = kubeconfig.absolute().parent
            self.context, self._loader = load_context(contents, folder, self.context)
            self._file_contents = contents
        return self._loader

    def _why(self, error: Exception) -> str:
        source = f"the kubeconfig {self._kubeconfig}" if self._kubeconfig else "the service account"
        if isinstance(error, TimeoutError):
            return f"cannot use {source}: its exec plugin gave no answer"
        if isinstance(error, OSError):
            return f"cannot use {source}: {error.filename}: {error.strerror}"
        return f"cannot use {source}: {shorten(' '.join(str(error).split()), 300)}"


@lru_cache(maxsize=4)
def tls_material(configuration: Configuration) -> tuple[bytes, ...]:
    """The authority and the client certificate, which a rotation changes under the same names."""
    files = (configuration.ssl_ca_cert, configuration.cert_file)
    return tuple(Path(file).read_bytes() if file else b"" for file in files)


def authorization(configuration: Configuration) -> dict[str, str]:
    token = configuration.api_key.get("BearerToken")
    return {"Authorization": token.strip()} if token else {}
