"""This reads one line of an audit log as events, whether the API server or a cloud's export wrote it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

import msgspec

from restow.model.values import Json, dig


class _User(msgspec.Struct, gc=False):
    username: str = "unknown"


class _Target(msgspec.Struct, rename="camel", gc=False):
    resource: str = ""
    api_group: str = ""
    api_version: Annotated[str, msgspec.Meta(max_length=253)] = ""


class _Annotations(msgspec.Struct, gc=False):
    deprecated: str = msgspec.field(name="k8s.io/deprecated", default="")


class Event(msgspec.Struct, rename="camel", gc=False):
    """This is the little that is needed. The parser skips the rest, which is what makes it fast."""

    stage: str
    stage_timestamp: Annotated[datetime, msgspec.Meta(tz=True)]
    verb: str
    user: _User
    audit_id: str = msgspec.field(name="auditID")
    request_uri: str = msgspec.field(name="requestURI", default="")
    user_agent: str = ""
    impersonated_user: _User | None = None
    object_ref: _Target | None = None
    annotations: _Annotations | None = None


_plain = msgspec.json.Decoder(Event).decode


def events_in(line: bytes) -> Sequence[Event]:
    """Raises ValueError, LookupError, TypeError or AttributeError for a line that is damaged."""
    try:
        return (_plain(line),)
    except msgspec.DecodeError:
        pass
    # CloudWatch puts a time in front of each event, an editor a byte order mark, and an array a comma after.
    if (bare := line[line.index(b"{") :].rstrip(b", \r\n")) != line.rstrip(b" \r\n"):
        return events_in(bare)
    return _unwrapped(msgspec.json.decode(line))


def _unwrapped(record: Any) -> Sequence[Event]:
    if "stage" in record:
        return [msgspec.convert(record, Event)]
    if "protoPayload" in record:
        return [_from_google(record)] if record["protoPayload"]["serviceName"] == "k8s.io" else []
    # The webhook backend's EventList, and Azure's batches.
    if (batch := record.get("items", record.get("records"))) is not None:
        return [event for item in batch for event in _unwrapped(item)]
    return events_in((dig(record, "properties", "log") or record.get("log") or record["message"]).encode())


def _from_google(entry: Json) -> Event:
    payload, operation = entry["protoPayload"], entry.get("operation", {})
    # Such as example.com/v1/namespaces/default/widgets/one/status.
    path: str = payload.get("resourceName", "") + "//"
    group, version, *rest = path.split("/")
    resource = rest[2] if rest[0] == "namespaces" and len(rest) > 2 else rest[0]
    event = {
        "auditID": operation.get("id", ""),
        "stage": "ResponseStarted" if operation.get("first") and not operation.get("last") else "",
        "stageTimestamp": entry["timestamp"],
        "verb": payload["methodName"].rpartition(".")[2],
        "user": {"username": dig(payload, "authenticationInfo", "principalEmail") or "unknown"},
        "userAgent": dig(payload, "requestMetadata", "callerSuppliedUserAgent") or "",
        "objectRef": {"apiGroup": group, "apiVersion": version, "resource": resource},
        "annotations": entry.get("labels"),
    }
    return msgspec.convert(event, Event)
