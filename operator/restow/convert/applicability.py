"""Finds the manifests that would stop applying under a release's CRDs, for `check --manifests`."""

from collections import defaultdict
from collections.abc import Sequence

from restow.convert.fitting import invalid, undeclared
from restow.convert.mentions import Mention, Role, Stray, notice_at
from restow.convert.repository import Repository
from restow.convert.request import Targets
from restow.files.disk import is_pipe
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Place, repeated, restow
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.values import Json
from restow.render.releases import Releases

_REASON = Reason.MANIFEST_WOULD_NOT_APPLY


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
        schemas = () if self._is_piped else repeated("--crd", crd_paths)
        self._remedy = restow("convert", *paths, *schemas, *(["--render"] if survey else []), "--write")
        self.warnings = repository.warnings
        # By CRD. Those about no one CRD are under "".
        self.problems: dict[str, list[Notice]] = defaultdict(list)
        if repository.problems:
            self.problems[""] = repository.problems
        # The whole manifests against which the schemas have nothing. Only CEL rules are left to try.
        self.sound: list[tuple[Crd, Json, Place]] = []
        self.served: list[Mention] = []  # the manifests and their parts, in a version that stays
        for mention in repository.named:
            if not self._is_served(mention):
                self.problems[mention.crd.name].append(
                    self._unserved(mention, mention.place(), mention.label)
                )
            elif mention.role is not Role.REFERENCE:
                self.served.append(mention)
                if mention.role is not Role.EMBEDDED and not mention.file.is_encrypted:
                    self._judge(mention)
        for stray in repository.strays:
            if self._is_served(stray):
                continue
            if stray.in_template:
                notice = self._unserved(stray, stray.place, Fact("convert.this-template"))
                self.problems[stray.crd.name].append(notice)
            else:
                self.warnings.append(stray.notice())

    def _is_served(self, named: Mention | Stray) -> bool:
        return named.crd not in self._removed and named.version in named.crd.served

    def _unserved(self, named: Mention | Stray, place: Place, what: Fact) -> Notice:
        if named.crd in self._removed:
            return notice_at(place, _REASON, Fact("convert.crd-deleted", what=what))
        fault = Fact("convert.unserved", what=what, version=named.version)
        if not named.file.is_terraform:
            return self._convertible(place, fault)
        if isinstance(named, Mention):
            return named.terraform_notice(_REASON, fault)
        return notice_at(place, _REASON, Fact("convert.terraform", fault=fault))

    def _judge(self, mention: Mention) -> None:
        obj, schema = mention.known, mention.crd.schema(mention.version)
        faults = {path: Fact("convert.undeclared", path=path) for path in undeclared(obj, schema)}
        faults |= invalid(
            obj, schema, whole=mention.is_final, has_status=mention.crd.has_status(mention.version)
        )
        for path, fault in faults.items():
            fact = Fact("convert.refused", what=mention.label, version=mention.version, fault=fault)
            self.problems[mention.crd.name].append(self._convertible(mention.place(path), fact, path))
        if mention.is_final and not faults:
            self.sound.append((mention.crd, obj, mention.place()))

    def _convertible(self, place: Place, fault: Fact, path: Path = ()) -> Notice:
        fact = Fact("convert.convert-later" if self._is_piped else "convert.convert-it", fault=fault)
        return notice_at(place, _REASON, fact, path, (self._remedy,))
