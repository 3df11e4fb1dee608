"""What a round-trip test found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.authoring.roundtrip.trips import Kind, Trip
from restow.model.facts import Fact, Notice
from restow.model.paths import Path, format_path
from restow.model.reasons import Reason
from restow.model.values import Json, object_name

_MOST_NAMES = 5
_Field = tuple[str, str, Path]  # of one version, on its way to another


@dataclass(kw_only=True)
class Finding:
    kind: Kind
    path: Path
    source: str
    via: str
    rule: str = ""  # the schema's keyword that an invalid value breaks
    count: int = 0
    names: list[str] = field(default_factory=list)  # of live objects, whose values are never kept
    example: Trip | None = None

    def add_name(self, obj: Json) -> None:
        if len(self.names) < _MOST_NAMES:
            self.names.append(object_name(obj["metadata"].get("namespace"), obj["metadata"]["name"]))


@dataclass(kw_only=True)
class Results:
    """All that was found for one CRD."""

    name: str
    conversion: Fact
    versions: dict[str, Json] = field(default_factory=dict)  # what was tried in each
    findings: dict[tuple[str, str, Kind, Path], Finding] = field(default_factory=dict)
    kept: Counter[_Field] = field(default_factory=Counter)  # objects in which only the annotation carried it
    arrived: set[_Field] = field(default_factory=set)  # in any object
    problems: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        reasons = {problem.reason for problem in self.problems}
        return "unsafe" if self.findings or Reason.PROTOCOL in reasons else "unproven" if reasons else "safe"

    @property
    def only_in_annotation(self) -> list[Json]:
        fields = [
            {"path": format_path(path), "from": source, "via": via, "count": count}
            | {"always": (source, via, path) not in self.arrived}
            for (source, via, path), count in self.kept.items()
        ]
        return sorted(fields, key=lambda found: (found["from"], found["via"], found["path"]))

    def add_problem(self, reason: Reason, fact: Fact) -> None:
        self.problems.append(Notice(reason, fact))

    def warn(self, reason: Reason, fact: Fact, paths: Sequence[str] = ()) -> None:
        self.warnings.append(Notice(reason, fact, tuple(paths)))
