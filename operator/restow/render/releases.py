"""The release that some paths hold, and the one before it: from files, from Git, or rendered."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from restow.files.reading import KUSTOMIZATIONS, Release, read_sources, release_of
from restow.files.source import Source
from restow.model.crd import Crd
from restow.model.facts import Again, BadInput, Fact, Notice
from restow.model.reasons import Reason
from restow.render.parts import Output, Part, Unfollowed
from restow.render.revisions import Commit, Revision, repository_of
from restow.render.survey import SUFFIXES, Memory, Survey
from restow.render.unrendered import Pin, pins_in

_AT_ONCE = 4


@dataclass(kw_only=True)
class Releases:
    files: Release
    earlier: list[Crd] | None = None  # None if a cluster has them
    problems: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    root: str | None = None  # of the repository, if no file outside it may be read
    survey: Survey | None = None  # if it was rendered
    before: Sequence[Part] = ()  # the parts that differ, at each revision
    after: Sequence[Part] = ()
    unchanged: Sequence[Part] = ()

    def require_crds(self) -> list[Crd]:
        if not self.files.crds and (notices := self.problems + self.warnings):
            raise BadInput(notices[0].fact)
        return self.files.require_crds()


def read_releases(
    paths: Sequence[str], *, against: Sequence[str] = (), base: str | None = None, render: bool = False
) -> Releases:
    if not (base or render):
        releases = _as_written(paths, read_sources(paths), read_sources(against) if against else None)
        if not releases.files.charts:  # a chart may have dropped its last CRD
            releases.require_crds()
        if releases.earlier == []:
            release_of(against, ()).require_crds()
        return releases
    with contextlib.ExitStack() as stack:
        now = Revision(_root_of(paths[0], needs_git=bool(base)))
        then = Commit(now.root, base, stack) if base else Revision(_root_of((against or paths)[0]))
        later, earlier = _present(now, paths), _present(then, paths if base else against)
        for path in (*paths, *against):
            if path not in later | earlier:
                raise BadInput(Fact("convert.no-such-path", path=path))
        if render:
            memory = Memory()
            before = Survey(then, [*earlier.values()], memory) if base or against else None
            releases = _rendered(paths, Survey(now, [*later.values()], memory), before)
        else:
            releases = _as_written(paths, [*_read(now, later)], [*_read(then, earlier)])
    releases.root = now.root
    has_parts = releases.before or releases.after or releases.unchanged
    if not (releases.earlier or releases.files.charts or (has_parts and releases.earlier is not None)):
        releases.require_crds()
    return releases


def _root_of(path: str, *, needs_git: bool = False) -> str:
    """The current folder decides if it holds the path, which may itself be a link that leads away."""
    here, full = os.getcwd(), os.path.abspath(path)
    own = repository_of(here)
    if own and os.path.commonpath([own, full]) == own:
        return own
    if root := repository_of(real := os.path.realpath(path)):
        return root
    if needs_git:
        raise BadInput(Fact("render.no-repository", path=path))
    if os.path.commonpath([here, full]) == here:
        return here
    return real if os.path.isdir(real) else os.path.dirname(real)


def _present(revision: Revision, paths: Sequence[str]) -> dict[str, str]:
    """Returns the paths that the revision has, each as from its root."""
    found = {}
    for path in paths:
        relative = os.path.relpath(path, revision.root)
        if relative.startswith(".."):  # the way to the repository may lead through a link
            relative = os.path.relpath(os.path.realpath(path), revision.root)
        real = _resolved(revision, relative)
        if revision.is_file(real) or revision.is_folder(real):
            found[path] = real
    return found


def _resolved(revision: Revision, path: str) -> str:
    try:
        return revision.resolve("", path)
    except Unfollowed as error:
        raise BadInput(error.fact) from None


def _read(revision: Revision, paths: dict[str, str]) -> Iterator[Source]:
    for path in paths.values():
        for file in revision.walk(path) if revision.is_folder(path) else [path]:
            is_input = file == path or file.lower().endswith(SUFFIXES) or file.endswith(KUSTOMIZATIONS)
            if is_input and revision.is_file(real := _resolved(revision, file)):
                yield Source(revision.read(real), revision.shown(file))


def _as_written(paths: Sequence[str], later: list[Source], earlier: list[Source] | None) -> Releases:
    releases = Releases(files=release_of(paths, later))
    rendering = () if "-" in paths else (Again(adding=("--render",)),)
    if earlier is not None:
        releases.earlier = release_of(paths, earlier).crds
        releases.problems += (
            Notice(Reason.UNPROVEN, _unrendered(pin), place=pin.place, remedies=rendering)
            for pin in _changed(later, earlier)
        )
    if (pins := pins_in(later)) and (earlier is None or not (releases.files.crds or releases.problems)):
        fact = Fact("render.only-pins", charts=sorted({pin.name for pin in pins}), place=pins[0].place)
        releases.warnings.append(
            Notice(Reason.FILE_NOT_CHECKED, fact, place=pins[0].place, remedies=rendering)
        )
    return releases


def _changed(later: Sequence[Source], earlier: Sequence[Source]) -> list[Pin]:
    """The pins that are new or have moved, and those of charts that have gone."""
    after, before = pins_in(later), pins_in(earlier)
    left, changed = before.copy(), []
    for pin in after:
        left.remove(pin) if pin in left else changed.append(pin)
    return changed + [pin for pin in left if all(pin.name != other.name for other in changed)]


def _unrendered(pin: Pin) -> Fact:
    return Fact("render.pin-changed", place=pin.place, chart=pin.name, version=pin.version)


def _rendered(paths: Sequence[str], later: Survey, earlier: Survey | None) -> Releases:
    before, after, unchanged = [*earlier.parts] if earlier else [], [], []
    for part in later.parts:
        twin = next((at for at, other in enumerate(before) if other.inputs == part.inputs), None)
        after.append(part) if twin is None else unchanged.append(before.pop(twin))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        outputs = list(pool.map(_tried, [*after, *before]))
    new, old = list[Source](), list[Source]()
    problems, warnings = list[Notice](), list[Notice]()
    for index, (part, output) in enumerate(zip([*after, *before], outputs, strict=True)):
        is_earlier = index >= len(after)
        if isinstance(output, Output):
            (old if is_earlier else new).append(output.source)
            warnings += (
                _about(part, Reason.FILE_NOT_CHECKED, fact, is_earlier)
                for fact in output.unknown
                if not is_earlier or fact.kind == "render.range"
            )
        elif not is_earlier or all(notice.place != part.place for notice in problems):
            problems.append(_about(part, Reason.UNPROVEN, output.fact, is_earlier))
    files = release_of(paths, [*later.sources, *new])
    crds = release_of(paths, [*earlier.sources, *old]).crds if earlier else None
    if crds and problems:  # a CRD that seems to be gone may be in what could not be rendered
        crds = [crd for crd in crds if any(crd.name == other.name for other in files.crds)]
    if earlier:  # a fetched chart may pin others in turn
        nested = _changed(new, old)
        problems += (Notice(Reason.UNPROVEN, _unrendered(pin), place=pin.place) for pin in nested)
    return Releases(
        files=files,
        earlier=crds,
        problems=problems,
        warnings=warnings,
        survey=later,
        before=before,
        after=after,
        unchanged=unchanged,
    )


def _tried(part: Part) -> Output | Unfollowed:
    try:
        return part.render()
    except Unfollowed as error:
        return error


def _about(part: Part, reason: Reason, what: Fact, is_earlier: bool) -> Notice:
    about = {"place": part.place, "name": part.name, "version": part.version, "earlier": is_earlier}
    fact = Fact("render.part", what=what, failed=reason is Reason.UNPROVEN, **about)
    return Notice(reason, fact, place=part.place)
