"""Asking UFM for its ports."""

import asyncio
import base64
import ssl
from http import HTTPStatus

import aiohttp

from lahar.api.limits import MAX_FILE_BYTES
from lahar.api.objects import Json
from lahar.discovery.config import Source
from lahar.discovery.formats.ufm import PORTS_PATH, read_ports
from lahar.discovery.wiring import Wiring

# The answer for a large fabric is hundreds of megabytes.
_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=30, sock_read=30)


async def fetch_wiring(source: Source, secret: Json) -> Wiring:
    """Raises ValueError, with a message that has neither the password nor any of the answer."""
    data = {key: base64.b64decode(text) for key, text in (secret.get("data") or {}).items()}
    for key in ("username", "password"):
        if not data.get(key):
            raise ValueError(f"the Secret {source.secret} has no {key}")
    # A Secret that was made from a file has that file's last line break.
    login = b":".join(data[key].rstrip(b"\r\n") for key in ("username", "password"))
    headers = {"Authorization": f"Basic {base64.b64encode(login).decode()}"}
    tls = _trust(source, data.get("ca.crt"))
    try:
        body = await _get(source.endpoint + PORTS_PATH, headers, tls)
        return await asyncio.to_thread(read_ports, body)
    except TimeoutError:
        cause = "it did not answer in time"
    except aiohttp.ClientConnectorCertificateError:
        cause = "its certificate is not trusted; put its CA in the Secret, as ca.crt"
    except aiohttp.ClientConnectorError as error:
        cause = f"it cannot be reached: {error.os_error.strerror or 'the connection broke'}"
    except aiohttp.ClientError as error:
        cause = f"the answer broke off, or is not HTTP ({type(error).__name__})"
    except ValueError as error:
        cause = str(error)
    raise ValueError(f"UFM at {source.endpoint}: {cause}")


def _trust(source: Source, authority: bytes | None) -> ssl.SSLContext | bool:
    if not (source.verifies_tls and authority):
        return source.verifies_tls
    try:
        return ssl.create_default_context(cadata=authority.decode())
    except (ssl.SSLError, ValueError, TypeError):
        raise ValueError(f"ca.crt in the Secret {source.secret} is not a PEM certificate") from None


async def _get(url: str, headers: dict[str, str], tls: ssl.SSLContext | bool) -> bytearray:
    async with (
        aiohttp.ClientSession(timeout=_TIMEOUT) as session,
        session.get(url, headers=headers, ssl=tls, allow_redirects=False) as response,
    ):
        if response.status != HTTPStatus.OK:
            raise ValueError(f"it answered with HTTP {response.status}")
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_FILE_BYTES:
                raise ValueError(f"the answer is larger than {MAX_FILE_BYTES // 2**20} MiB")
        return body
