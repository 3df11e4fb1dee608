"""Writes what `restow webhook` and `restow roundtrip` tell the author of a CRD."""

from collections.abc import Sequence

from restow.model.crd import Crd
from restow.report.wording import words
from restow.report.words import Words
from restow.rules.rule import RuleSet
from restow.rules.syntax import RULES_ANNOTATION


def _no_such_crd(rules: RuleSet, files: Sequence[str]) -> tuple[str, str]:
    source = ", ".join(files) or "the cluster"
    return (
        f"{rules.place}: {source} has no CRD of the kind {rules.kind} in {rules.group}.",
        "Check both names, and that the CRD is there.",
    )


def _no_rules_for(crds: list[Crd], rules: list[RuleSet]) -> tuple[str, str]:
    given, ruled = (", ".join(f"{each.kind} in {each.group}" for each in side) for side in (crds, rules))
    fix = f"The rules are for {ruled}." if ruled else f"Add the annotation {RULES_ANNOTATION}."
    return f"There are no rules for {given}.", fix


def _only_in_annotation(never: list[str], partly: list[str], source: str, via: str) -> tuple[str, ...]:
    return (
        f"Nothing of {', '.join(never)} reaches {via} from {source}." if never else "",
        f"Some values of {', '.join(partly)} do not reach {via} from {source}." if partly else "",
        f"Only the annotation carries them, and a client of {via} does not see them.",
    )


WORDS: Words = {
    # Starting the webhook.
    "no-rules": f"There are no rules. Give --rules, or annotate a CRD with {RULES_ANNOTATION}.",
    "no-such-crd": _no_such_crd,
    "no-certificate": (
        "{certificate} and {key} are not a certificate and its key.",
        "Give both as unencrypted PEM.",
    ),
    "cannot-listen": "Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.",
    # Its replies.
    "oversized": "The review is larger than {most} MiB. List in pages, or raise --max-review-mib.",
    "cut-short": "The body ended early.",
    "abandoned": "The review took too long, or its caller went away.",
    "deep-body": "The body is nested too deeply to be read.",
    "no-review": "The body is not JSON, or not a ConversionReview of apiextensions.k8s.io/v1.",
    "bad-request": (
        "request.uid and request.desiredAPIVersion must be text, and request.objects must be a list."
    ),
    "bad-object": "request.objects[{index}] needs a valid apiVersion, kind and metadata.",
    "huge-object": "request.objects[{index}] is larger than any object that an API server stores.",
    "failed": lambda name, cause: f"{name or 'an unnamed object'}: {words(cause)}.",
    "unknown-kind": "the webhook has no rules for the kind {kind} of {group}",
    "unexpected": "the webhook met an unexpected {error}",
    # A round-trip test.
    "not-a-url": "{text!r} is not a URL. Write it like https://127.0.0.1:9443/convert.",
    "no-such-name": "The files have no CRD named {name}. They have {known:all}.",
    "no-rules-for": _no_rules_for,
    "by-rules": "rules",
    "strategy-none": "strategy None",
    "single-version": "It has only one version, so there is nothing to convert.",
    "rules-not-in-use": "It has rules, but no webhook runs them. Test them with --annotated.",
    "not-served": "The cluster serves none of these versions.",
    "no-objects": "The cluster has no such objects. Leave out --live to generate some.",
    "unreachable": (
        "Cannot call {error}.",
        "From outside the cluster, run kubectl port-forward and give --url. "
        "If its certificate is not trusted, give --ca-file.",
    ),
    "fields-added": (
        "Objects come back with {paths:paths}, which they did not have.",
        "Check that such a default means the same as no value.",
    ),
    "refused": "{refused:,} of {tried:,} trips were refused, and so prove nothing.",
    "only-in-annotation": _only_in_annotation,
    "stricter": (
        "Objects of {source} can be invalid in {via}, at {paths:list}.",
        "Some edits of such an object will be refused.",
    ),
    "unsatisfiable": "No object of {version} could be generated: a required field defeats it. Use --live.",
    "not-reached": (
        "{missed:,} of the {fields:,} fields of {version} got no value.",
        "Raise --count, or use --live.",
    ),
    "cel": (
        "CEL rules ({rules:,}) were not evaluated, so a generated object may break them.",
        "If the webhook rightly refuses such objects, give --allow-refusals.",
    ),
    # What the API server demands of any webhook.
    "no-response": "The reply has no response.",
    "reply-head": "The reply must have the request's apiVersion, and the kind ConversionReview.",
    "reply-uid": "response.uid must be the request's uid.",
    "reply-count": "convertedObjects must hold one object for each that was sent.",
    "reply-metadata": "Every converted object must keep its metadata.",
    "reply-order": "convertedObjects must be in the order of the request.",
    "reply-version": "Every converted object must have the desiredAPIVersion as its apiVersion.",
    "reply-kind": "A converted object must keep its kind.",
    "metadata-changed": "metadata.{key} must stay as it is: only labels and annotations may change.",
    "metadata-invalid": "metadata.{key} must be valid: text, within Kubernetes' limits on names and size.",
    "no-success": "result.status is not Success",
    "batch-refused": "A batch was refused although each of its objects converts.",
    "mixed-batch": (
        "In a batch of mixed versions, objects do not convert as they do alone.",
        "Go by each object's own apiVersion, and carry nothing over from one to the next.",
    ),
}
