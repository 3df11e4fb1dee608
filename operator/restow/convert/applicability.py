"""Which manifests would stop applying under a release's CRDs."""

from collections import defaultdict
from collections.abc import Sequence

from restow.convert.fitting import invalid, undeclared
from restow.convert.folders import notice_at
from restow.convert.mentions import Mention, Role, Stray
from restow.convert.repository import Repository
from restow.convert.request import is_pipe
from restow.convert.targets import Targets
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Place, repeated, restow
from restow.model.paths import Path, format_path
from restow.model.reasons import Reason
from restow.model.values import Json
from restow.render.releases import Releases


class Applicability:
    """`removed` are the CRDs that the release deletes. `crd_paths` go into the command that is advised."""

    def __init__(
        self,
        paths: Sequence[str],
        crds: Sequence[Crd],
        *,
        crd_paths: Sequence[str],
        removed: Sequence[Crd] = (),
        releases: Releases | None = None,
    ) -> None:
        self._removed = removed
        root, survey = (releases.root, releases.survey) if releases else (None, None)
        repository = Repository(paths, Targets([*removed, *crds]), root, survey)
        # A release from a pipe cannot be named again, so then the schemas come from the upgraded cluster.
        self._is_piped = any(map(is_pipe, crd_paths))
        schemas = repeated("--crd", () if self._is_piped else crd_paths)
        self._remedy = restow("convert", *paths, *schemas, *["--render"] * bool(survey), "--write")
        self.warnings = repository.warnings
        # By CRD. Those about no one CRD are under "".
        self.problems: dict[str, list[Notice]] = defaultdict(list)
        if repository.problems:
            self.problems[""] = repository.problems
        # The whole manifests against which the schemas have nothing. Only CEL rules are left to try.
        self.sound: list[tuple[Crd, Json, Place]] = []
        self.served: list[Mention] = []  # the manifests and their parts, in a version that stays
        for mention in repository.named:
            self._judge(mention)
        for stray in repository.strays:
            crd, version = stray.crd, stray.version
            if stray.in_template:
                self._is_served(stray, stray.place, Fact("convert.this-template"))
            elif crd in removed or version not in crd.served:
                self.warnings.append(stray.notice())

    def _judge(self, mention: Mention) -> None:
        crd, file, version = mention.crd, mention.file, mention.version
        if not self._is_served(mention, mention.place(), mention.label):
            return
        if mention.role in (Role.MANIFEST, Role.PATCH, Role.EMBEDDED):
            self.served.append(mention)
        if mention.role in (Role.MANIFEST, Role.PATCH) and not file.is_encrypted:
            obj = mention.known
            schema, whole = crd.schema(version), mention.is_whole and not file.is_template
            faults = {path: Fact("convert.undeclared", path=path) for path in undeclared(obj, schema)}
            faults |= invalid(obj, schema, whole=whole)
            for path, fault in faults.items():
                fact = Fact("convert.refused", what=mention.label, version=version, fault=fault)
                self._add_convertible(crd, mention.place(path), fact, path)
            if whole and not faults:
                self.sound.append((crd, obj, mention.place()))

    def _is_served(self, named: Mention | Stray, place: Place, what: Fact) -> bool:
        """If it is not, that becomes a problem."""
        crd, version = named.crd, named.version
        if crd in self._removed:
            fact = Fact("convert.crd-deleted", what=what)
            self.problems[crd.name].append(notice_at(place, Reason.MANIFEST_WOULD_NOT_APPLY, fact))
        elif version not in crd.served:
            fault = Fact("convert.unserved", what=what, version=version)
            if named.file.is_terraform:
                fact, remedies = (
                    Fact("convert.terraform", fault=fault),
                    named.terraform_commands() if isinstance(named, Mention) else (),
                )
                self.problems[crd.name].append(
                    notice_at(place, Reason.MANIFEST_WOULD_NOT_APPLY, fact, remedies=remedies)
                )
            else:
                self._add_convertible(crd, place, fault)
        return crd not in self._removed and version in crd.served

    def _add_convertible(self, crd: Crd, place: Place, fault: Fact, path: Path = ()) -> None:
        fact = Fact("convert.convert-later" if self._is_piped else "convert.convert-it", fault=fault)
        paths = (format_path(path),) if path else ()
        self.problems[crd.name].append(
            notice_at(place, Reason.MANIFEST_WOULD_NOT_APPLY, fact, paths=paths, remedies=(self._remedy,))
        )
