"""One address for several processes, as a Kubernetes Service gives."""

import asyncio
from collections import deque
from contextlib import asynccontextmanager, closing, suppress


@asynccontextmanager
async def balanced(*services):
    """Yields an address whose connections go, in turn, to those of the services that are up."""
    turns, relays = deque(services), set()

    async def relay(reader, writer):
        relays.add(asyncio.current_task())
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            turns.rotate()
            service = next(each for each in turns if each.process.poll() is None)
            its_reader, its_writer = await asyncio.open_connection(*service.address.split(":"))
            await asyncio.gather(_copy(reader, its_writer), _copy(its_reader, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for task in relays:
                task.cancel()
            await asyncio.gather(*relays)


async def _copy(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
