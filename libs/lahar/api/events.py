"""Events: notes on an object that `lahar describe` shows."""

from hashlib import sha256

from lahar.api.kinds import EVENT, KINDS
from lahar.api.objects import Json, owner_reference, split_key
from lahar.api.times import format_timestamp


def warning_event(kind: str, key: str, uid: str, reason: str, message: str, now: float) -> Json:
    """Named after its content, so that a repeat is not stored twice; deleted with its object."""
    namespace, name = split_key(key)
    digest = sha256(f"{uid} {reason} {message}".encode()).hexdigest()[:16]
    api_version = KINDS[kind].api_version
    involved = {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name}
    return {
        "apiVersion": "v1",
        "kind": EVENT,
        "metadata": {
            "namespace": namespace,
            "name": f"{name[:230]}.{digest}",
            "ownerReferences": [owner_reference(api_version, kind, name, uid)],
        },
        "involvedObject": involved | {"uid": uid},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "lastTimestamp": format_timestamp(now),
    }
