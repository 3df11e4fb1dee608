"""The manifests under some paths, with all else there that names a version of the CRDs."""

from collections.abc import Sequence

from restow.convert.finding import Finder
from restow.convert.folders import Folders
from restow.convert.kustomize.overlays import Overlays
from restow.convert.mentions import Mention
from restow.convert.request import Targets
from restow.convert.spots import File
from restow.render.own_charts import rendered_templates
from restow.render.survey import Survey


class Repository:
    """With a `survey`, a chart's templates count as they render, and so cannot be edited."""

    def __init__(
        self, paths: Sequence[str], targets: Targets, root: str | None = None, survey: Survey | None = None
    ) -> None:
        folders, self._finder = Folders(paths, targets.groups, root), Finder(targets)
        if survey and targets.crds:
            _render_charts(folders, survey, targets)
        for file in folders.given:
            self._finder.search(file)
        self.overlays = Overlays(folders, self._finder)
        self.targets = targets
        self.files = folders.given
        self.strays = [stray for strays in self._finder.strays.values() for stray in strays]
        self.problems = folders.problems
        self.warnings = folders.warnings + self._finder.warnings
        self.named = self.mentions  # the manifests, the patches and the references

    @property
    def mentions(self) -> list[Mention]:
        """The `named` ones, and the parts of kustomizations that have since been found to depend on them."""
        return list(self._finder.mentions.values())


def _render_charts(folders: Folders, survey: Survey, targets: Targets) -> None:
    """Puts what each template renders in its place. One that renders nothing stays as it is written."""
    sources, warnings = rendered_templates(
        survey, [file.path for file in folders.given], [*targets.crds.values()]
    )
    names = {source.name for source in sources}
    folders.given = [file for file in folders.given if file.source.name not in names]
    folders.given += (File(source.name, source.data, source) for source in sources)
    folders.warnings += warnings
