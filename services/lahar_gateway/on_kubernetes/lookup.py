"""What admission judges an object against, as far as the caller may read it."""

from collections.abc import Iterator
from http import HTTPStatus

from lahar.api.admission import Draft
from lahar.api.admission.unvetted import vetted
from lahar.api.kinds import (
    CRON_JOB,
    HYPER_JOB,
    HYPER_NODE,
    JOB,
    JOB_TEMPLATE,
    NAMESPACE,
    POD_GROUP,
    PRIORITY_CLASS,
    QUEUE,
)
from lahar.api.objects import Json, key_of, split_key
from lahar.kube.api import ApiError, KubeApi
from lahar.kube.concurrency import for_each
from lahar.kube.paths import collection_path, object_path

Address = tuple[str, str]  # A kind and a key.

# For what the caller may not read. It passes every rule, so no verdict tells of the real one.
_UNSEEN: Json = {"metadata": {}}


def needs_of(draft: Draft) -> Iterator[Address]:
    """The objects that must exist before this one can, or before it can make a job."""
    assert draft.object
    if namespace := split_key(draft.key)[0]:
        yield NAMESPACE, namespace
    if draft.kind in (JOB, JOB_TEMPLATE, POD_GROUP):
        yield QUEUE, draft.object["spec"]["queue"]
    if draft.kind == CRON_JOB:
        yield QUEUE, draft.object["spec"]["jobTemplate"]["spec"]["queue"]
    if draft.kind == HYPER_JOB:
        yield QUEUE, draft.object["spec"]["replicatedJobs"][0]["templateSpec"]["queue"]
    if draft.kind == QUEUE and (parent := draft.object["spec"].get("parent")):
        yield QUEUE, parent
    yield from ((kind, key) for kind, key in draft.references() if key and kind == PRIORITY_CLASS)


class ServerLookup:
    def __init__(self, kube: KubeApi) -> None:
        self._kube = kube

    async def job(self, key: str) -> Json | None:
        return await self._kube.get(object_path(JOB, key))

    async def referenced_by(self, *drafts: Draft) -> dict[str, dict[str, Json]]:
        needs = {need for each in drafts if each.object for need in needs_of(each)}
        found = {}
        for kind in (QUEUE, PRIORITY_CLASS):
            if names := [name for each, name in needs if each == kind]:
                found[kind] = await self.all_of(kind, otherwise=names)
        if any((HYPER_NODE, None) in each.references() for each in drafts):
            found[HYPER_NODE] = await self.all_of(HYPER_NODE, otherwise=[])
        references = (reference for each in drafts for reference in each.references())
        if keys := {key for kind, key in references if kind == JOB_TEMPLATE and key}:
            found[JOB_TEMPLATE] = await self._each_of(JOB_TEMPLATE, list(keys))
        return found

    async def _each_of(self, kind: str, keys: list[str]) -> dict[str, Json]:
        found = {}

        async def fetch(key: str) -> None:
            reply = await self._kube.send("GET", object_path(kind, key))
            if reply.status != HTTPStatus.NOT_FOUND:
                found[key] = _UNSEEN if reply.status == HTTPStatus.FORBIDDEN else reply.object()

        await for_each(keys, fetch)
        return found

    async def all_of(self, kind: str, otherwise: list[str]) -> dict[str, Json]:
        """For a caller who may not list them, stand-ins with the names in `otherwise`."""
        try:
            pages = self._kube.pages(collection_path(kind))
            listed = [each async for page in pages for each in page["items"] or ()]
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            return dict.fromkeys(otherwise, _UNSEEN)
        # One that came in malformed must not have all others refused.
        return {key_of(each): each if kind == PRIORITY_CLASS else vetted(each) for each in listed}
