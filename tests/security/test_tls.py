"""TLS between clients and services, and between services."""

import asyncio
import ssl
from dataclasses import replace

import pytest

from lahar.api.errors import LaharError
from lahar.client import AsyncClient, Client, UnavailableError
from lahar.runtime.access import channel_to, check_access
from lahar.runtime.home import Home
from lahar.runtime.settings import ProcessSettings
from lahar.runtime.tls import server_context
from tests.security.parts import Served, lahar, mount, new_keyring
from tests.services.deployment import health
from tests.support.objects import queue


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, redis_url):
    folder = tmp_path_factory.mktemp("tls")
    tls = mount(folder / "tls", new_keyring().files)
    settings = {"tls_dir": tls, "redis_url": redis_url, "key_prefix": folder.name}
    with Served("gateway", folder, **settings) as gateway:
        gateway.tls, gateway.home = tls, Home(folder / "home")
        yield gateway.until_ready()


def cli(gateway, *arguments, **settings):
    return lahar(*arguments, address=gateway.address, home=gateway.home.path, **settings)


async def test_the_clients_and_the_command_speak_tls(gateway):
    ca_file = gateway.tls / "ca.crt"
    async with AsyncClient(gateway.address, gateway.home.token(), ca_file=ca_file) as client:
        await client.apply(queue("research"))
    result = cli(gateway, "get", "queues", ca_file=ca_file)
    assert "research" in result.stdout and not result.stderr


def test_a_client_says_why_there_is_no_tls(gateway, tmp_path):
    def failure(**options):
        with (
            Client(gateway.address, gateway.home.token(), timeout=1, **options) as client,
            pytest.raises(UnavailableError) as refusal,
        ):
            client.list("queues")
        return str(refusal.value)

    stranger = mount(tmp_path, new_keyring().files) / "ca.crt"
    assert "has a certificate that the CA file does not vouch for" in failure(ca_file=stranger)
    assert "if it serves TLS, set LAHAR_CA_FILE" in failure()
    mount(gateway.tls, new_keyring({"elsewhere"}).files)
    assert "has a certificate for other names" in failure(ca_file=gateway.tls / "ca.crt")
    mount(gateway.tls, new_keyring().files)


async def test_a_server_and_a_channel_follow_a_new_ca_and_outlast_a_bad_one(gateway, tmp_path):
    def settings(tls):
        return ProcessSettings(home=gateway.home.path, tls_dir=tls)

    own = mount(tmp_path / "tls", new_keyring().files)
    async with channel_to(gateway.address, settings(own), "binder") as channel:
        with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
            await health(channel, timeout=30)
        renewed = new_keyring()
        mount(gateway.tls, renewed.files), mount(own, renewed.files)
        assert (await health(channel, timeout=30)).status

    torn = replace(renewed, serving=replace(renewed.serving, key=new_keyring().serving.key))
    mount(gateway.tls, torn.files)
    async with channel_to(gateway.address, settings(own), "binder") as channel:
        assert (await health(channel, timeout=30)).status
    (warning,) = gateway.logged("keeping what was last loaded")
    assert warning["service"] == "gateway" and "are not a certificate and its" in warning["cause"]
    mount(gateway.tls, renewed.files)


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1"])  # An address is sent as no name.
async def test_an_https_context_follows_renewals(tmp_path, name):
    context = server_context(mount(tmp_path, new_keyring().files))
    greet = lambda _, writer: writer.close()  # noqa: E731
    async with await asyncio.start_server(greet, "127.0.0.1", 0, ssl=context) as server:
        for _ in range(2):
            trust = ssl.create_default_context(cafile=tmp_path / "ca.crt")
            trust.verify_flags |= ssl.VERIFY_X509_STRICT
            address = server.sockets[0].getsockname()
            _, writer = await asyncio.open_connection(*address, ssl=trust, server_hostname=name)
            shown = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
            assert ssl.DER_cert_to_PEM_cert(shown) == (tmp_path / "tls.crt").read_text()
            writer.close()
            mount(tmp_path, new_keyring().files)


def test_unusable_files_are_named(tmp_path):
    with pytest.raises(LaharError, match=r"cannot read .*tls\.crt: No such file"):
        server_context(tmp_path)
    mount(tmp_path, dict.fromkeys(("ca.crt", "tls.crt", "tls.key"), "nonsense"))
    with pytest.raises(LaharError, match="are not a certificate and its unencrypted key"):
        server_context(tmp_path)
    with pytest.raises(LaharError, match=r"ca\.crt holds no certificate"):
        Client("127.0.0.1:1", "token", ca_file=tmp_path / "ca.crt")


def test_off_loopback_there_is_tls_or_a_choice_by_name(tmp_path, monkeypatch):
    """None of these listens or connects."""
    remote = "gateway.invalid:7410"
    with pytest.raises(LaharError, match="set LAHAR_TLS_DIR, or LAHAR_INSECURE_PLAINTEXT"):
        check_access(ProcessSettings(host="::"))
    with pytest.raises(LaharError, match="set LAHAR_TLS_DIR, or LAHAR_INSECURE_PLAINTEXT"):
        channel_to(remote, ProcessSettings(home=tmp_path), "gateway")
    with pytest.raises(LaharError, match="with LAHAR_CA_FILE, or else LAHAR_INSECURE_PLAINTEXT"):
        AsyncClient(remote, "token")

    check_access(ProcessSettings(host="::", tls_dir=tmp_path))
    monkeypatch.setenv("LAHAR_INSECURE_PLAINTEXT", "true")
    check_access(ProcessSettings(host="::"))
    channel_to(remote, ProcessSettings(home=tmp_path), "gateway")
    AsyncClient(remote, "token")
