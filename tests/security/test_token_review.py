"""Who may call a service in a cluster, as a real API server vouches."""

import asyncio
import uuid
from contextlib import AsyncExitStack

import grpc
import pytest
from prometheus_client import REGISTRY

from lahar.api.errors import LaharError
from lahar.kube.api import KubeApi
from lahar.runtime.access import channel_to, check_access, guard_for
from lahar.runtime.callers import KUBE_USER
from lahar.runtime.channels import CHANNEL_OPTIONS, bearer
from lahar.runtime.guard import Guard
from lahar.runtime.home import Home
from lahar.runtime.settings import ProcessSettings
from lahar.runtime.token_review import TokenReviews
from lahar.store.connection import Store
from lahar.store.mirror import Mirror
from tests.security.parts import Served, mount, new_keyring
from tests.services.test_contract import commit
from tests.support.ports import free_ports

PREFIX = "system:serviceaccount:default:app-"
ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"


def token_of(plane, account, *audiences):
    if not plane.request("GET", f"{ACCOUNTS}/{account}"):
        plane.request("POST", ACCOUNTS, {"metadata": {"name": account}})
    return plane.token_of("default", account, *audiences)


async def outcome(call):
    try:
        return await call
    except grpc.aio.AioRpcError as error:
        return f"{error.code().name}: {error.details()}"


def reviews():
    labels = {"method": "POST", "code": "201"}
    return REGISTRY.get_sample_value("lahar_kube_requests_total", labels) or 0


def _who():
    user = KUBE_USER.get()
    return f"{user.info['username']} {user.token}".encode() if user else b"nobody"


async def _unary(request, context):
    await asyncio.sleep(0)
    return _who()


async def _stream(request, context):
    for _ in range(2):
        yield _who()


@pytest.fixture
async def behind():
    """Serves behind a guard, and answers with whatever KUBE_USER is."""
    methods = {
        "Unary": grpc.unary_unary_rpc_method_handler(_unary),
        "Stream": grpc.unary_stream_rpc_method_handler(_stream),
    }

    async def serve(guard):
        handlers = [grpc.method_handlers_generic_handler("Who", methods)]
        server = grpc.aio.server(handlers=handlers, interceptors=[guard])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        await server.start()
        cleanup.push_async_callback(server.stop, None)
        channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        return await cleanup.enter_async_context(channel)

    async with AsyncExitStack() as cleanup:
        yield serve


async def ask(channel, token):
    answer = await outcome(channel.unary_unary("/Who/Unary")(b"", metadata=bearer(token)))
    return answer.decode() if isinstance(answer, bytes) else answer


def as_gateway(kube, **options):
    return Guard(TokenReviews(kube, PREFIX, expects_users=True, **options), {"user"})


async def test_each_call_and_stream_runs_as_its_own_user_for_one_review(plane, kube, behind):
    channel = await behind(as_gateway(kube, life=600))
    users = {plane.token: "admin", token_of(plane, "ada"): "system:serviceaccount:default:ada"}

    async def check(token):
        stream = channel.unary_stream("/Who/Stream")(b"", metadata=bearer(token))
        answers = [await ask(channel, token), *[each.decode() async for each in stream]]
        assert answers == [f"{users[token]} {token}"] * 3

    before = reviews()
    await asyncio.gather(*map(check, [*users] * 10))
    assert reviews() - before == len(users)


async def test_no_service_token_passes_for_a_user(plane, kube, behind):
    channel = await behind(as_gateway(kube))
    for account in ("app-binder", "app-user", "user"):
        answer = await ask(channel, token_of(plane, account, "lahar"))
        assert answer.startswith("PERMISSION_DENIED: system:serviceaccount:default:")
    for token in ("", "wrong", token_of(plane, "ada", "another-audience")):
        assert (await ask(channel, token)).startswith("UNAUTHENTICATED: no valid token")


async def test_a_deleted_account_is_refused_and_an_old_answer_is_asked_for_again(
    plane, kube, behind
):
    channel, token = await behind(as_gateway(kube, life=0)), token_of(plane, "leaver")
    plane.request("DELETE", f"{ACCOUNTS}/leaver")
    valid = token_of(plane, "stayer")
    assert (await ask(channel, token)).startswith("UNAUTHENTICATED")
    before = reviews()
    assert await ask(channel, valid) == await ask(channel, valid)
    assert reviews() - before == 2


async def test_a_flood_of_wrong_tokens_is_bounded_and_spares_known_callers(plane, kube):
    checker = TokenReviews(kube, PREFIX, expects_users=True, life=600)
    await checker.identify(plane.token)
    tokens = [*(f"wrong-{index}" for index in range(70)), plane.token]
    *flood, known = await asyncio.gather(*map(checker.identify, tokens), return_exceptions=True)
    assert flood[:64] == [None] * 64 and known.name == "admin"
    assert {each.code for each in flood[64:]} == {grpc.StatusCode.RESOURCE_EXHAUSTED}


async def test_a_token_that_cannot_be_checked_is_not_called_wrong(plane, behind, tmp_path):
    (port,) = free_ports("127.0.0.1", 1)
    away = tmp_path / "away"
    away.write_text(plane.kubeconfig.read_text().replace(plane.url, f"https://127.0.0.1:{port}"))
    unprivileged = plane.write_kubeconfig("unprivileged", token=token_of(plane, "unprivileged"))
    for kubeconfig, cause in ((away, "cannot be reached"), (unprivileged, "is forbidden")):
        kube = KubeApi(kubeconfig, "test")
        answer = await ask(await behind(as_gateway(kube)), plane.token)
        await kube.close()
        assert answer.startswith("UNAVAILABLE: cannot check the token: ") and cause in answer


async def test_from_a_workstation_the_local_tokens_stay(plane, kube, behind, tmp_path):
    settings = ProcessSettings(home=tmp_path, kubeconfig=plane.kubeconfig)
    channel = await behind(guard_for(settings, kube, {"user"}))
    assert await ask(channel, Home(tmp_path).token()) == "nobody"
    assert (await ask(channel, plane.token)).startswith("UNAUTHENTICATED")


async def test_only_the_scheduler_may_call_a_real_binder(plane, redis_url, key_prefix, tmp_path):
    store = await Store.open(redis_url, key_prefix, is_mirror=True)
    mirror = Mirror(store)
    await mirror.begin(uuid.uuid4().hex)
    await mirror.vouch(600)
    await store.close()
    tokens = {
        token_of(plane, "app-batch-scheduler", "lahar"): None,
        token_of(plane, "app-gateway", "lahar"): "PERMISSION_DENIED",
        token_of(plane, "batch-scheduler", "lahar"): "PERMISSION_DENIED",
        token_of(plane, "app-batch-scheduler"): "PERMISSION_DENIED",
        plane.token: "PERMISSION_DENIED",
        Home(tmp_path / "home").token("batch-scheduler"): "UNAUTHENTICATED",
    }
    shared = {
        "kubeconfig": plane.kubeconfig,
        "service_account_prefix": PREFIX,
        "tls_dir": mount(tmp_path / "tls", new_keyring().files),
        "token_file": mount(tmp_path / "identity", {"token": "first"}) / "token",
    }
    own = {"redis_url": redis_url, "key_prefix": key_prefix, "log_level": "debug"}
    with Served("binder", tmp_path, **shared, **own) as binder:
        address = binder.until_ready().address
        async with channel_to(address, ProcessSettings(**shared), "batch-scheduler") as channel:
            for token, refusal in tokens.items():
                mount(tmp_path / "identity", {"token": token})  # As the kubelet rotates it.
                answer = await outcome(commit(channel, timeout=30))
                assert (answer.partition(":")[0] if isinstance(answer, str) else None) == refusal
    assert not any(token in binder.log.read_text() for token in tokens)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"in_cluster": True}, "--in-cluster needs --service-account-prefix"),
        ({"token_file": "token"}, "--token-file needs --service-account-prefix"),
        ({"service_account_prefix": PREFIX}, "needs --in-cluster or --kubeconfig"),
    ],
)
def test_half_a_set_up_is_refused(settings, cause):
    with pytest.raises(LaharError, match=cause):
        check_access(ProcessSettings(**settings))
