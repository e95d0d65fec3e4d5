"""The ways in which a call can fail. All are LaharErrors, with a message meant for people."""

import grpc

from lahar.api.errors import LaharError
from lahar.api.objects import Json


class InvalidRequestError(LaharError):
    """The request or a manifest is wrong. Nothing was written."""


class NotFoundError(LaharError):
    """There is no such object."""


class AlreadyExistsError(LaharError):
    """Another job or pod has that name."""


class ConflictError(LaharError):
    """Others kept changing the object meanwhile, or deleted a pod that waited for its node."""


class NotReadyError(LaharError):
    """An object's state does not allow it: a pod has not started, or a queue cannot take a pod."""


class AccessDeniedError(LaharError):
    """The token is missing, wrong, or not allowed to make the call."""


class UnavailableError(LaharError):
    """No stack is running, or a part of it stayed down for too long."""


class OverloadedError(LaharError):
    """The request is too large, or the service has too many."""


class CursorExpiredError(LaharError):
    """The cursor is older than the change log."""


class DeadlineError(LaharError):
    """Time ran out. A write may still have been made."""


class EndedError(LaharError):
    """What was waited for cannot happen, since `object` has ended or was deleted."""

    def __init__(self, message: str, obj: Json) -> None:
        super().__init__(message)
        self.object = obj


class NotSentError(UnavailableError):
    """There was no connection, so the service cannot have seen the request."""


_BY_CODE = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidRequestError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: AlreadyExistsError,
    grpc.StatusCode.ABORTED: ConflictError,
    grpc.StatusCode.FAILED_PRECONDITION: NotReadyError,
    grpc.StatusCode.UNAUTHENTICATED: AccessDeniedError,
    grpc.StatusCode.PERMISSION_DENIED: AccessDeniedError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: OverloadedError,
    grpc.StatusCode.OUT_OF_RANGE: CursorExpiredError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineError,
}
# How the agent scheduler begins to say why time ran out. gRPC's own words vary, and say nothing.
_WITH_A_REASON = "the pod "
# gRPC gives no other sign of whether a call left this process.
_NO_CONNECTION = ("failed to connect", "errors resolving", "DNS resolution failed")
# Nor of why it could not connect.
_TLS_PROBLEMS = {
    "certificate has expired": "has a certificate that has expired",
    "CERTIFICATE_VERIFY_FAILED": "has a certificate that the CA file does not vouch for",
    "Hostname Verification": "has a certificate for other names than this one",
    "WRONG_VERSION_NUMBER": "does not serve TLS; unset LAHAR_CA_FILE",
    "Socket closed": "closed the connection; if it serves TLS, set LAHAR_CA_FILE",
}
# What grpc.aio puts in place of a stream's status, if it was writing when the stream ended.
_FAILED_WRITE = "Internal error from Core"


def translate(error: grpc.RpcError, address: str) -> LaharError:
    code, details = error.code(), error.details() or ""
    if code == grpc.StatusCode.UNAVAILABLE and details.startswith(_NO_CONNECTION):
        for sign, problem in _TLS_PROBLEMS.items():
            if sign in details:
                return NotSentError(f"the server at {address} {problem}")
        return NotSentError(f"no Lahar answers at {address}; start one with `lahar up`")
    if code == grpc.StatusCode.DEADLINE_EXCEEDED and not details.startswith(_WITH_A_REASON):
        return no_answer(address)
    if code == grpc.StatusCode.CANCELLED or details.startswith(_FAILED_WRITE):
        return UnavailableError(f"Lahar at {address} ended the call")
    if code == grpc.StatusCode.UNIMPLEMENTED:
        return LaharError(f"the server at {address} has no such call; is it another service?")
    return error_for(code, details)


def error_for(code: grpc.StatusCode, details: str) -> LaharError:
    return _BY_CODE.get(code, LaharError)(details or code.name)


def no_answer(address: str) -> DeadlineError:
    return DeadlineError(f"Lahar at {address} did not answer in time")
