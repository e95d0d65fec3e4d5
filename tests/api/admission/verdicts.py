"""Asking admission about plain objects."""

from collections import defaultdict

import pytest

from lahar.api.admission import admit
from lahar.api.errors import InvalidError
from lahar.api.manifests import Manifest
from lahar.api.objects import key_of
from lahar.api.transitions import created


def admitted(*objects, stored=(), namespace=""):
    """The verdict on the first object."""
    existing = defaultdict(dict)
    for obj in stored:
        existing[obj["kind"]][key_of(obj)] = obj
    manifests = [Manifest(obj, f"doc {number}") for number, obj in enumerate(objects, start=1)]
    return admit(manifests, existing, namespace)[0]


def refusal(*objects, stored=()):
    with pytest.raises(InvalidError) as failure:
        admitted(*objects, stored=stored)
    return str(failure.value)


def as_stored(obj, *others, **fields):
    result = created(admitted(obj, *others).object, "uid-1", now=0) | fields
    result["metadata"]["resourceVersion"] = "7"
    return result


def warned_paths(*objects):
    return [warning.partition(": ")[0] for warning in admitted(*objects).warnings]
