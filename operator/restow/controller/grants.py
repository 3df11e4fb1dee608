"""RBAC cannot say "any custom resource", so the operator names each one in a ClusterRole of its own.

The admission policy in manifests/base/policy.yaml confines that role to what `granted_rules` writes.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable

import structlog
import tenacity

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import crd_names
from restow.kube.paging import objects
from restow.model.resources import API_SERVICES, Resource
from restow.model.values import Json, dig
from restow.report.wording import words

_ROLE = Resource("rbac.authorization.k8s.io", "v1", "clusterroles").path(name="restow-custom-resources")
_REVIEWS = Resource("authorization.k8s.io", "v1", "selfsubjectaccessreviews")
_NOT_FOR_A_CRD = {"labelSelector": "kube-aggregator.kubernetes.io/automanaged!=true"}  # of APIServices
_CHECK_SECONDS = 30  # an installer may have emptied the role
_PAUSE_SECONDS = 1  # a release brings many CRDs at once
_ADOPTION_SECONDS = 5

log = structlog.get_logger()


def granted_rules(crds: Iterable[str], other_groups: Collection[str]) -> list[Json]:
    """Leaves out a CRD whose group is also a built-in or an aggregated one, as the policy would refuse it."""
    resources: dict[str, list[str]] = defaultdict(list)
    for plural, _, group in (name.partition(".") for name in sorted(crds)):
        resources[group] += [plural, f"{plural}/status"]
    return [
        {"apiGroups": [group], "resources": names, "verbs": ["get", "list", "watch", "patch"]}
        for group, names in sorted(resources.items())
        if group not in other_groups
    ]


class Grants:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._crds: set[str] = set()  # those that the role was last written for
        self._written = ""  # the role's resourceVersion then
        self._changed = asyncio.Event()
        self._lock = asyncio.Lock()

    def saw(self, crd: str, *, deleted: bool) -> None:
        if (crd in self._crds) == deleted:  # it has gone and is named, or has come and is not
            self._changed.set()

    async def keep_current(self) -> None:
        """Runs while this replica leads. The guard needs a CRD's rights before any Migration does."""
        self._written = ""
        while True:
            async with self._lock:
                await self._update()
            await asyncio.sleep(_PAUSE_SECONDS)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._changed.wait()

    async def cover(self, crd: str) -> None:
        """Waits until the role names this CRD, if it can. If not, the work that follows names the right."""
        async with self._lock:
            if crd not in self._crds:
                self._changed.set()
                await self._update()

    async def _update(self) -> None:
        if self._changed.is_set():
            self._written = ""
            self._changed.clear()
        try:
            role = await self._api.get(_ROLE)
            if role["metadata"]["resourceVersion"] != self._written:
                await self._write(role)
        except (errors.MissingPermission, errors.NotFound, errors.NotServed):
            pass  # this install grants each CRD by name
        except errors.KubeError as error:
            log.warning("Cannot grant itself the rights on custom resources.", error=words(error))

    async def _write(self, role: Json) -> None:
        api = self._api
        crds = set(await crd_names(api))
        others = objects(api, API_SERVICES, selectors=_NOT_FOR_A_CRD)
        rules = granted_rules(crds, {service["spec"].get("group") async for service in others})
        before = role.get("rules") or []
        if rules != before:
            role = await api.patch(_ROLE, {"rules": rules})
            if new := [rule for rule in rules if rule not in before]:
                await self._await_adoption(new[0])
        self._crds, self._written = crds, role["metadata"]["resourceVersion"]

    async def _await_adoption(self, rule: Json) -> None:
        """The API server authorizes from a cache, which takes a moment to show the new rule."""
        wanted = {"group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": "patch"}
        await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(lambda review: not dig(review, "status", "allowed")),
            wait=tenacity.wait_fixed(0.1),
            stop=tenacity.stop_after_delay(_ADOPTION_SECONDS),
            retry_error_callback=lambda _: None,
        )(self._api.create, _REVIEWS.path(), {"spec": {"resourceAttributes": wanted}})
