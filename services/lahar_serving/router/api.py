"""The routes of OpenAI's API."""

import time
import uuid
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from http import HTTPStatus

import aiohttp
from aiohttp import web
from prometheus_client import Gauge

from lahar.api.errors import shorten
from lahar.api.times import parse_timestamp
from lahar.extender.bodies import read_at_most
from lahar.serving.routing.table import Route, Rule
from lahar_serving.router.completions import CHAT, TEXT, Completion, read_completion
from lahar_serving.router.dispatch import Dispatcher, Errand
from lahar_serving.router.errors import (
    ApiError,
    engines_refusal,
    in_openais_shape,
    malformed,
    unavailable,
)
from lahar_serving.router.keys import Keys
from lahar_serving.router.legs import Answer
from lahar_serving.router.limits import Limits, counts_output
from lahar_serving.router.meters import RouteMeters
from lahar_serving.router.usage import StreamTally, Tally
from lahar_serving.router.watch import Watch

ENGINE_HEADER = "X-Lahar-Engine"
_LARGEST_BODY, _LARGEST_REFUSAL = 32 * 2**20, 2**20
_EVENTS = "text/event-stream"
_TRACING = ("traceparent", "tracestate")
_CLIENT_LEFT = 499

_OPEN = Gauge("lahar_serving_open_requests", "Requests that are under way")


class Api:
    """With no `keys`, anyone may call."""

    def __init__(
        self,
        watch: Watch,
        dispatcher: Dispatcher,
        limits: Limits,
        keys: Keys | None,
        engine_headers: Mapping[str, str],
        most_open: int,
    ) -> None:
        self._watch = watch
        self._dispatcher = dispatcher
        self._limits = limits
        self._keys = keys
        self._engine_headers = {**engine_headers, "Content-Type": "application/json"}
        self._most_open = most_open
        self._open = 0
        self._meters = RouteMeters()
        _OPEN.set_function(lambda: self._open)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[in_openais_shape])
        app.add_routes(web.post(path, self._complete) for path in (CHAT, TEXT))
        app.add_routes(
            [web.get("/v1/models", self._list), web.get("/v1/models/{name:.+}", self._show)]
        )
        return app

    async def _list(self, request: web.Request) -> web.Response:
        self._check_key(request)
        models = [self._described(name) for name in sorted(self._watch.table.models)]
        return web.json_response({"object": "list", "data": models})

    async def _show(self, request: web.Request) -> web.Response:
        self._check_key(request)
        return web.json_response(self._described(request.match_info["name"]))

    def _described(self, name: str) -> dict[str, object]:
        route = self._routes_for(name)[0]
        created = int(parse_timestamp(route.created))
        return {"id": name, "object": "model", "created": created, "owned_by": route.namespace}

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        name, code, began = "", _CLIENT_LEFT, time.perf_counter()
        self._open += 1
        try:
            self._check_key(request)
            if self._open > self._most_open:
                raise unavailable("overloaded", f"the router has {self._most_open:,} requests open")
            async with AsyncExitStack() as cleanup:
                route, errand = self._errand(request, await _body_of(request))
                name = route.key
                self._dispatcher.check_room(errand)
                await self._limits.admit(route, errand.completion.input_tokens)
                answer = await self._dispatcher.begin(errand, cleanup)
                if not answer.response.ok:
                    raise await _refusal_in(answer)
                self._meters.note_first_byte(name, time.perf_counter() - began)
                tally = _tally_for(route, errand.completion, answer)
                response = _response_for(answer, errand)
                del errand  # A stream may last for minutes, and its prompt be megabytes.
                try:
                    code = await _relay(answer, request, response, tally)
                finally:
                    await self._limits.charge(route, tally.tokens if tally else 0)
            with suppress(ConnectionError):
                await response.write_eof()
            return response
        except ApiError as error:
            code = error.status
            raise
        finally:
            self._open -= 1
            self._meters.note_end(name, int(code), self._watch.table)

    def _check_key(self, request: web.Request) -> None:
        if self._keys:
            self._keys.check(request.headers.get("Authorization", ""))

    def _errand(self, request: web.Request, body: bytes) -> tuple[Route, Errand]:
        completion = read_completion(request.path, body)
        route, rule = self._rule_for(completion.model, request)
        fields = completion.fields
        if completion.is_streamed and counts_output(route):
            options = (fields.get("stream_options") or {}) | {"include_usage": True}
            fields = fields | {"stream_options": options}
        # Both legs have one ID, by which a connector may match them. A client's could name a host.
        headers = self._engine_headers | {"X-Request-Id": uuid.uuid4().hex}
        traces = ((name, request.headers.get(name, "")) for name in _TRACING)
        headers |= {name: text for name, text in traces if text and text.isprintable()}
        return route, Errand(completion, rule, completion.model != route.model, fields, headers)

    def _rule_for(self, model: str, request: web.Request) -> tuple[Route, Rule]:
        for route in self._routes_for(model):
            for rule in route.rules:
                if rule.matches(model, request.path, request.headers.get):
                    return route, rule
        raise _not_found(f"no rule of the model {shorten(model)!r} matches this request")

    def _routes_for(self, model: str) -> list[Route]:
        if not (routes := self._watch.table.models.get(model)):
            raise _not_found(f"the model {shorten(model)!r} does not exist")
        return routes


async def _body_of(request: web.Request) -> bytes:
    """`request.read` would keep it for as long as the stream lasts."""
    pieces, size = [], 0
    try:
        while size <= _LARGEST_BODY and (piece := await request.content.readany()):
            pieces.append(piece)
            size += len(piece)
    except (web.RequestPayloadError, ConnectionError):
        raise malformed("the body cannot be read") from None
    if size > _LARGEST_BODY:
        message = "the body is larger than the limit of 32 MiB"
        raise ApiError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "request_too_large", message)
    return b"".join(pieces)


async def _refusal_in(answer: Answer) -> ApiError:
    rest = None
    with suppress(aiohttp.ClientError):
        rest = await read_at_most(answer.response, _LARGEST_REFUSAL)
    return engines_refusal(answer.response.status, answer.first + (rest or b""))


def _not_found(message: str) -> ApiError:
    return ApiError(HTTPStatus.NOT_FOUND, "model_not_found", message, param="model")


def _tally_for(route: Route, completion: Completion, answer: Answer) -> Tally | None:
    if not counts_output(route):
        return None
    is_stream = answer.response.content_type == _EVENTS
    return StreamTally(hides_usage=not completion.wants_usage) if is_stream else Tally()


def _response_for(answer: Answer, errand: Errand) -> web.StreamResponse:
    headers = {
        "Content-Type": answer.response.headers.get("Content-Type", "application/json"),
        "Cache-Control": "no-cache",
        "X-Accel-Buffering": "no",  # For an nginx in front.
        "X-Request-Id": errand.headers["X-Request-Id"],
        ENGINE_HEADER: answer.engine.key,
    }
    return web.StreamResponse(status=answer.response.status, headers=headers)


async def _relay(
    answer: Answer, request: web.Request, response: web.StreamResponse, tally: Tally | None
) -> int:
    """Returns the status to count. An answer that broke off never looks whole to its client."""
    piece = answer.first
    try:
        await response.prepare(request)
        while piece:
            await response.write(tally.pass_on(piece) if tally else piece)
            piece = await answer.response.content.readany()
        if tally:
            await response.write(tally.rest())
    except (aiohttp.ClientError, ConnectionError):
        if not request.transport or request.transport.is_closing():
            return _CLIENT_LEFT
        error = ApiError(HTTPStatus.BAD_GATEWAY, "engine_failed", "the engine broke off its answer")
        if answer.response.content_type == _EVENTS:
            await response.write(b"\n\ndata: %b\n\n" % error.body)
        request.transport.close()
        return error.status
    return response.status
