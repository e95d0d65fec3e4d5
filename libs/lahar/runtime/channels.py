"""gRPC options and credentials, for both ends of a call."""

import os

from lahar.api.limits import MAX_FILE_BYTES

_MESSAGE_BYTES = MAX_FILE_BYTES + 2**24
PING_MS = 10_000

SERVER_OPTIONS = (
    ("grpc.max_receive_message_length", _MESSAGE_BYTES),
    # Otherwise a second stack would share a busy port without a word.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", PING_MS // 2),
)
CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", _MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    # Or a new channel inherits an earlier one's failure, and gives up without trying to connect.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.max_metadata_size", 2**16),
)

Metadata = tuple[tuple[str, str], ...]


def quiet_grpc() -> None:
    """Or it prints a line for each failed TLS handshake. It looks only when it is first used."""
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")


def is_token(text: str) -> bool:
    """Whether a header could carry it."""
    return bool(text) and text.isascii() and text.isprintable()


def bearer(token: str) -> Metadata:
    return (("authorization", f"Bearer {token}"),)
