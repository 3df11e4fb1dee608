"""What stands in for the helm program. `e2e/test_helm_upgrade.py` has the real one."""

import json
from dataclasses import dataclass, field
from typing import Any

import yaml

from restow.helm.arguments import parse_command
from restow.helm.program import Answer, Helm
from restow.model.resources import CRDS

MARKS = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "default"}


def _text(folder, objects):
    return "".join(f"---\n# Source: shop/{folder}/all.yaml\n{yaml.safe_dump(obj)}" for obj in objects)


@dataclass
class Shop:
    """The release `shop` under Helm 4, and the chart that it would be upgraded to."""

    cluster: Any
    templates: list = field(default_factory=list)
    crds: list = field(default_factory=list)
    revisions: list = field(default_factory=list)  # the objects of each
    status: str = "deployed"
    fails: bool = False
    runs: int = 0  # those that were no dry run

    def helm(self, line):
        return _Helm(parse_command(line.split()), {}, self)

    def deploy(self, objects):
        for obj in objects:
            body = obj | {"metadata": obj["metadata"] | {"annotations": MARKS}}
            reply = self.cluster.try_apply(self._path(obj), body, "helm", force="true")
            assert reply.ok, reply.text
        self.revisions.append(objects)

    def answer(self, verb, command):
        """Returns the output, or raises ValueError with the complaint."""
        match verb:
            case "env":
                return "default\n"
            case "version":
                return "v4.2.0\n"
            case "history":
                if not self.revisions:
                    raise ValueError("release: not found")
                states = ["superseded"] * len(self.revisions[1:]) + [self.status]
                return json.dumps([{"revision": n, "status": state} for n, state in enumerate(states, 1)])
            case "get":
                manifest = _text("templates", self.revisions[int(command.value("--revision")) - 1])
                parts = {
                    "manifest": manifest,
                    "hooks": "",
                    "values": "{}",
                    "metadata": '{"applyMethod":"ssa"}',
                }
                return parts[command.operands[0]]
            case "template":
                return _text("crds", self.crds) + _text("templates", self.templates)
        objects = self.revisions[int(command.operands[1]) - 1] if verb == "rollback" else self.templates
        for obj in objects:
            if not self._path(obj):
                raise ValueError(f'no matches for kind "{obj["kind"]}" in version "{obj["apiVersion"]}"')
        if command.has("--dry-run"):
            return json.dumps({"manifest": _text("templates", objects)})
        self.runs += 1
        if self.fails:
            raise ValueError("UPGRADE FAILED")
        self.deploy(objects)
        return ""

    def _path(self, obj):
        name, (group, _, version) = obj["metadata"]["name"], obj["apiVersion"].partition("/")
        if group == CRDS.group:
            return CRDS.path(name=name)
        crd = self.cluster.crds.get(f"{obj['kind'].lower()}s.{group}")
        return crd and version in crd.served and crd.resource(version).path("default", name)


@dataclass(frozen=True)
class _Helm(Helm):
    shop: Shop

    async def run(self, verb, words, *, shown=False):
        command = parse_command(["upgrade", *(word.text for word in words), "an operand, if there is none"])
        try:
            return Answer(verb, 0, self.shop.answer(verb, command), "")
        except ValueError as error:
            return Answer(verb, 1, "", f"Error: {error}")
