"""Reaching Redis: TLS, passwords, Sentinel, and the narrow users."""

import asyncio
import signal
import traceback

import pytest
from redis import ResponseError

from lahar.api.errors import LaharError
from lahar.runtime.access import open_store
from lahar.runtime.settings import Settings
from lahar.store.connection import Store
from lahar.store.errors import StoreReplacedError, UnavailableError, until_available
from lahar.store.mirror import Mirror, reflect
from lahar.store.snapshot import Snapshot
from tests.security.parts import mount, new_keyring
from tests.support.ports import free_ports
from tests.support.redis_process import RedisProcess
from tests.support.redis_users import rule_of
from tests.support.sentinel import SentinelGroup
from tests.support.waiting import eventually_async

PASSWORD = "hunter2"


def written(file, text):
    file.write_text(text)
    return file


@pytest.fixture
async def opened():
    stores = []

    async def open_mirror(url, **options):
        stores.append(await Store.open(url, is_mirror=True, **options))
        return stores[-1]

    yield open_mirror
    for store in stores:
        await store.close()


@pytest.fixture
def secured(tmp_path):
    tls = mount(tmp_path / "tls", new_keyring().files)
    with SentinelGroup(tmp_path, tls_dir=tls, password=PASSWORD, sentinel_password="own") as group:
        group.tls = tls
        group.master_url = f"rediss://127.0.0.1:{group.master_port}"
        group.proofs = {
            "password_file": written(tmp_path / "password", f"{PASSWORD}\n"),
            "ca_file": tls / "ca.crt",
        }
        yield group


async def mirror_with_a_queue(store, epoch):
    mirror = Mirror(store)
    await mirror.begin(epoch)
    metadata = {"name": "a", "uid": "1", "resourceVersion": "1"}
    body = {"kind": "Queue", "metadata": metadata}
    await mirror.write("Queue", [reflect("a", metadata, "", None, {}, body)], "1")
    await mirror.vouch(60)
    return mirror


async def test_only_the_right_ca_and_name_are_trusted(secured, opened, tmp_path):
    url, proofs = secured.master_url, secured.proofs
    stranger = written(tmp_path / "stranger.crt", new_keyring().bundle)
    with pytest.raises(UnavailableError, match="has a certificate that is refused"):
        await opened(url, **proofs | {"ca_file": stranger})
    store = await opened(
        f"{url}?ssl_ca_certs={proofs['ca_file']}", **proofs | {"ca_file": stranger}
    )
    assert await store.call("PING") == b"PONG"

    mount(secured.tls, new_keyring({"elsewhere"}).files)
    await store.call("CONFIG", "SET", "tls-cert-file", f"{secured.tls}/tls.crt")
    with pytest.raises(UnavailableError, match="IP address mismatch"):
        await opened(url, **proofs)


async def test_a_new_ca_and_a_new_password_need_no_restart(secured, opened):
    store = await opened(secured.master_url, **secured.proofs)
    mount(secured.tls, new_keyring().files)
    secured.proofs["password_file"].write_text("another")
    await store.call(
        "CONFIG", "SET", "tls-cert-file", f"{secured.tls}/tls.crt", "requirepass", "another"
    )
    before = await store.call("CLIENT", "ID")
    await store.call("CLIENT", "KILL", "ID", before, "SKIPME", "no")

    after = await asyncio.wait_for(until_available(lambda: store.call("CLIENT", "ID")), 30)
    assert after != before


async def test_sentinel_with_tls_and_a_password_of_its_own(secured, opened, tmp_path):
    with pytest.raises(LaharError, match=r"a Sentinel at .* refused Lahar") as refusal:
        await opened(secured.url, **secured.proofs)
    assert not isinstance(refusal.value, UnavailableError)

    url = f"{secured.url}/3?sentinel_password_file={written(tmp_path / 'own', 'own')}"
    with pytest.raises(LaharError, match="No such master"):
        await opened(url.replace("/lahar/", "/typo/"), **secured.proofs)
    store = await opened(url, **secured.proofs)
    await asyncio.to_thread(secured.fail_over)
    await asyncio.wait_for(until_available(lambda: store.call("SET", "after", 1)), 30)
    assert b"db3:keys=1" in secured.ask_master("INFO", "keyspace")


async def test_every_kind_of_failover_is_followed_and_ends_the_epoch(tmp_path, opened):
    with SentinelGroup(tmp_path, password=PASSWORD) as group:
        # Nothing listens at the first Sentinel's address, and the second wants no password.
        dead = f"127.0.0.1:{free_ports('127.0.0.1', 1)[0]}"
        store = await opened(group.url.replace("//", f"//:{PASSWORD}@{dead},"))
        for epoch, fate in enumerate([signal.SIGKILL, signal.SIGSTOP, None]):
            mirror = await mirror_with_a_queue(store, str(epoch))
            await asyncio.to_thread(group.cut_off_replica)
            await store.call("SET", "lost", 1)
            blocked = asyncio.create_task(store.call("BLPOP", "nothing", 0))
            await eventually_async(lambda: b"blocked_clients:1" in group.ask_master("INFO"))

            await asyncio.to_thread(group.fail_over, fate)

            with pytest.raises(UnavailableError):
                await asyncio.wait_for(blocked, 20)  # Sooner than the connection's own timeout.
            with pytest.raises(StoreReplacedError):
                await mirror.vouch(60)
            assert await store.call("GET", "lost") is None
            assert f"tcp_port:{group.master_port}".encode() in await store.call("INFO", "server")


async def test_a_standalone_store_is_not_put_behind_sentinel():
    with pytest.raises(LaharError, match="a failover can lose acknowledged jobs"):
        await Store.open("redis+sentinel://127.0.0.1:1/lahar")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:hunter2#x@HOST", "percent-encode"),
        ("redis://:hunter2/x@HOST", "percent-encode"),
        ("redis://:x?hunter2=x@HOST", "percent-encode"),
        ("redis://:[hunter2@HOST", "percent-encode"),
        ("redis://HOST?password=x@hunter2", "percent-encode"),
        (":hunter2@HOST", "must start with"),
        ("redis://:hunter2@127.0.0.1:port", "Port could not be cast"),
        ("redis://HOST?password=hunter2", "refused Lahar"),
        ("redis://:hunter2@HOST?colour=red", "cannot have the option 'colour'"),
        ("redis://:hunter2@HOST?ssl_ca_certs=ca.crt", "cannot have the option 'ssl_ca_certs'"),
        ("rediss://:hunter2@HOST?ssl_ca_certs=absent", "cannot use absent: No such file"),
        ("redis+sentinel://:hunter2@HOST", "its form is"),
        ("redis+sentinel://:hunter2@HOST,/lahar", "its form is"),
        ("redis+sentinel://:hunter2@HOST/lahar", "unknown command"),
    ],
)
async def test_a_bad_url_is_explained_without_its_password(redis_url, opened, url, cause):
    with pytest.raises(LaharError, match=cause) as refusal:
        await opened(url.replace("HOST", redis_url.removeprefix("redis://")))
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


async def test_a_bad_password_file_is_explained(redis_url, opened, tmp_path):
    file = tmp_path / "password"
    with pytest.raises(LaharError, match=r"cannot read .*password: No such file"):
        await opened(redis_url, password_file=file)
    with pytest.raises(LaharError, match="holds no password"):
        await opened(redis_url, password_file=written(file, "\n"))
    with pytest.raises(LaharError, match="give only one"):
        await opened(redis_url.replace("//", "//:a@"), password_file=written(file, "b"))


async def test_a_service_off_loopback_refuses_a_remote_redis_without_tls(redis_url, key_prefix):
    # Only the spelling differs: it is this test's own Redis, by a name not known to be loopback.
    url = redis_url.replace("127.0.0.1", "127.1")
    settings = {"host": "0.0.0.0", "redis_url": url, "key_prefix": key_prefix}
    with pytest.raises(LaharError, match="neither on loopback nor behind TLS"):
        await open_store(Settings(**settings))
    store = await open_store(Settings(**settings, insecure_plaintext=True))
    assert store.epoch
    await store.close()


@pytest.mark.parametrize("user", ["gateway", "agent-scheduler"])
async def test_a_narrow_user_reads_the_mirror_and_not_the_ledger(tmp_path, opened, user):
    with RedisProcess(tmp_path, "--user", user, *rule_of(user, PASSWORD)) as server:
        writer = await opened(server.url)
        await mirror_with_a_queue(writer, "first")
        store = await opened(server.url.replace("//", f"//{user}:{PASSWORD}@"))
        await store.join_mirror()
        snapshot = Snapshot(store)
        assert (store.epoch, await snapshot.revision()) == ("first", 1)
        assert [record.key for record in (await snapshot.page("Queue")).records] == ["a"]
        assert len(await snapshot.read_log(0, {"Queue"}, wait=1)) == 1

        for command in [
            ("HGET", store.key("ledger", "charges"), "x"),
            ("HGET", store.key("lease", "binder"), "token"),
            ("HSET", store.key("objects", "Queue"), "a", ""),
            ("FLUSHALL",),
            ("CONFIG", "GET", "requirepass"),
        ]:
            with pytest.raises(LaharError, match="refused Lahar"):
                await store.call(*command)
        with pytest.raises(ResponseError, match="ACL failure in script"):
            await store.call("EVAL", "redis.call('HSET', ARGV[1], 'a', 1)", 0, store.key("meta"))
