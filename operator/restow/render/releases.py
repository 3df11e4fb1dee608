"""The release that some paths hold, and the one before it: from files, from Git, or rendered."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from restow.files.disk import is_inside, repository_of
from restow.files.reading import Release, read_sources, release_of
from restow.files.source import Source
from restow.model.crd import Crd
from restow.model.facts import Again, BadInput, Fact, Notice
from restow.model.reasons import Reason
from restow.render.parts import Part, Rendered
from restow.render.pins import pins_in
from restow.render.programs import Unfollowed
from restow.render.revisions import Commit, Revision
from restow.render.survey import Memory, Survey

T = TypeVar("T")

_AT_ONCE = 4


@dataclass(kw_only=True)
class Releases:
    """A release with the CRDs of the one before, and what could not be checked of either."""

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
    """Reads the release in some paths. The one before is in other paths, at a Git revision, or not wanted."""
    if base or render:
        try:
            releases = _in_repository(paths, against, base, render=render)
        except Unfollowed as error:
            raise BadInput(error.fact) from None
        has_parts = releases.before or releases.after or releases.unchanged
        may_have_none = releases.earlier or (has_parts and releases.earlier is not None)
    else:
        releases = _as_written(paths, read_sources(paths), read_sources(against) if against else None)
        may_have_none = False
    if not (may_have_none or releases.files.charts):  # a chart may have dropped its last CRD
        releases.require_crds()
    if releases.earlier == [] and not releases.root:
        release_of(against, ()).require_crds()
    return releases


def _in_repository(
    paths: Sequence[str], against: Sequence[str], base: str | None, *, render: bool
) -> Releases:
    with contextlib.ExitStack() as stack:
        now = Revision(_root_of(paths[0], needs_git=bool(base)))
        then = Commit(now.root, base, stack) if base else Revision(_root_of((against or paths)[0]))
        later, earlier = _present(now, paths), _present(then, paths if base else against)
        for path in (*paths, *against):
            if path not in later | earlier:
                raise BadInput(Fact("convert.no-such-path", path=path))
        if render:
            memory: Memory = []
            survey = Survey(now, later.values(), memory)
            releases = _rendered(
                paths, survey, Survey(then, earlier.values(), memory) if base or against else None
            )
        else:
            releases = _as_written(
                paths, list(_read(now, later.values())), list(_read(then, earlier.values()))
            )
    releases.root = now.root
    return releases


def _root_of(path: str, *, needs_git: bool = False) -> str:
    """Returns the folder that no file may lead out of. The path itself may be a link that leads away."""
    here, full, real = os.getcwd(), os.path.abspath(path), os.path.realpath(path)
    own = repository_of(here)
    if root := own if own and is_inside(full, own) else repository_of(real):
        return root
    if needs_git:
        raise BadInput(Fact("render.no-repository", path=path))
    if is_inside(full, here):
        return here
    return real if os.path.isdir(real) else os.path.dirname(real)


def _present(revision: Revision, paths: Sequence[str]) -> dict[str, str]:
    """Returns the paths that the revision has, each as from its root."""
    found = {}
    for path in paths:
        relative = os.path.relpath(path, revision.root)
        if relative.startswith(".."):  # the way to the repository may lead through a link
            relative = os.path.relpath(os.path.realpath(path), revision.root)
        real = revision.resolve("", relative)
        if revision.is_file(real) or revision.is_folder(real):
            found[path] = real
    return found


def _read(revision: Revision, paths: Iterable[str]) -> Iterator[Source]:
    for path in paths:
        for file in revision.walk(path):
            real = revision.resolve("", file)
            if real == file or revision.is_file(real):  # a dangling link at a commit could never be mended
                yield revision.source(real)


def _as_written(paths: Sequence[str], later: list[Source], earlier: list[Source] | None) -> Releases:
    """Takes the CRDs that the files hold, and names the pins that only --render would check."""
    releases = Releases(files=release_of(paths, later))
    remedies = () if "-" in paths else (Again(adding=("--render",)),)
    if earlier is not None:
        releases.earlier = release_of(paths, earlier).crds
        releases.problems = _changed_pins(later, earlier, remedies)
    if (earlier is None or not (releases.files.crds or releases.problems)) and (pins := pins_in(later)):
        place = pins[0].place
        fact = Fact("render.only-pins", charts=sorted({pin.name for pin in pins}), place=place)
        releases.warnings = [Notice(Reason.FILE_NOT_CHECKED, fact, place=place, remedies=remedies)]
    return releases


def _changed_pins(
    later: list[Source], earlier: list[Source], remedies: tuple[Again, ...] = ()
) -> list[Notice]:
    """Names the pins that are new or have moved, and those of charts that have gone."""
    new, old, _ = _compared(pins_in(later), pins_in(earlier))
    gone = [pin for pin in old if all(pin.name != other.name for other in new)]
    notices = []
    for pin in new + gone:
        fact = Fact("render.pin-changed", place=pin.place, chart=pin.name, version=pin.version)
        notices.append(Notice(Reason.UNPROVEN, fact, place=pin.place, remedies=remedies))
    return notices


def _compared(later: list[T], earlier: list[T]) -> tuple[list[T], list[T], list[T]]:
    """Returns what only the later list has, what only the earlier one has, and what both have."""
    new, old, common = [], earlier.copy(), []
    for item in later:
        if item in old:
            old.remove(item)
            common.append(item)
        else:
            new.append(item)
    return new, old, common


def _rendered(paths: Sequence[str], later: Survey, earlier: Survey | None) -> Releases:
    """Renders the parts that differ between two revisions, or all those of the only one."""
    after, before, unchanged = _compared(later.parts, earlier.parts if earlier else [])
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        outputs = list(pool.map(_tried, after + before))
    new, old = list[Source](), list[Source]()
    problems, warnings = list[Notice](), list[Notice]()
    for index, (part, output) in enumerate(zip(after + before, outputs, strict=True)):
        is_earlier = index >= len(after)
        if isinstance(output, Rendered):
            (old if is_earlier else new).append(output)
            told = [fact for fact in output.unknown if not is_earlier or fact.kind == "render.range"]
            warnings += (_about(part, Reason.FILE_NOT_CHECKED, fact, is_earlier) for fact in told)
        elif not is_earlier or all(notice.place != part.place for notice in problems):
            problems.append(_about(part, Reason.UNPROVEN, output, is_earlier))
    files, crds = release_of(paths, later.sources + new), None
    if earlier:
        crds = release_of(paths, earlier.sources + old).crds
        if problems:  # a CRD that seems to be gone may be in what could not be rendered
            crds = [crd for crd in crds if any(crd.name == other.name for other in files.crds)]
        problems += _changed_pins(new, old)  # a fetched chart may pin others in turn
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


def _tried(part: Part) -> Rendered | Fact:
    try:
        return part.render()
    except Unfollowed as error:
        return error.fact


def _about(part: Part, reason: Reason, what: Fact, is_earlier: bool) -> Notice:
    about = {"place": part.place, "name": part.name, "version": part.version, "earlier": is_earlier}
    fact = Fact("render.part", what=what, failed=reason is Reason.UNPROVEN, **about)
    return Notice(reason, fact, place=part.place)
