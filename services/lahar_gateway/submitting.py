"""SubmitJob. A job's name decides a race: of several creates, the store lets one through."""

from contextlib import suppress
from typing import Protocol

import grpc

from lahar.api.admission import Draft, Objects, draft, review
from lahar.api.changes import Create, Outcome
from lahar.api.errors import InvalidError, LaharError, Problem, shorten
from lahar.api.manifests import Manifest
from lahar.api.names import REQUEST_DIGEST
from lahar.api.objects import Json, annotations_of
from lahar.cluster.port import Cluster
from lahar.runtime.guard import RpcError
from lahar.runtime.refusals import error_of
from lahar.v1 import gateway_pb2 as pb
from lahar_gateway.typed_jobs import job_of, request_path


class JobLookup(Protocol):
    async def job(self, key: str) -> Json | None: ...

    async def referenced_by(self, draft: Draft, /) -> Objects: ...


async def submit(
    request: pb.SubmitJobRequest, lookup: JobLookup, cluster: Cluster
) -> pb.SubmitJobResponse:
    job = job_of(request)
    drafted = draft(Manifest(job, ""))
    created_uid = ""
    try:
        (admitted,) = review([drafted], await lookup.referenced_by(drafted))
    except InvalidError as error:
        # A repeat must succeed even if the job's queue has closed since.
        stored = None if drafted.report.problems else await lookup.job(drafted.key)
        if not stored:
            raise InvalidError(
                Problem(request_path(each.path, request), each.message) for each in error.problems
            ) from None
    else:
        stored = None
        # Go again only if the job that was in the way has been deleted meanwhile.
        while not (created_uid or stored):
            receipt = await cluster.write([Create(admitted.object)])
            if receipt.outcomes == [Outcome.DONE]:
                (created_uid,) = receipt.uids
            elif refusal := receipt.refusals.get(0):
                # A quota or a webhook speaks before the server sees that the name is taken.
                with suppress(LaharError):
                    stored = await lookup.job(drafted.key)
                if not stored:
                    raise error_of(refusal)
            else:
                stored = await lookup.job(drafted.key)

    if stored and _digest_of(stored) != _digest_of(job):
        raise RpcError(grpc.StatusCode.ALREADY_EXISTS, _clash(request, drafted.key))
    warnings = (warning.partition(": ") for warning in drafted.report.warnings)
    return pb.SubmitJobResponse(
        namespace=job["metadata"]["namespace"],
        name=job["metadata"]["name"],
        uid=stored["metadata"]["uid"] if stored else created_uid,
        created=not stored,
        warnings=[request_path(path, request) + colon + text for path, colon, text in warnings],
    )


def _digest_of(job: Json) -> str | None:
    return annotations_of(job).get(REQUEST_DIGEST)


def _clash(request: pb.SubmitJobRequest, key: str) -> str:
    if request.name:
        return f"job {key} already exists, and is not from this request; delete it or rename this"
    return f"request_id {shorten(request.request_id)!r} was used for a different job, {key}"
