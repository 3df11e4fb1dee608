"""Compares the cluster with files that a command was given only to name CRDs. It may never have got them."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.check.apply.rehearsal import rehearse
from restow.check.crd_change import CrdChange
from restow.check.installer_apply import plain_update
from restow.engine.job import Job
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.model.crd import Crd
from restow.model.outcome import Outcome


@dataclass
class NotApplied:
    """The names of the CRDs that the cluster has in another form, and of those that it lacks."""

    differing: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


async def not_applied(job: Job, in_files: Sequence[Crd]) -> NotApplied:
    found = NotApplied()
    with job.recording(Outcome(name="")):  # the command's own result says what has stopped it
        for crd in in_files:
            present = await find_crd(job.api, crd.name)
            if present is None:
                found.missing.append(crd.name)
            elif await _differs(job.api, present, crd):
                found.differing.append(crd.name)
    return found


async def _differs(api: Api, present: Crd, crd: Crd) -> bool:
    """A dry run shows the files without the keywords that the API server drops."""
    if CrdChange(present, crd).changes:
        with contextlib.suppress(errors.MissingPermission):
            crd = (await rehearse(api, plain_update(present, crd), present)).result or crd
    return CrdChange(present, crd).changes
