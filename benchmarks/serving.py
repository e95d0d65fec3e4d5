"""A real router and controller, before simulated engines that run as local pods."""

import asyncio
import resource
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from statistics import mean, median, quantiles

import aiohttp
import psutil
import uvloop

from benchmarks.figures import Figure
from benchmarks.gauges import samples, wait_for_rest
from benchmarks.serving_load import all_knowing_hit_rate, shared_documents, short_prompts
from lahar.serving.routing.scorers import DEFAULT_SCORERS
from tests.support.ports import free_ports
from tests.support.serving import (
    ServingStack,
    model_route,
    model_server,
    model_serving,
    role,
    simulated_engine,
)
from tests.support.waiting import eventually, eventually_async

ENGINES, CACHE_TOKENS, ROUTER = 4, 80_000, "serving-router"
CALLS, RATE, STREAMS = 2000, 100, 1000
# 4,000 tokens that are not cached take 20 ms, and an answer slows by a tenth for each beside it.
TIMING = {"prefill_seconds": 5e-6, "token_seconds": 0.01, "slowing": 0.1, "slots": 16}
LONG = {
    "60 documents, equally popular (3 caches' worth)": shared_documents(CALLS, RATE, 60, 0),
    "120 documents, by Zipf's law (6 caches' worth)": shared_documents(CALLS, RATE, 120, 1),
}


@contextmanager
def running(scorers):
    settings = {"LAHAR_SCORERS": scorers, "LAHAR_MOST_WAITING_REQUESTS": "10000"}
    with tempfile.TemporaryDirectory() as folder, ServingStack(Path(folder), env=settings) as stack:
        yield stack


@contextmanager
def engines(stack, count, **settings):
    """New ones, with empty caches. Gives their URLs."""
    (port,) = free_ports("127.0.0.1", 1)
    serving = model_serving(role(container=simulated_engine(port, **settings)), replicas=count)
    stack.client.apply(serving, model_server(port=port), model_route("simulated"))
    eventually(
        lambda: samples(stack, ROUTER, "lahar_serving_engines").get('{state="alive"}') == count
    )
    wait_for_rest(stack)
    yield [f"http://{pod['status']['podIP']}:{port}" for pod in stack.pods("default").values()]
    stack.client.delete("modelserving", "llm")
    eventually(lambda: not stack.pods("default"))


@asynccontextmanager
async def client_of(stack):
    headers, connector = {"Authorization": f"Bearer {stack.key}"}, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        headers=headers, connector=connector, raise_for_status=True
    ) as http:
        yield http


async def stream(http, url, prompt, tokens):
    """The milliseconds until the first token, and until the last."""
    body = {"model": "simulated", "prompt": prompt, "max_tokens": tokens, "stream": True}
    began = time.perf_counter()
    async with http.post(f"{url}/completions", json=body) as answer:
        last = await answer.content.readany()
        first = time.perf_counter()
        async for piece in answer.content.iter_any():
            last = last[-20:] + piece
    assert last.endswith(b"[DONE]\n\n")
    return 1000 * (first - began), 1000 * (time.perf_counter() - began)


async def replay(stack, urls, calls):
    async def send(call):
        await asyncio.sleep(call.at)
        return await stream(http, stack.url, call.prompt, call.tokens)

    async with client_of(stack) as http:
        times = await asyncio.gather(*map(send, calls))
        counts = [await (await http.get(f"{url}/counts")).json() for url in urls]
    requests = [each.get("requests", 0) for each in counts]
    cached, total = (
        sum(c.get(key, 0) for c in counts) for key in ("cached_tokens", "prompt_tokens")
    )
    return cached / total, max(requests) / mean(requests), times


def measured(stack, calls):
    with engines(stack, ENGINES, cache_tokens=CACHE_TOKENS, **TIMING) as urls:
        return uvloop.run(replay(stack, urls, calls))


def cache():
    short, answers = short_prompts(CALLS, 1.5 * RATE), {}
    for name, scorers in (("Lahar", DEFAULT_SCORERS), ("random", "random"), ("least-request",) * 2):
        with running(scorers) as stack:
            is_judged = name == "Lahar"
            for what, calls in LONG.items() if name != "least-request" else ():
                best = all_knowing_hit_rate(calls, ENGINES, CACHE_TOKENS)
                hits, busiest, times = measured(stack, calls)
                yield Figure(f"{name}, {what}: hits", 100 * hits, "%")
                yield Figure(
                    f"  of the all-knowing {best:.1%}",
                    100 * hits / best,
                    "%",
                    90 if is_judged else None,
                )
                yield Figure(
                    "  the busiest engine over the mean",
                    busiest,
                    "times",
                    None,
                    1.3 if is_judged else None,
                )
                yield Figure("  first token, p50", median(first for first, _ in times), "ms")
            wholes = [whole for _, whole in measured(stack, short)[2]]
            answers[name] = mean(wholes)
            yield Figure(f"{name}, short prompts: a whole answer, mean", answers[name], "ms")
            yield Figure("  p99", quantiles(wholes, n=100)[-1], "ms")
    ratio = answers["Lahar"] / answers["least-request"]
    yield Figure("Short prompts: Lahar's mean over least-request's", ratio, "times", at_most=1.02)


async def added_milliseconds(stack, engine, prompt):
    direct, routed = [], []
    async with client_of(stack) as http:
        for _ in range(1000):
            for times, url in ((direct, f"{engine}/v1"), (routed, stack.url)):
                times.append((await stream(http, url, prompt, 1))[0])
                await asyncio.sleep(0.002)
    return median(direct), median(routed) - median(direct)


async def megabytes_with_streams(stack):
    """The router's, at rest and then every five seconds. Each stream has a prompt of 16 KB."""
    router = psutil.Process(stack.pids[ROUTER])
    sizes = [router.memory_info().rss / 1e6]

    def are_open():
        return samples(stack, ROUTER, "lahar_serving_open_requests")[""] == STREAMS

    async with client_of(stack) as http, asyncio.TaskGroup() as group:
        for number in range(STREAMS):
            group.create_task(stream(http, stack.url, f"{number:8}" * 2000, 200))
        await eventually_async(are_open)
        for _ in range(6):
            await asyncio.sleep(5)
            assert are_open()
            sizes.append(router.memory_info().rss / 1e6)
    return sizes


def router():
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with running(DEFAULT_SCORERS) as stack:
        with engines(stack, 1) as (engine,):
            for what, prompt in (
                ("A short prompt", "hello " * 20),
                ("8,000 tokens", "word" * 8000),
            ):
                direct, added = uvloop.run(added_milliseconds(stack, engine, prompt))
                yield Figure(f"{what}: first token with no router, p50", direct, "ms")
                yield Figure("  what the router adds", added, "ms", at_most=2)
            stack.client.apply(model_route("simulated", rateLimit={"inputTokensPerUnit": 10**9}))
            _, added = uvloop.run(added_milliseconds(stack, engine, "hello " * 20))
            yield Figure("What it adds with a rate limit, synced to disk", added, "ms")
        with engines(stack, 2, token_seconds=0.2):
            rest, first, *_, last = uvloop.run(megabytes_with_streams(stack))
            yield Figure("The router's memory at rest", rest, "MB")
            yield Figure(f"  with {STREAMS:,} open streams", first, "MB")
            yield Figure(
                "  25 s and 125,000 tokens later, over that", last / first, "times", at_most=1.02
            )
