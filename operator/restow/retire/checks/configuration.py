"""This finds the admission policies, webhook configurations and autoscalers that name an old version.

Nothing fails when the version goes. The policy or the webhook just stops applying.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.discovery import optional_objects
from restow.model.checks import Check, Result, first_few
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.values import Json, dig, name_of
from restow.retire.checks.owner_references import unlisted

_ADMISSION = "admissionregistration.k8s.io"
SEARCHED = (
    *(
        (_ADMISSION, f"{stage}{kind}")
        for kind in ("webhookconfigurations", "admissionpolicies", "admissionpolicybindings")
        for stage in ("validating", "mutating")
    ),
    ("autoscaling", "horizontalpodautoscalers"),
    ("autoscaling.k8s.io", "verticalpodautoscalers"),
    ("keda.sh", "scaledobjects"),
    *(("mutations.gatekeeper.sh", plural) for plural in ("assign", "assignimage", "modifyset")),
)
_LITERAL = re.compile(r"""["']([a-z0-9./-]{1,320})["']""")
_OPERATIONS = ("CREATE", "UPDATE", "DELETE")


@dataclass(frozen=True)
class Setting:
    """This is what one object says of versions."""

    name: str
    rule_sets: Sequence[Sequence[Json]]  # a request matches a set if it matches any rule of it
    references: Sequence[Json]
    targets: frozenset[tuple[str, str]]  # the apiVersions and kinds that a Gatekeeper mutator applies to
    literals: frozenset[str]  # in its CEL expressions


@dataclass(frozen=True)
class Configuration:
    settings: Sequence[Setting]
    unread: Sequence[str | Fact]


def setting_of(plural: str, obj: Json) -> Setting:
    spec = obj.get("spec") or {}
    rule_sets = [webhook.get("rules") for webhook in obj.get("webhooks") or ()] + [
        dig(spec, matcher, rules)
        for matcher in ("matchConstraints", "matchResources")
        for rules in ("resourceRules", "excludeResourceRules")
    ]
    references = [spec.get(key) for key in ("paramKind", "scaleTargetRef", "targetRef")]
    name = name_of(obj["metadata"])
    targets = {
        (f"{group}/{version}", kind)
        for item in spec.get("applyTo") or ()
        for group in item.get("groups") or ()
        for version in item.get("versions") or ()
        for kind in item.get("kinds") or ()
    }
    return Setting(
        f"{plural} {name}",
        [rules for rules in rule_sets if rules],
        [reference for reference in references if reference],
        frozenset(targets),
        frozenset(word for text in _expressions(spec, obj) for word in _LITERAL.findall(text)),
    )


def _expressions(spec: Json, obj: Json) -> Iterator[str]:
    for holder in spec, *(obj.get("webhooks") or ()):
        for key in "matchConditions", "variables", "validations":
            yield from (item.get("expression", "") for item in holder.get(key) or ())


async def find_configuration(api: Api) -> Configuration:
    settings: list[Setting] = []
    unread: list[str | Fact] = []
    for group, plural in SEARCHED:
        try:
            settings += [setting_of(plural, obj) for obj in await optional_objects(api, group, plural)]
        except errors.NoCluster:
            raise
        except errors.ApiError as error:
            unread.append(unlisted(f"{plural}.{group}", error))
    return Configuration(settings, unread)


def _matched(rules: Sequence[Json], crd: Crd, version: str) -> Iterator[tuple[str, str]]:
    """Gives the operations and subresources of the requests through `version` that these rules name."""

    def names(rule: Json, key: str, value: str) -> bool:
        return bool({value, "*"} & set(rule.get(key) or ()))

    scope = "Namespaced" if crd.namespaced else "Cluster"
    for rule in rules:
        if names(rule, "apiGroups", crd.group) and names(rule, "apiVersions", version):
            resources = [item.partition("/") for item in rule.get("resources") or ()]
            below = {part for name, _, part in resources if name in (crd.plural, "*")}
            subresources = [part for part in ("", "status", "scale") if {part, "*"} & below]
            operations = [item for item in _OPERATIONS if names(rule, "operations", item)]
            if rule.get("scope", "*") in (scope, "*"):
                yield from itertools.product(operations, subresources)


def _names(setting: Setting, crd: Crd, version: str) -> set[object]:
    """Gives the ways in which a setting names a version, each of which the successor must have too."""
    kind = crd.api_version(version), crd.kind
    ways: set[object] = {
        (index, request)
        for index, rules in enumerate(setting.rule_sets)
        for request in _matched(rules, crd, version)
    }
    groups = {group for rules in setting.rule_sets for rule in rules for group in rule.get("apiGroups") or ()}
    about_it = crd.group in setting.literals or (crd.group in groups and bool(ways))
    if kind[0] in setting.literals or (about_it and version in setting.literals):
        ways.add("expression")
    if kind in setting.targets:
        ways.add("target")
    references = ((item.get("apiVersion"), item.get("kind")) for item in setting.references)
    return ways | {index for index, reference in enumerate(references) if reference == kind}


def depends_on(setting: Setting, crd: Crd, version: str, successor: str) -> bool:
    return bool(_names(setting, crd, version) - _names(setting, crd, successor))


def check_configuration(found: Configuration, crd: Crd, version: str, successor: str) -> Check:
    if names := [item.name for item in found.settings if depends_on(item, crd, version, successor)]:
        fact = Fact("retire.settings", version=version, successor=successor, names=names)
        return Check("Configuration", Result.FAILED, fact, first_few(names))
    if found.unread:
        fact = Fact("retire.unread", what=found.unread, name="Configuration")
        return Check("Configuration", Result.UNREADABLE, fact)
    return Check("Configuration", Result.PASSED, Fact("retire.no-setting", version=version))
