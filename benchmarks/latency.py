"""A TCP relay on loopback that adds a round-trip time. Usage: PORT UPSTREAM_PORT SECONDS"""

import asyncio
import contextlib
import sys


async def relay(port, upstream, delay):
    async def pump(reader, writer):
        later = asyncio.get_running_loop().call_later
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 20):
                later(delay / 2, lambda data=data: writer.is_closing() or writer.write(data))
        later(delay, writer.close)

    async def connect(client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", upstream)
        await asyncio.gather(pump(client_reader, server_writer), pump(server_reader, client_writer))

    async with await asyncio.start_server(connect, "127.0.0.1", port) as server:
        await server.serve_forever()


if __name__ == "__main__":
    # asyncio's own loop keeps timers in order to the microsecond, which keeps the bytes in order.
    asyncio.run(relay(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
