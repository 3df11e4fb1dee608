"""Answers a ConversionReview, from the request's bytes to the reply's.

Parsed, JSON takes up to 45 times its size. So only one object is parsed at a time, and the reply is
made in parts that can be sent at once.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

import msgspec

from restow.model.facts import BadInput, Fact
from restow.model.values import Json, decode, encode, object_name
from restow.rules.conversion import Conversion, Inconvertible

T = TypeVar("T")
Conversions = Mapping[tuple[str, str], Conversion]  # by group and kind
Say = Callable[[Fact], str]  # words a fact for the API server

# The API server takes no object over 3 MiB, but escaping can make its text six times as long.
_USUAL_BYTES = 3 << 20
_MOST_BYTES = 6 * _USUAL_BYTES
_MOST_VALUES = _USUAL_BYTES // 2
_LONGEST_NAME = 320
_LONGEST_MESSAGE = 1000


class _Head(msgspec.Struct, gc=False, rename="camel"):
    api_version: str
    kind: str


class _Metadata(msgspec.Struct):
    name: str = ""
    namespace: str | None = None
    annotations: dict[str, str] | None = None


class _Request(msgspec.Struct, Generic[T], rename={"desired": "desiredAPIVersion"}):
    uid: str
    desired: str
    objects: list[T]


class _Review(msgspec.Struct, Generic[T], rename="camel"):
    api_version: Literal["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"]  # alike but for the name
    kind: Literal["ConversionReview"]
    request: _Request[T]


_CHECKING, _SPLITTING = msgspec.json.Decoder(_Review[_Head]), msgspec.json.Decoder(_Review[msgspec.Raw])


@dataclass
class Answer:
    """This makes the reply to one review, and notes what came of it."""

    say: Say
    converted: int = 0
    failure: str = ""
    damaged: list[tuple[str, str]] = field(default_factory=list)  # object and annotation

    def parts(self, body: bytes | bytearray, conversions: Conversions) -> Iterator[bytes]:
        """Yields the reply. Raises BadInput if the body is no review."""
        review = _split(body)
        request = review.request
        yield b'{"apiVersion":"%b","kind":"ConversionReview","response":{"uid":%b,"convertedObjects":[' % (
            review.api_version.encode(),
            encode(request.uid),
        )
        try:
            for index, raw in enumerate(request.objects):
                converted = _convert(raw, index, request.desired, conversions, self)
                yield b"," + converted if index else converted
        except Inconvertible as error:  # the protocol has no way to fail one object alone
            yield self.ending(error.fact)
        else:
            self.converted = len(request.objects)
            yield self.ending(None)

    def ending(self, failure: Fact | None) -> bytes:
        """Returns the last part. The result is in it, so that a reply that is partly sent can still fail."""
        self.failure = self.say(failure)[:_LONGEST_MESSAGE] if failure else ""
        result = {"status": "Failure", "message": self.failure} if failure else {"status": "Success"}
        return b'],"result":%b}}' % encode(result)


def _split(body: bytes | bytearray) -> _Review[msgspec.Raw]:
    try:
        _CHECKING.decode(body)  # or a list of millions of digits would be split as objects are
        return _SPLITTING.decode(body)
    except RecursionError:
        raise BadInput(Fact("authoring.deep-body")) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        place = str(error).rpartition(" - at `$.")[2].removesuffix("`")  # the rest may quote a value
        if place.startswith("request.objects["):
            index = place.partition("]")[0].partition("[")[2]
            raise BadInput(Fact("authoring.bad-object", index=index)) from None
        kind = "authoring.bad-request" if place.startswith("request") else "authoring.no-review"
        raise BadInput(Fact(kind)) from None


def _convert(raw: Any, index: int, api_version: str, conversions: Conversions, answer: Answer) -> bytes:
    if len(raw) > _USUAL_BYTES and _is_oversized(raw):
        raise Inconvertible(Fact("authoring.huge-object", index=index))
    try:
        obj = decode(raw)
    except ValueError:
        raise BadInput(Fact("authoring.no-review")) from None
    group = api_version.partition("/")[0]
    damaged: list[str] = []
    try:
        conversion = conversions.get((group, obj["kind"]))
        if conversion is None:
            raise Inconvertible(Fact("authoring.unknown-kind", kind=obj["kind"], group=group))
        converted = encode(conversion.convert(obj, api_version, damaged))
    except Exception as error:
        unexpected = Fact("authoring.unexpected", error=type(error).__name__)  # its message may quote a value
        cause = error.fact if isinstance(error, Inconvertible) else unexpected
        raise Inconvertible(Fact("authoring.failed", name=_name(obj, index), cause=cause)) from None
    answer.damaged += [(_name(obj, index), key) for key in damaged]
    return converted


def _is_oversized(raw: Any) -> bool:
    return len(raw) > _MOST_BYTES or sum(map(bytes(raw).count, (b",", b"[", b"{"))) > _MOST_VALUES


def _name(obj: Json, index: int) -> str:
    """Names an object, or raises BadInput. Metadata is checked only here, to keep the usual path short."""
    try:
        metadata = msgspec.convert(obj.get("metadata") or {}, _Metadata)
    except msgspec.ValidationError:
        raise BadInput(Fact("authoring.bad-object", index=index)) from None
    return object_name(metadata.namespace, metadata.name)[:_LONGEST_NAME]
