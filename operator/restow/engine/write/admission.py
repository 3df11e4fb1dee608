"""Finds out whether mutating admission may change a write."""

import re
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.discovery import optional_objects
from restow.model.resources import Resource
from restow.model.values import Json, dig

_GROUP = "admissionregistration.k8s.io"
_FIRST_FROM_DISK, _FROM_DISK = (1, 36), b"apiserver_manifest_admission_config_controller_"
_LOOK_SECONDS = 5
_MOST_TRAITS = 20_000
_MOST_VALUES = 16


def may_mutate(configurations: Iterable[Json], resource: Resource) -> bool:
    """Reads webhook configurations and mutating policies. Selectors and versions are taken to match."""
    return any(_matches(rule, resource) for item in configurations for rule in _rules(item))


def _rules(configuration: Json) -> list[Json]:
    of_webhooks = [rule for hook in configuration.get("webhooks") or () for rule in hook.get("rules") or ()]
    return of_webhooks + (dig(configuration, "spec", "matchConstraints", "resourceRules") or [])


def _matches(rule: Json, resource: Resource) -> bool:
    resources = {name.partition("/")[0] for name in rule.get("resources") or ()}
    return bool(
        {"*", "UPDATE"} & set(rule.get("operations") or ())
        and {"*", resource.group} & set(rule.get("apiGroups") or ())
        and {"*", resource.plural} & resources
    )


class Admission:
    """Chooses the writes that are first tried as a dry run.

    All are where mutating admission is known to be configured. Elsewhere, an object is tried if its
    namespace, labels or keys are new, as a server can have admission that it tells nobody of.
    """

    def __init__(self, api: Api, resource: Resource) -> None:
        self.may_mutate = True
        self.found_mutation = False
        self._api = api
        self._resource = resource
        self._from_disk: bool | None = None
        self._looked = float("-inf")
        self._passed: set[Hashable] = set()
        self._values: Counter[str] = Counter()

    async def look(self) -> None:
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            try:
                self.may_mutate = await self._is_configured()
            except errors.MissingPermission:
                self.may_mutate = True
            self._looked = time.monotonic()

    async def _is_configured(self) -> bool:
        for plural in ("mutatingwebhookconfigurations", "mutatingadmissionpolicies"):
            if may_mutate(await optional_objects(self._api, _GROUP, plural), self._resource):
                return True
        if self._from_disk is None:
            self._from_disk = await _loads_from_disk(self._api)
        return self._from_disk

    def wants_dry_run(self, obj: Json) -> bool:
        return self.may_mutate or self.found_mutation or not self._passed.issuperset(self._traits(obj))

    def passed(self, obj: Json) -> None:
        if len(self._passed) > _MOST_TRAITS:
            self._passed.clear()
        traits = set(self._traits(obj)) - self._passed
        self._passed |= traits
        self._values.update(key for key, value in _labels(obj).items() if (key, value) in traits)

    def _traits(self, obj: Json) -> Iterator[Hashable]:
        metadata, spec = obj["metadata"], obj.get("spec")
        yield metadata.get("namespace", "")
        parts = (_labels(obj), metadata.get("annotations") or (), spec if isinstance(spec, dict) else ())
        yield hash(tuple(map(frozenset, parts)))
        # A label that differs from one object to the next is a name, and selects nothing.
        yield from (label for label in _labels(obj).items() if self._values[label[0]] < _MOST_VALUES)


def _labels(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


async def _loads_from_disk(api: Api) -> bool:
    """From 1.36, a server can load admission from files. Only its metrics tell of that."""
    if tuple(map(int, re.findall(r"\d+", api.server_version)[:2])) < _FIRST_FROM_DISK:
        return False
    try:
        async with api.lines("/metrics") as lines:
            return any([b'plugin="Mutating' in line async for line in lines if line.startswith(_FROM_DISK)])
    except (errors.ApiError, errors.Unreachable):
        return True
