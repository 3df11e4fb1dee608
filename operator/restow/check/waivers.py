"""A reviewed list of findings that are accepted."""

import contextlib
import datetime
import difflib
import fnmatch
from dataclasses import dataclass, replace
from typing import Any

from restow.files.reading import handwritten
from restow.model.facts import BadInput, Fact, Notice
from restow.model.paths import Path, covers, parse_path
from restow.model.reasons import Reason

# A write would lose data, the API server would refuse all the same, or the check did not finish.
NEVER_WAIVED = frozenset(
    (
        *(Reason.DATA_LOSS, Reason.INVALID_IN_TARGET, Reason.UNPROVABLE),
        *(Reason.STILL_STORED, Reason.FOREIGN_PRUNE),
        *(Reason.STORED_VERSION_REMOVED, Reason.NO_SHARED_VERSION),
        *(Reason.IMMUTABLE_FIELD, Reason.NON_STRUCTURAL_SCHEMA),
        *(Reason.TIMEOUT, Reason.INTERRUPTED, Reason.NO_CLUSTER, Reason.API_ERROR, Reason.MISSING_PERMISSION),
    )
)
# No check gave these, so they never waived anything. A stored file that names one must still open.
_FORMER_REASONS = (
    *("CELNotEvaluated", "EarlierCRDNeeded", "FieldsAdded", "ManifestEncrypted", "MigrationPending"),
    *("NamesNotAccepted", "NotACustomResource", "NotSettled", "SameVersion", "SingleVersion"),
    *("Unsatisfiable", "VersionCalled", "WebhookUnreachable"),
)
_KEYS = ("crd", "reason", "why", "path", "until")


@dataclass(frozen=True, eq=False, kw_only=True)
class Waiver:
    crd: str
    reason: str
    why: str
    path: Path = ()
    until: datetime.date | None = None
    file: str = ""
    number: int = 0

    def accepts(self, crd: str, reason: str, path: Path) -> bool:
        possible = reason == self.reason and reason not in NEVER_WAIVED and not self.expired
        return possible and fnmatch.fnmatchcase(crd, self.crd) and covers(self.path, path)

    @property
    def expired(self) -> bool:
        return self.until is not None and self.until < datetime.datetime.now(datetime.UTC).date()

    def applied_to(self, notice: Notice) -> Notice:
        why = " ".join(self.why.split())
        fact = Fact("check_waivers.waived", finding=notice.fact, why=why, until=self.until)
        return Notice(notice.reason, fact, notice.paths, place=notice.place)

    def idle_warning(self) -> Notice:
        """Returns the warning for a waiver that accepted nothing."""
        if self.expired:
            return Notice(Reason.WAIVER_EXPIRED, Fact("check_waivers.expired", waiver=self))
        return Notice(Reason.WAIVER_UNUSED, Fact("check_waivers.unused", waiver=self))


def read_waivers(path: str) -> list[Waiver]:
    waivers: list[Waiver] = []
    with handwritten(path) as documents:
        for document in documents:
            document.require_distinct_keys()
            value = document.value
            has_the_key = isinstance(value, dict) and value.keys() == {"waivers"}
            if not (has_the_key and isinstance(items := value["waivers"] or [], list)):
                raise BadInput(Fact("check_waivers.not-a-list", place=document.place))
            for number, item in enumerate(items, len(waivers) + 1):
                try:
                    waivers.append(replace(_waiver(item), file=path, number=number))
                except BadInput as error:
                    raise BadInput(Fact("check_waivers.bad", file=path, number=number, error=error)) from None
    return waivers


def _waiver(item: Any) -> Waiver:
    if not isinstance(item, dict):
        raise BadInput(Fact("check_waivers.not-a-mapping"))
    if unknown := sorted(item.keys() - set(_KEYS)):
        raise BadInput(Fact("check_waivers.unknown-key", key=unknown[0], keys=_KEYS))
    for key in _KEYS:
        value = item.get(key)
        if (key in _KEYS[:3] or value is not None) and not (isinstance(value, str) and value.strip()):
            raise BadInput(Fact("check_waivers.not-text", key=key))
    known = [*map(str, Reason)]
    if item["reason"] not in (*known, *_FORMER_REASONS):
        guesses = tuple(difflib.get_close_matches(item["reason"], known, 1))
        raise BadInput(Fact("check_waivers.unknown-reason", reason=item["reason"], guesses=guesses))
    return Waiver(
        crd=item["crd"],
        reason=item["reason"],
        why=item["why"],
        path=parse_path(item["path"]) if item.get("path") else (),
        until=_date(item["until"]) if item.get("until") else None,
    )


def _date(text: str) -> datetime.date:
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text).date()
    raise BadInput(Fact("check_waivers.not-a-date", text=text))
