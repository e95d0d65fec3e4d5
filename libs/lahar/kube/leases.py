"""Kubernetes' Lease objects."""

from datetime import UTC, datetime

from lahar.kube.paths import resource_path

LEASE_API_VERSION = "coordination.k8s.io/v1"
# The one that lets a single Lahar act on a cluster.
LEASE_NAME, DEFAULT_LEASE_NAMESPACE = "lahar", "kube-system"


def lease_path(namespace: str, name: str = "") -> str:
    return resource_path(LEASE_API_VERSION, "leases", namespace, name)


def lease_time() -> str:
    """Now, with the microseconds that a Lease demands."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
