"""HTTP for a caller that is synchronous, with many requests at once."""

import asyncio
import atexit
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache
from http import HTTPStatus
from typing import Any, TypeVar

import aiohttp

from lahar.extender.answers import Failure
from lahar.extender.bodies import read_at_most
from lahar.extender.dismissal import dismissal
from lahar.extender.settings import Hook

T = TypeVar("T")

_AT_ONCE = 16
_LARGEST_ANSWER_MIB = 10
# Less than servers wait before they close a connection, which would fail the request that met it.
_KEEP_ALIVE = 1.0
_HEADERS = {"Content-Type": "application/json"}


class OutageError(Exception):
    """The server is not there, or does not answer. Further requests would only cost time."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(str(failure))
        self.failure = failure


class Transport:
    """It has a thread and an event loop of its own, so that it works from any other."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="extender", daemon=True).start()
        self._session = asyncio.run_coroutine_threadsafe(_open_session(), self._loop).result()

    def post_each(
        self,
        hook: Hook,
        url: str,
        timeout: float,
        bodies: Iterable[bytes],
        read: Callable[[bytes], T],
    ) -> list[T | Failure]:
        """In the order of the bodies, which are made only as they are sent. Raises OutageError."""
        numbered = enumerate(bodies)
        results: dict[int, T | Failure] = {}

        async def work() -> None:
            for number, body in numbered:
                reply = await self._post(hook, url, timeout, body)
                results[number] = reply if isinstance(reply, Failure) else read(reply)

        async def work_together() -> None:
            workers = [asyncio.create_task(work()) for _ in range(_AT_ONCE)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.wait(workers)

        if not (dismissed := dismissal()).done():
            job: Future[Any] = asyncio.run_coroutine_threadsafe(work_together(), self._loop)
            wait([job, dismissed], return_when=FIRST_COMPLETED)
            if not job.cancel():
                job.result()
                return [results[number] for number in range(len(results))]
        raise OutageError(Failure(hook, "is no longer waited for"))

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._session.close(), self._loop).result()

    async def _post(self, hook: Hook, url: str, timeout: float, body: bytes) -> bytes | Failure:
        try:
            async with (
                asyncio.timeout(timeout),
                self._session.post(url, data=body, allow_redirects=False) as response,
            ):
                if response.status != HTTPStatus.OK:
                    return Failure(hook, f"answered with HTTP {response.status}")
                answer = await read_at_most(response, _LARGEST_ANSWER_MIB * 2**20)
        except TimeoutError:
            failure = Failure(hook, f"did not answer in {timeout:g}s")
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL) as error:
            failure = Failure(hook, "cannot be reached", _detail_of(error))
        except (aiohttp.ClientError, OSError) as error:
            # Go's server hangs up when a handler panics, which may be over this one pod.
            return Failure(hook, "broke off its answer", _detail_of(error))
        else:
            too_long = Failure(hook, f"answered with more than {_LARGEST_ANSWER_MIB} MiB")
            return too_long if answer is None else answer
        raise OutageError(failure)


@cache
def shared_transport() -> Transport:
    """One for the process, however often its config is loaded."""
    transport = Transport()
    atexit.register(transport.close)
    return transport


async def _open_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(keepalive_timeout=_KEEP_ALIVE)
    no_limit = aiohttp.ClientTimeout()
    return aiohttp.ClientSession(connector=connector, headers=_HEADERS, timeout=no_limit)


def _detail_of(error: Exception) -> str:
    # An address may hold a password.
    return "its address is not valid" if isinstance(error, aiohttp.InvalidURL) else str(error)
