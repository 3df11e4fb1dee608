"""`check -f` and the judge of one CRD, on the stand-in."""

import copy
import json

from restow.check.live_check import check_release
from restow.check.objects.judging import judge_change
from restow.check.request import Request
from restow.files.reading import Release
from restow.guard.judging import verdict_of
from restow.guard.review import Operation, Review
from restow.model.allowances import parse_allowances
from restow.model.checks import CHECKS
from restow.model.crd import Crd
from restow.report.check import check_report


def next_release(kind, versions, *, storage, unserve=(), **spec):
    """The manifest with these schemas by version. A part of the spec that is None is left out."""
    listed = [
        {"name": name, "served": name not in unserve, "storage": name == storage}
        | {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
        for name, schema in versions.items()
    ]
    parts = copy.deepcopy(kind.manifest["spec"]) | {"versions": listed} | spec
    return kind.manifest | {"spec": {key: value for key, value in parts.items() if value is not None}}


def report_on(cluster, manifests, *, allow="", skip=(), run=(), waivers=(), others=(), backup=None):
    """Of the checks for the users of a version, only those in `run` are made."""
    request = Request(files=Release(["crds"], [*map(Crd, manifests)], [*others], set()), waivers=waivers)
    allowances = tuple(parse_allowances(allow)) if allow else ()
    job = cluster.job(skip_checks=frozenset({*CHECKS, *skip} - {*run}), allowances=allowances, backup=backup)
    return check_report(cluster.run(check_release(job, request)), request)


def check_all(cluster, manifests, **options):
    """The JSON of each CRD."""
    return json.loads(json.dumps(report_on(cluster, manifests, **options).to_json()))["crds"]


def check(kind, manifest, **options):
    (report,) = check_all(kind.cluster, [manifest], **options)
    return report


def judge(kind, manifest, **settings):
    """The guard's verdict."""
    review = Review(operation=Operation.CHANGE, present=Crd(kind.crd()), proposed=Crd(manifest))
    job = kind.cluster.job(skip_checks=frozenset({"Writers"}), **settings)
    return verdict_of(review, kind.cluster.run(judge_change(job, review.present, review.proposed)))


def told(report, reason):
    (item,) = (
        i for key in ("problems", "findings", "warnings") for i in report[key] if i["reason"] == reason
    )
    return item
