"""The connection to Redis: start-up checks, key names and scripts."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from hashlib import sha1
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any, Self

import orjson
import redis.asyncio as redis
import structlog
from redis import exceptions

from lahar.api.errors import LaharError
from lahar.api.objects import Json
from lahar.store.batching import Batcher
from lahar.store.errors import StoreFormatError, UnavailableError, until_available
from lahar.store.pools import CONNECTION_CLASSES, make_pool, pipelined, unreachable
from lahar.store.redis_url import read_url
from lahar.store.sentinels import Sentinels

FORMAT = 1
OLDEST_REDIS = (7, 0)
DEFAULT_PREFIX = "lahar"
DEFAULT_LOG_BYTES = 64 * 2**20

# What a server says while its part in replication changes.
_IN_FAILOVER = ("UNBLOCKED", "NOREPLICAS")
_MIRROR_POLL = 0.05
# Redis runs one script at a time, so an agent pod waits for whichever has begun.
_ITEMS_BESIDE_AGENTS, _AGENTS_LINGER = 32, 2.0
_LEDGER = ("objects", "ledger", "cards", "queues", "marks", "charges")
_CHECKS = (*_LEDGER, "holds", "checks", "neighbours")
_SCRIPT_PARTS = {
    "lease": ("objects", "lease"),
    "write": (*_LEDGER, "accounts", "write"),
    "commit": (*_CHECKS, "evictions", "commit"),
    "create": (*_CHECKS, "create"),
    "restore": ("objects", "restore"),
    "roster": ("objects", "roster"),
    "sessions": ("objects", "sessions"),
    "tokens": ("objects", "tokens"),
    "join": ("objects", "join"),
    "mirror": (*_LEDGER, "accounts", "mirror"),
    "stage": (*_CHECKS, "evictions", "stage"),
}
# A mirror is rebuilt if it is lost, but must not lose a part unnoticed.
_MIRROR_SETTINGS = {
    "maxmemory-policy": ("noeviction", "Redis could drop jobs when memory runs short"),
}
_SETTINGS = _MIRROR_SETTINGS | {
    "appendonly": ("yes", "a crash would lose acknowledged jobs"),
    "appendfsync": ("always", "a crash could lose acknowledged jobs"),
}

log = structlog.get_logger()


class Store:
    """One Lahar store in one Redis. Raises UnavailableError while Redis cannot be reached."""

    def __init__(
        self,
        url: str,
        prefix: str,
        log_bytes: int,
        is_mirror: bool = False,
        password_file: Path | None = None,
        ca_file: Path | None = None,
    ) -> None:
        target = read_url(url)
        if target.sentinels and not is_mirror:
            raise LaharError(
                "a failover can lose acknowledged jobs, so Sentinel is only for Kubernetes, "
                "where Redis holds a mirror"
            )
        self.is_mirror = is_mirror  # Of a Kubernetes cluster. Otherwise Redis is the truth.
        self.location = target.location
        self.epoch = ""
        self.prefix = prefix
        self._prefix = f"{prefix}:"
        self._log_bytes = log_bytes
        self._agents_until = 0.0
        self._scripts = Batcher(self._evaluate)
        self._sentinels: Sentinels | None = None
        trust = {"ssl_ca_certs": str(ca_file)} if ca_file and target.scheme == "rediss" else {}
        options = trust | target.options
        try:
            if target.sentinels:
                self._sentinels = Sentinels(target, options, password_file)
                pool = self._sentinels.pool
            else:
                pool = make_pool(CONNECTION_CLASSES[target.scheme], options, password_file)
        except ValueError as error:
            raise LaharError(f"bad Redis URL {self.location!r}: {error}") from None
        self._redis = redis.Redis.from_pool(pool)
        self._redis.response_callbacks.clear()

    @classmethod
    async def open(
        cls,
        url: str,
        prefix: str = DEFAULT_PREFIX,
        log_bytes: int = DEFAULT_LOG_BYTES,
        *,
        is_mirror: bool = False,
        password_file: Path | None = None,
        ca_file: Path | None = None,
    ) -> Self:
        """Connect, check that Redis is fit for its part, and create the store if it is new.

        Only kube-sync creates a mirror. Others go on with `join_mirror`.
        `ca_file` is for a TLS URL that has no `ssl_ca_certs` of its own.
        """
        store = cls(url, prefix, log_bytes, is_mirror, password_file, ca_file)
        async with store._closed_on_error():
            await store._check_server()
            await store.check_back_end()
            if not is_mirror:
                await store.join(may_create=True)
        return store

    @classmethod
    async def connect(
        cls,
        url: str,
        prefix: str,
        *,
        password_file: Path | None = None,
        ca_file: Path | None = None,
    ) -> Self:
        """As `open` for a standalone store, but it neither reads nor creates one."""
        store = cls(url, prefix, DEFAULT_LOG_BYTES, False, password_file, ca_file)
        async with store._closed_on_error():
            await store._check_server()
        return store

    async def check_back_end(self) -> None:
        """Raise if the prefix holds the other back end's store, or one of another format."""
        stored_format, epoch, lineage = await self.call(
            "HMGET", self.key("meta"), "format", "epoch", "lineage"
        )
        if stored_format is not None:
            self._check_format(stored_format)
        if epoch and bool(lineage) != self.is_mirror:
            what = "the mirror of a Kubernetes cluster" if lineage else "a standalone store"
            raise LaharError(
                f"Redis at {self.location} holds {what} under the prefix {self.prefix!r}; "
                "use another Redis, or set LAHAR_KEY_PREFIX"
            )

    async def join(self, *, may_create: bool) -> None:
        """Take the epoch of a standalone store."""
        meta = self.key("meta")
        if await self.call("HGET", meta, "format") is None:
            if not may_create:
                raise LaharError(
                    f"Redis at {self.location} has no store under the prefix {self.prefix!r}"
                )
            transaction = self._redis.pipeline(transaction=True)
            for field, value in (("format", FORMAT), ("epoch", uuid.uuid4().hex), ("revision", 0)):
                transaction.execute_command("HSETNX", meta, field, value)
            with self._translated_errors():
                await transaction.execute()
        stored_format, epoch = await self.call("HMGET", meta, "format", "epoch")
        self._check_format(stored_format)
        self.epoch = epoch.decode()

    async def join_mirror(self) -> None:
        """Wait until kube-sync has a complete mirror that is current, and take its epoch."""
        for attempt in count():
            if epoch := await until_available(lambda: self.run_script("join", {})):
                self._check_format(await self.call("HGET", self.key("meta"), "format"))
                self.epoch = epoch.decode()
                return
            if attempt == round(1 / _MIRROR_POLL):
                log.info("waiting for kube-sync to mirror the cluster")
            await asyncio.sleep(_MIRROR_POLL)

    async def name(self) -> str:
        """Of a standalone store: its first epoch. Unlike the epoch, it lasts through a restore."""
        name = await self.call("HGET", self.key("meta"), "name")
        return name.decode() if name else self.epoch

    async def close(self) -> None:
        self._scripts.close()
        await self._redis.aclose()
        if self._sentinels:
            await self._sentinels.close()

    def key(self, *parts: str) -> str:
        return self._prefix + ":".join(parts)

    def note_agent_pods(self) -> None:
        self._agents_until = time.monotonic() + _AGENTS_LINGER

    def items_per_script(self, most: int) -> int:
        """Long scripts are cheaper, but short ones are kinder while agent pods are placed."""
        return min(most, _ITEMS_BESIDE_AGENTS) if time.monotonic() < self._agents_until else most

    async def call(self, *command: str | bytes | int) -> Any:
        """Run one command, and return Redis's reply as it came."""
        with self._translated_errors():
            return await self._redis.execute_command(*command)

    async def run_script(self, name: str, request: Json, *texts: bytes) -> Any:
        """Scripts that arrive together share a round trip, and so one fsync."""
        payload = orjson.dumps({"epoch": self.epoch, "log_bytes": self._log_bytes, **request})
        with self._translated_errors():
            answer = await self._scripts.ask((name, (payload, *texts)))
            if isinstance(answer, Exception):
                raise answer
        return answer

    async def _evaluate(self, calls: Sequence[tuple[str, Sequence[bytes]]]) -> list[Any]:
        commands = [("EVALSHA", _script(name)[1], 0, self._prefix, *rest) for name, rest in calls]
        answers = await pipelined(self._redis.connection_pool, commands)
        for index, (name, arguments) in enumerate(calls):
            # Redis forgets scripts when it restarts. EVAL also teaches it this one again.
            if isinstance(answers[index], exceptions.NoScriptError):
                command = ("EVAL", _script(name)[0], 0, self._prefix, *arguments)
                answers[index] = await self._redis.execute_command(*command)
        return answers

    @asynccontextmanager
    async def _closed_on_error(self) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            await self.close()
            raise

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
            raise LaharError(f"Redis at {self.location} refused Lahar: {error}") from None
        except exceptions.BusyLoadingError:
            raise UnavailableError(f"Redis at {self.location} is loading its data") from None
        except (
            exceptions.ConnectionError,
            exceptions.TimeoutError,
            exceptions.InvalidResponse,
        ) as error:
            raise unreachable(f"Redis at {self.location}", error) from None
        except (exceptions.OutOfMemoryError, exceptions.ReadOnlyError) as error:
            raise UnavailableError(f"Redis at {self.location} refuses writes: {error}") from None
        except exceptions.ResponseError as error:
            if isinstance(error, exceptions.MasterDownError) or str(error).startswith(_IN_FAILOVER):
                raise UnavailableError(f"Redis at {self.location} is not ready: {error}") from None
            raise

    async def _check_server(self) -> None:
        info = (await self.call("INFO", "server")).decode()
        version = info.partition("redis_version:")[2].split()[0]
        if tuple(map(int, version.split(".")[:2])) < OLDEST_REDIS:
            raise LaharError(f"Redis at {self.location} is {version}; Lahar needs 7.0 or later")
        settings = _MIRROR_SETTINGS if self.is_mirror else _SETTINGS
        with self._translated_errors():
            try:
                reply = await self._redis.execute_command("CONFIG", "GET", *settings)
            except exceptions.ResponseError as error:
                # A mirror's reader is meant to lack the right, and leaves the check to the writers.
                if not (self.is_mirror and isinstance(error, exceptions.NoPermissionError)):
                    log.warning(
                        "Redis hides its settings, so they are unchecked", needed=[*settings]
                    )
                return
        for name, value in zip(map(bytes.decode, reply[::2]), reply[1::2], strict=True):
            needed, risk = settings[name]
            if value.decode() != needed:
                raise LaharError(
                    f"Redis at {self.location} has {name} {value.decode()}, so {risk}; "
                    f"set it to {needed}"
                )

    def _check_format(self, stored_format: bytes) -> None:
        if stored_format != str(FORMAT).encode():
            raise StoreFormatError(
                f"the store at {self.location} has format {stored_format.decode()}, "
                f"and this Lahar reads format {FORMAT}; upgrade Lahar"
                + ", or empty Redis, which holds only a mirror"
                * self.is_mirror
            )


@cache
def _script(name: str) -> tuple[str, str]:
    """A script's source and its digest."""
    folder = files(__package__) / "scripts"
    source = "\n".join((folder / f"{part}.lua").read_text() for part in _SCRIPT_PARTS[name])
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()
