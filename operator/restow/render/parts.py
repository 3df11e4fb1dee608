"""The parts of a repository that take a program to render, and what comes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.files.source import Source
from restow.model.facts import BadInput, Fact, Place
from restow.model.paths import Path
from restow.render.charts import Chart
from restow.render.helm import template
from restow.render.kustomizations import Build
from restow.render.programs import Unfollowed


class Rendered(Source):
    """A program's output. It is in no file, so all of it stands at the place that asked for it."""

    def __init__(self, data: bytes, place: Place, unknown: Sequence[Fact] = ()) -> None:
        try:
            super().__init__(data, place.file)
        except BadInput:  # its words may quote a value
            raise Unfollowed(Fact("render.not-yaml")) from None
        self.unknown = unknown  # what may differ on the cluster
        self._line = place.line

    def line(self, path: Path) -> int:
        return self._line


@dataclass(frozen=True)
class Part:
    """A chart or a kustomization. Two are equal if all that decides their output is."""

    name: str = field(compare=False)
    place: Place = field(compare=False)
    inputs: object  # a Chart or a Build, or for a part with an obstacle whatever is known of it
    obstacle: Fact | None = field(default=None, compare=False)  # why it cannot be rendered

    @property
    def version(self) -> str:
        return self.inputs.version if isinstance(self.inputs, Chart) else ""

    def render(self) -> Rendered:
        """Runs the program, or raises Unfollowed."""
        if self.obstacle or not isinstance(self.inputs, Chart | Build):
            raise Unfollowed(self.obstacle)
        data, unknown = template(self.inputs) if isinstance(self.inputs, Chart) else self.inputs.run()
        rendered = Rendered(data, self.place, unknown)
        if isinstance(self.inputs, Build) or not self.inputs.by_helm:
            rendered.helm_sources = []  # only Helm itself treats crds/ apart from templates/
        return rendered
