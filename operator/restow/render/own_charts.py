"""The manifests that a repository's own charts render, each at its template."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from restow.files.source import Source, decoded
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice, Place
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.values import encode
from restow.render.charts import Chart, Local, local_chart
from restow.render.helm import template
from restow.render.parts import Rendered, Unfollowed, text
from restow.render.survey import Survey

_SOURCE = re.compile(rb"^# Source: [^/\n]+/(.+)\n", re.M)


class FromTemplate(Rendered):
    """What one template has rendered."""

    def __init__(self, data: bytes, name: str, written: bytes) -> None:
        super().__init__(data, Place(name, 1))
        self._lines = [line.lstrip(" -") or line for line in decoded(written).splitlines()]

    def line(self, path: Path) -> int:
        """The template's line for as much of the path as it spells out, in the document of that kind."""
        lines, kind = self._lines, f"kind: {text(self.values, path[0], 'kind')}"
        at = next((at for at, line in enumerate(lines) if line.rstrip() == kind), 0)
        while at and lines[at - 1] != "---":
            at -= 1
        for key in (step for step in path if isinstance(step, str)):
            at = next((later for later in range(at, len(lines)) if lines[later].startswith(f"{key}:")), at)
        return at + 1


def rendered_templates(
    survey: Survey, folders: Iterable[str], crds: Sequence[Crd]
) -> Iterator[Source | Notice]:
    """Renders each chart that names one of the kinds: with the values of each pin, or else with its own."""
    revision, kinds = survey.revision, {crd.kind for crd in crds}
    served = [
        name
        for crd in crds
        for version in map(crd.api_version, crd.served)
        for name in (version, f"{version}/{crd.kind}")
    ]
    pinned = [chart for chart in survey.charts if isinstance(chart.origin, Local)]
    included = {
        folder for chart in pinned if isinstance(chart.origin, Local) for folder in chart.origin.folders
    }
    for folder in sorted(os.path.relpath(folder, revision.root).removesuffix(".") for folder in folders):
        try:
            charts = [chart for chart in pinned if chart.name == (folder or ".")]
            if not charts and folder not in included:
                charts = [Chart(origin=local_chart(revision, folder))]
            for chart in charts:
                origin = chart.origin
                assert isinstance(origin, Local)
                included.update(posixpath.join(folder, posixpath.dirname(path)) for path in origin.files)
                given = encode([chart.values, chart.settings]).decode()
                if origin.mentions(kinds) or any(kind in given for kind in kinds):
                    for path, data in _by_template(template(chart, served)[0], origin).items():
                        name = revision.shown(revision.resolve(folder, path))
                        yield FromTemplate(data, name, origin.files[path])
        except (Unfollowed, BadInput) as error:
            place = Place(revision.shown(posixpath.join(folder, "Chart.yaml")), 1)
            fact = Fact("render.templates-only", place=place, error=error)
            yield Notice(Reason.FILE_NOT_CHECKED, fact, place=place)


def _by_template(output: bytes, origin: Local) -> dict[str, bytes]:
    """What a dependency renders stands at Chart.yaml."""
    found, (_, *pieces) = defaultdict[str, bytes](bytes), _SOURCE.split(output)
    for path, data in zip(map(os.fsdecode, pieces[::2]), pieces[1::2], strict=True):
        found[path if path in origin.files else "Chart.yaml"] += b"---\n" + data
    return found
