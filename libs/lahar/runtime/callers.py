"""Who makes the RPC that is being served."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from lahar.api.objects import Json


@dataclass(frozen=True, slots=True)
class KubeUser:
    """Someone whom the API server has vouched for."""

    token: str = field(repr=False)
    info: Json  # TokenReview's `status.user`: username, uid, groups and extra.


# None for a caller with one of $LAHAR_HOME's tokens, who acts with the service's own rights.
KUBE_USER: ContextVar[KubeUser | None] = ContextVar("kube_user", default=None)
