"""Apply: rehearse every object on the API server, judge the outcome, and only then write.

It is a server-side apply that wins conflicts. So it removes only fields that an earlier apply set.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from itertools import groupby

import orjson

from lahar.api import kinds
from lahar.api.admission import Admitted, Draft, draft, review
from lahar.api.admission.cards import guard_grant
from lahar.api.changes import Outcome, Refusal
from lahar.api.errors import InvalidError, Problem, shorten
from lahar.api.manifests import Manifest
from lahar.api.objects import Json, split_key, version_of
from lahar.api.pods import node_of
from lahar.kube.api import APPLY_PATCH, MERGE_PATCH, ApiError, KubeApi
from lahar.kube.concurrency import for_each
from lahar.kube.paths import object_path
from lahar.kube.writes import Written
from lahar.runtime.guard import RpcError
from lahar.runtime.refusals import code_of
from lahar.v1 import gateway_pb2 as pb
from lahar_gateway.applying import PARTLY_WRITTEN, drafts_of
from lahar_gateway.on_kubernetes.lookup import Address, ServerLookup, needs_of
from lahar_gateway.on_kubernetes.mirror import Mirror
from lahar_gateway.on_kubernetes.patches import body_of, is_same, status_of, without_gains

_MANAGER = {"fieldManager": "lahar-apply"}
_MOST_REHEARSALS = 3
_DEEPER_THAN_ANY = 16  # Queues that form a cycle are refused only later.
_OWN_KINDS = (kinds.JOB, kinds.POD_GROUP, kinds.QUEUE)
# How the server, and Lahar's webhooks, speak of an object that another needs.
_MENTIONS = {
    kinds.NAMESPACE: ('namespaces "{}" not found',),
    kinds.PRIORITY_CLASS: ("PriorityClass with name {} ", "PriorityClass '{}'"),
    kinds.QUEUE: ("queue '{}'",),
}
# JSON takes these as they are. The server reads an apply as YAML, which refuses or rewrites them.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# Whether one of these is sound depends on the others of its kind.
_TREE_KINDS = (kinds.HYPER_NODE, kinds.QUEUE)
_TREE_HOOK = re.compile(r'admission webhook "validate\.(hypernodes|queues)\.lahar" denied')
_NO_ORDER = (
    "the webhook judges one queue at a time, and takes these in no order; "
    "apply the amounts that go down first, and then those that go up"
)
_ONLY_STANDALONE = "metadata.finalizers:"


@dataclass(slots=True)
class _Item:
    """One manifest on its way."""

    draft: Draft
    written: Json
    needs: list["_Item"] = field(default_factory=list)  # Of the same apply.
    current: Json | None = None
    proposed: Json | None = None  # What the server would store. None if it cannot tell yet.
    status: Json = field(default_factory=dict)
    refusal: Refusal | None = None
    version: int = 0
    warnings: list[str] = field(default_factory=list)  # The server's.

    @property
    def path(self) -> str:
        return object_path(self.draft.kind, self.draft.key)

    @property
    def has_new_body(self) -> bool:
        return not (self.current and self.proposed and is_same(self.current, self.proposed))

    @property
    def is_due(self) -> bool:
        return self.has_new_body or bool(self.status)


async def apply(request: pb.ApplyRequest, kube: KubeApi, mirror: Mirror) -> pb.ApplyResponse:
    items = await asyncio.to_thread(_items_of, request)
    waves = await asyncio.to_thread(_waves_of, items)
    for wave in waves:
        await _for_each(wave, lambda item: _rehearse(item, kube))
    for kind in _TREE_KINDS:
        if len(related := [item for item in items if item.draft.kind == kind]) > 1:
            # The webhook sees each without the others. The review below judges them together.
            for item in filter(_was_judged_alone, related):
                item.refusal = None
    _raise_refusals(items)
    referenced = await ServerLookup(kube).referenced_by(*(item.draft for item in items))
    admitted = await asyncio.to_thread(_review, items, referenced)
    if not request.dry_run:
        for kind, of_one_kind in groupby(waves, lambda wave: wave[0].draft.kind):
            write = _write_hypernodes if kind == kinds.HYPER_NODE else _write_waves
            await write(list(of_one_kind), kube)
        await mirror.catch_up(
            Written(item.draft.kind, Outcome.DONE, version=item.version) for item in items
        )
    results = (_result_of(*each, request.dry_run) for each in zip(items, admitted, strict=True))
    return await asyncio.to_thread(pb.ApplyResponse, results=results)


def _items_of(request: pb.ApplyRequest) -> list[_Item]:
    drafts = drafts_of(request, on_kubernetes=True)
    if problems := [problem for each in drafts for problem in each.report.problems]:
        raise InvalidError(problems)
    texts = (each.json for each in request.manifests)
    return [_Item(each, orjson.loads(text)) for each, text in zip(drafts, texts, strict=True)]


def _waves_of(items: Sequence[_Item]) -> list[list[_Item]]:
    """In the order of their kinds, and each queue after its parent."""
    known: dict[Address, _Item] = {(each.draft.kind, each.draft.key): each for each in items}
    for item in items:
        item.needs = [known[need] for need in needs_of(item.draft) if need in known]
    places = {kind: place for place, kind in enumerate(kinds.KINDS)}

    def turn(item: _Item) -> tuple[int, int]:
        kind, depth = item.draft.kind, 0
        while kind == kinds.QUEUE and item.needs and depth < _DEEPER_THAN_ANY:
            item, depth = item.needs[0], depth + 1
        return places[kind], depth

    return [list(wave) for _, wave in groupby(sorted(items, key=turn), turn)]


async def _for_each(items: Sequence[_Item], step: Callable[[_Item], Awaitable[None]]) -> None:
    async def attempt(item: _Item) -> None:
        try:
            await step(item)
        except ApiError as error:
            item.refusal = Refusal(error.status, str(error))

    await for_each(items, attempt)


async def _rehearse(item: _Item, kube: KubeApi) -> None:
    for _ in range(_MOST_REHEARSALS):
        item.current, item.proposed = await kube.get(item.path), None
        item.status = status_of(item.draft, item.current)
        try:
            item.proposed = await _send_body(item, kube, dryRun="All")
        except ApiError as error:
            if any(need.is_due and _mentions(str(error), need.draft) for need in item.needs):
                return
            raise
        # Another's write between the two requests would pass for a change of ours.
        if not (item.current and item.has_new_body):
            break
        if version_of(item.current) == version_of(item.proposed):
            break
    given = item.draft.if_version
    if item.current and item.is_due and given not in ("", version_of(item.current)):
        cause = f"the {item.draft.kind} has changed since version {shorten(given)}"
        advice = "get it again, or leave this field out"
        raise ApiError(HTTPStatus.CONFLICT, f"metadata.resourceVersion: {cause}; {advice}")
    if item.status:
        try:
            await _send_status(item, kube, dryRun="All")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise


def _mentions(message: str, needed: Draft) -> bool:
    return any(form.format(needed.key) in message for form in _MENTIONS[needed.kind])


def _review(items: Sequence[_Item], existing: dict[str, dict[str, Json]]) -> list[Admitted]:
    """Lahar's own rules, as the cluster may have no webhooks."""
    for item in items:
        # The server knows best how a pod may change, and an invalid job may change in any way.
        kind, current = item.draft.kind, item.current
        if current and kind != kinds.POD and not draft(Manifest(current, "")).report.problems:
            existing.setdefault(kind, {})[item.draft.key] = current
        elif current and item.draft.object and kind == kinds.POD and node_of(current):
            guard_grant(item.draft.object, current, "", item.draft.report)
    return review([_as_proposed(item) for item in items], existing)


def _as_proposed(item: _Item) -> Draft:
    """With what others have added, which would else look like the author's change."""
    given = item.draft
    if not (given.object and item.proposed and given.kind in _OWN_KINDS):
        return replace(given, if_version="")
    whole = draft(Manifest(given.object | {"spec": item.proposed["spec"]}, given.report.source))
    return replace(whole, report=replace(given.report, problems=whole.report.problems))


async def _write_waves(waves: list[list[_Item]], kube: KubeApi) -> None:
    """A queue may have to wait for another of the apply to make room for it, above or below."""
    waves = [[item for item in wave if item.is_due] for wave in waves]
    while due := sum(map(len, waves)):
        for wave in waves:
            await _for_each(wave, lambda item: _write(item, kube))
            _raise_refusals([item for item in wave if not _was_judged_alone(item)], PARTLY_WRITTEN)
        waves = [[item for item in wave if item.refusal] for wave in waves]
        refused = [item for wave in waves for item in wave]
        if len(refused) == due:
            _raise_refusals(refused, _NO_ORDER, PARTLY_WRITTEN)
        for item in refused:
            item.refusal = None


async def _write_hypernodes(waves: list[list[_Item]], kube: KubeApi) -> None:
    """Once each has let go of the children that it loses, the webhook takes them in any order."""
    due = [item for wave in waves for item in wave if item.is_due]
    await _for_each(due, lambda item: _write(item, kube))
    _raise_refusals([item for item in due if not _was_judged_alone(item)], PARTLY_WRITTEN)
    refused = [item for item in due if item.refusal]
    for item in refused:
        item.refusal = None
    await _for_each(refused, lambda item: _let_go(item, kube))
    _raise_refusals(refused, PARTLY_WRITTEN)
    await _for_each(refused, lambda item: _write(item, kube))
    _raise_refusals(refused, PARTLY_WRITTEN)


async def _let_go(item: _Item, kube: KubeApi) -> None:
    given = item.draft
    assert given.object
    if interim := without_gains(given.object, item.current or {}):
        step = replace(item, draft=replace(given, object=interim))
        version = version_of(await _send_body(step, kube, given.if_version))
        item.draft = replace(given, if_version=given.if_version and version)


def _was_judged_alone(item: _Item) -> bool:
    return item.refusal is not None and bool(_TREE_HOOK.search(item.refusal.message))


async def _write(item: _Item, kube: KubeApi) -> None:
    version = item.draft.if_version if item.current else ""
    if item.has_new_body:
        item.version = int(version_of(await _send_body(item, kube, version)))
    if item.status:
        item.version = int(version_of(await _send_status(item, kube)))


async def _send_body(item: _Item, kube: KubeApi, if_version: str = "", **params: str) -> Json:
    body = body_of(item.draft, item.written, item.current)
    if if_version:
        body["metadata"] = body["metadata"] | {"resourceVersion": if_version}
    text = _NOT_YAML.sub(lambda odd: f"\\u{ord(odd[0]):04x}", orjson.dumps(body).decode())
    params |= _MANAGER | {"force": "true"}
    reply = await kube.send("PATCH", item.path, orjson.Fragment(text), APPLY_PATCH, params)
    item.warnings = reply.warnings
    return reply.object()


async def _send_status(item: _Item, kube: KubeApi, **params: str) -> Json:
    path, patch = f"{item.path}/status", {"status": item.status}
    return (await kube.send("PATCH", path, patch, MERGE_PATCH, params | _MANAGER)).object()


def _raise_refusals(items: Sequence[_Item], *remarks: str) -> None:
    if refused := [(item.draft.report.source, item.refusal) for item in items if item.refusal]:
        listed = InvalidError(Problem("", each.message, source) for source, each in refused)
        raise RpcError(code_of(refused[0][1]), "\n".join([str(listed), *remarks]))


def _result_of(item: _Item, admitted: Admitted, is_dry_run: bool) -> pb.Applied:
    warnings = [each for each in admitted.warnings if not each.startswith(_ONLY_STANDALONE)]
    # Lahar's webhooks repeat what is known here already.
    warnings += [each for each in item.warnings if each not in admitted.warnings]
    if is_dry_run and not item.proposed:
        warnings.append(
            "the API server cannot check it before the objects that it needs are written"
        )
    if not item.current:
        action = pb.Applied.ACTION_CREATED
    else:
        action = pb.Applied.ACTION_CONFIGURED if item.is_due else pb.Applied.ACTION_UNCHANGED
    namespace, name = split_key(item.draft.key)
    return pb.Applied(
        kind=item.draft.kind, namespace=namespace, name=name, action=action, warnings=warnings
    )
