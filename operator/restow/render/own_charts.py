"""Renders the manifests of a repository's own charts, and places each at its template."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from restow.files.disk import CHART, is_inside
from restow.files.helm_output import by_source
from restow.files.source import Source
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice, Place
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.values import encode
from restow.render.charts import Chart, Local, local_chart
from restow.render.fields import text
from restow.render.helm import template
from restow.render.parts import Rendered
from restow.render.programs import Unfollowed
from restow.render.revisions import Revision
from restow.render.survey import Survey


class _FromTemplate(Rendered):
    """Holds what one template has rendered."""

    def __init__(self, data: bytes, name: str, written: bytes) -> None:
        super().__init__(data, Place(name, 1))
        self._lines = [
            line.lstrip(" -") or line for line in written.decode("utf-8-sig", "replace").splitlines()
        ]

    def line(self, path: Path) -> int:
        """Returns the line for as much of a path as the template spells out, in that kind's document."""
        lines, kind = self._lines, f"kind: {text(self.values, path[0], 'kind')}"
        at = next((at for at, line in enumerate(lines) if line.rstrip() == kind), 0)
        while at and lines[at - 1] != "---":
            at -= 1
        for key in (step for step in path if isinstance(step, str)):
            at = next((later for later in range(at, len(lines)) if lines[later].startswith(f"{key}:")), at)
        return at + 1


def rendered_templates(
    survey: Survey, files: Iterable[str], crds: Sequence[Crd]
) -> tuple[list[Source], list[Notice]]:
    """Renders each chart among some files, with the values of each pin or else with its own.

    Returns what the templates render, and a warning for each chart that fails.
    """
    revision, root = survey.revision, survey.revision.root
    listings = (os.path.realpath(file) for file in files if os.path.basename(file) == CHART)
    folders = [posixpath.dirname(os.path.relpath(path, root)) for path in listings if is_inside(path, root)]
    pinned = [(chart, chart.origin) for chart in survey.charts if isinstance(chart.origin, Local)]
    included = {folder for _, origin in pinned for folder in origin.folders}
    sources, warnings = list[Source](), []
    for folder in sorted(folders):
        try:
            charts = [(chart, origin) for chart, origin in pinned if origin.folder == folder]
            if folder not in included:
                origin = local_chart(revision, folder)
                charts = [(Chart(origin=origin), origin)]
            for chart, origin in charts:
                included.update(posixpath.join(folder, posixpath.dirname(path)) for path in origin.files)
                sources += _templates(revision, chart, origin, crds)
        except (Unfollowed, BadInput) as error:
            place = Place(revision.shown(posixpath.join(folder, CHART)), 1)
            fact = Fact("render.templates-only", place=place, error=error)
            warnings.append(Notice(Reason.FILE_NOT_CHECKED, fact, place=place))
    return sources, warnings


def _templates(revision: Revision, chart: Chart, origin: Local, crds: Sequence[Crd]) -> Iterator[Source]:
    """Renders a chart if it names one of the kinds. What a dependency renders stands at Chart.yaml."""
    inputs = [*origin.files.values(), encode([chart.values, chart.settings])]
    if not any(crd.kind.encode() in data for crd in crds for data in inputs):
        return
    served = [(crd.api_version(version), crd.kind) for crd in crds for version in crd.served]
    output, _ = template(chart, [name for api, kind in served for name in (api, f"{api}/{kind}")])
    found: dict[str, str] = defaultdict(str)
    for source, documents in by_source(output.decode(errors="replace"))[1:]:
        path = source.partition("/")[2]
        found[path if path in origin.files else CHART] += f"---{documents}"
    for path, documents in found.items():
        name = revision.shown(revision.resolve(origin.folder, path))
        yield _FromTemplate(documents.encode(), name, origin.files[path])
