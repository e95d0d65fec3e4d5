"""Certificates from a folder laid out as a Kubernetes TLS Secret, followed as they are renewed."""

import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import grpc

from lahar.api.errors import LaharError

T = TypeVar("T")

CA_FILE, CERTIFICATE_FILE, KEY_FILE = "ca.crt", "tls.crt", "tls.key"


class Followed(Generic[T]):
    """What `load` makes of some files' contents, made again whenever they change.

    Unusable files raise LaharError at first. Later the last good value stands, since whoever
    replaces several files may be half way through.
    """

    def __init__(self, load: Callable[..., T], *files: Path) -> None:
        import structlog  # Slow to load, and most commands use no TLS.

        self._load = load
        self._files = files
        self._contents = self._read()
        self._value = load(*self._contents)
        self._complaint = ""
        # gRPC asks from threads of its own, which know nothing of the service.
        self._log = structlog.get_logger(**structlog.contextvars.get_contextvars())

    def current(self) -> T:
        try:
            if (contents := self._read()) != self._contents:
                self._value, self._contents = self._load(*contents), contents
                self._log.info("reloaded", file=str(self._files[0]))
            self._complaint = ""
        except LaharError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                self._log.warning("keeping what was last loaded", cause=self._complaint)
        return self._value

    def _read(self) -> list[bytes]:
        return [read_file(file) for file in self._files]


def read_file(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise LaharError(f"cannot read {file}: {error.strerror}") from None


def server_context(folder: Path) -> ssl.SSLContext:
    """For an HTTPS server. Each handshake gets the certificate that the folder has by then."""
    contexts = Followed(lambda *_: _load_context(folder), *_pair_in(folder))

    def choose(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = contexts.current()

    context = _load_context(folder)
    context.sni_callback = choose  # OpenSSL calls it even for a client that names no server.
    return context


def server_credentials(folder: Path) -> grpc.ServerCredentials:
    """The same for a gRPC server."""

    def load(certificate: bytes, key: bytes) -> grpc.ServerCertificateConfiguration:
        _load_context(folder)  # gRPC would not say what is wrong with them.
        return grpc.ssl_server_certificate_configuration([(key, certificate)])

    configurations = Followed(load, *_pair_in(folder))
    return grpc.dynamic_ssl_server_credentials(configurations.current(), configurations.current)


def trust_in(ca_file: Path) -> Followed[grpc.ChannelCredentials]:
    """For a gRPC channel that accepts only what the file's authorities have signed."""

    def load(bundle: bytes) -> grpc.ChannelCredentials:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
        except OSError:
            raise LaharError(f"{ca_file} holds no certificate in PEM format") from None
        return grpc.ssl_channel_credentials(bundle)

    return Followed(load, ca_file)


def _pair_in(folder: Path) -> tuple[Path, Path]:
    return folder / CERTIFICATE_FILE, folder / KEY_FILE


def _load_context(folder: Path) -> ssl.SSLContext:
    certificate, key = _pair_in(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Given no password, OpenSSL would ask the terminal for that of an encrypted key.
        context.load_cert_chain(certificate, key, password="")
    except OSError:
        raise LaharError(
            f"{certificate} and {key} are not a certificate and its unencrypted key, in PEM format"
        ) from None
    return context
