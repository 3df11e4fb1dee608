"""With manifests and no cluster, the verdict is about those manifests."""

import re
import shutil

import pytest

from tests.support.command import Result
from tests.support.converting import NEW, OLD, widget
from tests.support.corpus import CORPUS
from tests.support.releases import against, crd, restow
from tests.support.schemas import INTEGER, STRING, with_spec

EXTERNAL_SECRETS = CORPUS.parent / "releases" / "external-secrets"
WIDE, NARROW = with_spec(size=INTEGER, zone=STRING), with_spec(size=INTEGER)
BOTH = crd(v1=WIDE, v1beta1=WIDE)


def zoned(**zone):
    return crd(v1=with_spec(size=INTEGER, zone=STRING | zone))


@pytest.mark.parametrize(
    ("earlier", "later", "harmed", "spared", "reason"),
    [
        (zoned(), zoned(maxLength=3), ("zone: north", NEW), ("zone: up", NEW), "ManifestWouldNotApply"),
        (zoned(), crd(v1=NARROW), ("zone: north", NEW), ("size: 1", NEW), "ManifestWouldNotApply"),
        (BOTH, crd(v1=NARROW, v1beta1=WIDE), ("zone: north", OLD), ("size: 1", OLD), "FieldDropped"),
        (BOTH, crd(v1=WIDE, v1beta1=NARROW), ("zone: a", OLD), ("zone: a", NEW), "ManifestWouldNotApply"),
        (BOTH, crd(v1=WIDE), ("size: 1", OLD), ("size: 1", NEW), "ManifestWouldNotApply"),
        (zoned(default="a"), zoned(default="b"), ("size: 1", NEW), ("zone: a", NEW), "DefaultChanged"),
    ],
)
def test_a_difference_fails_only_where_a_manifest_meets_it(tmp_path, earlier, later, harmed, spared, reason):
    def check(manifest, *flags):
        (tmp_path / "a.yaml").write_text(widget("a", *manifest))
        return against(tmp_path, earlier, later, "--manifests", tmp_path / "a.yaml", *flags)

    (problem,) = check(harmed).crd["problems"]

    assert (problem["reason"], problem["file"].endswith("a.yaml")) == (reason, True)
    assert (check(spared).code, check(spared, "--strict").code) == (0, 1)


def test_a_loss_that_is_allowed_passes(tmp_path):
    (tmp_path / "a.yaml").write_text(widget(spec="zone: north"))
    flags = ["--manifests", tmp_path / "a.yaml", "--allow-loss", "spec.zone"]

    assert against(tmp_path, BOTH, crd(v1=NARROW, v1beta1=WIDE), *flags).code == 0


def test_what_is_certain_blocks_with_no_manifest(tmp_path):
    (tmp_path / "none").mkdir()

    result = against(tmp_path, BOTH, crd(v1beta1=WIDE), "--manifests", tmp_path / "none")

    assert [problem["reason"] for problem in result.crd["problems"]] == ["StoredVersionRemoved"]


@pytest.mark.skipif(not EXTERNAL_SECRETS.is_dir(), reason="the releases of External Secrets are absent")
def test_external_secrets_fails_only_the_release_that_stops_serving_the_manifests(tmp_path):
    manifests = shutil.copy(EXTERNAL_SECRETS / "objects.yaml", tmp_path)

    def bump(earlier, later, *flags):
        releases = ["-f", EXTERNAL_SECRETS / later, "--against", EXTERNAL_SECRETS / earlier]
        done = restow("check", *releases, "--manifests", manifests, *flags)
        print(done.stdout)
        return Result(done.exit_code, done.stdout, done.stderr)

    comment = bump("v0.16.2", "v0.17.0", "-o", "markdown")
    lossy = ["--allow-loss", "spec.dataFrom[*].key"]  # of a manifest in v1alpha1, which went earlier
    assert (
        restow("convert", manifests, "--crd", EXTERNAL_SECRETS / "v0.17.0", "--write", *lossy).exit_code == 0
    )

    unfolded = re.sub("<details>.*?</details>", "", comment.stdout, flags=re.S)
    assert (comment.code, "restow convert" in unfolded, len(unfolded.split()) < 200) == (1, True, True)
    tags = ["v0.16.2", "v0.17.0", "v0.18.2", "v0.19.2", "v0.20.4"]
    assert [bump(*tags[at : at + 2]).code for at in range(4)] == [0] * 4


def test_a_default_for_the_whole_object_meets_no_manifest(tmp_path):
    (tmp_path / "a.yaml").write_text(widget("a", "size: 1", NEW))

    result = against(
        tmp_path, crd(v1=WIDE), crd(v1=WIDE | {"default": {}}), "--manifests", tmp_path / "a.yaml"
    )

    assert (result.code, result.crd["problems"]) == (0, [])
