"""This tells from the size of their events whether the open watches ask for metadata, packed as protobuf.

The control plane asks for that. A custom object in any other form is JSON, and a hundred bytes longer.

An event comes with each change to an object. A bookmark comes every minute, but only if the API server's
cache has heard from etcd since, which with etcd's defaults can take twenty minutes.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from restow.kube import errors
from restow.kube.apiservers import minor_version
from restow.kube.client import Api
from restow.kube.paging import peek
from restow.model.crd import Crd
from restow.model.values import encode
from restow.retire.traffic.counters import UNCOUNTED
from restow.retire.traffic.quiet_period import Reading
from restow.retire.traffic.touch import touch

_PACKED = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_MOST_BYTES = 64 << 20
_SHORTEST_STEP, _LONGEST_STEP = 1, 10
_MOST_TOUCHES = 3
_BOOKMARK_SECONDS = 55  # no watch gets two in this time
_FRAMED_FROM = 36  # some patch releases of earlier versions count whole frames too

_TYPE_OFFSET = 6  # in a frame
_SHORTER, _LONGER = 40, 8  # than its frame, a packed event may be counted: servers differ in what they count
_LEAST_BOOKMARK = 64  # packed, without its revision: less than any server has sent
_METADATA = {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"}
_JSON_FRAME = len('{"type":"BOOKMARK","object":}')
_EMPTY_FIELDS = 40  # what a server may add to a bookmark, such as a creationTimestamp of null


@dataclass(frozen=True, kw_only=True)
class Heard:
    """These are the events that some watches got between two readings."""

    watches: int
    events: int
    mean_size: float


@dataclass
class Listener:
    """Compares one version's readings, for as long as the same watches seem to be open."""

    began: float = 0
    packed: bool | None = None  # the answer, once there is one
    touches: int = 0
    _subject: tuple[str, int] | None = None
    _earlier: Reading | None = None

    def step(self, now: float) -> float:
        """Gives the seconds until the next reading."""
        return min(_LONGEST_STEP, max(_SHORTEST_STEP, (now - self.began) / 2))

    def forget(self) -> None:
        self._subject = None

    async def listen(self, api: Api, crd: Crd, version: str, reading: Reading, *, may_touch: bool) -> None:
        """Judges the events since the last reading. If there were none, it may make one."""
        if self._subject != (subject := (reading.term, reading.watches)):
            self.began, self.packed, self._earlier, self.touches = reading.time, None, None, 0
            self._subject = subject
            # A consistent list makes the cache ask etcd for news, so the next bookmark is not put off.
            await peek(api, crd.resource(version), UNCOUNTED)
        earlier, self._earlier = self._earlier, reading
        if earlier is None:
            return
        if heard := _heard(earlier, reading):
            packed = await self._judge(api, crd, version, heard, earlier, reading)
            # A brief watch between the readings gets events too, which say nothing of those still open.
            if packed or (packed is False and reading.requests <= earlier.requests):
                self.packed = packed
        elif may_touch and self.packed is None and self.touches < _MOST_TOUCHES:
            self.touches += 1
            if await touch(api, crd):
                self.began = reading.time

    async def _judge(
        self, api: Api, crd: Crd, version: str, heard: Heard, earlier: Reading, reading: Reading
    ) -> bool | None:
        frames = await _replay(api, crd, version, earlier.revision)
        if frames != []:
            self._earlier = None  # the replay's own events are in the next count
            return changes_are_packed(heard, frames) if frames else None
        recent = reading.time - earlier.time < _BOOKMARK_SECONDS
        if not recent and heard.watches > 1:
            return None
        head = {"apiVersion": crd.api_version(version), "kind": crd.kind}
        framed = minor_version(api.server_version) >= _FRAMED_FROM
        packed = bookmarks_are_packed(heard, head, earlier.revision, framed=framed)
        if packed is None and recent and heard.events < heard.watches:
            self._earlier = earlier  # the other watches get their bookmarks at other times
        return packed


def _heard(before: Reading, after: Reading) -> Heard | None:
    then = {sample.server: sample for sample in before.samples}
    pairs = [(then[sample.server], sample) for sample in after.samples if sample.server in then]
    if not (sized := sum(new.sized - old.sized for old, new in pairs)):
        return None
    return Heard(
        watches=after.watches,
        events=sum(new.events - old.events for old, new in pairs),
        mean_size=sum(new.event_bytes - old.event_bytes for old, new in pairs) / sized,
    )


async def _replay(api: Api, crd: Crd, version: str, revision: str) -> list[int] | None:
    """Sizes the changes since `revision`, through the version itself, as a webhook may convert metadata."""
    params = {"watch": "true", "resourceVersion": revision, "timeoutSeconds": "1", **UNCOUNTED}
    with contextlib.suppress(errors.ApiError, errors.TooLarge):
        path = crd.resource(version).path()
        return frames_of(await api.read_at_most(path, params, accept=_PACKED, max_bytes=_MOST_BYTES))
    return None


def frames_of(stream: bytes | bytearray) -> list[int] | None:
    """Gives the length of each event of a watch in protobuf, or None if the watch failed."""
    lengths, at = [], 0
    while at < len(stream):
        length = 4 + int.from_bytes(stream[at : at + 4])
        if at + length > len(stream) or stream.startswith(b"ERROR", at + _TYPE_OFFSET):
            return None
        lengths.append(length)
        at += length
    return lengths


def changes_are_packed(heard: Heard, frames: Sequence[int]) -> bool | None:
    """Compares the events with the `frames` that restow's own packed watch got. None is no answer."""
    if heard.events > heard.watches * len(frames):
        return None  # bookmarks are among them, or changes that the replay missed
    if heard.mean_size > max(frames) + _LONGER:
        return False
    if heard.events <= (heard.watches - 1) * len(frames):
        return None  # a watch that selects other objects got nothing
    least = fmean(sorted(frames)[: math.ceil(heard.events / heard.watches)])
    return True if least - _SHORTER <= heard.mean_size <= least + _LONGER else None


def bookmarks_are_packed(heard: Heard, head: dict[str, str], revision: str, *, framed: bool) -> bool | None:
    """Compares the events with a bookmark in JSON, whose apiVersion and kind are `head`. None is no answer.

    A server that is known to count whole frames is `framed`.
    """
    metadata = {"metadata": {"resourceVersion": revision}}
    in_json = [len(encode(head | metadata)), len(encode(_METADATA | metadata))]
    if heard.mean_size > max(in_json) + _JSON_FRAME + _EMPTY_FIELDS:
        return None  # it is a change that a busy server sent late, or did not replay in time
    if heard.mean_size >= min(in_json) + _JSON_FRAME - 1:
        return False
    if heard.events < heard.watches:
        return None
    if not framed and any(abs(heard.mean_size - size) <= 2 for size in in_json):
        return None
    # Each of several watches must be packed, so their mean must be less than one in JSON would make it.
    frame = _JSON_FRAME if framed else 0
    least_packed = _LEAST_BOOKMARK + len(revision) + frame / 2
    one_in_json = least_packed + (min(in_json) + frame - least_packed) / heard.watches
    return True if heard.watches == 1 or heard.mean_size < one_in_json else None
