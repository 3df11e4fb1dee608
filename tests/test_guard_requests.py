"""The guard's answer to each kind of request, and its setup, on the stand-in."""

import base64
import json
from unittest import mock

import pytest

from restow.controller.guard_server import GuardServer
from restow.guard.identity import identity_in, new_identity
from restow.guard.setup import set_up
from restow.model.crd import Crd
from restow.model.facts import Problem
from restow.model.guard import ALLOW_DELETE, ALLOW_LOSS, CONFIGURATIONS, MODE, NAME
from restow.model.resources import SECRETS
from tests.support.checking import next_release
from tests.support.engine import widgets
from tests.support.schemas import PLAIN, WITH_LEGACY
from tests.support.simulated_operator import Operated
from tests.support.standin import Refusal

IDENTITY = new_identity("127.0.0.1", 1_800_000_000)


@pytest.fixture
def cluster():
    return Operated()


@pytest.fixture
def guard(cluster):
    async def start():
        return GuardServer(cluster.api(), enforces=True)

    server = cluster.run(start())
    server._adopt({"data": IDENTITY.secret_data})
    return server


def post(cluster, guard, asked, token=IDENTITY.token):
    request = mock.Mock(raw_path=f"/{token.decode()}?timeout=10s")
    request.clone().read = mock.AsyncMock(return_value=json.dumps({"request": asked}).encode())
    return cluster.run(guard._handle(request))


def ask(guard, kind, proposed=None, **more):
    """Whether it is allowed, and all that the guard says. With nothing proposed, it is a deletion."""
    asked = {"uid": "1", "resource": {"resource": "customresourcedefinitions"}, "userInfo": {}}
    asked |= {"operation": "UPDATE" if proposed else "DELETE", "oldObject": kind.crd(), "object": proposed}
    response = json.loads(post(kind.cluster, guard, asked | more).body)["response"]
    return response["allowed"], " ".join(response.get("warnings", ())) or response.get("status", {}).get(
        "message", ""
    )


def prune(guard, kind):
    return ask(guard, kind, kind.crd() | {"status": {"storedVersions": ["v1"]}}, subResource="status")


def annotate(kind, key, value):
    kind.cluster.patch(kind.crd_path, {"metadata": {"annotations": {key: value}}})


def counted(guard):
    return {
        (item.labels["operation"], item.labels["result"]): item.value
        for item in next(guard.collect()).samples
    }


def test_a_loss_is_refused_until_its_path_is_allowed(cluster, guard):
    kind = cluster.kind({"v1": WITH_LEGACY})
    kind.seed("v1", widgets(2, legacy="x"))
    narrower = next_release(kind, {"v1": PLAIN}, storage="v1")
    annotate(kind, ALLOW_LOSS, "spec.other,no[path")

    allowed, said = ask(guard, kind, narrower)

    assert not allowed and "2 objects (such as default/w00000) would lose spec.legacy" in said
    assert "spec.other,no[path,spec.legacy" in said
    annotate(kind, ALLOW_LOSS, "spec.legacy")
    allowed, said = ask(guard, kind, narrower)
    assert allowed and "allowed as annotated" in said
    assert counted(guard) == {("change", "refused"): 1, ("change", "allowed"): 1}


@pytest.mark.parametrize(
    ("objects", "annotation", "allowed", "words"),
    [
        (0, None, True, ""),
        (3, None, False, "Its 3 objects, such as default/w00000, would be deleted"),
        (3, (ALLOW_DELETE, "true"), True, "allowed as annotated"),
        (3, (ALLOW_DELETE, "yes"), False, f"{ALLOW_DELETE}=true"),
        (3, (MODE, "warn"), True, "would refuse this"),
    ],
)
def test_a_deletion_is_refused_while_there_are_objects(cluster, guard, objects, annotation, allowed, words):
    kind = cluster.kind()
    kind.seed("v1alpha1", widgets(objects))
    if annotation:
        annotate(kind, *annotation)

    answer, said = ask(guard, kind, dryRun=True)

    assert (answer, words in said, counted(guard)) == (allowed, True, {})


def test_objects_that_cannot_be_listed_still_hold_a_deletion(cluster, guard):
    webhook = cluster.converter()
    kind = cluster.flipped(widgets(1), conversion=webhook.conversion)
    kind.seed("v1", {"a": {"size": 1}})
    webhook.running = False

    allowed, said = ask(guard, kind)

    assert not allowed and "cannot be listed now" in said


def test_a_prune_is_refused_while_an_object_is_older_than_the_flip(cluster, guard):
    kind = cluster.kind()
    guard.history.saw(Crd(kind.crd()), listed=True)
    kind.seed("v1alpha1", widgets(2))
    kind.flip("v1")
    guard.history.saw(Crd(kind.crd()))
    cluster.patch(kind.path("v1", "w00000"), {})

    allowed, said = prune(guard, kind)

    assert not allowed and "at least 1 object, such as default/w00001, in v1alpha1" in said
    cluster.patch(kind.path("v1", "w00001"), {})
    assert prune(guard, kind) == (True, "")


@pytest.mark.parametrize(
    ("spec", "allowed", "words"), [({"legacy": "x"}, False, "StillStored"), ({}, True, "ForeignPrune")]
)
def test_with_no_history_only_a_field_of_the_old_version_is_certain(cluster, guard, spec, allowed, words):
    kind = cluster.flipped(widgets(1, **spec), {"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    forgotten = Refusal(410, "too old resource version", reason="Expired")
    cluster.hook = lambda request: forgotten if "resourceVersionMatch" in request.query else None

    answer, said = prune(guard, kind)

    assert (answer, words in said) == (allowed, True)


def test_a_caller_without_the_token_or_with_no_review_gets_no_answer(cluster, guard):
    assert [post(cluster, guard, {}, token).status for token in (b"guess", IDENTITY.token)] == [404, 400]


def install(cluster):
    cluster.built_in |= {SECRETS: "Secret", CONFIGURATIONS: "ValidatingWebhookConfiguration"}
    client = {"service": {"name": NAME, "namespace": "tools"}}
    cluster.create(SECRETS.path("tools"), {"metadata": {"name": NAME}})
    cluster.create(
        CONFIGURATIONS.path(), {"metadata": {"name": NAME}, "webhooks": [{"clientConfig": client}]}
    )


def run_setup(cluster, url=None, *, renew=False):
    """What it says, the identity that the Secret then has, and how the API server is to call."""
    done = cluster.run(set_up(cluster.api(), "tools", url, renew=renew))
    client = cluster.get(CONFIGURATIONS.path(name=NAME))["webhooks"][0]["clientConfig"]
    return done, identity_in(cluster.get(SECRETS.path("tools", NAME))), client


def test_a_second_setup_writes_nothing_and_a_renewal_leaves_both_certificates_trusted(cluster):
    install(cluster)
    done, first, client = run_setup(cluster)
    revision = cluster.revision

    assert (done.host, client["service"]["path"]) == (f"{NAME}.tools.svc", f"/{first.token.decode()}")
    assert (run_setup(cluster)[0].renewed, cluster.revision) == (False, revision)
    _, second, client = run_setup(cluster, renew=True)
    assert second.token == first.token and second.certificate != first.certificate
    assert base64.b64decode(client["caBundle"]) == second.certificate + first.certificate


def test_a_later_setup_keeps_the_url_and_restores_a_bundle_that_a_sync_has_emptied(cluster):
    install(cluster)
    _, identity, client = run_setup(cluster, "https://127.0.0.1:8443/")
    cluster.patch(CONFIGURATIONS.path(name=NAME), {"webhooks": [{"clientConfig": {"url": client["url"]}}]})

    assert client["url"] == f"https://127.0.0.1:8443/{identity.token.decode()}"
    assert run_setup(cluster)[1:] == (identity, client)


def test_a_setup_needs_the_manifests(cluster):
    cluster.built_in[SECRETS] = "Secret"

    with pytest.raises(Problem) as caught:
        run_setup(cluster)

    assert caught.value.reason == "NotInstalled"
