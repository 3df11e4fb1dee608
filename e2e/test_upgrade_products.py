"""Real products through their releases, by `upgrade`, `convert` and the commands that they print."""

import itertools
import shlex

import pytest
import yaml

from e2e.support.guarded import Guarded
from e2e.support.kinds import Kind
from e2e.support.upgrading import inject_bundle, saved, without_bundle
from e2e.support.waiting import eventually
from e2e.support.webhooks import Converter
from restow.model.paths import allowed, parse_path
from restow.model.values import differences
from restow.sandbox.etcd import prefix_of
from restow.sandbox.installation import await_established, install
from tests.support.corpus import CORPUS

RELEASES = CORPUS.parent / "releases"
pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.skipif(not RELEASES.is_dir(), reason="the releases are not beside RESTOW_CORPUS"),
]


def generations(objects):
    return {key: obj["metadata"]["generation"] for key, obj in objects.items()}


class Product:
    """A product in a cluster, and its user's manifests."""

    def __init__(self, cluster, folder, name):
        self.cluster, self.folder, self.releases = cluster, folder, RELEASES / name
        self.manifests = folder / "manifests.yaml"
        self.manifests.write_bytes((self.releases / "objects.yaml").read_bytes())
        self.ran = []

    def follow(self, *words):
        """Runs a command, and then what it advises, until it has nothing to complain of."""
        result = self.cluster.restow(*words)
        for _ in range(3):
            if result.code == 0:
                return
            assert result.commands
            for command in dict.fromkeys(result.commands):
                program, *advised = shlex.split(command.replace("\\\n", ""))
                assert program == "restow"
                self.ran.append([str(self.folder / word) if word == "backup" else word for word in advised])
                result = self.cluster.restow(*self.ran[-1])
        pytest.fail("the advice leads nowhere")

    def upgrade(self, release, *flags):
        self.follow("upgrade", "-f", self.releases / release, "--settle=1s", "--pace=full", *flags)

    def convert(self, *flags):
        self.follow("convert", self.manifests, "--write", *flags)
        self.apply()

    def apply(self):
        assert (
            self.cluster.try_kubectl("apply", "--server-side", "--validate=strict", "-f", self.manifests)
            == ""
        )

    def crds(self):
        crds = yaml.load(self.cluster.kubectl("get", "crds", "-o", "json"), yaml.CSafeLoader)["items"]
        return {crd["metadata"]["name"]: crd for crd in crds if crd["spec"]["group"] != "restow.dev"}

    def stored(self):
        return {
            (name, key): yaml.load(value, yaml.CSafeLoader)
            for name in self.crds()
            for key, value in self.cluster.etcd.items(prefix_of(name))
        }

    def assert_arrived(self, release, before):
        stored = self.assert_stores(release, before)
        self.apply()
        # A new default is stored by the first write, and is no change.
        assert generations(self.stored()) == generations(stored)

    def assert_stores(self, release, before):
        """The CRDs are the release's, each stores one version, and nothing is lost that was not allowed."""
        crds = self.crds()
        for file in (self.releases / release).iterdir():
            (wanted,) = filter(None, yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
            crd = crds[wanted["metadata"]["name"]]
            (storage,) = (version["name"] for version in wanted["spec"]["versions"] if version["storage"])
            assert crd["spec"]["versions"] == wanted["spec"]["versions"]
            assert (crd["status"]["storedVersions"], crd["spec"]["conversion"]) == (
                [storage],
                {"strategy": "None"},
            )
            assert set(self.cluster.etcd.versions(crd["metadata"]["name"])) <= {storage}
        after = self.stored()
        given_up = {
            word for words in self.ran for flag, word in itertools.pairwise(words) if flag == "--allow-loss"
        }
        paths = [parse_path(path) for word in given_up for path in word.rpartition(":")[2].split(",")]
        lost = {
            (name, ("spec", *difference.path))
            for (name, key), obj in before.items()
            for difference in differences(obj.get("spec"), after[name, key].get("spec"))
            if difference.kind != "added"
            and (difference.kind, difference.path[-1]) != ("changed", "apiVersion")  # a converted reference
            and not allowed(paths, ("spec", *difference.path))
        }
        assert (after.keys(), lost) == (before.keys(), set())
        return after


@pytest.fixture
def guarded(own_cluster):
    """Once a test has its product in place, it starts the operator and its guard."""
    install(own_cluster.plane)
    cluster = Guarded(own_cluster.plane)
    yield cluster
    cluster.clean_up()


@pytest.fixture
def flux(guarded, tmp_path):
    for index in range(5):
        guarded.namespace(f"team-{index}")
    product = Product(guarded, tmp_path, "flux")
    guarded.kubectl("apply", "--server-side", "-f", product.releases / "v2.0.1")
    await_established(guarded.plane)
    product.apply()
    guarded.guard()
    return product


def test_flux_skips_from_its_first_release_to_its_last(flux):
    before = flux.stored()

    flux.upgrade("v2.7.5")
    flux.convert()

    flux.assert_arrived("v2.7.5", before)
    assert len(before) == 282


def test_flux_goes_on_a_release_and_back(flux):
    first = flux.stored()
    flux.upgrade("v2.3.0")
    flux.convert()
    flux.assert_arrived("v2.3.0", first)

    flux.upgrade("v2.0.1", "--quiet-period=1s")
    flux.assert_stores("v2.0.1", first)
    flux.manifests.write_bytes((flux.releases / "objects.yaml").read_bytes())  # as Git has them
    flux.convert()

    flux.assert_arrived("v2.0.1", first)
    assert any("--downgrade" in words for words in flux.ran)


EXTRACT = {"rename": {"from": "spec.dataFrom[*].key", "to": "spec.dataFrom[*].extract.key"}}
RULES = {
    "group": "external-secrets.io",
    "kind": "ExternalSecret",
    "hub": "v1",
    "versions": {"v1alpha1": [EXTRACT], "v1beta1": []},
}


def extract(obj, source, target):
    """The part of the product's webhook that its examples need."""
    if obj["kind"] == "ExternalSecret" and (items := obj.get("spec", {}).get("dataFrom")):
        items[:] = [{"extract": item} if source == "v1alpha1" else item.get("extract", {}) for item in items]


def leave_two_behind(cluster, crds):
    """They stay in v1alpha1, as from an earlier release."""
    kind = Kind(cluster, next(crd for crd in crds if crd["spec"]["names"]["kind"] == "ExternalSecret"))

    def flip(storage):
        versions = kind.edited(storage=storage)["spec"]["versions"]
        cluster.patch(kind.crd_path, {"spec": {"versions": versions}}, fieldManager="kubectl")

    def are_behind():
        for end in ("", "-2"):
            cluster.patch(kind.path("v1alpha1", f"passworddepot-external-secret-example{end}"), {})
        return kind.versions_in_etcd() == {"v1alpha1": 2, "v1beta1": 58}

    cluster.kubectl("label", "crd", kind.name, "restow.dev/auto=false")  # or the operator would move them
    flip("v1alpha1")
    eventually(are_behind)
    flip("v1beta1")


def test_external_secrets_drops_its_webhook_and_reaches_its_last_release(guarded, tmp_path):
    product, webhook = Product(guarded, tmp_path, "external-secrets"), Converter(guarded, extract)
    first, second, *_, last = sorted(folder.name for folder in product.releases.glob("v*"))
    crds = [yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in (product.releases / first).iterdir()]
    for crd in crds:
        crd["spec"]["conversion"] = without_bundle(webhook.conversion)
    guarded.kubectl("apply", "--server-side", "-f", saved(tmp_path, *crds))
    for crd in crds:
        inject_bundle(guarded, crd["metadata"]["name"], webhook)
    await_established(guarded.plane)
    product.apply()
    before = product.stored()
    leave_two_behind(guarded, crds)
    guarded.guard()

    product.upgrade(second)
    webhook.stop()
    product.convert("--rules", saved(tmp_path, RULES, name="rules.yaml"))
    product.upgrade(last, "--quiet-period=1s")

    product.assert_arrived(last, before)
    assert (len(before), [words for words in product.ran if "--allow-loss" in words]) == (100, [])
