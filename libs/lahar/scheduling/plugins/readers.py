"""Arguments that are lists, addresses or spans of time."""

from contextlib import suppress
from urllib.parse import urlsplit

from lahar.api.times import parse_duration
from lahar.scheduling.arguments import Arguments


def read_names(arguments: Arguments, key: str) -> frozenset[str]:
    """A YAML list of names."""
    value = arguments._get(key, [])
    if isinstance(value, list) and all(each and isinstance(each, str) for each in value):
        return frozenset(value)
    arguments.refuse(key, "a list of names")
    return frozenset()


def read_url(arguments: Arguments, key: str) -> str:
    """One that paths can be added to. A refusal does not repeat it, as it may hold a password."""
    url = str(arguments._get(key, ""))
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isprintable() and not any(mark in url for mark in " ?#")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return url.rstrip("/")
    arguments.complain(key, "must be an http:// or https:// address with no query")
    return ""


def read_span(arguments: Arguments, key: str, default: str, least: str) -> float:
    """A duration with a floor."""
    seconds = arguments.duration(key, default)
    if seconds < parse_duration(least):
        arguments.refuse(key, f"at least {least}")
    return seconds
