"""The official OpenAI client, through a real router, to simulated engines."""

import asyncio
from collections import Counter
from contextlib import suppress

import aiohttp
import openai
import psutil
import pytest
import redis
from aiohttp import web

from benchmarks.gauges import samples
from lahar_serving.router.cache_index import block_keys
from tests.support.ports import free_ports
from tests.support.serving import model_route, role, rule
from tests.support.stack import LAHAR, environment
from tests.support.waiting import eventually_async

HELLO = [{"role": "user", "content": "hello"}]


async def fails_with(status, call):
    with pytest.raises(openai.APIStatusError) as failure:
        await call
    assert failure.value.status_code == status, failure.value
    assert failure.value.body.keys() == {"message", "type", "param", "code"}
    return failure.value


async def test_chat_and_text_whole_and_streamed(site):
    (engine,) = (await site.serve(role(workers=1), model="real/name")).values()
    await site.route()
    chat, text = site.client.chat.completions, site.client.completions

    whole = await chat.create(model=site.model, messages=HELLO, temperature=0.5)
    pieces = [
        c.choices[0].delta.content
        async for c in await chat.create(model=site.model, messages=HELLO, stream=True)
    ]

    assert (whole.choices[0].message.content, pieces) == ("0 1 2 ", ["0 ", "1 ", "2 "])
    assert (await text.create(model=site.model, prompt="hi")).choices[0].text == "0 1 2 "
    headers, body = engine.requests[0]
    assert body == {"model": "real/name", "messages": HELLO, "temperature": 0.5}
    assert "Authorization" not in headers
    with openai.OpenAI(base_url=site.stack.url, api_key=site.stack.key) as blocking:
        assert blocking.models.retrieve(site.model).owned_by == site.model


async def test_a_deleted_route_leaves_no_metrics_behind(site):
    def is_metered(route):
        series = samples(site.stack, "serving-router", "lahar_serving_")
        return any(f'"{site.model}/{route}"' in each for each in series)

    async def has_succeeded():
        return "successor" in [each.id for each in (await site.client.models.list()).data]

    await site.serve()
    await site.route()
    await site.ask()
    await eventually_async(lambda: is_metered("llm"))
    site.stack.client.delete("modelroute", "llm", namespace=site.model)
    site.apply(model_route("successor", rule(llm=100), name="successor"))
    await eventually_async(has_succeeded)
    await site.ask(model="successor")

    await eventually_async(lambda: is_metered("successor"))
    assert not is_metered("llm")


async def test_a_token_arrives_before_the_next_is_made_and_leaving_stops_the_engine(site):
    (engine,) = (await site.serve()).values()
    await site.route()
    engine.may_go_on.clear()
    async with await site.stream() as stream:
        assert (await anext(stream)).choices[0].text == "0 "
        assert engine.counts["running"] == 1
    await eventually_async(lambda: not engine.counts["running"])

    waiting = asyncio.create_task(site.ask())
    await eventually_async(lambda: engine.counts["running"])
    waiting.cancel()
    await eventually_async(lambda: not engine.counts["running"])


async def test_the_first_rule_that_matches_wins_and_weights_divide_its_requests(site):
    for name in ("old", "new", "vip"):
        await site.serve(name=name)
    await site.route(
        rule({"headers": {"X-Plan": {"regex": "^(gold|silver)$"}}}, vip=100),
        rule({"uri": {"prefix": "/v1/completions"}}, old=80, new=20, vip=0, absent=50),
    )
    assert await site.ask(extra_headers={"x-plan": "gold"}) == "vip-0-main-0-0"
    served = Counter([(await site.ask(extra_headers={"x-plan": "tin"}))[:3] for _ in range(300)])
    assert served.keys() == {"old", "new"}
    assert 20 < served["new"] < 110
    error = await fails_with(
        404, site.client.chat.completions.create(model=site.model, messages=HELLO)
    )
    assert "no rule" in error.message


async def test_an_adapter_keeps_its_name_and_goes_to_an_engine_that_has_it(site):
    engines = await site.serve(groups=3, model="base")
    holder, adapter = engines["llm-1-main-0-0"], f"{site.model}-sql"
    holder.adapters = [adapter]
    await site.route(loraAdapters=[adapter])
    await eventually_async(lambda: holder.counts["listings"])
    await site.ask()
    assert {await site.ask(model=adapter) for _ in range(6)} == {"llm-1-main-0-0"}
    assert holder.requests[-1][1]["model"] == adapter


async def test_a_long_prompt_returns_to_the_engine_that_has_it(site):
    await site.serve(groups=3)
    await site.route()
    documents = [f"document {n}. " * 600 for n in range(3)]
    rounds = [[await site.ask(each + str(turn)) for each in documents] for turn in range(4)]
    assert len(set(rounds[0])) == 3
    assert rounds == [rounds[0]] * 4


async def test_bad_requests_get_openais_errors(site):
    await site.serve()
    await site.route()
    assert (await fails_with(404, site.ask(model="absent"))).code == "model_not_found"
    assert (await fails_with(400, site.ask(prompt=None))).param == "prompt"
    await fails_with(400, site.ask(extra_body={"kv_transfer_params": {"remote_host": "x"}}))
    await fails_with(400, site.client.chat.completions.create(model=site.model, messages="hi"))
    await fails_with(404, site.client.embeddings.create(model=site.model, input="hi"))
    await fails_with(413, site.ask("x" * 33 * 2**20))
    for key in ("made-up", site.stack.token):
        await fails_with(401, site.client.with_options(api_key=key).models.list())
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {site.stack.key}"}) as http:
        for body in (b"{", b"[]", b"\xff", b'{"model": 1}', b"[" * 5000):
            async with http.post(f"{site.stack.url}/completions", data=body) as answer:
                assert (answer.status, (await answer.json())["error"]["type"]) == (
                    400,
                    "invalid_request_error",
                )


async def test_a_full_queue_and_a_missing_server_are_503_with_a_time_to_retry(site):
    (engine,) = (await site.serve(engine={"flavour": "sglang"})).values()
    await site.route(rule({"headers": {"to": {"exact": "x"}}}, absent=1), rule(llm=1))
    assert "no ModelServer" in (await fails_with(503, site.ask(extra_headers={"to": "x"}))).message
    engine.counts["waiting"] = 5

    async def refusal():
        try:
            await site.ask()
        except openai.InternalServerError as error:
            return error

    error = await eventually_async(refusal)
    assert (error.status_code, error.code, error.response.headers["Retry-After"]) == (
        503,
        "overloaded",
        "1",
    )


async def test_a_dead_engine_costs_no_request_leaves_the_rotation_and_comes_back(site):
    engines = await site.serve(groups=2)
    await site.route()
    await engines["llm-0-main-0-0"].stop()
    assert {await site.ask() for _ in range(6)} == {"llm-1-main-0-0"}
    await site.start_engine("llm-0-main-0-0")
    assert "llm-0-main-0-0" in {await site.ask() for _ in range(6)}
    for engine in site.engines.values():
        await engine.stop()
    await fails_with(503, site.ask())


async def test_it_tries_another_before_the_first_byte_and_never_after(site):
    bad, good = (await site.serve(groups=2)).values()
    await site.route()

    def dies(after):
        async def answer(request, _):
            stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await stream.prepare(request)
            await stream.write(after)
            request.transport.close()
            return stream

        return answer

    bad.answer = dies(after=b"")
    for _ in range(4):
        assert len([piece async for piece in await site.stream()]) == 3
    assert bad.requests

    bad.answer = good.answer = dies(after=b'data: {"choices": [{"text": "half"}]}\n\n')
    before, stream = len(bad.requests + good.requests), await site.stream()
    assert (await anext(stream)).choices[0].text == "half"
    with pytest.raises(openai.APIError, match="broke off"):
        await anext(stream)
    assert len(bad.requests + good.requests) == before + 1


async def test_an_engines_own_refusal_is_passed_on_and_its_silence_is_a_time_out(site):
    (engine,) = (await site.serve(trafficPolicy={"timeout": "3s"})).values()
    await site.route()

    async def refuse(_, body):
        return web.json_response(body["said"], status=body["status"])

    engine.answer = refuse
    shapes = {400: {"error": {"message": "too long"}}, 422: {"detail": "too long"}, 500: "too long"}
    for status, said in shapes.items():
        error = await fails_with(status, site.ask(extra_body={"said": said, "status": status}))
        assert "too long" in error.body["message"]
    engine.answer = lambda *_: asyncio.Future()
    await fails_with(504, site.ask())
    assert len(engine.requests) == 4


@pytest.fixture
async def another_router(site, tmp_path):
    """Starts one more on the stack's Redis, and returns a client of it."""
    processes = []

    async def start(**settings):
        own = psutil.Process(site.stack.pids["serving-router"]).environ()
        port, metrics_port = free_ports("127.0.0.1", 2)
        settings |= {
            "redis_url": own["LAHAR_REDIS_URL"],
            "port": port,
            "metrics_port": metrics_port,
        }
        variables = {f"LAHAR_{name.upper()}": str(value) for name, value in settings.items()}
        command = (*LAHAR, "serve", "serving-router")
        processes.append(
            await asyncio.create_subprocess_exec(
                *command, env=environment(site.stack.home, **variables)
            )
        )
        client = site.client.with_options(base_url=f"http://127.0.0.1:{port}/v1")

        async def is_up():
            with suppress(openai.APIConnectionError):
                return await client.models.list()

        await eventually_async(is_up)
        return client

    yield start
    for process in processes:
        process.terminate()
        await process.wait()


async def test_token_limits_hold_across_routers(site, another_router):
    (engine,) = (await site.serve()).values()
    await site.route(
        rateLimit={"inputTokensPerUnit": 100, "outputTokensPerUnit": 50, "unit": "day"}
    )
    first, site.client = site.client, await another_router()

    await first.completions.create(model=site.model, prompt="x" * 240, max_tokens=20)
    error = await fails_with(429, site.ask("x" * 240))
    assert "100 input tokens per day" in error.message
    assert 17_000 < int(error.response.headers["Retry-After"]) <= 17_280
    assert "never pass" in (await fails_with(429, site.ask("x" * 404))).message

    usages = [each.usage async for each in await site.stream(max_tokens=20)]
    assert usages == [None] * 20
    *_, last = [
        c async for c in await site.stream(max_tokens=20, stream_options={"include_usage": True})
    ]
    assert last.usage.completion_tokens == 20

    async def is_limited():
        try:
            await first.completions.create(model=site.model, prompt="x", max_tokens=0)
        except openai.RateLimitError as error:
            return "50 output tokens" in error.message

    await eventually_async(is_limited)
    assert engine.requests[1][1]["stream_options"] == {"include_usage": True}


async def test_kvcache_aware_follows_what_the_engines_have_listed(site, another_router, redis_url):
    await site.serve(groups=3)
    await site.route()
    prompt = "0123456789abcdef" + "x" * 48
    keys = block_keys(site.model, prompt.encode())
    with redis.Redis.from_url(redis_url) as index:
        index.hset(keys[0], f"llm-2-main-0-0.{site.model}", 1)
        index.hset(keys[1], f"llm-0-main-0-0.{site.model}", 1)  # Of no use without the first.
    site.client = await another_router(scorers="kvcache-aware", kv_cache_redis_url=redis_url)

    async def is_followed():
        return {await site.ask(prompt), await site.ask(prompt), await site.ask(prompt)} == {
            "llm-2-main-0-0"
        }

    await eventually_async(is_followed)


async def test_the_oldest_route_keeps_its_models_name_from_other_namespaces(site):
    await site.serve()
    await site.route(rule({"headers": {"to": {"exact": "x"}}}, llm=1))
    site.stack.client.apply(model_route(site.model, namespace="zz-later"))
    await eventually_async(lambda: "is older" in site.stack.output)
    await fails_with(404, site.ask())
    site.stack.client.delete("modelroute", "llm", namespace="zz-later")


async def test_a_deep_field_is_400_and_an_odd_trace_header_is_left_out(site):
    (engine,) = (await site.serve()).values()
    await site.route()
    body = b'{"model": "%b", "prompt": "hi", "extra": %%b}' % site.model.encode()
    url, key = f"{site.stack.url}/completions", {"Authorization": f"Bearer {site.stack.key}"}
    async with aiohttp.ClientSession(headers=key) as http:
        async with http.post(url, data=body % (b"[" * 300 + b"]" * 300)) as answer:
            assert answer.status == 400
        traces = {"traceparent": "00-ab-cd-01", "tracestate": "a\u200b"}
        async with http.post(url, data=body % b"1", headers=traces) as answer:
            assert answer.status == 200
    ((headers, _),) = engine.requests
    assert (headers["traceparent"], "tracestate" in headers) == ("00-ab-cd-01", False)
