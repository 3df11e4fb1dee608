"""Helm begins what it renders from each file of a chart with a comment: `# Source: chart/crds/a.yaml`."""

import re

_SOURCE = re.compile(r"(?<![^\r\n])# Source: ([^\r\n]*\S)")


def by_source(text: str) -> list[tuple[str, str]]:
    """Splits Helm's output into the name and the text of each file. Text before the first has no name."""
    pieces = ["", *_SOURCE.split(text)]
    return list(zip(pieces[::2], pieces[1::2], strict=True))


def in_crds_folder(source: str) -> bool:
    """It is true of chart/crds/a.yaml and chart/charts/part/crds/a.yaml, not of chart/templates/crds/."""
    return re.match(r"[^/]+(?:/charts/[^/]+)*/crds/", source) is not None
