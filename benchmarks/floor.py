"""The least that a placement could cost: two empty gRPC hops, and one durable Redis write."""

import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager

import grpc
import redis.asyncio as redis
import uvloop

from lahar.runtime.channels import CHANNEL_OPTIONS
from tests.support.ports import free_ports
from tests.support.redis_process import RedisProcess

_SERVICE, _METHOD = "Floor", "Hop"


def _caller(channel):
    call = channel.unary_unary(f"/{_SERVICE}/{_METHOD}")
    return lambda _=None: call(b"", wait_for_ready=True)


@asynccontextmanager
async def floor(folder):
    """Gives a function that makes one call."""
    first, second = (f"127.0.0.1:{port}" for port in free_ports("127.0.0.1", 2))
    with ExitStack() as cleanup:
        store = cleanup.enter_context(RedisProcess(folder))
        for address, onward in ((first, second), (second, store.url)):
            hop = subprocess.Popen([sys.executable, "-m", __name__, address, onward])  # noqa: ASYNC220
            cleanup.callback(hop.wait)
            cleanup.callback(hop.kill)
        async with grpc.aio.insecure_channel(first, CHANNEL_OPTIONS) as channel:
            yield _caller(channel)


async def _serve(address, onward):
    store = redis.from_url(onward) if "://" in onward else None
    call = None if store else _caller(grpc.aio.insecure_channel(onward, CHANNEL_OPTIONS))

    async def hop(request, context):
        await (store.incr("floor") if store else call())
        return b""

    handlers = {_METHOD: grpc.unary_unary_rpc_method_handler(hop)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(_SERVICE, handlers)])
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))
