import asyncio
from contextlib import suppress

import grpc
import pytest
from structlog.testing import capture_logs

from lahar.runtime.callers import Caller
from lahar.runtime.guard import Guard


class Anyone:
    hint = "any token"

    async def identify(self, token):
        return Caller("someone", "role")


async def test_a_stream_that_outlasts_its_server_is_no_internal_error():
    is_stopping, has_ended = asyncio.Event(), asyncio.Event()

    async def echo(requests, context):
        try:
            async for request in requests:
                yield request
                # As when it comes to read before gRPC's cancellation has reached it.
                while not is_stopping.is_set():
                    with suppress(asyncio.CancelledError):
                        await is_stopping.wait()
        finally:
            has_ended.set()

    server = grpc.aio.server(interceptors=[Guard(Anyone(), {"role"})])
    handlers = {"Echo": grpc.stream_stream_rpc_method_handler(echo)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        stream = channel.stream_stream("/test/Echo")(metadata=[("authorization", "Bearer token")])
        await stream.write(b"one")
        assert await stream.read() == b"one"
        with capture_logs() as logs:
            await server.stop(0)
            is_stopping.set()
            await has_ended.wait()
        with pytest.raises(grpc.aio.AioRpcError) as ended:
            await stream.read()
    assert (logs, ended.value.code()) == ([], grpc.StatusCode.UNAVAILABLE)
