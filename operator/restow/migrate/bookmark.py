"""Lets the command, which keeps no state, skip what an earlier run has written.

Once the flip has settled, every write is stored in the storage version. So a long pass notes etcd's revision
in a condition of the CRD, and a later one trusts each object that is newer. Kept there, the note goes back
in time with a restored etcd, and says nothing about a CRD that has changed or was created again.
"""

import contextlib
import re

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.swapping import swap
from restow.model.crd import Crd, Revision
from restow.model.durations import format_time
from restow.model.migration.given_up import GIVEN_UP
from restow.model.resources import CRDS
from restow.model.values import Json

FEWEST_OBJECTS = 1000  # a shorter pass is done again in seconds

_TYPE = "restow.dev/Settled"
_SAYS = "Objects newer than revision {} are in the storage version. Settled for {}s under {}/{}/{}."
_READS = re.compile(
    re.escape(_SAYS).replace(r"\{\}", "{}").format(r"(\d+)", r"(\d+)", r"(\S+)", r"(\d+)", r"(\w+)")
)


def read_bookmark(crd: Crd, settle: float) -> str:
    """Returns the revision, if an earlier run settled this very CRD for at least as long."""
    for condition in crd.conditions:
        if condition["type"] == _TYPE and (match := _READS.fullmatch(condition.get("message", ""))):
            watermark, settled, uid, generation, fingerprint = match.groups()
            if int(settled) >= settle and crd.revision.continues(Revision(uid, int(generation), fingerprint)):
                return watermark
    return ""


def without_bookmark(crd: Crd) -> list[Json]:
    """Returns the CRD's conditions without what a command notes there while it migrates."""
    return [condition for condition in crd.conditions if condition["type"] not in (_TYPE, GIVEN_UP)]


async def leave_bookmark(api: Api, settled: Crd, watermark: str, settle: float) -> None:
    """Notes the revision on the CRD. If this fails, a later run only takes longer."""
    revision = settled.revision
    condition = {
        "type": _TYPE,
        "status": "True",
        "reason": "MigrationUnfinished",
        "message": _SAYS.format(
            watermark, int(settle), revision.uid, revision.generation, revision.fingerprint
        ),
        "lastTransitionTime": format_time(api.now()),
    }
    await set_condition(api, settled.name, condition)


async def set_condition(api: Api, crd_name: str, condition: Json) -> None:
    """Puts a condition into a CRD's status, in place of any of its type. A failure is ignored."""

    def patch(raw: Json) -> Json:
        others = [item for item in Crd(raw).conditions if item["type"] != condition["type"]]
        return {"status": {"conditions": [*others, condition]}}

    with contextlib.suppress(errors.ApiError):
        await swap(api, CRDS.path(name=crd_name), patch, "status")
