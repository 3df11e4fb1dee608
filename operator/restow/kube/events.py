"""Records Events about cluster-scoped objects."""

import uuid

import structlog

from restow.kube import errors
from restow.kube.client import Api
from restow.model.durations import format_time
from restow.model.resources import EVENTS
from restow.model.values import Json

log = structlog.get_logger()

_NAMESPACE = "default"  # where Kubernetes keeps them
_LONGEST_MESSAGE = 1024


async def record_event(api: Api, about: Json, reason: str, message: str, *, warning: bool) -> None:
    """An Event only repeats what is said elsewhere, so a failure stops nothing."""
    name, now = about["metadata"]["name"], format_time(api.now())
    event = {
        "metadata": {"name": f"{name[:230].rstrip('.-')}.{uuid.uuid4().hex[:16]}"},
        "involvedObject": {
            "apiVersion": about["apiVersion"],
            "kind": about["kind"],
            "name": name,
            "uid": about["metadata"]["uid"],
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "source": {"component": "restow"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await api.create(EVENTS.path(_NAMESPACE), event)
    except errors.KubeError as error:
        log.warning("Cannot record an Event.", error=error)
