"""`restow restore` puts back exactly what --backup saved, and nothing else."""

import asyncio
import json
import os
import shutil
import stat

import pytest

from e2e.support.advice import paste, paste_all
from e2e.support.kinds import widgets
from e2e.support.proxy import Proxy
from e2e.support.upgrades import LOSSY, blocked, flipped, flipped_with_webhook, reasons
from e2e.support.waiting import eventually
from e2e.support.webhooks import Admission, rename_size
from restow.engine.backup import save_before_change, save_before_deletion
from restow.kube.client import connect
from restow.kube.login import Target
from restow.model.crd import Crd
from tests.support import saved
from tests.support.schemas import INTEGER, STRING, WITH_LEGACY, fields, with_spec

ITEMS = fields(name=STRING, legacy=STRING), fields(name=STRING)


def restore(cluster, folder, *arguments):
    return cluster.restow("restore", folder, "--settle=0s", "-o", "json", *arguments)


def give_up(kind, folder):
    assert kind.cluster.migrate(kind, "--backup", folder, "--allow-loss", "*").code == 0


def with_schema(kind, version, schema):
    manifest = kind.edited()
    (entry,) = (item for item in manifest["spec"]["versions"] if item["name"] == version)
    entry["schema"] = {"openAPIV3Schema": schema}
    kind.install(manifest)


def owners(kind):
    entries = (
        (name, entry)
        for name, obj in kind.stored().items()
        for entry in obj["metadata"].get("managedFields", ())
    )
    return {(name, entry["manager"], entry.get("subresource")): entry["fieldsV1"] for name, entry in entries}


@pytest.mark.main_path
@pytest.mark.parametrize("writer", ["this release", "the first release"])
def test_its_advice_leads_from_three_stored_versions_to_the_exact_values(cluster, tmp_path, writer):
    kind, folder = cluster.install(saved.crd()), tmp_path / "new" / "my backup"
    large = {"large": {"legacy": {"text": "x" * 300_000}}} if writer == "this release" else {}
    kind.apply("v1alpha1", saved.SPECS | large)
    cluster.patch(kind.path("v1alpha1", "plain") + "/status", {"status": saved.STATUS})
    kind.flip("v1beta1")
    kind.flip("v1")
    give_up(kind, folder)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())} == {0o700, 0o600}
    if writer == "the first release":
        shutil.rmtree(folder)
        shutil.copytree(saved.BACKUP, folder, copy_function=shutil.copyfile)
    cluster.patch(kind.path("v1", "plain"), {"spec": {"size": 20, "colour": None}}, fieldManager="editor")
    ports = [{"port": 443}, {"port": 53}, {"port": 80}]
    kind.apply("v1", {"listed": {"size": 3, "ports": ports}})
    raw, owned = kind.raw(), owners(kind)

    refusal = cluster.restow("restore", folder)

    assert (refusal.code, "NoPlaceForValue" in refusal.stdout, kind.raw()) == (1, True, raw)

    paste_all(cluster, refusal)

    ports = [{"port": 443}, {"port": 53, "note": "dns"}, {"port": 80, "note": "web"}]
    edited = {
        "plain": {"size": 20, "legacy": saved.AWKWARD, "unset": None},
        "listed": {"size": 3, "ports": ports},
    }
    assert json.dumps(kind.specs(), sort_keys=True) == json.dumps(
        saved.SPECS | large | edited, sort_keys=True
    )
    assert kind.stored()["plain"]["status"] == saved.STATUS
    # The migration took the claims on what it gave up, and only this release's backup names their owner.
    regained = {(name, "owner", None) for name in ("plain", "twice", "large") if writer == "this release"}
    now = owners(kind)
    assert {key for key, claims in now.items() if "f:legacy" in claims.get("f:spec", ())} == regained
    assert all(
        now[key] == claims for key, claims in owned.items() if key[0] in ("safe", "listed") or not regained
    )
    assert not [obj for obj in kind.stored().values() if "annotations" in obj["metadata"]]
    raw = kind.raw()
    assert (restore(cluster, folder).crd["verdict"], kind.raw()) == ("intact", raw)


def test_what_happened_since_is_named_and_never_overwritten_unasked(cluster, tmp_path):
    names = ["deleted", "edited", "fine", "frozen", "recreated", "unreadable"]
    kind = flipped(cluster, {name: {"size": 1, "legacy": f"secret-{name}"} for name in names}, LOSSY)
    give_up(kind, tmp_path)
    with_schema(kind, "v1", WITH_LEGACY)
    for name in ("deleted", "recreated"):
        cluster.call("DELETE", kind.path("v1", name))
    kind.apply("v1", {"recreated": {"size": 1}, "edited": {"size": 1, "legacy": "later"}})
    (damaged,) = tmp_path.glob("*unreadable*")
    whole = damaged.read_text()
    damaged.write_text(whole + "\n: [")

    def refuse(obj):
        if obj["metadata"]["name"] == "frozen" and "legacy" in obj["spec"]:
            raise ValueError(f"no {obj['spec']['legacy']}")

    admission, raw = Admission(kind, refuse), kind.raw()
    held = {
        "deleted": "ObjectDeleted",
        "edited": "EditedSince",
        "frozen": "Rejected",
        "recreated": "ObjectRecreated",
    }

    rehearsal = restore(cluster, tmp_path, "--dry-run")

    assert (rehearsal.code, blocked(rehearsal), rehearsal.crd["restored"], kind.raw()) == (1, held, 1, raw)
    assert damaged.name in rehearsal.json["problems"][0]["message"]

    result = cluster.restow("restore", tmp_path)

    assert [name for name, value in kind.raw().items() if value != raw[name]] == ["fine"]
    assert (result.code, "secret" in result.stdout + result.stderr + rehearsal.stdout) == (1, False)

    admission.admit = lambda obj: None
    paste_all(cluster, result)
    damaged.write_text(whole)
    assert restore(cluster, tmp_path).code == 0
    assert kind.specs() == {name: {"size": 1, "legacy": f"secret-{name}"} for name in names}


def test_killed_halfway_it_puts_back_the_rest_when_it_is_run_again(cluster, tmp_path):
    specs = widgets(4, items=[{"name": "a", "legacy": "x"}])
    whole, cut = (with_spec(size=INTEGER, items={"type": "array", "items": item}) for item in ITEMS)
    kind, proxy = flipped(cluster, specs, {"v1alpha1": whole, "v1": cut}), Proxy(cluster)
    give_up(kind, tmp_path)
    with_schema(kind, "v1", whole)
    owned, hold = owners(kind), proxy.hold(lambda request: request.rewrites(kind), after=3)
    run = cluster.spawn_restow("restore", tmp_path, "--settle=0s", kubeconfig=proxy.kubeconfig)
    hold.wait()
    run.kill()
    assert (kind.specs() != specs, owners(kind) != owned) == (True, True)  # between two writes of one object

    assert restore(cluster, tmp_path).code == 0
    assert (kind.specs(), owners(kind)) == (specs, owned)
    assert not [obj for obj in kind.stored().values() if "annotations" in obj["metadata"]]


def test_an_early_backup_fills_a_release_that_has_the_fields_again(cluster, tmp_path):
    kind = cluster.install(saved.crd({"v1": saved.WHOLE}, "v1"))
    kind.apply("v1", {"plain": {"size": 2, "colour": "red"}, "listed": {"size": 3}, "twice": {"size": 0}})
    kind.apply("v1", {"twice": {"size": 4}})
    for file in saved.BACKUP.glob("*v1alpha1*"):
        shutil.copyfile(file, tmp_path / file.name)
    (listed,) = tmp_path.glob("*listed*")
    os.utime(listed, (1e9, 1e9))  # the object is younger than its backup

    result = cluster.restow("restore", tmp_path)

    assert all(words in result.stdout for words in ("ObjectRecreated", "LossUnknown", "LaterEditKept"))
    assert (kind.specs()["plain"], kind.specs()["twice"]) == (saved.SPECS["plain"], {"size": 4})
    paste_all(cluster, result)
    assert kind.specs() == {name: spec for name, spec in saved.SPECS.items() if name != "safe"}


def test_a_restore_never_costs_a_field_that_only_the_newer_version_has(cluster, tmp_path):
    versions = LOSSY | {"v1": with_spec(size=INTEGER, shape=STRING)}
    kind = flipped(cluster, {"a": {"legacy": "x"}, "b": {"legacy": "y"}}, versions)
    give_up(kind, tmp_path)
    cluster.patch(kind.path("v1", "a"), {"spec": {"shape": "round"}})
    kind.flip("v1alpha1")

    result = restore(cluster, tmp_path)

    assert (blocked(result), kind.specs()) == (
        {"a": "DataLoss"},
        {"a": {"shape": "round"}, "b": {"legacy": "y"}},
    )

    cluster.kubectl("apply", "-f", tmp_path)
    assert kind.specs()["a"] == {"legacy": "x"}


def test_values_that_a_webhook_dropped_or_rounded_return_once_it_keeps_them(cluster, tmp_path):
    def careless(obj, source, target):
        rename_size(obj, source, target)
        if target == "v1":
            obj["spec"]["replicas"] -= obj["spec"]["replicas"] % 10

    def careful(obj, source, target):
        rename_size(obj, source, target)
        old, new = ("legacy", "heritage") if target == "v1" else ("heritage", "legacy")
        if old in obj["spec"]:
            obj["spec"][new] = obj["spec"].pop(old)

    versions = LOSSY | {"v1": with_spec(replicas=INTEGER, heritage=STRING, shape=STRING)}
    kind, webhook = flipped_with_webhook(cluster, {"a": {"size": 17, "legacy": "x"}}, versions, careless)
    give_up(kind, tmp_path)
    cluster.patch(kind.path("v1", "a"), {"spec": {"shape": "round"}})

    result = restore(cluster, tmp_path)

    assert (reasons(result, "findings"), result.crd["findings"][0]["paths"]) == (
        ["NoPlaceForValue"],
        ["spec.legacy", "spec.size"],
    )

    webhook.convert = careful
    assert restore(cluster, tmp_path).code == 0
    assert kind.specs() == {"a": {"replicas": 17, "heritage": "x", "shape": "round"}}


def test_a_deleted_object_comes_back_only_after_the_way_back(cluster, tmp_path):
    specs = {name: {"size": 1, "legacy": name} for name in ("deleted", "recreated")}
    kind = flipped(cluster, specs, LOSSY)
    give_up(kind, tmp_path)
    for name in specs:
        cluster.call("DELETE", kind.path("v1", name))
    kind.apply("v1", {"recreated": {"size": 1}})

    deleted, recreated = restore(cluster, tmp_path, "--overwrite").crd["findings"]

    back, create = deleted["commands"]
    assert (deleted["paths"], back) == (["spec.legacy"], f"restow migrate {kind.name} --to v1alpha1")
    assert recreated["commands"] == [back, f"restow restore {tmp_path} --overwrite --settle 0s"]
    paste(cluster, create, code=1)  # too early
    assert "deleted" not in kind.specs()
    cluster.kubectl("create", "-f", *tmp_path.glob("*deleted*"))  # which does not know that
    assert kind.specs()["deleted"] == {"size": 1}
    cluster.call("DELETE", kind.path("v1", "deleted"))
    for command in (back, create, recreated["commands"][1]):
        paste(cluster, command)
    assert kind.specs() == specs


def test_objects_that_went_with_their_crd_return_with_status_and_owners(cluster, tmp_path):
    kind = cluster.install(saved.crd({"v1": saved.WHOLE}, "v1"))
    kind.apply("v1", saved.SPECS)
    cluster.patch(kind.path("v1", "plain") + "/status", {"status": saved.STATUS}, fieldManager="controller")

    def references(name):
        metadata = kind.get("v1", name)["metadata"]
        return [{"apiVersion": f"{kind.group}/v1", "kind": kind.kind, "name": name, "uid": metadata["uid"]}]

    async def save():
        async with connect(Target(kubeconfig=str(cluster.kubeconfig))) as api:
            await save_before_deletion(api, tmp_path, Crd(kind.crd()))

    cluster.patch(kind.path("v1", "listed"), {"metadata": {"ownerReferences": references("twice")}})
    asyncio.run(save())
    specs, owned = kind.specs(), owners(kind)
    assert restore(cluster, tmp_path).crd["verdict"] == "intact"
    cluster.call("DELETE", kind.crd_path)
    eventually(lambda: cluster.request("GET", kind.crd_path).status_code == 404)

    install, again = restore(cluster, tmp_path).json["problems"][0]["commands"]
    paste(cluster, install)
    eventually(lambda: cluster.request("GET", kind.path("v1")).ok)
    assert (restore(cluster, tmp_path, "--dry-run").crd["created"], kind.raw()) == (4, {})
    paste(cluster, again)

    stored = kind.stored()
    assert (kind.specs(), stored["plain"]["status"]) == (specs, saved.STATUS)
    assert stored["listed"]["metadata"]["ownerReferences"] == references("twice")
    assert {key: value for key, value in owners(kind).items() if "f:metadata" not in value} == {
        key: value for key, value in owned.items() if "f:metadata" not in value
    }
    assert not [obj for obj in stored.values() if "annotations" in obj["metadata"]]
    assert restore(cluster, tmp_path).crd["verdict"] == "intact"


def test_what_rules_moved_added_and_dropped_goes_back_as_a_whole(cluster, tmp_path):
    kind = cluster.kind({"v1": with_spec(size=INTEGER, pause=STRING, state=STRING, old=STRING, new=STRING)})
    before, after = {"size": 1, "pause": "yes", "old": "x"}, {"size": 1, "state": "paused", "new": "y"}
    kind.apply("v1", {"a": before, "edited": before})
    owned = owners(kind)
    for name in ("a", "edited"):
        obj = kind.get("v1", name)
        save_before_change(tmp_path, kind.name, obj, obj | {"spec": after})
    kind.apply("v1", {"a": after | {"size": 2}, "edited": after | {"state": "running"}})

    result = restore(cluster, tmp_path)

    assert blocked(result) == {"edited": "EditedSince"}
    assert kind.specs() == {"a": before | {"size": 2}, "edited": after | {"state": "running"}}
    assert restore(cluster, tmp_path, "--overwrite").code == 0
    assert (kind.specs()["edited"], owners(kind)) == (before, owned)
