"""Finds out whether Kubernetes' own migrator works on the same objects, and waits for it."""

import asyncio
import time

from restow.engine.crd_watch import CrdWatch
from restow.engine.job import Job
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.discovery import optional_objects
from restow.model.crd import Crd
from restow.model.facts import Command, Fact, Problem, kubectl
from restow.model.outcome import Progress, Stage
from restow.model.reasons import Reason
from restow.model.values import dig, encode

_POLL_SECONDS = 2
_GROUP, _REQUESTS = "storagemigration.k8s.io", "storageversionmigrations"


async def stand_back(job: Job, watch: CrdWatch) -> bool:
    """Waits while that migrator is at work, as long as the job has patience. Returns whether it did."""
    began, waited = time.monotonic(), False
    while way_out := await other_migrator(job.api, watch.latest):
        if time.monotonic() - began >= job.patience:
            fact = Fact("migrate.waited-for-migrator", seconds=job.patience)
            raise Problem(Reason.OTHER_MIGRATOR_RUNNING, fact, way_out)
        await job.stand_aside(Progress(Stage.STANDING_BACK, Fact("migrate.waiting-for-migrator")))
        await asyncio.sleep(_POLL_SECONDS)
        waited = True
    return waited


async def other_migrator(api: Api, crd: Crd, *, or_about_to: bool = False) -> Command | None:
    """If that migrator is at work on the CRD, returns the command that calls it off."""
    try:
        requests = await optional_objects(api, _GROUP, _REQUESTS)
    except errors.MissingPermission:
        requests = []
    for request in requests:  # before 1.36 it leaves no mark on the CRD
        named = dig(request, "spec", "resource", "group"), dig(request, "spec", "resource", "resource")
        conditions = dig(request, "status", "conditions") or ()
        states = {item["type"] for item in conditions if item["status"] == "True"}
        if named == (crd.group, crd.plural) and (states == {"Running"} or (or_about_to and not states)):
            return kubectl("delete", f"{_REQUESTS}.{_GROUP}", request["metadata"]["name"])
    for index, condition in enumerate(crd.conditions):
        # One revision of the migrator leaves the condition True when it has failed.
        ended = condition["status"] != "True" or condition.get("reason") == "MigrationFailed"
        if condition["type"] == "StorageMigrating" and not ended:
            path = f"/status/conditions/{index}"
            edit = [
                {"op": "test", "path": f"{path}/type", "value": condition["type"]},
                {"op": "remove", "path": path},
            ]
            return kubectl(
                "patch", "crd", crd.name, "--subresource=status", "--type=json", "-p", encode(edit).decode()
            )
    return None
