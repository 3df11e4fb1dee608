"""Reads one review and sends its reply, within bounded memory and without holding up the others."""

import asyncio
import gc
import time
from collections.abc import Iterator

from aiohttp import web

from restow.authoring.webhook.review import Answer, Conversions, Say
from restow.model.facts import BadInput

FIRST_BYTES = 64 << 10  # are read before a review has its turn
_MEDIUM_BYTES = 4 << 20
_HELD_BYTES = 1 << 20  # of a reply, before any is sent
_SENT_BYTES = 256 << 10  # at a time
_SLICE_SECONDS = 0.02  # of converting, before others get the processor
_QUICK_SLICES = 6
_IDLE_SECONDS = 10  # for a caller that neither sends nor takes a byte
_MOST_SECONDS = 60  # twice as long as the API server waits


class Oversized(Exception):
    """The body is larger than the user allows."""


class Lanes:
    """These bound how many reviews of each size are in memory. Large ones wait only for each other."""

    def __init__(self) -> None:
        self.small, self.laborious, self.medium, self.large = map(asyncio.Semaphore, (16, 2, 8, 2))
        # One slice of slow work in each turn of the loop, so that all sockets are served between two.
        self.processor = asyncio.Lock()


class Exchange:
    def __init__(self, request: web.Request, most_bytes: int, lanes: Lanes, say: Say) -> None:
        self.answer = Answer(say)
        self.stream: web.StreamResponse | None = None  # once a part of the reply is on its way
        self._request = request
        self._lanes = lanes
        self._most_bytes = most_bytes
        self._body = bytearray()

    async def run(self, conversions: Conversions) -> web.StreamResponse:
        """Answers, or raises Oversized, BadInput or TimeoutError. A large body waits unread."""
        length, lanes = self._request.content_length, self._lanes
        if (length or 0) > self._most_bytes:
            raise Oversized
        lane = lanes.medium if length and length <= _MEDIUM_BYTES else lanes.large
        async with asyncio.timeout(_MOST_SECONDS):
            if await self._read(FIRST_BYTES):
                async with lanes.small:
                    if (response := await self._reply_quickly(conversions)) is not None:
                        return response
                # It is much work after all, so it begins again where it keeps no quick one waiting.
                self.answer, lane = Answer(self.answer.say), lanes.laborious
            async with lane:
                try:
                    if not await self._read(self._most_bytes):
                        raise Oversized
                    return await self._reply_in_turns(conversions)
                finally:
                    self._body = bytearray()

    async def _read(self, most_bytes: int) -> bool:
        """Reads up to that size, and says whether it has the whole body."""
        content = self._request.content
        while len(self._body) <= most_bytes:
            if content.at_eof():
                return True
            async with asyncio.timeout(_IDLE_SECONDS):
                self._body += await content.readany()
        return False

    async def _reply_quickly(self, conversions: Conversions) -> web.StreamResponse | None:
        """Returns None, and has sent nothing, if the reply takes long or grows large."""
        parts, held = self.answer.parts(self._body, conversions), bytearray()
        for _ in range(_QUICK_SLICES):
            if not _gather(parts, held):
                return await self._finish(held)
            if len(held) >= _HELD_BYTES:
                break
            await asyncio.sleep(0)
        return None

    async def _reply_in_turns(self, conversions: Conversions) -> web.StreamResponse:
        parts, held = self.answer.parts(self._body, conversions), bytearray()
        try:
            while True:
                async with self._lanes.processor:
                    if not _gather(parts, held):
                        break
                    await asyncio.sleep(0)
                if len(held) >= _HELD_BYTES:
                    await self._send(held)
                    held = bytearray()
        except BadInput as error:
            if self.stream is None:
                raise
            held += self.answer.ending(error.fact)
        return await self._finish(held)

    async def _finish(self, held: bytearray) -> web.StreamResponse:
        if self.stream is None and len(held) <= FIRST_BYTES:
            return web.Response(body=held, content_type="application/json")
        return await self._send(held)

    async def _send(self, data: bytearray) -> web.StreamResponse:
        if self.stream is None:
            self.stream = web.StreamResponse(headers={"Content-Type": "application/json"})
            await self.stream.prepare(self._request)
        for start in range(0, len(data), _SENT_BYTES):
            async with asyncio.timeout(_IDLE_SECONDS):
                await self.stream.write(data[start : start + _SENT_BYTES])
        return self.stream


def _gather(parts: Iterator[bytes], held: bytearray) -> bool:
    """Takes parts for one slice of time, and says whether there may be more."""
    deadline = time.monotonic() + _SLICE_SECONDS
    gc.disable()  # a review makes many containers and no cycles, so the collector would walk them for nothing
    try:
        for part in parts:
            held += part
            if len(held) >= _HELD_BYTES or time.monotonic() > deadline:
                return True
        return False
    finally:
        gc.enable()
