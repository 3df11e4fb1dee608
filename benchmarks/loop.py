"""The limit: empty patches with no proof, no guard and no prune. Usage: SERVER CA TOKEN GROUP CONCURRENCY"""

import asyncio
import ssl
import sys

import aiohttp
import orjson
import uvloop

METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


async def patch_all(server, authority, token, group, concurrency):
    url = f"{server}/apis/{group}/v1/namespaces/default/widgets"
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/merge-patch+json",
        "Accept": METADATA.format(""),
    }
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority))
    names = asyncio.Queue(1000)
    async with aiohttp.ClientSession(connector=connector, headers=headers, raise_for_status=True) as session:

        async def patch():
            while name := await names.get():
                async with session.patch(f"{url}/{name}", data=b"{}") as response:
                    await response.read()

        async with asyncio.TaskGroup() as workers:
            for _ in range(int(concurrency)):
                workers.create_task(patch())
            params = {"limit": 500, "continue": ""}
            while params["continue"] is not None:
                async with session.get(
                    url, params=params, headers={"Accept": METADATA.format("List")}
                ) as reply:
                    page = orjson.loads(await reply.read())
                params["continue"] = page["metadata"].get("continue") or None
                for item in page["items"]:
                    await names.put(item["metadata"]["name"])
            for _ in range(int(concurrency)):
                await names.put(None)


if __name__ == "__main__":
    uvloop.run(patch_all(*sys.argv[1:]))
