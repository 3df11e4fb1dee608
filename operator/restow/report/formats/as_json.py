"""Writes a report as one JSON document."""

import time
from collections.abc import Sequence

import msgspec

from restow import __version__
from restow.model.durations import format_time
from restow.model.values import encode
from restow.report.report import Report


def render(reports: Sequence[Report], fleet: bool) -> str:
    made = {"generatedAt": format_time(time.time()), "restowVersion": __version__}
    documents = [made | report.to_json() for report in reports]
    return pretty({"clusters": documents} if fleet else documents[0])


def pretty(document: object) -> str:
    return msgspec.json.format(encode(document)).decode()
