"""A service that stops lets the calls that it has cancelled finish."""

import asyncio

import grpc

from lahar.runtime.callers import Caller
from lahar.runtime.channels import bearer
from lahar.runtime.guard import Guard


class AnyToken:
    async def identify(self, token):
        return Caller("anyone", "user")


async def test_a_cancelled_call_is_waited_for_until_it_has_cleaned_up():
    may_clean_up, cleaned = asyncio.Event(), []

    async def endless(request, context):
        try:
            yield b"begun"
            await asyncio.Event().wait()
        finally:
            await may_clean_up.wait()
            cleaned.append(request)

    guard = Guard(AnyToken(), {"user"})
    server = grpc.aio.server(interceptors=[guard])
    methods = {"Endless": grpc.unary_stream_rpc_method_handler(endless)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        call = channel.unary_stream("/Test/Endless")(b"mine", metadata=bearer("any"))
        assert await call.read() == b"begun"
        await server.stop(None)
        asyncio.get_running_loop().call_soon(may_clean_up.set)
        await guard.until_calls_end(60)
        assert cleaned == [b"mine"]
