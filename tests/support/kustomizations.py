"""The real kustomize, and seeded trees of kustomizations that use all that can name a version or a field."""

import json
import random
import subprocess

import yaml

from restow.sandbox.binaries import install
from restow.sandbox.processes import isolated_environment
from tests.support.converting import NEW, OLD, crd
from tests.support.schemas import INTEGER, OPEN, STRING, fields, with_spec

_IMAGES = {"type": "array", "items": fields(name=STRING, image=STRING)}
_COMMON = {"colour": STRING, "peer": STRING, "tags": OPEN}
_BEFORE = with_spec(**_COMMON, size=INTEGER, secret=STRING, zone=STRING, legacy=STRING, containers=_IMAGES)
_RELABELLED = with_spec(**_COMMON, size=INTEGER, secret=STRING, zone=STRING, containers=_IMAGES)
_MOVED = with_spec(
    **_COMMON, replicas=INTEGER, secretName=STRING, zones={"type": "array", "items": STRING}, pods=_IMAGES
)
_RENAMED = {"size": "replicas", "secret": "secretName", "containers": "pods"}
RULES = {
    "group": "example.com",
    "kind": "Widget",
    "hub": "v1",
    "versions": {
        "v1beta1": [
            *({"rename": {"from": f"spec.{old}", "to": f"spec.{new}"}} for old, new in _RENAMED.items()),
            {"toList": {"from": "spec.zone", "to": "spec.zones"}},
        ]
    },
}


def widgets_crd(by_rules):
    return crd({"v1beta1": _BEFORE, "v1": _MOVED if by_rules else _RELABELLED})


def converted(obj, by_rules):
    """What a built object should become. This shares no code with restow."""
    if (obj["apiVersion"], obj["kind"]) != (OLD, "Widget"):
        return obj
    spec = dict(obj["spec"])
    if by_rules:
        spec = {_RENAMED.get(key, key): value for key, value in spec.items()}
        spec |= {"zones": [spec.pop("zone")]} if "zone" in spec else {}
    return obj | {"apiVersion": NEW, "spec": spec}


def built(folder):
    """The objects in the order of their names, or None if the build fails."""
    program = install("kustomize", "kustomize 5.8.*") / "kustomize"
    done = subprocess.run([program, "build", folder], env=isolated_environment(), capture_output=True)
    if done.returncode:
        print(done.stderr.decode()[-600:])
        return None
    objects = yaml.load_all(done.stdout, yaml.CSafeLoader)
    return sorted(
        objects, key=lambda obj: (obj["metadata"]["name"], obj["kind"], obj["apiVersion"].split("/")[0])
    )


class Tree:
    """`files` holds a base, overlays of it and of each other, and components. `tops` can be built."""

    def __init__(self, seed, by_rules):
        self.random, self.by_rules = random.Random(seed), by_rules
        self.files, self.tops, self._count = {}, [], 0
        names = {}  # of the Widgets in each folder's build, as they may be at its end
        for folder in ["base", *self.random.sample(["prod", "dev", ".deploy", "eu/west"], self.pick(1, 2))]:
            below = self.pick(*names) if names else None
            self.folder, self.names = folder, list(names.get(below, ()))
            self.spec = {"resources": [self._up() + below] if below else []}
            for _ in range(self.pick(0, 0, 1) if below else self.pick(1, 2, 3)):
                self._resource()
            if not below:
                self.spec["secretGenerator"] = [{"name": "login", "literals": ["a=b"]}]
            for _ in range(self.pick(0, 1, 1, 2, 3) if below else self.pick(0, 0, 1, 2)):
                self._feature()
            for key, affix in (("namePrefix", "x-"), ("nameSuffix", "-y"), ("namespace", "shop")):
                self.spec |= {key: affix} if self.chance(0.2) else {}
            before, after = self.spec.get("namePrefix", ""), self.spec.get("nameSuffix", "")
            names[folder] = [*self.names, *(before + name + after for name in self.names)]
            self.files[f"{folder}/kustomization.yaml"] = self.spec
            self.tops.append(folder)

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, share):
        return self.random.random() < share

    def _up(self):
        return "../" * (self.folder.count("/") + 1)

    def _fresh(self):
        self._count += 1
        return f"n{self._count}"

    def _file(self, value):
        name = self._fresh() + self.pick(".yaml", ".yaml", ".yml", ".txt")
        self.files[f"{self.folder}/{name}"] = yaml.safe_dump(value)
        return name

    def _add(self, key, item):
        self.spec.setdefault(key, []).append(item)

    def _resource(self):
        spec = {"size": 1, "secret": "login", "colour": "$(SIZE)", "peer": "n1"}
        spec |= {"zone": "north"} if self.chance(0.5) else {}
        spec |= {"legacy": "x"} if self.chance(0.05) else {}
        spec |= {"containers": [{"name": "a", "image": "web"}]} if self.chance(0.3) else {}
        metadata = {"name": self._fresh(), "labels": {"tier": self.pick("a", "b")}}
        obj = {"apiVersion": OLD, "kind": "Widget", "metadata": metadata, "spec": spec}
        if self.chance(0.15):
            obj |= self.pick(
                {"apiVersion": "other.org/v1beta1"}, {"kind": "Gizmo"}, {"apiVersion": "x.io/v1"}
            )
        elif self.chance(0.08) and "legacy" not in spec:
            obj = converted(obj, self.by_rules)
        self.names.append(metadata["name"])
        self._add(
            "resources", self._file(self.pick(obj, obj, {"apiVersion": "v1", "kind": "List", "items": [obj]}))
        )

    def _selector(self, patterns=True, named=0.5):
        versions = ["v1beta1"] * 8 + ["v1"] + (["v1beta.*", "v1.*"] if patterns else [])
        parts = {
            "group": (0.6, "example.com"),
            "version": (0.7, self.pick(*versions)),
            "kind": (0.9, "Widget"),
        }
        name = self.pick(*self.names)
        parts["name"] = (named, self.pick(name, name, name, f".*{name[-2:]}") if patterns else name)
        parts["labelSelector"] = (0.1 * patterns, "tier=a")
        return {key: value for key, (share, value) in parts.items() if self.chance(share)} or {
            "kind": "Widget"
        }

    def _field(self):
        return self.pick(("size", 5), ("size", 6), ("colour", "red"), ("zone", "south"), ("secret", "own"))

    def _operations(self):
        key, value = self._field()
        if self.chance(0.12):
            self.names.append(name := self._fresh())
            return [{"op": "replace", "path": "/metadata/name", "value": name}]
        rare = self.pick(
            {"op": "remove", "path": f"/spec/{key}"},
            {"op": "add", "path": "/spec/legacy", "value": "x"},
            {"op": "copy", "from": "/spec/secret", "path": "/spec/colour"},
            {"op": "copy", "from": "/apiVersion", "path": "/spec/colour"},
            {"op": "test", "path": "/apiVersion", "value": OLD},
            {"op": "replace", "path": "/kind", "value": "Widget"},
            {"op": "replace", "path": "/spec", "value": {key: value}},
        )
        return [rare if self.chance(0.25) else {"op": "add", "path": f"/spec/{key}", "value": value}]

    def _merge(self):
        key, value = self._field()
        head = {"apiVersion": OLD, "kind": "Widget", "metadata": {"name": self.pick(*self.names)}}
        return head | (
            {"$patch": "delete"} if self.chance(0.08) else {"spec": {key: self.pick(value, value, None)}}
        )

    def _body(self, value):
        text = self.pick(yaml.safe_dump, json.dumps)(value)
        return {"patch": text} if self.chance(0.5) else {"path": self._file(value)}

    def _patch(self):
        if self.chance(0.25):
            return self._body(self._merge())
        patch = self._body(self.pick(self._merge, self._operations, self._operations)())
        return (
            patch
            | {"target": self._selector()}
            | ({"options": {"allowNameChange": True}} if self.chance(0.05) else {})
        )

    def _replacement(self):
        source = self._selector(False, 1) | {
            "fieldPath": self.pick("spec.secret", "metadata.name", "spec.peer")
        }
        target = {
            "select": {"kind": "Widget"} | self._selector(),
            "fieldPaths": [self.pick("spec.colour", "spec.secret", "spec.zone", "spec.tags.[a.b]")],
            "options": {"create": True},
        }
        return {
            "source": source,
            "targets": [target | ({"reject": [self._selector()]} if self.chance(0.2) else {})],
        }

    def _field_spec(self, *paths):
        return self._selector(False, 0) | {"path": self.pick(*paths)}

    def _transformer(self, kind, **settings):
        plugin = {"apiVersion": "builtin", "kind": f"{kind}Transformer", "metadata": {"name": self._fresh()}}
        form = self.pick("text", "file", "folder")
        entry = yaml.safe_dump(plugin | settings) if form == "text" else self._fresh()
        if form == "folder":
            self.files[f"{self.folder}/{entry}/kustomization.yaml"] = {"resources": ["plugin.yaml"]}
            self.files[f"{self.folder}/{entry}/plugin.yaml"] = plugin | settings
        self._add("transformers", self._file(plugin | settings) if form == "file" else entry)

    def _component(self):
        outer, name = (self.folder, self.spec), self._fresh()
        self.folder = f"{self.folder}/{name}"
        self.spec = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
        self._feature()
        self.files[f"{self.folder}/kustomization.yaml"] = self.spec
        self.folder, self.spec = outer
        self._add("components", name)

    def _configuration(self, key, value, **settings):
        self._add("configurations", self._file({key: [value]}))
        self.spec |= settings

    def _var(self):
        version = self.pick({"apiVersion": OLD}, {"group": "example.com", "version": "v1beta1"})
        target = version | {"kind": "Widget", "name": self.pick(*self.names)}
        var = {
            "name": "SIZE",
            "objref": target,
            self.pick("fieldref", "fieldRef"): {"fieldpath": "spec.size"},
        }
        self._configuration("varReference", self._field_spec("spec/colour"), vars=[var])

    def _feature(self):
        add, transformer, configure, spec = (
            self._add,
            self._transformer,
            self._configuration,
            self._field_spec,
        )
        tags = {"create": True}
        self.pick(
            *[lambda: add("patches", self._patch())] * 5,
            lambda: add("patchesStrategicMerge", self.pick(self._file, yaml.safe_dump)(self._merge())),
            lambda: add(
                "patchesJson6902", self._body(self._operations()) | {"target": self._selector(True, 1)}
            ),
            lambda: add("replacements", self._replacement()),
            lambda: add(
                "replacements",
                {"path": self._file(self.pick(lambda r: r, lambda r: [r])(self._replacement()))},
            ),
            lambda: add("labels", {"pairs": {"a": "b"}, "fields": [spec("spec/tags") | tags]}),
            lambda: add("images", {"name": "web", "newTag": "2"}),
            lambda: transformer("Patch", **self._patch()),
            lambda: transformer("PatchStrategicMerge", paths=[self._file(self._merge())]),
            lambda: transformer("PatchStrategicMerge", patches=yaml.safe_dump(self._merge())),
            lambda: transformer(
                "PatchJson6902", target=self._selector(True, 1), jsonOp=json.dumps(self._operations())
            ),
            lambda: transformer("Replacement", replacements=[self._replacement()]),
            lambda: transformer(
                "Prefix", prefix="x-", fieldSpecs=[spec("metadata/name", "spec/secret", "spec/zone")]
            ),
            lambda: transformer("Label", labels={"c": "d"}, fieldSpecs=[spec("spec/tags") | tags]),
            lambda: transformer(
                "ValueAdd", value="v", targets=[{"selector": self._selector(), "fieldPath": "spec/zone"}]
            ),
            lambda: transformer(
                "ReplicaCount",
                replica={"name": self.pick(*self.names), "count": 9},
                fieldSpecs=[spec("spec/size")],
            ),
            lambda: configure("nameReference", {"kind": "Secret", "fieldSpecs": [spec("spec/secret")]}),
            lambda: configure(
                "nameReference", self._selector(False, 0) | {"fieldSpecs": [spec("spec/peer")]}
            ),
            lambda: configure("namespace", spec("spec/zone", "spec/colour") | tags, namespace="shop"),
            lambda: configure("commonAnnotations", spec("spec/tags") | tags, commonAnnotations={"e": "f"}),
            self._var,
            self._component,
            self._component,
        )()
