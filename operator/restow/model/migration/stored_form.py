"""This is how a Migration's status is stored. Every later release must read what this one writes."""

import contextlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from restow.model.crd import Revision
from restow.model.durations import format_time, parse_time
from restow.model.findings import AtRisk, BlockedObject, Group, Tally
from restow.model.migration.checkpoint import Checkpoint
from restow.model.migration.status import Status
from restow.model.values import Json, decode, encode

UNREADABLE = (LookupError, ValueError, TypeError, AttributeError, msgspec.ValidationError)

_TIMES = {"prunedAt": "seconds", "after": "seconds", "nextWindow": "seconds", "since": "milliseconds"}
_ALWAYS = {"observedGeneration": -1, "phase": "Pending", "flagMoved": False}


class _StoredCheckpoint(msgspec.Struct, rename="camel", omit_defaults=True):
    """A stored checkpoint that lacks a field is damaged. To assume a default could prune too early."""

    crd: Revision
    sources: tuple[str, ...]
    watermark: str
    token: str = msgspec.field(name="continue")
    done: int
    remaining: int
    blocked: dict[str, int]
    named: list[BlockedObject]
    causes: list[Group]
    writers: list[str]
    at_risk: Json | None = None
    other_losses: list[str] = msgspec.field(default_factory=list)


def write_status(status: Status) -> Json:
    raw: Json = _ALWAYS | _plain(msgspec.structs.replace(status, checkpoint=None))
    _convert_times(raw, format_time)
    for item in raw.get("retirements", ()):
        item.setdefault("state", "Pending")
    counts = {key: raw.pop(key) for key in ("total", "done", "blockedByReason") if key in raw}
    raw["progress"] = {"total": 0, "done": 0, "blocked": sum(status.blocked_by_reason.values())} | counts
    if status.retire_after is not None:
        raw["retireAfter"] = format_time(status.retire_after)
    if status.checkpoint:
        raw["checkpoint"] = _plain(_stored_checkpoint(status.checkpoint))
    return raw


def read_status(raw: Json) -> Status:
    flat = _plain(raw | raw.get("progress", {}))
    checkpoint = flat.pop("checkpoint", None)
    _convert_times(flat, lambda text, _: parse_time(text))
    status = msgspec.convert(flat, Status)
    with contextlib.suppress(*UNREADABLE):  # without a checkpoint, the pass begins again
        status.checkpoint = _checkpoint(msgspec.convert(checkpoint, _StoredCheckpoint))
    return status


def _plain(record: object) -> Any:
    return decode(encode(record))


def _convert_times(status: Json, convert: Callable[[Any, str], Any]) -> None:
    retirements = status.get("retirements", [])
    baselines = [baseline for item in retirements for baseline in item.get("baselines", ())]
    for holder in (status, *retirements, *baselines):
        holder.update({key: convert(holder[key], _TIMES[key]) for key in _TIMES.keys() & holder})


def _renamed(raw: Json, old: str, new: str) -> Json:
    return {new if key == old else key: value for key, value in raw.items()}


def _stored_checkpoint(checkpoint: Checkpoint) -> _StoredCheckpoint:
    tally = checkpoint.tally
    at_risk = _plain(tally.at_risk)
    return _StoredCheckpoint(
        crd=checkpoint.revision,
        sources=checkpoint.sources,
        watermark=checkpoint.watermark,
        token=checkpoint.token,
        done=tally.done,
        remaining=tally.remaining,
        blocked=dict(tally.blocked_by_reason),
        named=tally.named,
        causes=list(tally.groups.values()),
        writers=sorted(tally.writers),
        other_losses=tally.other_losses,
        at_risk=at_risk and _renamed(at_risk, "blocked_otherwise", "blockedOtherwise"),
    )


def _checkpoint(stored: _StoredCheckpoint) -> Checkpoint:
    at_risk = stored.at_risk and _renamed(stored.at_risk, "blockedOtherwise", "blocked_otherwise")
    tally = Tally(
        done=stored.done,
        remaining=stored.remaining,
        blocked_by_reason=Counter(stored.blocked),
        named=stored.named,
        groups={(group.reason, group.subject): group for group in stored.causes},
        writers=set(stored.writers),
        other_losses=stored.other_losses,
        at_risk=msgspec.convert(at_risk, AtRisk) if at_risk else None,
    )
    return Checkpoint(
        revision=stored.crd,
        sources=stored.sources,
        watermark=stored.watermark,
        token=stored.token,
        tally=tally,
    )
