"""Where the API server keeps things."""

from urllib.parse import quote

from lahar.api.errors import LaharError, shorten
from lahar.api.kinds import ALL_KINDS
from lahar.api.objects import split_key


def group_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def resource_path(api_version: str, plural: str, namespace: str = "", name: str = "") -> str:
    """Of a collection, or with a name, of one object."""
    # The server unescapes a path before it splits it, so quoting would not keep these out.
    for part in (namespace, name):
        if "/" in part or part in (".", ".."):
            raise LaharError(f"{shorten(part)!r} is not the name of an object")
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    leaf = f"/{quote(name, safe='')}" if name else ""
    return f"{group_path(api_version)}{scope}/{plural}{leaf}"


def collection_path(kind: str, namespace: str = "") -> str:
    return resource_path(ALL_KINDS[kind].api_version, ALL_KINDS[kind].plural, namespace)


def object_path(kind: str, key: str) -> str:
    return resource_path(ALL_KINDS[kind].api_version, ALL_KINDS[kind].plural, *split_key(key))
