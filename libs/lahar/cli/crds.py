"""`lahar crds`: the CustomResourceDefinitions, for kubectl."""

from lahar.cli.output import as_yaml, emit_bytes


def crds() -> None:
    """Print the CRDs, for `kubectl apply --server-side -f -`."""
    from lahar.api.crds import custom_resource_definitions

    emit_bytes("---\n".join(map(as_yaml, custom_resource_definitions())).encode())
