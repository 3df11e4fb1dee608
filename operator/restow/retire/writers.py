"""Who writes through a version, by the objects' managedFields."""

from collections import Counter

from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.advice import plural
from restow.model.checks import Check, Result, first_few, listed
from restow.model.crd import Crd
from restow.model.durations import parse_time
from restow.model.ownership import entries_of
from restow.model.values import Json, object_name


def still_writes(entry: Json, since: float) -> bool:
    """An apply that changes nothing keeps its entry's old time, so an Apply entry counts at any age."""
    return entry.get("operation") == "Apply" or parse_time(entry.get("time") or "1970-01-01T00Z") >= int(
        since
    )


async def check_writers(api: Api, crd: Crd, version: str, *, since: float) -> Check:
    api_version = crd.api_version(version)
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    async for obj in objects(api, crd.resource(crd.storage), metadata_only=True):
        entries = (entry for entry in entries_of(obj) if entry.get("apiVersion") == api_version)
        for manager in {entry.get("manager", "unknown") for entry in entries if still_writes(entry, since)}:
            counts[manager] += 1
            examples.setdefault(
                manager, object_name(obj["metadata"].get("namespace"), obj["metadata"]["name"])
            )
    if not counts:
        return Check("Writers", Result.PASSED, f"No field manager writes through {version}.")
    managers = (
        f"{name} ({plural(count, 'object')}, such as {examples[name]})" for name, count in counts.items()
    )
    message = (
        f"These field managers write through {version}: {listed(managers)}. "
        f"Change their manifests or code to {crd.api_version(crd.storage)}, and apply them again."
    )
    return Check("Writers", Result.FAILED, message, first_few(counts))
