"""`convert` finds where any webhook puts each value, and keeps Go's traces out of the manifests."""

import contextlib
import copy

import pytest

from restow.convert import conversions
from restow.kube.conversion_webhook import WebhookUnreachable
from restow.model.facts import quoted
from tests.support.converting import NEW, OLD, Checkout, crd, told, widget
from tests.support.schemas import INTEGER, STRING, fields, with_spec

COMMON = {"every": STRING, "paused": {"type": "boolean"}}
BEFORE = with_spec(
    **COMMON,
    size=INTEGER,
    legacy=STRING,
    mode=STRING,
    ports={"type": "array", "items": fields(number=INTEGER)},
)
AFTER = with_spec(
    **COMMON,
    scale=fields(replicas=INTEGER),
    mode=STRING,
    tier=STRING | {"default": "gold"},
    ports={"type": "array", "items": fields(port=INTEGER)},
)
WEBHOOK = {"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://127.0.0.1:1"}}}


class LikeGo:
    is_down = False

    async def convert(self, obj, api_version):
        if self.is_down:
            raise WebhookUnreachable(quoted("down"))
        obj = copy.deepcopy(obj)
        spec = {key: value for key, value in obj.get("spec", {}).items() if value and key != "legacy"}
        old, new = ("number", "port") if api_version == NEW else ("port", "number")
        if "ports" in spec:
            spec["ports"] = [{new: item[old]} if item else {} for item in spec["ports"]]
        if "size" in spec:
            spec["scale"] = {"replicas": spec.pop("size")}
        elif "scale" in spec:
            spec["size"] = spec.pop("scale")["replicas"]
        spec |= {"every": "5m0s"} if "every" in spec else {}
        spec |= {"mode": spec["mode"].upper()} if "mode" in spec else {}
        spec |= {"tier": "gold"} if api_version == NEW else {}
        return obj | {"spec": spec, "status": {}}


@pytest.fixture
def webhook(monkeypatch):
    client = LikeGo()
    monkeypatch.setattr(conversions, "reach", lambda *_, **__: contextlib.nullcontext(client))
    return client


def checkout(folder, *specs):
    files = {f"{number}.yaml": widget(spec=spec) for number, spec in enumerate(specs)}
    return Checkout(folder, files, [crd({"v1beta1": BEFORE, "v1": AFTER}, conversion=WEBHOOK)])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("size: 3 # peak", "scale:\n  replicas: 3 # peak"),
        ("every: 5m\npaused: false", "every: 5m\npaused: false"),
        ("ports:\n- number: 80 # web\n- number: 81", "ports:\n- port: 80 # web\n- port: 81"),
    ],
)
def test_only_what_moves_is_changed_and_its_comment_follows(tmp_path, webhook, before, after):
    git = checkout(tmp_path, before, before)

    assert git.write().code == 0
    assert list(git.files.values()) == [widget(spec=after, api_version=NEW)] * 2


def test_what_is_lost_or_respelled_is_named(tmp_path, webhook):
    git = checkout(tmp_path, "legacy: x", "mode: fast")

    result = git.write()

    assert told(result) == ["ManifestLosesField 0.yaml:6 spec.legacy"]
    assert told(result, "warnings") == ["ValueRewritten 1.yaml:1 spec.mode"]
    assert (OLD in git.files["0.yaml"], git.changed) == (True, ["1.yaml"])


def test_a_webhook_that_is_down_converts_nothing(tmp_path, webhook):
    git, webhook.is_down = checkout(tmp_path, "size: 1", "size: 2"), True

    assert (told(git.write()), git.changed) == (
        ["ConversionNeeded 0.yaml:1", "ConversionNeeded 1.yaml:1"],
        [],
    )
