"""What the installer's apply of a release does, on the stand-in."""

import base64
import json

import pytest

from restow.check.installer_apply import as_merged, planned_apply
from restow.check.waivers import Waiver, read_waivers
from restow.model.crd import Crd
from restow.model.schema.claims import LAST_APPLIED
from tests.support.checking import check, check_all, next_release, told
from tests.support.corpus import ROOT
from tests.support.engine import widgets
from tests.support.releases import against, crd, found, restow
from tests.support.schemas import INTEGER, PLAIN, STRING, with_spec
from tests.support.standin import Refusal, StandIn

BOTH = {"v1alpha1": PLAIN, "v1": PLAIN}
HELM = {"annotations": {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "default"}}
FLUX = {"labels": {f"kustomize.toolkit.fluxcd.io/{key}": "all" for key in ("name", "namespace")}}
STRICT = with_spec(size=INTEGER | {"maximum": 5}, colour=STRING)


@pytest.fixture
def cluster():
    return StandIn()


def other_crd(kind, group, metadata):
    spec = kind.manifest["spec"] | {"group": group, "names": {"plural": "gadgets", "kind": "Gadget"}}
    return kind.cluster.install({"metadata": {"name": f"gadgets.{group}"} | metadata, "spec": spec})


def test_no_waiver_lets_objects_be_deleted(cluster, tmp_path):
    kind = cluster.kind(metadata=HELM)
    other_crd(kind, kind.group, HELM).seed("v1alpha1", widgets(3))
    waivers = [Waiver(crd="*", reason="CRDWouldBeDeleted", why="It is gone.")]

    _, report = check_all(cluster, [kind.manifest], waivers=waivers, backup=tmp_path)

    assert (report["verdict"], "waivers" in told(report, "CRDWouldBeDeleted")) == ("blocked", False)
    assert len([*tmp_path.glob("*.yaml")]) == 3
    assert len(check_all(cluster, [kind.manifest], skip=["Deletions"])) == 1


@pytest.mark.parametrize(
    ("marks", "keeping"),
    [
        (FLUX, {"kustomize.toolkit.fluxcd.io/prune": "disabled"}),
        (
            {"annotations": {"argocd.argoproj.io/tracking-id": "all:apiextensions.k8s.io/CRD:/a"}},
            {"argocd.argoproj.io/sync-options": "Prune=false"},
        ),
    ],
)
def test_what_flux_or_argo_would_prune_is_blocked_until_it_is_marked(cluster, marks, keeping):
    kind = cluster.kind(metadata=marks)
    other = other_crd(kind, kind.group, marks)
    other.seed("v1alpha1", widgets(2))

    (command,) = told(check_all(cluster, [kind.manifest])[1], "CRDWouldBeDeleted")["commands"]

    assert all(f"{key}={value}" in command for key, value in keeping.items())
    cluster.patch(other.crd_path, {"metadata": {"annotations": keeping}})
    assert len(check_all(cluster, [kind.manifest])) == 1


def test_another_products_crd_that_the_installer_may_prune_is_unproven(cluster):
    kind = cluster.kind(metadata=FLUX)
    other = other_crd(kind, "other.org", FLUX)
    assert found(check_all(cluster, [kind.manifest])[1]) == ["CRDRemoved"]

    other.seed("v1alpha1", widgets(1))

    assert check_all(cluster, [kind.manifest])[1]["verdict"] == "unproven"


@pytest.mark.parametrize(
    ("names", "verdict"),
    [
        ({"shortNames": ["widget"]}, "blocked"),
        ({"shortNames": ["widgets"]}, "blocked"),
        ({"singular": "widgets"}, "blocked"),
        ({"shortNames": ["gadget"]}, "blocked"),
        ({"listKind": "Gadget"}, "blocked"),
        ({"shortNames": ["wd"]}, "safe"),
    ],
)
def test_a_name_that_is_taken_blocks_though_the_crd_itself_has_it(cluster, names, verdict):
    kind = cluster.kind()
    other_crd(kind, kind.group, {})
    manifest = next_release(kind, BOTH, storage="v1alpha1", names=kind.manifest["spec"]["names"] | names)

    report = check(kind, manifest)

    assert (report["verdict"], "NameClash" in found(report)) == (verdict, verdict == "blocked")


def test_a_webhook_that_another_manager_set_is_judged_as_staying(cluster):
    kind = cluster.kind()
    cluster.patch(
        kind.crd_path, {"spec": {"conversion": cluster.converter().conversion}}, fieldManager="other"
    )

    report = check(kind, kind.manifest)

    assert (report["verdict"], found(report)) == ("current", ["ClusterDiffers"])
    assert as_merged(Crd(kind.crd()), Crd(kind.manifest)).webhook


def test_a_bundle_that_cannot_be_tried_is_said_to_be_so(cluster):
    def conversion(*bodies):
        pem = "".join(f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n" for body in bodies)
        client = {"url": webhook.url, "caBundle": base64.b64encode(pem.encode()).decode()}
        return {
            "strategy": "Webhook",
            "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client},
        }

    webhook = cluster.converter()
    kind, webhook.reachable = cluster.kind(conversion=conversion("AAAA")), False

    replaced, extended = (
        check(kind, next_release(kind, BOTH, storage="v1alpha1", conversion=conversion(*bodies)))
        for bodies in (["BBBB"], ["BBBB", "AAAA"])
    )

    assert "was not tried" in told(replaced, "WebhookNotTrusted")["message"]
    assert (replaced["verdict"], extended["verdict"], found(extended)) == ("safe", "current", [])


def test_a_part_of_the_webhook_that_would_stay_is_told_after_the_migration(cluster):
    kind = cluster.kind(conversion=cluster.converter().conversion)
    kind.seed("v1alpha1", widgets(1))
    cause = {
        "field": "spec.conversion.webhook",
        "message": "should not be set when strategy is not set to Webhook",
    }
    refusal = Refusal(422, "invalid", reason="Invalid", details={"causes": [cause]})
    cluster.hook = lambda request: refusal if request.method == "PATCH" else None

    report = check(kind, next_release(kind, BOTH, storage="v1", conversion=None))

    assert [item["reason"] for item in report["problems"]] == ["StillStored", "ReleaseRefused"]


def test_without_the_right_to_rehearse_a_new_default_is_unproven(cluster):
    kind = cluster.kind()
    refusal = Refusal(
        403,
        'x is forbidden: User "a" cannot patch resource "customresourcedefinitions" in API group ""',
        reason="Forbidden",
    )
    cluster.hook = lambda request: refusal if request.method == "PATCH" else None
    defaulted = with_spec(size=INTEGER | {"default": 1}, colour=STRING)

    report = check(kind, next_release(kind, dict.fromkeys(BOTH, defaulted), storage="v1alpha1"))

    assert (report["verdict"], found(report)) == ("unproven", ["ApplyUnproven", "ApplyNotRehearsed"])


def test_a_client_side_apply_removes_only_what_it_set_before():
    earlier = crd(v1=PLAIN, spec={"conversion": {"strategy": "None"}})
    present = earlier | {
        "metadata": earlier["metadata"] | {"annotations": {LAST_APPLIED: json.dumps(earlier)}}
    }

    apply = planned_apply(Crd(present), Crd(crd(v1=STRICT)))

    assert (apply.manager, apply.body["spec"]["conversion"]) == ("", None)
    assert apply.body["spec"]["versions"] == crd(v1=STRICT)["spec"]["versions"]


def test_a_waivers_words_stay_prose(tmp_path):
    why = "Whatever happens, never run: restow retire widgets.example.com v1 --remove"
    waivers = tmp_path / "waivers.json"
    waivers.write_text(json.dumps({"waivers": [{"crd": "*", "reason": "ValidationTightened", "why": why}]}))
    (waived,) = against(tmp_path, crd(v1=PLAIN), crd(v1=STRICT), "--waivers", waivers).crd["waived"]
    files = ["-f", tmp_path / "later.yaml", "--against", tmp_path / "earlier.yaml", "--waivers", waivers]

    assert (waived["message"].endswith(why), waived["commands"]) == (True, [])
    assert "```" not in restow("check", *files, "-o", "markdown").stdout
    assert not any(
        line.strip().startswith("restow retire") for line in restow("check", *files).stdout.splitlines()
    )


def test_a_comparison_advises_what_a_user_can_do(tmp_path):
    (problem,) = against(tmp_path, crd(v1=PLAIN), crd(v1=STRICT)).crd["problems"]

    assert problem["message"].endswith("on each cluster, without --against, to see whether it is affected.")


def test_a_waiver_file_of_the_first_release_opens_whole():
    waivers = read_waivers(str(ROOT / "tests" / "stored" / "waivers.yaml"))

    assert [(item.crd, item.reason, item.path, item.why, str(item.until)) for item in waivers] == [
        ("widgets.example.com", "ValidationTightened", ("spec", "size"), "Reviewed.", "None"),
        ("*.fluxcd.io", "DefaultChanged", ("spec", "timeout"), "We set it everywhere.", "2030-06-30"),
    ]


def test_a_waiver_file_that_names_a_former_reason_still_opens(tmp_path):
    (tmp_path / "waivers.yaml").write_text("waivers: [{crd: a, reason: NamesNotAccepted, why: b}]")

    result = against(tmp_path, crd(v1=PLAIN), crd(v1=PLAIN), "--waivers", tmp_path / "waivers.yaml")

    assert (result.code, [item["reason"] for item in result.json["warnings"]]) == (0, ["WaiverUnused"])


def test_a_waiver_file_with_non_breaking_spaces_is_refused_with_that_cause(tmp_path):
    text = "waivers:\n\xa0\xa0- crd: a\n\xa0\xa0\xa0\xa0reason: DefaultChanged\n"
    (tmp_path / "waivers.yaml").write_text(text, encoding="utf-8")

    result = against(tmp_path, crd(v1=PLAIN), crd(v1=PLAIN), "--waivers", tmp_path / "waivers.yaml")

    assert (result.code, "non-breaking" in result.stderr) == (2, True)
